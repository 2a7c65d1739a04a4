"""Replayed passes are the compiler's own: MLIR_ENABLE_DUMP is the reference."""

import re
from collections import deque
from pathlib import Path

import pytest

from tests.support import kernels
from tests.support.replays import PTXAS, program

pytestmark = pytest.mark.replay

WHOLE_CORPUS = [(name, target) for name in kernels.NAMES for target in kernels.TARGETS]
QUICK_CORPUS = [("gemm", "cuda:90"), ("softmax", "cuda:100"), ("softmax", "hip:gfx942"), ("gemm", "hip:gfx942")]
DUMPED = """
    import os, sys
    from tests.support import kernels
    for target in kernels.TARGETS:
        os.write(2, f"@@@ {target}\\n".encode())
        kernels.compile_ahead("gemm" if target == "cuda:90" else "softmax", target)
"""
LIGER = """
    from triton_trace import nogpu
    nogpu.activate("cuda:90")
    import torch
    from liger_kernel.ops.geglu import LigerGELUMulFunction
    from liger_kernel.ops.layer_norm import LigerLayerNormFunction

    def tensor(*shape):
        return torch.zeros(*shape, requires_grad=True)

    LigerLayerNormFunction.apply(tensor(4, 256), tensor(256), tensor(256), 1e-5).sum().backward()
    LigerGELUMulFunction.apply(tensor(4, 256), tensor(4, 256)).sum().backward()
"""
RELATIVE = """
    import triton, triton.language as tl
    from triton.backends.compiler import GPUTarget
    from triton.language.extra import libdevice

    @triton.jit
    def arcsine(data):
        tl.store(data, libdevice.asin(tl.load(data)))

    source, libraries = triton.compiler.ASTSource(arcsine, {"data": "*fp32"}), {"libdevice": "mine.bc"}
    triton.compile(source, GPUTarget("cuda", 90, 32), {"extern_libs": libraries})
"""
# These run pipelines of their own, whose passes the dump lists too.
NESTING = {
    "inline",
    "gluon-inline",
    "convert-warp-specialize-to-llvm",
    "tritongpu-automatic-warp-specialization",
    "tritongpu-optimize-dot-operands",
    "tritongpu-optimize-partition-warps",
    "tritongpu-pipeline",
}
HEADER = re.compile(r"^// -----// (?:IR Dump Before \S+ \(?([\w-]+))?.*\n", re.MULTILINE)


@pytest.fixture(
    scope="module", params=[QUICK_CORPUS, pytest.param(WHOLE_CORPUS, marks=pytest.mark.long)], ids=["quick", "whole"]
)
def cases(request):
    return request.param


@pytest.fixture(scope="module")
def corpus(make_job, cases):
    job = make_job()
    job.run(f"from tests.support import kernels\nfor case in {cases}: kernels.compile_ahead(*case)")
    job.flush()
    return job


@pytest.fixture(scope="module")
def traces(corpus):
    with corpus.traces() as traces:
        yield traces


@pytest.mark.versions
def test_every_compile_of_the_corpus_is_verified(cases, traces):
    found = [(each.kernel, each.target, each.passes_state) for each in traces.compiles()]
    assert sorted(found) == sorted((name, target, "verified") for name, target in cases)
    for each in traces.compiles():
        detail = traces.show(each.id)
        assert [step.index for step in detail.passes] == list(range(len(detail.passes)))
        assert list(dict.fromkeys(step.stage for step in detail.passes)) == ["ttir", "ttgir", "llir"]
        assert detail.passes_timing == "cpu"
        assert sum(step.duration_ms for step in detail.passes) > 0
        before = [detail.passes_input, *(step.ir for step in detail.passes[:-1])]
        assert [step.changed for step in detail.passes] == [
            a != b.ir for a, b in zip(before, detail.passes, strict=True)
        ]
        last_of_stage = {step.stage: step.ir for step in detail.passes}
        for stage in detail.stages[1:3]:
            assert last_of_stage[stage.name] == stage.ir
        assert detail.resources.registers > 0
        assert detail.resources.spill_store_bytes == 0 or each.kernel == "attention"


@pytest.mark.versions
def test_passes_and_their_ir_are_those_of_mlirs_own_dump(corpus, traces):
    printed = corpus.run(DUMPED, traced=False, MLIR_ENABLE_DUMP="1").stderr
    _, *parts = re.split(r"^@@@ (\S+)\n", printed, flags=re.MULTILINE)
    assert tuple(parts[::2]) == kernels.TARGETS
    for target, dump in zip(parts[::2], parts[1::2], strict=True):
        [compile] = traces.compiles(kernel="gemm" if target == "cuda:90" else "softmax", target=target)
        detail = traces.show(compile.id)
        _, *pieces = HEADER.split(dump)
        dumped = deque(zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True))
        before, previous = traces.attachment(detail.passes_input), None
        for step in detail.passes:
            expected = (step.name, before.decode().strip())
            while previous in NESTING and dumped and dumped[0] != expected:
                dumped.popleft()
            same = dumped and dumped.popleft() == expected  # apart, or pytest would diff megabytes
            assert same, f"{target}, pass {step.index}, {step.name}"
            before, previous = traces.ir(compile.id, pass_index=step.index), step.name
        assert not dumped


@pytest.mark.versions
def test_stage_ir_is_tritons_own_file(cases, corpus, traces):
    from_cache = {path.read_bytes(): path.suffix[1:] for path in corpus.cache.glob("*/[!_]*") if path.suffix != ".json"}
    stages = [(each.id, stage.name) for each in traces.compiles() for stage in traces.show(each.id).stages]
    assert len(stages) == len(cases) * 6
    assert [from_cache.get(traces.ir(id, stage=stage)) for id, stage in stages] == [stage for _, stage in stages]
    id = stages[0][0]
    assert from_cache[corpus.cli("ir", id, "--stage", "cubin", text=False).stdout] == "cubin"


@pytest.mark.versions
def test_every_compile_has_its_lines(traces):
    for each in traces.compiles():
        found = traces.line_map(each.id)
        assert found.notes == []
        assert 0.6 * found.machine < sum(operation.machine for operation in found.operations) <= found.machine
        if each.kernel == "gemm":
            machine = next(pane for pane in found.panes if pane.stage == found.machine_stage)
            code = traces.attachment(machine.digest).decode().split("\n")
            products = {machine.operation[at] for at, line in enumerate(code) if re.search("[GC].?MMA|v_mfma", line)}
            owners = [operation for operation in found.operations if operation.line in products]
            assert owners and all(re.search(r"dot|mma", operation.text) for operation in owners)
            sources = {source.line: source.text for source in found.sources}
            assert all("tl.dot" in sources[operation.source_line] for operation in owners)


def test_a_library_and_a_tool_may_be_named_from_the_jobs_working_folder(job):
    ptxas = program(job.home / "ptxas", f"open('{job.home}/runs', 'a').write('.'); os.execv({PTXAS!r}, sys.argv)")
    (job.home / "mine.bc").symlink_to(Path(PTXAS).parents[1] / "lib/libdevice.10.bc")
    job.run(RELATIVE, **dict.fromkeys(ptxas, "./ptxas"))
    job.flush()
    assert ([each.passes_state for each in job.compiles()], (job.home / "runs").read_text()) == (["verified"], "..")


@pytest.mark.long
def test_unmodified_liger_is_verified(job):
    pytest.importorskip("liger_kernel")
    job.run(LIGER)
    job.flush()
    compiles = job.compiles()
    assert len({each.kernel for each in compiles}) == 4
    assert {each.passes_state for each in compiles} == {"verified"}


@pytest.mark.parametrize(
    "version", ["3.4", *(pytest.param(each, marks=pytest.mark.long) for each in ("3.5", "3.7", "3.8"))]
)
def test_other_versions(make_job, version):
    # Triton 3.4 needs ROCm's linker for its last stage, which nothing here reads.
    job = make_job(triton=version, TRITON_HIP_LLD_PATH="/bin/true")
    job.run("""
        from tests.support import kernels
        kernels.compile_ahead("softmax", "cuda:90")
        kernels.compile_ahead("softmax", "hip:gfx942")
    """)
    job.flush()
    with job.traces() as traces:
        assert [each.passes_state for each in traces.compiles()] == ["verified"] * 2
        for each in traces.compiles():
            assert traces.ir(each.id, pass_index=len(traces.show(each.id).passes) - 1).count(b"llvm.func") > 0
            assert any(line.machine and line.source_line for line in traces.lines(each.id) if "tt.store" in line.text)
