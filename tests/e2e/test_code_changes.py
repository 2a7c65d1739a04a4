"""What an edit did to a kernel's code, as `compare` and `diff ID` tell it, on the real compiler."""

import re
from types import SimpleNamespace

import pytest

from tests.support.terminal import Cli

SOURCE = """\
import contextlib, sys
import triton, triton.language as tl
from tests.support.kernels import Tensor
from triton_trace import nogpu

@triton.jit
def fetch(x, offsets):
    return tl.load(x + offsets)

@triton.jit
def copy(x, out, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out + offsets, fetch(x, offsets))

@triton.jit
def looped(a, b, c, K):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    total = tl.zeros((16, 16), tl.float32)
    for k in range(0, K):
        total = tl.dot(tl.load(a + k * 256 + tile), tl.load(b + k * 256 + tile), total)
    tl.store(c + tile, total)

@triton.jit(debug=True)
def checked(x, n):
    tl.device_assert(n > 0, "empty")
    tl.store(x, 1.0)

@triton.jit
def fragile(x):
    tl.store(x, 2.0)

nogpu.install(sys.argv[1])
copy[(1,)](Tensor(), Tensor(), BLOCK=1024)
looped[(1,)](*[Tensor(dtype="float16")] * 2, Tensor(), 32, num_warps=1)
checked[(1,)](Tensor(), 32)
with contextlib.suppress(triton.CompilationError):
    fragile[(1,)](Tensor())
"""
EDITED = "# Moved down.\n" * 100 + (
    SOURCE.replace("(x + offsets)", "(x + offsets * 2)")
    .replace("    for k in range(0, K):\n", "    k = 0\n    while k < K:\n")
    .replace("tile), total)\n", "tile), total)\n        k += 1\n")
    .replace("2.0", "unknown")
)


def line_of(text, source=EDITED):
    return source[: source.index(text)].count("\n") + 1


@pytest.fixture(scope="module", params=["cuda:90", pytest.param("hip:gfx942", marks=pytest.mark.long)])
def run(request, make_job):
    job = make_job()
    for name, source in (("before", SOURCE), ("after", EDITED)):
        job.run(job.script(source, f"{name} checkout/kernels.py"), request.param, TRITON_TRACE_JOB=name)
    with job.traces() as traces:
        yield SimpleNamespace(job=job, cli=Cli(job), traces=traces, target=request.param)


def changes(result, effect):
    return {
        (kernel.kernel, each.kind, each.line_before, each.line)
        for kernel in result.kernels
        for each in kernel.code_changes
        if each.effect == effect and each.kind not in ("barriers", "fences", "coalescing")
    }


def test_what_got_worse_is_named_at_its_line_after_the_edit(run):
    expected = {
        ("copy", "access_width", line_of("return tl.load", SOURCE), line_of("return tl.load")),
        ("looped", "pipelining", line_of("for k", SOURCE), line_of("while k")),
    }
    result = run.traces.compare("before", "after", "code-quality")
    assert (changes(result, "worse"), changes(result, "better")) == (expected, set())
    assert sorted(each.kernel for each in result.violations) == ["copy", "looped"]
    assert [each.partition(" or ")[0] for each in result.unchecked] == ["code-quality: 1 variant no longer compiled"]
    undone = run.traces.compare("after", "before", "code-quality")
    assert (changes(undone, "better"), undone.violations) == ({(k, c, b, a) for k, c, a, b in expected}, [])


def test_instructions_are_counted_by_class_and_line(run):
    (copy,) = (each for each in run.traces.compare("before", "after").kernels if each.kernel == "copy")
    (loads,) = (each for each in copy.instructions if each.kind == "global_load")
    assert loads.after > loads.before
    (line,) = (each for each in copy.lines if loads in each.instructions)
    assert (line.line_before, line.line) == (line_of("return tl.load", SOURCE), line_of("return tl.load"))


def test_a_moved_assertion_is_no_change(run):
    result = run.traces.compare("before", "after", "code")
    (checked,) = (each for each in result.kernels if each.kernel == "checked")
    assert run.traces.show(checked.before).instructions != run.traces.show(checked.after).instructions
    assert (checked.identical_code, checked.inputs) == (True, [])
    assert "checked" not in [each.kernel for each in result.violations]


def test_diff_shows_the_edit_of_a_callee_and_then_its_effect(run):
    shown = run.cli("diff", "copy").stdout
    assert re.search(
        r"job before.*\nfetch in .*\n-    return tl.load\(x \+ offsets\)\n\+    return tl.load\(x \+ offsets \* 2\)\n"
        rf".*worse: kernels.py:{line_of('return tl.load')}: the load of x got narrower",
        shown,
        re.DOTALL,
    )
    assert [each["name"] for each in run.cli.json("diff", "copy")["functions"]] == ["fetch"]
    assert re.search(r"source is the same.*code is identical", run.cli("diff", "checked").stdout, re.DOTALL)
    assert run.cli.json("diff", "copy", "--stage", "ttir")["changes"]


def test_diff_of_a_failure_shows_the_edit_and_the_error(run):
    assert re.search(
        r"\+    tl.store\(x, unknown\).*ok → failed.*unknown is not defined",
        run.cli("diff", "fragile").stdout,
        re.DOTALL,
    )
    first = run.traces.compiles(job="before", kernel="copy")[0].id
    assert "no earlier good compile of the same variant" in run.cli.refusal("diff", first)


def test_explain_and_report_give_a_comment(run):
    explained = run.cli("explain", "copy", "--format", "markdown").stdout
    assert explained.startswith(f"### `copy` on `{run.target}`") and "\n- loads: 1 of 4 bytes" in explained
    reported = run.cli("report", "after", "--format", "markdown", "--fail-on", "error", code=1).stdout
    assert f"- **Error** at `kernels.py:{line_of('unknown')}`" in reported and str(run.job.home) not in reported
    assert "not both" in run.cli("report", "--format", "markdown", "--json", code=2).stderr


@pytest.mark.long
def test_a_dot_that_leaves_the_tensor_cores_and_kernels_across_targets(job):
    single = SOURCE.replace('dtype="float16"', "")
    for name, target, source in (
        ("tf32", "cuda:90", single),
        ("ieee", "cuda:90", single.replace("tile), total)", 'tile), total, input_precision="ieee")')),
        ("amd", "hip:gfx942", single),
    ):
        job.run(job.script(source, "kernels.py"), target, TRITON_TRACE_JOB=name)
    with job.traces() as traces:
        at = line_of("tl.dot", SOURCE)
        assert ("looped", "tensor_cores", at, at) in changes(traces.compare("tf32", "ieee"), "worse")
        across = traces.compare("tf32", "amd")
        assert (len(across.kernels), across.added, across.removed) == (4, [], [])
        assert not any(each.instructions for each in across.kernels)


@pytest.mark.long
def test_flash_attention_on_two_tritons_gains_two_fences_in_its_loop(make_job):
    job = make_job(replay=True, triton="3.9")
    program = job.script("from tests.support.kernels import *; compile_ahead('attention'); compile_ahead('add')")
    job.run(program, TRITON_TRACE_JOB="old", PYTHONPATH=make_job(triton="3.6").variables["PYTHONPATH"])
    job.run(program, TRITON_TRACE_JOB="new")
    job.flush()
    with job.traces() as traces:
        add, attention = sorted(traces.compare("old", "new").kernels, key=lambda each: each.kernel)
    assert (add.identical_code, add.parting) == (True, None)
    assert [(each.kind, each.after - each.before) for each in attention.code_changes if each.effect == "worse"] == [
        ("fences", 2)
    ]
    fences = attention.parting.lasting[-1]
    assert fences.pass_name == "triton-nvidia-gpu-fence-insertion"
    assert (fences.operations[0].in_loop, fences.operations[0].before, fences.operations[0].after) == (True, 0, 2)
