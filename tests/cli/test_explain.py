"""`explain`'s figures, on code from the real compiler."""

import random
import re
from pathlib import Path
from unittest import mock

import msgspec
import pytest

from tests.support.fuzz_parsers import damaged
from tests.support.kernels import figures as kernels
from tests.support.kernels.figures import line_of
from tests.support.programs import TRITON_VERSIONS
from triton_trace_proto.code.figures import DotUnit, InstructionClass, LoopKind
from triton_trace_proto.code.reader import read_figures

PROGRAM = ["-m", kernels.__name__]
UNITS = {
    "cuda:80": DotUnit.MMA_SYNC,
    "cuda:90": DotUnit.WGMMA,
    "cuda:100": DotUnit.TCGEN05,
    "cuda:120": DotUnit.MMA_SYNC,
    "hip:gfx942": DotUnit.MFMA,
    "hip:gfx950": DotUnit.MFMA,
}
QUICK = [("3.9", "cuda:90"), ("3.4", "hip:gfx942")]
COMPILERS = [
    pytest.param(
        (version, target), id=f"{version}-{target}", marks=[] if (version, target) in QUICK else pytest.mark.long
    )
    for version in TRITON_VERSIONS
    for target in (UNITS if version == "3.9" else ("cuda:90", "hip:gfx942"))
]


class Run:
    """The explanations of some of the kernels, by the names of their launches."""

    def __init__(self, job, *names, **variables):
        self.job = job
        job.run(PROGRAM, *names, **variables)
        if "TRITON_TRACE_PASSES" not in job.environment():
            job.flush()
        with job.traces() as traces:
            rows = traces.compiles()[-len(names) :]
            self.explained = {name: traces.explain(row.id) for name, row in zip(names, rows, strict=True)}
        self.target = rows[0].target

    def __getitem__(self, name):
        return self.explained[name].figures

    def accesses(self, name):
        return {access.argument: access for access in self[name].accesses}

    def text_at(self, name, evidence):
        with self.job.traces() as traces:
            return traces.ir(self.explained[name].id, evidence.stage).decode().split("\n")[evidence.line - 1]


@pytest.fixture(scope="module", params=COMPILERS)
def run(request, make_job):
    version, target = request.param
    job = make_job(triton=version, TRITON_TRACE_TARGET=target, TRITON_HIP_LLD_PATH="/bin/true")
    return Run(job, "matmul", "odd_pitch", "ieee", "mixed", "transposes")


def test_a_matmul_has_wide_loads_ahead_of_a_dot_on_tensor_cores(run):
    figures = run["matmul"]
    assert [(each.kind.value, each.argument) for each in figures.accesses] == [
        ("load", "A"),
        ("load", "B"),
        ("store", "C"),
    ]
    for load in figures.accesses[:2]:
        assert (load.line, load.width_bytes, load.element, load.loop) == (line_of("matmul's dot"), 16, "f16", 0)
        assert load.coalesced and load.prefetched and not load.gather
        assert load.asynchronous == (run.target != "hip:gfx942") or run.target == "hip:gfx950"
    [loop], [dot] = figures.loops, figures.dots
    assert (loop.kind, loop.line, loop.pipelined, loop.stages) == (LoopKind.FOR, line_of("matmul's loop"), True, 3)
    assert (dot.unit, dot.tensor_cores, dot.shape, dot.loop) == (UNITS[run.target], True, (64, 64, 32), 0)
    assert dot.unit.value in dot.instruction
    assert {finding.severity for finding in run.explained["matmul"].findings} <= {"info"}


def test_two_loads_on_one_line_each_have_their_own_width(run):
    found = run.accesses("odd_pitch")
    assert (found["A"].width_bytes, found["A"].asynchronous, found["B"].width_bytes) == (2, False, 16)
    assert found["A"].line == found["B"].line and found["A"].column < found["B"].column


def test_an_ieee_dot_has_tensor_cores_only_on_amd_and_one_stage_is_no_pipeline(run):
    [loop], [dot] = run["ieee"].loops, run["ieee"].dots
    assert (dot.precision, dot.operands) == ("ieee", ("f32", "f32"))
    assert dot.unit == (DotUnit.MFMA if run.target.startswith("hip") else DotUnit.FMA)
    assert (loop.pipelined, loop.stages) == (False, 1)
    assert (InstructionClass.TENSOR_CORE in run["ieee"].instruction_totals()) == dot.tensor_cores


def test_narrow_strided_and_gathered_loads_are_told_apart(run):
    found = {name: (each.width_bytes, each.coalesced, each.gather) for name, each in run.accesses("mixed").items()}
    assert found.pop("Sums")[1:] == (True, False)
    assert found.pop("Shifted")[1:] == (True, False)  # LLVM may join such loads on AMD
    assert found == {
        "Wide": (16, True, False),
        "Strided": (4, False, False),
        "Index": (16, True, False),
        "Table": (4, None, True),
        "Ahead": (16, True, False),
    }
    assert [(loop.pipelined, loop.stages) for loop in run["mixed"].loops] == [(True, 4)]
    assert [name for name, each in run.accesses("mixed").items() if each.prefetched] == ["Ahead"]


def test_a_load_in_a_callee_has_the_callees_line_and_its_caller(run):
    found = run.accesses("mixed")
    for name in ("Wide", "Strided"):
        assert (found[name].file, found[name].line) == (kernels.__file__, line_of("fetch"))
        assert [caller.line for caller in found[name].callers] == [line_of(name.lower())]


def test_a_transpose_in_a_while_loop_goes_through_shared_memory(run):
    [loop], [conversion] = run["transposes"].loops, run["transposes"].conversions
    assert (loop.kind, loop.pipelined) == (LoopKind.WHILE, False)
    assert (conversion.line, conversion.loop, conversion.size_bytes) == (line_of("transposed store"), 0, 64 * 64 * 2)
    in_loop = run["transposes"].instruction_totals(in_loops_only=True)
    assert in_loop[InstructionClass.SHARED_STORE] and in_loop[InstructionClass.GLOBAL_STORE]


def test_evidence_points_at_the_operation_and_at_its_instruction(run):
    for item in (*run["matmul"].accesses, *run["matmul"].dots):
        in_ttgir, in_assembly = item.evidence
        assert re.search(r"\b(tt|ttg|ttng|amdg|amdgpu)\.\w*(load|store|copy|dot|mma)", run.text_at("matmul", in_ttgir))
        assert item.instruction.removesuffix("_lds") in run.text_at("matmul", in_assembly)
    assert "scf.for" in run.text_at("matmul", run["matmul"].loops[0].evidence[0])


def test_the_page_has_the_tables_and_says_what_needs_replay(run):
    id = run.explained["odd_pitch"].id
    page = run.job.cli("explain", id).stdout
    assert re.search(r"figures.py:\d+ +load +A +64×32 f16 +2 B +yes", page)
    assert "Spills and compiler warnings are not known" in page
    assert {"figures", "findings"} <= run.job.json("explain", id).keys()
    assert f"figures.py:{run['odd_pitch'].dots[0].line} in a loop" in run.job.cli("explain", id, "--all").stdout


@pytest.mark.long
@pytest.mark.parametrize("version", ["3.4", "3.6", "3.9"])
def test_descriptors_are_tma_and_a_specialized_loop_counts_once(make_job, version):
    run = Run(make_job(triton=version, TRITON_TRACE_TARGET="cuda:100"), "descriptors", "specialized")
    for name in run.explained:
        found = [(each.argument, each.tma, each.width_bytes) for each in run[name].accesses]
        assert found == [("A", True, None), ("B", True, None), ("C", True, None)]
        [loop] = run[name].loops
        assert (loop.stages, loop.warp_specialized) == (3, name == "specialized")
    assert (run["specialized"].num_warps, run["specialized"].tensor_memory_columns) == (8, 128)


@pytest.mark.long
def test_without_line_information_a_pipelined_load_still_counts_once(make_job):
    run = Run(make_job(TRITON_TRACE_TARGET="cuda:80", TRITON_DISABLE_LINE_INFO=1), "matmul")
    figures = run["matmul"]
    assert [(each.argument, each.line, each.width_bytes) for each in figures.accesses] == [
        (name, None, 16) for name in "ABC"
    ]
    assert figures.loops[0].stages == 3 and "no line information" in figures.not_examined[0]


@pytest.mark.parametrize("version", ["3.9", pytest.param("3.6", marks=pytest.mark.long)])
def test_replays_figures_are_those_of_the_jobs_own_texts_in_any_folder(make_job, version):
    job = make_job(replay=True, triton=version, TRITON_TRACE_TARGET="cuda:90")
    for folder in ("first", "second one"):
        job.run(job.script(Path(kernels.__file__).read_text(), f"{folder}/k.py"), "transposes", TRITON_ALWAYS_COMPILE=1)
        job.flush()
    with job.traces() as traces:
        rows = traces.compiles()
        assert len({row.recipe for row in rows}) == 1 and {row.passes_state for row in rows} == {"verified"}
        for row, folder in zip(rows, ("first", "second one"), strict=True):
            own = read_figures({stage: traces.ir(row.id, stage).decode() for stage in ("ttgir", "ptx")})
            with mock.patch("triton_trace_collector.analysis.code.figures.read_figures", side_effect=AssertionError):
                figures = traces.explain(row.id).figures
            assert {name: getattr(figures, name) for name in own.__struct_fields__} == msgspec.structs.asdict(own)
            assert figures.accesses[0].file == str(job.home / folder / "k.py")
            assert figures.occupancy.programs > 0


@pytest.mark.long
def test_a_hit_in_a_cache_of_binaries_has_replays_figures(make_job):
    job = make_job(replay=True, TRITON_TRACE_TARGET="cuda:90", TRITON_STORE_BINARY_ONLY=1)
    job.run(PROGRAM, "matmul", traced=False)
    run = Run(job, "matmul")
    figures, index = run["matmul"], run.explained["matmul"].ttgir_pass
    assert [access.width_bytes for access in figures.accesses] == [16, 16, 16]
    assert any("held only the binary" in note for note in figures.not_examined)
    ttgir = job.cli("ir", "matmul", "--pass", index).stdout
    assert "scf.for" in ttgir.split("\n")[figures.loops[0].evidence[0].line - 1]


def test_damaged_texts_never_raise(run):
    with run.job.traces() as traces:
        texts = [
            {stage: traces.ir(each.id, stage).decode() for stage in each.figures.stages}
            for each in run.explained.values()
        ]
    chance, unreadable = random.Random(1), 0
    for _ in range(40):
        whole = chance.choice(texts)
        stage = chance.choice(list(whole))
        unreadable += "ttgir" not in read_figures(whole | {stage: damaged(whole[stage], chance)}).stages
    assert 0 < unreadable < 40
    assert read_figures({"ttgir": "", "ptx": ""}).not_examined
