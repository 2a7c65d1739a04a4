"""From a fault or a hang on a fake GPU to what the user sees. The dumps are a real one, with the job's cubin in it."""

import json
import stat
import zipfile

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import triton_trace_collector
from tests.support import fake_gpu, gpu_dumps
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.launching import program
from triton_trace_proto import attachments
from triton_trace_proto.v1.attachments_pb2 import PutRequest

HEAD = """
from tests.support import gpu_dumps
from triton_trace.hooks.launches import faults, ticker
gpu = fake_gpu.install(sys.argv[1])

@triton.jit
def fetch(table, row, BLOCK: tl.constexpr):
    return tl.load(table + row * BLOCK + tl.arange(0, BLOCK))  # the bad load

@triton.jit
def lookup(table, out, row, BLOCK: tl.constexpr):
    values = fetch(table, row, BLOCK)  # the call
    tl.store(out + tl.arange(0, BLOCK), values)

def step():
    guilty = lookup[(1024,)](x, x, 7, 512)  # the launch
    lookup[(8,)](x, x, 9, 256)
    launch(1)
    return guilty.asm["cubin"]

def dump_of(cubin):
    return gpu_dumps.dump_of(cubin, gpu_dumps.offsets_of(cubin, "LDG")[0])

def write_dump(content):
    path = os.environ["CUDA_COREDUMP_FILE"].replace("%h", os.uname().nodename).replace("%p", str(os.getpid()))
    with open(path.replace("%t", str(int(time.time()) - 600)), "wb") as file:
        file.write(content)

def fault():
    gpu.variable("fault").value = 700
    try:
        launch(1)
    except RuntimeError:
        pass
"""


def line_of(text):
    return next(number for number, line in enumerate(program(HEAD).lstrip("\n").splitlines(), 1) if line.endswith(text))


@pytest.fixture(scope="module")
def job(make_job):
    """One folder and one cache for all the jobs here."""
    job = make_job()
    library = fake_gpu.build(job.home, "cuda")

    def arguments(body):
        return job.script(program(HEAD) + body, "job.py"), library

    job.go = lambda name, body, **variables: job.run(*arguments(body), TRITON_TRACE_JOB=name, **variables)
    job.begin = lambda name, body: job.start(*arguments(body), TRITON_TRACE_JOB=name, traced=False)
    return job


@pytest.fixture(scope="module")
def plain(job):
    """A fault under the default settings, and the dump that the user's own settings would have given."""
    body = "for id in range(2, 6):\n    launch(id)\nopen('own.core', 'wb').write(dump_of(step()))\nfault()"
    job.go("plain", body, RANK=3)
    return job.home / "own.core"


def gpu_findings(traces, name):
    return [finding for finding in traces.report(name).findings if finding.kind.startswith("gpu_")]


def roles(traces, name):
    return [(row.kernel, row.gpu_role) for row in traces.compiles(job=name)]


def assert_exact(traces, name):
    (finding,) = gpu_findings(traces, name)
    assert (finding.kind, finding.severity, finding.kernel) == ("gpu_fault", "error", "lookup")
    assert (finding.file.endswith("/job.py"), finding.line) == (True, line_of("# the bad load"))
    (culprit,) = finding.compiles
    assert traces.show(culprit).inputs.arguments[-1].value == "512"
    assert finding.details[0].startswith("return tl.load(table")
    assert finding.details[1].endswith(f"job.py:{line_of('# the call')} in lookup")
    assert "In block (700, 0, 0) of grid (1024, 1, 1)" in finding.details[2]
    assert [(row.id, row.gpu_role) for row in traces.compiles(job=name) if row.gpu_role] == [(culprit, "faulted")]
    return finding


def test_a_fault_lists_five_suspects_in_order_and_marks_them(job, plain):
    with job.traces() as traces:
        (finding,) = gpu_findings(traces, "plain")
        rows = traces.compiles(job="plain")
    assert (finding.severity, finding.name, finding.file) == ("error", "CUDA_ERROR_ILLEGAL_ADDRESS", None)
    assert finding.title == "GPU fault: the driver's words on rank 3"
    assert finding.compiles == [row.id for row in rows[:1:-1]]
    assert [row.gpu_role for row in rows] == [None] * 2 + ["fault_suspect"] * 5
    intro, *suspects, earlier, error = finding.details
    assert "Suspects" in intro and "may be no Triton kernel" in intro
    assert [line.split()[1] for line in suspects] == ["touch", "touch", "lookup", "lookup", "touch"]
    assert "grid (1024, 1, 1), row=7; seen with table=float32[4, 8]" in suspects[2]
    assert suspects[2].endswith(f"job.py:{line_of('# the launch')} in step")
    assert earlier.endswith("before these: touch.") and "(700)" in error
    assert "TRITON_TRACE_GPU_FAULTS=dump" in finding.advice
    assert job.cli("ls", "--job", "plain").stdout.count("fault suspect") == 5
    shown = job.cli("show", finding.compiles[0]).stdout
    assert "fault suspect" in shown.splitlines()[0] and "CUDA_ERROR_ILLEGAL_ADDRESS" in shown


def test_a_bundle_has_the_fault_without_other_kernels_or_folders(job, plain, tmp_path):
    with job.traces() as traces:
        suspect = traces.compiles(job="plain", kernel="lookup")[0].id
        (tmp_path / "b.zip").write_bytes(traces.bundle(suspect))
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        everything = b"".join(map(archive.read, archive.namelist()))
    assert b"GPU fault" in everything and b"touch" not in everything and bytes(job.home) not in everything
    with triton_trace_collector.open(tmp_path) as traces:
        imported = traces.import_bundle(tmp_path / "b.zip").compile
        (finding,) = gpu_findings(traces, imported.job)
    assert (imported.gpu_role, finding.compiles) == ("fault_suspect", [suspect])
    assert "one of the suspects" in finding.details[0]


def test_an_imported_dump_settles_the_jobs_own_fault_and_changes_nothing_else(job, plain, tmp_path):
    with job.traces() as traces, Collector(tmp_path) as collector, collector.traces() as remote:
        # A copy of the job, since other tests read the original.
        reader = traces.transport.collector.reader
        rows, (event,) = traces.compiles(job="plain"), traces.gpu_events("plain")
        spans = [reader.trace(id).resource_spans for id in (event.id, *(row.id for row in rows))]
        details = [traces.show(row.id) for row in rows]
        digests = {d for e in details for d in (*(s.ir for s in e.stages), *(f.digest for f in e.inputs.functions))}
        remote.take_in(
            spans=[ExportTraceServiceRequest(resource_spans=each) for each in spans],
            attachments=[PutRequest(attachments=[attachments.whole(traces.attachment(d)) for d in digests])],
        )
        before = collector.http.get("/api/v1/jobs").json()
        result = job.json("import", plain, "--endpoint", collector.url)
        finding = assert_exact(remote, "plain")
        assert (result["compile"]["id"], result["finding"]["line"]) == (finding.compiles[0], finding.line)
        assert finding.title.endswith("on rank 3") and finding.name == "CUDA_ERROR_ILLEGAL_ADDRESS"
        assert "Already here" in job.cli("import", plain, "--endpoint", collector.url).stdout
        assert (len(remote.gpu_events("plain")), collector.http.get("/api/v1/jobs").json()) == (1, before)


def test_with_dump_a_remote_collector_gets_the_line_and_the_dump_stays(job, tmp_path):
    with Collector(tmp_path / "collector") as collector, collector.traces() as traces:
        variables = {"TRITON_TRACE_ENDPOINT": collector.url, "TRITON_TRACE_GPU_FAULTS": "dump"}
        job.go("remote", "write_dump(dump_of(step()))\nfault()", **variables)
        job.flush(**variables)
        finding = assert_exact(traces, "remote")
        (event,) = traces.gpu_events("remote")
        found = collector.http.get("/api/traces", params={"service": "triton", "tags": '{"error":"true"}'}).json()
        assert 'triton_trace_gpu_events{kind="fault"} 1.0' in collector.http.get("/metrics").text
    (span,) = [span for trace in found["data"] for span in trace["spans"]]
    tags = {tag["key"]: tag["value"] for tag in span["tags"]}
    assert (span["operationName"], tags["triton.error.line"]) == ("GPU fault", finding.line)
    (dump,) = [path for path in (job.dir / "gpu-dumps").iterdir() if str(path) == event.dump_path]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (dump, dump.parent)] == [0o600, 0o700]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "collector").rglob("*") if path.is_file())
    assert b"NVIDIA H200" in stored and b".cudbg" not in stored and len(json.dumps(tags)) < 5000


def test_a_job_that_dies_in_the_dump_still_gets_its_line(job):
    job.go("dies", "write_dump(dump_of(step()))\nos.abort()", TRITON_TRACE_GPU_FAULTS="dump", check=False)
    with job.traces() as traces:
        assert_exact(traces, "dies")


def test_a_cut_dump_leaves_the_suspects_and_says_why(job):
    job.go("cut", "write_dump(dump_of(step())[:9000])\nfault()", TRITON_TRACE_GPU_FAULTS="dump")
    with job.traces() as traces:
        (finding,) = gpu_findings(traces, "cut")
    assert len(finding.compiles) == 3 and "is cut short" in finding.details[-1]


def test_a_hang_is_a_finding_until_it_ends(job):
    body = """
override(ticker, _SECONDS=0.01)
override(faults, _HANG_SECONDS=0.1)
triton_trace.enable()
launch(1)
input()
gpu.finish()
"""

    def ask(question):
        with job.traces() as traces:
            return any(each.name == "hang" for each in traces.jobs()) and question(traces, "hang")

    process = job.begin("hang", body)
    (finding,) = wait_until(lambda: ask(gpu_findings), "the hang")
    assert (finding.kind, finding.severity) == ("gpu_hang", "error")
    assert f"cuda-gdb -p {process.pid}" in finding.advice
    assert ask(roles) == [("touch", "hang_suspect")]
    process.communicate("\n")
    assert (ask(gpu_findings), ask(roles)) == ([], [("touch", None)])
    assert any("The GPU did finish" in note for note in ask(lambda traces, name: traces.report(name).notes))


def test_a_file_that_is_no_cuda_dump_is_refused_before_a_folder_is_made(job, tmp_path):
    (tmp_path / "cut").write_bytes(gpu_dumps.fixture("graph.nvcudmp")[:5000])
    done = job.cli("import", tmp_path / "cut", "--dir", tmp_path / "new", check=False)
    assert done.returncode == 1 and "cut is cut short" in done.stderr.replace("\n", "")
    assert not (tmp_path / "new").exists()
