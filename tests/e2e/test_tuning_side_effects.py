"""`tuning_side_effect`: kernels that an autotuner must not run twice, and similar ones that it may."""

import pytest

pytestmark = pytest.mark.versions

PROGRAM = """
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install("cuda:90")

# The findings come from the TTIR, and the later stages are most of a compile's time.
from triton.backends.nvidia.compiler import CUDABackend
CUDABackend.make_cubin = lambda *_: b"binary"
import triton_trace.nogpu.driver
triton_trace.nogpu.driver.registers_and_spills = lambda *_: (32, 0)

class Float32(str):
    itemsize = 4

class Buffer(Tensor):
    def zero_(self): pass
    def clone(self): return self
    def copy_(self, other): pass

@triton.jit(noinline=True)
def increment(pointer):
    tl.store(pointer, tl.load(pointer) + 1)

@triton.jit
def body(A, B, FLAGS, n, stride_a, stride_b, beta, CASE: tl.constexpr, SPLIT: tl.constexpr):
    program = tl.program_id(0)
    i = program * 32 + tl.arange(0, 32)
    if CASE == "adds":
        tl.atomic_add(B + i, tl.load(A + i))
    elif CASE == "scales":
        tl.store(A + i, tl.load(A + i) * 3)
    elif CASE == "rows":
        row = tl.load(A + program * stride_a + tl.arange(0, 32))
        tl.store(B + (tl.arange(0, 32) + stride_b * program), row + 1)
    elif CASE == "loop":
        if tl.load(FLAGS) < 0:
            tl.store(A + i, 0.0)
            return
        pointers = A + i
        for _ in range(n):
            tl.store(pointers, tl.exp(tl.load(pointers)))
            pointers += 32
    elif CASE == "scatters":
        rows = tl.load(FLAGS + i)
        tl.store(A + rows, tl.load(A + rows) + tl.load(B + i))
    elif CASE == "consumes":
        tl.store(B + i, tl.load(A + i))
        tl.store(A + i, 0.0)
    elif CASE == "calls":
        increment(B)
    elif CASE == "descriptor":
        A.store([program * 32], A.load([program * 32]) * 3)
    elif CASE == "block_pointer":
        block = tl.make_block_ptr(A, (n,), (1,), (program * 32,), (32,), (0,))
        tl.store(block, tl.load(block, boundary_check=(0,)) * 3, boundary_check=(0,))
    elif CASE == "beta":
        tl.store(B + i, tl.load(A + i) + beta * tl.load(B + i))
    elif CASE == "split":
        if SPLIT == 1:
            tl.store(B + i, tl.load(A + i))
        else:
            tl.atomic_add(B + i, tl.load(A + i))
    elif CASE == "scratch":
        tl.store(B + i, tl.load(A + i))
        tl.debug_barrier()
        tl.store(B + i, tl.load(B + i) * 3)
    elif CASE == "idempotent":
        x = tl.load(A + i)
        tl.store(A + i, tl.where(x > 1, 1.0, tl.maximum(x, 0.0)))
        tl.atomic_max(B, tl.max(x))
    elif CASE == "halves":
        tl.store(A + n + i, tl.load(A + i, mask=i < n) * 3, mask=i < n)
    elif CASE == "reverses":
        tl.store(A + (n - 1 - i), tl.load(A + i, mask=i < n), mask=i < n)
    elif CASE == "interleaves":
        tl.store(A + 2 * i + 1, tl.load(A + 2 * i) * 3)
    elif CASE == "first_iteration":
        for k in range(n):
            total = tl.load(A + k * 32 + i)
            if k > 0:
                total += tl.load(B + i)
            tl.store(B + i, total)
    elif CASE == "queue":
        tile = tl.atomic_add(FLAGS, 1)
        while tile < n:
            tl.store(B + tile, 1.0)
            tile = tl.atomic_add(FLAGS, 1)
    elif CASE == "counter":
        if tl.atomic_add(FLAGS, 1) == n - 1:
            tl.store(B + i, tl.load(A + i))
            tl.store(FLAGS, 0)
    else:
        while tl.atomic_cas(FLAGS, 0, 1) == 1:
            pass
        total, count = tl.load(A + i), tl.load(FLAGS + 1)
        if count != 0:
            total += tl.load(B + i)
        tl.store(B + i, total)
        tl.atomic_xchg(FLAGS + 1, 1)
        if CASE == "lock_reset" and program == n - 1:
            tl.store(FLAGS + 1, 0)
        tl.atomic_xchg(FLAGS, 0)

def tune(name, case=None, *, same=False, beta=1.0, splits=(1, 1), config_hook=None, **options):
    def kernel(A, B, FLAGS, n, stride_a, stride_b, beta, CASE: tl.constexpr, SPLIT: tl.constexpr):
        body(A, B, FLAGS, n, stride_a, stride_b, beta, CASE, SPLIT)

    kernel.__name__ = kernel.__qualname__ = name
    configs = [triton.Config({"SPLIT": split}, num_warps=1, pre_hook=config_hook) for split in splits]
    a, b = Buffer(dtype=Float32("float32")), Buffer()
    first = TensorDescriptor(a, [1024], [1], [32]) if (case or name) == "descriptor" else a
    tuned = triton.autotune(configs, key=["n"], **options)(triton.jit(kernel))
    tuned[(2,)](first, a if same else b, Buffer(dtype="int32"), 64, 32, 32, beta, case or name)

for case in ("adds", "scales", "rows", "loop", "scatters", "consumes", "calls", "descriptor", "beta", "scratch",
             "idempotent", "halves", "reverses", "interleaves", "first_iteration", "queue",
             "counter", "lock", "lock_reset"):
    tune(case)
if triton.__version__ < "3.9":
    tune("block_pointer")
tune("aliased", "rows", same=True)
tune("aliased_restored", "rows", same=True, restore_value=["A"])
tune("beta_zero", "beta", beta=0.0)
tune("split", splits=(1, 2))
tune("other_restored", "scales", restore_value=["B"])
tune("zeroed", "adds", reset_to_zero=["B"])
tune("restored", "scales", restore_value=["A"])
tune("hooked", "descriptor", pre_hook=lambda *_, **__: None, post_hook=lambda *_, **__: None)
tune("config_hooked", "adds", config_hook=lambda arguments: None)
tune("one_config", "adds", splits=(1,))
tune("not_run", "adds", do_bench=lambda call, quantiles: [1.0] * 3)
"""


@pytest.fixture(scope="module")
def report(make_job):
    job = make_job()
    job.run(PROGRAM)
    # A report lists ten findings of a kind, and this job has more.
    with job.traces() as traces:
        return traces.report(limit=100)


@pytest.fixture(scope="module")
def found(report):
    return {(each.kernel, each.name): each for each in report.findings if each.kind == "tuning_side_effect"}


def test_exactly_the_kernels_that_cannot_be_repeated_are_found(report, found):
    has_block_pointers = any(finding.kernel == "block_pointer" for finding in report.findings)
    assert {place: finding.remedy for place, finding in found.items()} == {
        ("adds", "B"): "reset_to_zero",
        ("split", "B"): "reset_to_zero",
        ("scales", "A"): "restore_value",
        ("other_restored", "A"): "restore_value",
        ("loop", "A"): "restore_value",
        ("scatters", "A"): "restore_value",
        ("consumes", "A"): "restore_value",
        ("reverses", "A"): "restore_value",
        ("queue", "FLAGS"): "reset_to_zero",
        ("calls", "B"): "restore_value",
        ("beta", "B"): "restore_value",
        ("aliased", "B"): "restore_value",
        ("lock", "B"): "restore_value",
        ("descriptor", "A"): "restore_in_hook",
        **({("block_pointer", "A"): "restore_value"} if has_block_pointers else {}),
    }


def test_the_finding_is_at_the_write_and_its_snippet_keeps_what_is_restored(found):
    finding = found["other_restored", "A"]
    assert PROGRAM.lstrip("\n").split("\n")[finding.line - 1].strip() == "tl.store(A + i, tl.load(A + i) * 3)"
    assert (finding.severity, finding.snippet) == ("error", 'restore_value=["B", "A"]')
    assert "A and B are the same tensor in this launch." in found["aliased", "B"].details


def test_a_config_that_lost_is_only_a_warning(found):
    assert found["split", "B"].severity == "warning"
    assert "SPLIT=2" in found["split", "B"].details[-1]


@pytest.mark.remedy("reset_to_zero", "restore_value", "restore_in_hook")
def test_each_remedy_removes_the_finding(report, found):
    cured = {"zeroed", "restored", "aliased_restored", "hooked"}
    assert cured <= {finding.kernel for finding in report.findings if finding.kind == "autotuning"}
    assert cured.isdisjoint(kernel for kernel, _ in found)


def test_the_report_says_what_it_could_not_decide(report):
    notes = " ".join(report.notes)
    assert "left to their hooks: config_hooked, hooked." in notes
    assert "side effects of autotuning: halves, interleaves." in notes
