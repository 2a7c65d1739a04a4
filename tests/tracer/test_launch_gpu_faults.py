"""GPU faults, hangs and the largest launches, as the job journals them, on a fake GPU."""

import json
import os
import stat

import pytest

from tests.support import fake_gpu
from tests.support.launching import program

# Prints faults, hangs and largest launches as they are journaled, and lets the job wait for one.
HEAD = """
import gc, queue, types, weakref
from triton_trace.hooks.launches import faults, ticker
from triton_trace.recording.output import Output
gpu = fake_gpu.install(sys.argv[1])
Graph, records = fake_gpu.install_graphs(gpu), queue.SimpleQueue()

def write(self, record, *blobs, real=Output.write):
    real(self, record, *blobs)
    if record.TYPE.startswith("gpu_"):
        fields = {"type": record.TYPE, **vars(record)}
        print(json.dumps(fields), flush=True)
        records.put(fields)
    for span in getattr(record, "spans", ()):
        if largest := span.attributes.get("triton.launch.largest"):
            print(json.dumps({"type": "largest_launches", "launches": json.loads(largest)}), flush=True)

def wait_for(type, **fields):
    while not {"type": type, **fields}.items() <= records.get(timeout=60).items():
        pass

def wait_for_polls(count):
    done = polls[0] + count
    while polls[0] < done:
        time.sleep(0.005)

def poll(self, real=faults.FaultWatch.poll, **options):
    real(self, **options)
    polls[0] += self._markers is None  # only those that leave no marker unread

polls = [0]
override(Output, write=write)
override(faults.FaultWatch, poll=poll)

@triton.jit
def lookup(table, rows, pair, ratio, BLOCK: tl.constexpr):
    tl.store(table + rows, pair[0])

def step(rows=7):
    launch(1)
    lookup[(4, 2)](x, rows, (9, x), 0.5, 32)  # the lookup
"""


@pytest.fixture(scope="module")
def run(make_job):
    """Runs a script, and returns its records by type. The jobs share a cache, so that they compile once."""
    job = make_job()
    libraries = {api: fake_gpu.build(job.home, api) for api in ("cuda", "hip")}

    def run(body, api="cuda", **options):
        run.script = job.script(program(HEAD) + body, "job.py")
        run.result = job.run(run.script, libraries[api], **{"traced": False, **options})
        found = {}
        for record in map(json.loads, run.result.stdout.splitlines()):
            found.setdefault(record["type"], []).append(record)
        return found

    run.job = job
    return run


def kernels(record):
    return [record["launches"][index]["kernel"] for index in record["order"]]


def line_of(run, text):
    return next(number for number, line in enumerate(run.script.read_text().splitlines(), 1) if line.endswith(text))


def test_a_launch_that_raises_journals_the_fault_before_the_process_aborts(run):
    body = """
triton_trace.enable()
for _ in range(2000):
    step()
launch(1, grid=(0,))
step(rows=11)
gpu.variable("fault").value = 700
try:
    launch(1)
except RuntimeError as error:
    assert str(error) == "Triton Error [CUDA]: the driver's words"
    os.abort()
"""
    found = run(body, check=False)
    (fault,) = found["gpu_fault"]
    assert run.result.returncode == -6
    assert fault["error"] == {"code": 700, "name": "CUDA_ERROR_ILLEGAL_ADDRESS", "message": "the driver's words"}
    assert kernels(fault)[-4:] == ["touch", "lookup"] * 2
    assert len(fault["order"]) > 1000
    last, _, earlier = fault["launches"]
    assert (last["grid"], last["in_graph"], last["integers"]) == ([4, 2, 1], False, {"rows": 11, "pair[0]": 9})
    assert earlier["integers"]["rows"] == 7
    assert last["call_sites"] == [{"file": str(run.script), "line": line_of(run, "# the lookup"), "function": "step"}]
    assert last["sample"]["arguments"][0]["shape"] == [4, 8]
    assert (fault["seen_at"]["function"], fault["finished"]) == ("launch", 0)
    assert [{"rows": 11, "pair[0]": 9}] in [
        [each["integers"] for each in r["launches"]] for r in found["largest_launches"]
    ]


def test_a_thread_that_meets_the_fault_waits_for_the_report_that_another_is_writing(run):
    body = """
override(ticker, _SECONDS=0.01)
override(faults, _REPORT_TIMEOUT_SECONDS=60)
writing, describe = threading.Event(), faults.describe_history
override(faults, describe_history=lambda items: (writing.set(), time.sleep(0.2), describe(items))[-1])
triton_trace.enable()
step()
gpu.finish()
gpu.variable("fault").value = 700
writing.wait()
try:
    step()
finally:
    os._exit(0)
"""
    assert [kernels(fault)[:2] for fault in run(body)["gpu_fault"]] == [["touch", "lookup"]]


def test_torchs_exception_journals_the_fault_with_the_kernels_of_a_graph(run):
    body = """
torch = sys.modules["torch"] = types.ModuleType("torch")
torch.Tensor, torch.AcceleratorError = type("Tensor", (), {}), type("AcceleratorError", (RuntimeError,), {})
triton_trace.enable()
gpu.stream, graph, unused = 2, Graph(), Graph()
for each in (graph, unused):
    each.capture_begin()
    step()
    each.capture_end()
gpu.stream = 3
graph.replay()
torch.AcceleratorError("no fault: the GPU is still usable")
assert records.empty()
gpu.variable("fault").value = 710
assert torch.AcceleratorError("device-side assert").args == ("device-side assert",)  # met here
os._exit(0)
"""
    (fault,) = run(body)["gpu_fault"]
    assert (fault["error"]["code"], kernels(fault)) == (710, ["touch", "lookup"])
    assert {(launch["in_graph"], launch["stream"]) for launch in fault["launches"]} == {(True, 3)}
    assert fault["seen_at"]["line"] == line_of(run, "# met here")


@pytest.mark.parametrize("api", ["cuda", "hip"])
def test_hangs_and_a_fault_are_noticed_while_the_main_thread_is_blocked(run, api):
    body = """
override(ticker, _SECONDS=0.01)
override(faults, _HANG_SECONDS=0.2)
triton_trace.enable()
gpu.stream = 1
step()
wait_for("gpu_hang", ended=False)
gpu.finish()
wait_for("gpu_hang", ended=True)
wait_for_polls(5)
assert gpu.variable("markers_recorded").value <= 2  # an idle job is left alone

gpu.occupy(3600e9)  # or a marker between the next launches could be reached
launch(1, 100)
gpu.variable("queue_is_full").value = 1
wait_for("gpu_hang", ended=False)
gpu.variable("fault").value, gpu.variable("queue_is_full").value = 700, 0
wait_for("gpu_fault")
assert gpu.variable("violations").value == 0
os.kill(os.getpid(), 9)
"""
    # A compile is a pause too, in which markers would be recorded.
    found = run("step()\ngpu.finish()\n" + body, api, check=False)
    assert run.result.returncode == -9, run.result.stderr
    first, ended, last = found["gpu_hang"][0], next(r for r in found["gpu_hang"] if r["ended"]), found["gpu_hang"][-1]
    assert (first["id"], first["streams"], kernels(first)[0]) == (ended["id"], [1], "touch")
    assert ended["seconds"] >= first["seconds"] >= 0.2
    assert (last["id"] != first["id"], last["ended"]) == (True, False)
    (fault,) = found["gpu_fault"]
    assert (kernels(fault), fault["finished"]) == (["touch", "lookup"] + ["touch"] * 100, 2)
    assert fault["seen_at"] is None
    assert fault["error"]["name"] == {"cuda": "CUDA_ERROR_ILLEGAL_ADDRESS", "hip": "hipErrorIllegalAddress"}[api]


def test_markers_stay_out_of_captures_and_foreign_streams_and_exit_notices_a_fault(run):
    body = """
override(ticker, _SECONDS=0.01)
gpu.stream = 4
gpu.external_streams.add(4)
triton_trace.enable(timing="count")
step()
gpu.variable("destroyed_stream").value = 4
wait_for_polls(5)
gpu.stream = 5
gpu.library.fake_begin_capture(5)
step()
wait_for_polls(5)
assert [gpu.variable(name).value for name in ("markers_recorded", "violations")] == [0, 0]
override(faults.FaultWatch, poll=lambda self, **options: None)
gpu.variable("fault").value = 700
"""
    (fault,) = run(body)["gpu_fault"]
    assert (kernels(fault), fault["finished"]) == (["touch", "lookup"], 0)


def test_the_largest_launches_are_found_among_sizes_that_never_repeat(run):
    body = """
triton_trace.enable()

@triton.jit(do_not_specialize=["stride", "seed"])
def clear(out, stride, seed):
    tl.store(out + tl.program_id(0) * stride, seed)

class Size(Tensor):
    __index__ = lambda self: 3

special = {1500: (20_000, 128_256), 2500: (0, 1 << 30), 3500: (2, -900_000), 4500: (Size(1), 1)}
held = weakref.ref(special[4500][0])
for seed in range(4600):
    rows, stride = special.pop(seed, (1024, 128_256))
    clear[(rows,)](x, stride, seed)
assert held() is None
"""
    launches = run(body)["largest_launches"][-1]["launches"]
    largest = {(each["grid"][0], *each["integers"].values()) for each in launches}
    assert largest == {(20_000, 128_256, 1500), (2, -900_000, 3500), (1024, 128_256, 4599)}


def test_off_journals_no_fault_but_still_the_largest_launches_however_late(run):
    body = """
import numpy
triton_trace.enable(gpu_faults="off")

@triton.jit(do_not_specialize=["stride", "seed"])
def clear(out, stride, seed):
    tl.store(out + tl.program_id(0) * stride, seed)

for seed in range(6000):
    rows, stride = {4500: (20_000, 128_256), 5000: (30_000, 2), 5500: (2, 900_000)}.get(seed, (1024, 128_256))
    clear[(numpy.int64(rows),)](x, stride, seed)

class Size(Tensor):
    __index__ = lambda self: 3

tensor, size = Tensor(4), Size(1)
clear[(size,)](tensor, 1, 1)
held = [weakref.ref(tensor), weakref.ref(size)]
del tensor, size
assert [each() for each in held] == [None, None]

gpu.variable("fault").value = 700
try:
    clear[(1 << 40,)](x, 128_256, 0)
except RuntimeError:
    pass
"""
    found = run(body)
    assert list(found) == ["largest_launches"]
    largest = {(each["grid"][0], *each["integers"].values()) for each in found["largest_launches"][-1]["launches"]}
    assert largest == {(20_000, 128_256, 4500), (30_000, 2, 5000), (2, 900_000, 5500), (1024, 128_256, 5999)}


def test_dump_is_set_up_in_a_private_folder_before_triton_is_imported(run):
    program = ["-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    variables = json.loads(run.job.run(program, TRITON_TRACE_GPU_FAULTS="dump").stdout)
    assert variables["CUDA_COREDUMP_FILE"] == str(run.job.dir / "gpu-dumps/%h.%p.%t.nvcudmp")
    assert {"skip_abort", "skip_global_memory"} < set(variables["CUDA_COREDUMP_GENERATION_FLAGS"].split(","))
    assert stat.S_IMODE(os.stat(run.job.dir / "gpu-dumps").st_mode) == 0o700
    assert "CUDA_COREDUMP_FILE" not in json.loads(run.job.run(program).stdout)


def test_dump_reaches_a_driver_that_is_running_and_says_when_it_is_too_late(run):
    body = """
import ctypes
gpu.variable("initialized").value = 1
triton_trace.enable(gpu_faults="dump")
assert ctypes.string_at(gpu.library.dump_file).decode() == os.environ["CUDA_COREDUMP_FILE"]
assert [gpu.variable(name).value for name in ("dump_is_on", "dump_flags")] == [1, 0b111111]
triton_trace.disable()
assert not [name for name in os.environ if "COREDUMP" in name]
gpu.variable("context_is_active").value = 1
triton_trace.enable(gpu_faults="dump")
"""
    run(body)
    (line,) = run.result.stderr.splitlines()
    assert "GPU_FAULTS=dump came too late" in line
