"""A launch that raises is a finding, with its message, its line and its remedy."""

import pytest

from tests.support import fake_gpu
from tests.support.bundles import unpack
from tests.support.launching import by_id, program

JOB = """
from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources
driver = nogpu.install("cuda:90")
fixed, refusals = sys.argv[1:] == ["fixed"], []

class Launcher(driver.launcher_cls):  # refuses what CUDA's launcher refuses
    def __init__(self, source, metadata):
        super().__init__(source, metadata)
        self.scratch = metadata.global_scratch_size

    def __call__(self, *launch):
        if self.scratch:
            allocator = _allocation._allocator
            (allocator.get() if hasattr(allocator, "get") else allocator)(self.scratch, 128, 0)
        if max(launch[1:3]) > 65535:
            raise RuntimeError("Triton Error [CUDA]: invalid argument")
        if refusals:
            raise refusals.pop()
        super().__call__(*launch)

driver.launcher_cls = Launcher

@triton.jit
def described(out, ID: tl.constexpr):
    tl.make_tensor_descriptor(out, [8, 8], [8, 1], [8, 8]).store([0, 0], tl.zeros((8, 8), tl.float32))

def tuned(kernel, *ids):
    configs = [triton.Config({"ID": id}) for id in ids]
    return triton.autotune(configs, key=[], do_bench=lambda call, quantiles: [call(), 1.0][1:])(kernel)

def attempt(step):
    try:
        step()
    except (Exception, KeyboardInterrupt) as error:
        print(type(error).__name__, error, error.__traceback__.tb_next.tb_next.tb_frame.f_code.co_name)

if fixed:
    triton.set_allocator(lambda size, alignment, stream: x)
for _ in range(5):
    attempt(lambda: described[(1,)](x, 1))  # no allocator
attempt(lambda: tuned(described, 2, 3)[(1,)](x))  # while tuning
attempt(lambda: touch[(70000, 1) if fixed else (1, 70000)](x, 5, 4))  # a large grid
if not fixed:
    launch(5, 300)
    for number in range(20):
        refusals.append(ValueError(f"refusal {number}"))
        attempt(lambda: touch[(1,)](x, 5, 5))  # on the fast path
    refusals.append(KeyboardInterrupt())
    attempt(lambda: touch[(1,)](x, 5, 5))
    refusals.append(OutOfResources(2, 1, "threads"))
    tuned(touch, 6, 7)[(1,)](x, 5)
"""


def line_of(remark):
    lines = program(JOB).lstrip("\n").splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {remark}"))


def findings(job, name):
    with job.traces() as traces:
        return {each.line: each for each in traces.report(name).findings if each.severity == "error"}


@pytest.fixture(scope="module")
def job(make_job):
    job = make_job()
    job.program = job.script(program(JOB))
    job.output = job.run(job.program, TRITON_TRACE_JOB="raises").stdout
    return job


@pytest.mark.versions
def test_a_launch_that_raises_is_shown_with_its_compile(job):
    detail = by_id(job, job="raises")[1]
    (error,) = detail.launch_errors
    assert (detail.status, detail.launches, detail.failed_launches) == ("ok", 0, 5)
    assert (error.type, error.count) == ("RuntimeError", 5)
    assert (error.file, error.line) == (str(job.program), line_of("no allocator"))
    assert f"RuntimeError {error.message}" in job.output
    assert "launch raised" in job.cli("ls", "--job", "raises", "--kernel", "described").stdout
    shown = job.cli("show", detail.id).stdout
    assert "5 launches raised" in shown and "no allocator was set" in shown


def test_the_job_sees_the_same_exceptions(job):
    assert job.run(job.program, traced=False).stdout == job.output


def test_changing_messages_are_all_counted_and_ctrl_c_is_not(job):
    detail = by_id(job, job="raises")[5]
    assert (detail.launches, detail.failed_launches) == (300, 20)
    assert [error.count for error in detail.launch_errors] == [1] * 16 + [4]


def test_a_benchmarks_error_counts_only_if_it_reaches_the_job(job):
    assert {id: each.failed_launches for id, each in by_id(job, job="raises").items() if id in (2, 6, 7)} == {
        2: 1,
        6: 0,
        7: 0,
    }


@pytest.mark.remedy("set_allocator", "reshape_grid")
def test_each_remedy_ends_its_finding(job):
    assert {line: (each.severity, each.remedy) for line, each in findings(job, "raises").items()} == {
        line_of("no allocator"): ("error", "set_allocator"),
        line_of("while tuning"): ("error", "set_allocator"),
        line_of("a large grid"): ("error", "reshape_grid"),
        line_of("on the fast path"): ("error", None),
    }
    assert job.run(job.program, "fixed", TRITON_TRACE_JOB="fixed").stdout == ""
    assert findings(job, "fixed") == {}


def test_a_stripped_bundle_keeps_the_error_without_its_folder(job, tmp_path):
    with job.traces() as traces:
        folder = unpack(traces.bundle(by_id(job, job="raises")[1].id, strip=True), tmp_path)
    everything = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert b"no allocator was set" in everything
    assert str(job.home).encode() not in everything


def test_launches_after_a_gpu_fault_are_only_the_fault(job):
    body = """
        gpu = fake_gpu.install(sys.argv[1])
        launch(1)
        gpu.variable("fault").value = 700
        launch(1)
    """
    job.run(program(body), fake_gpu.build(job.home, "cuda"), check=False, TRITON_TRACE_JOB="faults")
    with job.traces() as traces:
        assert [each.kind for each in traces.report("faults").findings if each.severity == "error"] == ["gpu_fault"]
