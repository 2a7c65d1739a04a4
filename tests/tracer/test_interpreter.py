"""TRITON_INTERPRET=1, from the hook to `show`."""

import json
import signal

import numpy as np
import pytest
import torch

from tests.support import examples
from triton_trace.hooks.interpreter.footprints import Footprint
from triton_trace_collector.errors import TraceError

PROGRAM = """
import json, traceback, torch, triton, triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
from tests.support import kernels

@triton.jit
def fetch(pointers):
    return tl.load(pointers)  # fetch

@triton.jit
def overrun(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, fetch(x_ptr + at), mask=at < n)  # store
    tl.atomic_add(y_ptr + tl.program_id(0) - 1, 0.0)  # atomic

@triton.jit
def indirect(table_ptr, pair):
    address = tl.load(table_ptr).to(tl.pointer_type(tl.float32))
    tl.store(tl.where(tl.arange(0, 2) == 0, pair[0], pair[1]), tl.load(address))  # either

@triton.jit
def described(source, out_ptr):
    tl.store(out_ptr + tl.arange(0, 8), source.load([8]))  # described

@triton.jit
def blocked(x_ptr):
    block = tl.make_block_ptr(x_ptr, (6,), (1,), (0,), (4,), (0,))
    tl.load(tl.advance(block, (4,)), boundary_check=(0,))  # bounded
    tl.load(tl.advance(block, (4,)))  # unbounded

@triton.jit
def twice(x_ptr):
    at = x_ptr + tl.arange(0, 2)
    x = tl.load(at)  # twice load
    tl.store(at, x + x)  # twice

@triton.jit
def blow_up(x_ptr):
    x = tl.load(x_ptr + tl.program_id(0) * 2 + tl.arange(0, 2))
    total = tl.sum(x)  # sum
    tl.store(x_ptr + tl.program_id(0) * 2, total - total)  # difference

@triton.jit
def checked(x_ptr):
    assert tl.program_id(1) < 2, "too far"  # assert

buffer = torch.arange(64.0) + 0.7265625
softmax = torch.empty(2, 5)
kernels.softmax[(2,)](buffer[:10].view(2, 5), softmax, 5, BLOCK=8)
overrun[lambda meta: (3,)](buffer[:10], buffer[10:20], n=10, BLOCK=4)
pair = torch.zeros(1), torch.zeros(1)
indirect[(1,)](torch.tensor([buffer.data_ptr()]), pair)
described[(1,)](TensorDescriptor(buffer[:8], [12], [1], [8]), torch.empty(8))
if hasattr(triton.runtime.interpreter, "BlockPointerHandle"):
    blocked[(1,)](buffer[:6])
halves = [torch.tensor([1.5, 3.0], dtype=dtype) for dtype in (torch.float16, torch.bfloat16)]
for x in (*halves, torch.tensor([float("inf"), float("nan")])):
    twice[(1,)](x)
blow_up[(2,)](torch.tensor([1.0, 2.0, 3e38, 3e38]))
errors = []
for launch in (lambda: checked[(1, 4)](buffer), lambda: checked[(1,)]()):
    try:
        launch()
    except Exception:
        errors.append(traceback.format_exc())
print(json.dumps([[each.tolist() for each in (buffer, softmax, *pair, *halves)], errors]))
"""


def line_of(comment):
    (number,) = (index for index, line in enumerate(PROGRAM.splitlines()) if line.endswith(f"# {comment}"))
    return number


@pytest.fixture(scope="module")
def traced(make_job):
    job = make_job(hide_torch=False, TRITON_INTERPRET="1")
    job.program = job.script(PROGRAM, "program.py")
    job.result = job.run(job.program)
    return job


@pytest.fixture(scope="module")
def launches(traced):
    """Lists of (detail, analysis), by kernel."""
    found = {}
    with traced.traces() as traces:
        for row in traces.compiles():
            found.setdefault(row.kernel, []).append((traces.show(row.id), traces.interpreted(row.id)))
    return found


def access(launch, comment, kind):
    (found,) = (each for each in launch.accesses if (each.line, each.kind) == (line_of(comment), kind))
    return found


def test_results_errors_and_warnings_are_those_of_the_untraced_run(traced):
    untraced = traced.run(traced.program, traced=False)
    assert len(json.loads(untraced.stdout)[1]) == 2
    assert (traced.result.stdout, traced.result.stderr) == (untraced.stdout, untraced.stderr)


@pytest.mark.versions
def test_a_launch_has_its_grid_arguments_source_and_masked_lanes(traced, launches):
    ((detail, launch),) = launches["softmax"]
    assert (detail.frontend, detail.status, detail.launches, detail.cache) == ("interpreter", "ok", 1, None)
    assert detail.duration_ms > 0 and detail.call_site.file == str(traced.program)
    assert detail.signature == "x_ptr: *fp32, out_ptr: *fp32, columns: i32, BLOCK=8"
    x = launch.arguments[0]
    assert (launch.grid, launch.programs, x.dtype, x.shape, x.strides) == ([2, 1, 1], 2, "float32", [2, 5], [5, 1])
    assert [
        (each.kind, each.tensor, each.calls, each.lanes, each.masked, each.outside) for each in launch.accesses
    ] == [
        ("load", "x_ptr", 2, 16, 6, 0),
        ("store", "out_ptr", 2, 16, 6, 0),
    ]
    assert launch.values == launch.findings == [], "its -inf for masked lanes is meant"
    with traced.traces() as traces:
        texts = [traces.attachment(function.digest).decode() for function in detail.inputs.functions]
    assert [text.partition("(")[0] for text in texts] == ["def softmax", "def shifted_exp"]


@pytest.mark.versions
def test_an_overrun_is_seen_even_where_it_lands_in_another_argument(launches):
    ((_, launch),) = launches["overrun"]
    load, store, atomic = (access(launch, *at) for at in (("fetch", "load"), ("store", "store"), ("atomic", "atomic")))
    assert (load.function, load.tensor, load.outside, store.outside, store.masked) == ("fetch", "x_ptr", 2, 0, 2)
    first = load.first_outside
    assert (first.program, first.lane, first.offset, first.where) == ([2, 0, 0], [2], 10, "after")
    assert (atomic.first_outside.program, atomic.first_outside.offset) == ([0, 0, 0], -1)
    assert atomic.first_outside.where == "before"


@pytest.mark.versions
def test_pointers_of_other_origins_raise_no_false_alarm(launches):
    ((_, launch),) = launches["indirect"]
    assert access(launch, "either", "load").tensor is None
    assert access(launch, "either", "store").tensor == "pair[0] or pair[1]"
    assert launch.findings == []


@pytest.mark.versions
def test_descriptors_and_block_pointers_are_checked_too(launches):
    ((detail, launch),) = launches["described"]
    load = access(launch, "described", "load")
    assert (load.tensor, load.masked, load.outside) == ("source", 4, 4)
    if int(detail.triton_version.split(".")[1]) < 8:  # the interpreter had block pointers until then
        ((_, launch),) = launches["blocked"]
        assert [(each.tensor, each.masked, each.outside) for each in launch.accesses] == [
            ("x_ptr", 2, 0),
            ("x_ptr", 0, 2),
        ]


@pytest.mark.versions
def test_the_first_line_that_made_a_non_finite_value(launches):
    half, bfloat, given = (launch for _, launch in launches["twice"])
    assert half.values == []
    made = bfloat.first_non_finite
    assert (made.line, made.value, made.dtype, made.operation, made.lanes) == (
        line_of("twice"),
        "inf",
        "bf16",
        "add",
        1,
    )
    assert any("bit patterns" in finding for finding in bfloat.findings)
    assert given.first_non_finite is None
    assert [(each.kind, each.line) for each in given.values] == [
        ("loaded", line_of("twice load")),
        ("stored", line_of("twice")),
    ]
    assert [(each.kind, each.value, each.line, each.program) for each in launches["blow_up"][0][1].values] == [
        ("made", "inf", line_of("sum"), [1, 0, 0]),
        ("from_infinity", "nan", line_of("difference"), [1, 0, 0]),
        ("stored", "nan", line_of("difference"), [1, 0, 0]),
    ]


def test_the_report_has_each_problem_once_at_its_line(traced):
    findings = traced.json("report")["findings"]
    found = {(each["kernel"], each["kind"], each["line"]): each["severity"] for each in findings}
    assert len(found) == len(findings)
    assert found["twice", "interpreter_bug", line_of("twice")] == "error"
    assert found["overrun", "out_of_bounds", line_of("fetch")] == "error"
    assert [line for kernel, _, line in found if kernel == "blow_up"] == [line_of("sum")]
    assert not {"softmax", "indirect"} & {kernel for (kernel, *_), severity in found.items() if severity != "info"}


@pytest.mark.versions
def test_a_failure_has_its_line_and_program(launches):
    (asserted, launch), (miscalled, _) = launches["checked"]
    assert (asserted.status, asserted.error.message, asserted.error.line) == ("failed", "too far", line_of("assert"))
    assert (launch.failed_program, launch.programs) == ([0, 2, 0], 3)
    assert (miscalled.status, miscalled.error.type) == ("failed", "TypeError")


def test_no_tensor_contents_are_recorded(launches):
    assert "0.7265625" in PROGRAM and "7265625" not in repr(launches)


def test_ls_show_and_bundle_work_on_it(traced, tmp_path):
    assert "interpreter" in traced.cli("ls").stdout
    assert traced.json("show", "overrun")["interpreted"]["accesses"][0]["outside"] == 2
    traced.cli("bundle", "overrun", "--output", tmp_path / "bundle")
    traced.cli("import", tmp_path / "bundle", TRITON_TRACE_DIR=tmp_path / "elsewhere")
    shown = traced.cli("show", "overrun", TRITON_TRACE_DIR=tmp_path / "elsewhere").stdout
    assert f"program.py:{line_of('fetch')} loads 2 unmasked lanes outside x_ptr, first in program (2, 0, 0)" in shown


def test_memory_is_bounded_and_a_launch_that_kills_the_process_says_where(job):
    program = """
    import torch, tracemalloc, triton, triton.language as tl

    @triton.jit
    def wander(x_ptr, step):
        tl.load(x_ptr + tl.program_id(0) * step) / 0.0

    x = torch.ones(4096)[:1]
    peaks = []
    for programs in (1, 100, 3100):  # enough that the timing of garbage collection does not matter
        tracemalloc.start()
        wander[(programs,)](x, 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    print(peaks[2] - peaks[1], flush=True)
    wander[(2,)](x, 2**55)
    """
    result = job.run(program, check=False, TRITON_INTERPRET="1")
    assert result.returncode == -signal.SIGSEGV
    assert int(result.stdout) < 24_000, "under one pointer for each further program"
    with job.traces() as traces:
        assert [row.status for row in traces.compiles()] == ["ok", "ok", "ok", "crashed"]
        first = traces.interpreted("wander").accesses[0].first_outside
    assert (first.program, first.offset) == ([1, 0, 0], 2**55)


def test_a_compile_is_not_an_interpreted_launch(job):
    job.run("from tests.support import kernels; kernels.compile_ahead('add')")
    with job.traces() as traces, pytest.raises(TraceError, match="is a compile, not an interpreted launch"):
        traces.interpreted("add")


@pytest.mark.parametrize("seed", range(20))
def test_a_footprint_is_exactly_a_views_elements(seed):
    random = np.random.default_rng(seed)
    whole = torch.arange(6 * 7 * 8, dtype=torch.int16).view(6, 7, 8)
    view = whole[tuple(slice(random.integers(3), random.integers(3, 9), random.integers(1, 4)) for _ in range(3))]
    view = view.permute(*random.permutation(3).tolist()).unsqueeze(0).expand(2, -1, -1, -1)
    indices = np.arange(-4, whole.numel() + 4)
    held = Footprint("view", view).holds((whole.data_ptr() + 2 * indices).astype(np.uint64), 2)
    assert set(indices[held].tolist()) == set(view.flatten().tolist())


def test_a_footprint_never_disowns_an_element_of_overlapping_windows():
    whole = torch.arange(64, dtype=torch.int8)
    view = whole.as_strided((4, 5), (3, 2))
    assert Footprint("view", view).holds(view.flatten().numpy().astype(np.uint64) + whole.data_ptr(), 1).all()
    assert not Footprint("empty", whole[:0]).holds(np.array([whole.data_ptr()], np.uint64), 1).any()


def test_the_docs_example(job):
    job.run(job.script(examples.script("interpreter.md"), "rows.py"), TRITON_INTERPRET="1")
    examples.assert_shows(job.cli("show", "normalize").stdout, "interpreter.md")
