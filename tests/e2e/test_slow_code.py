"""Narrow accesses, loops without pipelining, dots without tensor cores and layout conversions, with their causes."""

import random
import re
import sys

import pytest
from msgspec.structs import replace

from tests.support.kernels import slow
from tests.support.kernels.slow import line_of
from triton_trace_collector.analysis.report import report, slow_code

KINDS = ("narrow_access", "not_pipelined", "no_tensor_cores", "layout_conversion")
PROGRAM = """
import sys
from tests.support.kernels import slow
from triton_trace import nogpu

nogpu.install(sys.argv[1])
for name in sys.argv[2:]:
    print(slow.LAUNCHES[name]().hash)
"""
MASKS_FOR_A_CALLEE = """import triton, triton.language as tl
from tests.support.kernels import slow
from triton_trace import nogpu

nogpu.install("cuda:90")
@triton.jit
def clear(X, n):
    slow.put(X + tl.arange(0, 1024), tl.arange(0, 1024) <= n)
clear[(1,)](slow.HALF, 1024)
"""
# A slow launch, its finding as (kind, name, remedy, line), and the launch that follows the advice.
SLOW = {
    "odd stride": ("narrow_access", "lda", "pad", "callee", "matmul"),
    "unspecialized": ("narrow_access", "lda", "specialize", "callee", "matmul"),
    "odd bound": ("narrow_access", "n", "pad", "copy", "copy"),
    "odd constexpr": ("narrow_access", "PITCH", "pad", "copy", "copy"),
    "misaligned": ("narrow_access", "X", "align", "copy", "copy"),
    "strided": ("narrow_access", "step", "make_contiguous", "copy", "copy"),
    "columns": ("narrow_access", "column_stride", "make_contiguous", "row", "rows"),
    "annotated": ("narrow_access", "step", "specialize", "annotated", "rows"),
    "hidden 1": ("narrow_access", "column_stride", "specialize", "row", "rows"),
    "unrolled odd": ("narrow_access", "pitch", "pad", "unrolled", "unrolled"),
    "halved bound": ("narrow_access", "n", "pad", "unrolled", "unrolled"),
    "constant stride": ("narrow_access", "STRIDE", "make_contiguous", "unrolled", "unrolled"),
    "odd product": ("narrow_access", "H, D", "pad", "head", "heads"),
    "odd chain": ("narrow_access", "H, D", "pad", "head", "heads"),
    "odd factor": ("narrow_access", "D", "pad", "head", "heads"),
    "hidden factor": ("narrow_access", "D", "specialize", "head", "heads"),
    "even product": ("narrow_access", "H, D", "multiple_of", "head", "hinted product"),
    "odd sum": ("narrow_access", "H", "pad", "head", "heads"),
    "split": ("narrow_access", "D, H", "multiple_of", "head", "heads"),
    "grid split": ("narrow_access", "D", "multiple_of", "head", "heads"),
    "odd half": ("narrow_access", "WIDTH", "pad", "head", "heads"),
    "inclusive": ("narrow_access", "mask", "exclusive_bound", "copy", "copy"),
    "loaded": ("narrow_access", "tl.load", "multiple_of", "copy", "hinted"),
    "while": ("not_pipelined", "while", "for_loop", "while", "matmul"),
    "while, one stage": ("not_pipelined", "while", "for_loop", "while", "matmul"),
    "one stage": ("not_pipelined", "num_stages", "more_stages", "for", "three stages"),
    "range": ("not_pipelined", "num_stages", "more_stages", "range", "matmul"),
    "if": ("not_pipelined", "if", "remove_branch", "if", "matmul"),
    "barrier": ("not_pipelined", "tl.debug_barrier", "remove_from_loop", "for", "matmul"),
    "debug": ("not_pipelined", "debug", "remove_from_loop", "for", "matmul"),
    "ieee": ("no_tensor_cores", "ieee", "use_tf32", "dot", "tf32"),
    "transposed": ("layout_conversion", "tl.trans", "same_layout", "trans", "one order"),
    "two orders": ("layout_conversion", "X, Y", "same_layout", "first tile", "one order"),
}
NO_FINDING = ["gather", "causal", "shifted", "small block", "edge", "stored step", "short while"]
COMMONEST = ["matmul", "odd stride", "while", "ieee"]


def explain(job, target, launches):
    """Return the findings about each launch's code."""
    hashes = job.run(PROGRAM, target, *launches).stdout.split()
    job.flush()
    with job.traces() as traces:
        ids = {row.hash: row.id for row in traces.compiles()}
        found = {name: traces.explain(ids[hash]).findings for name, hash in zip(launches, hashes, strict=True)}
    return {name: [each for each in findings if each.kind in KINDS] for name, findings in found.items()}


def assert_found(findings, launch):
    kind, name, remedy, mark, _ = SLOW[launch]
    assert [(each.kind, each.name, each.remedy, each.file, each.line) for each in findings] == [
        (kind, name, remedy, slow.__file__, line_of(mark))
    ]
    assert findings[0].severity == ("info" if launch == "loaded" else "warning")


@pytest.fixture(scope="module")
def untried(make_job):
    job = make_job()
    return job, explain(job, "cuda:90", [*SLOW, *{each[-1] for each in SLOW.values()}, *NO_FINDING])


@pytest.mark.remedy("specialize", "make_contiguous", "exclusive_bound", "multiple_of", "for_loop", "more_stages")
@pytest.mark.remedy("remove_branch", "remove_from_loop", "use_tf32", "same_layout")
@pytest.mark.parametrize("launch", SLOW)
def test_one_cause_gives_one_finding_which_goes_when_its_advice_is_followed(untried, launch):
    _, found = untried
    assert_found(found[launch], launch)
    assert not found[launch][0].checked
    assert found[launch][0].advice.endswith("No trial has checked this advice.")
    assert found[SLOW[launch][-1]] == []


@pytest.mark.parametrize("launch", NO_FINDING)
def test_what_must_be_narrow_and_a_short_loop_are_no_finding(untried, launch):
    assert untried[1][launch] == []


def test_a_finding_in_a_callee_names_its_caller_and_points_at_the_ir(untried):
    job, found = untried
    (finding,) = found["odd stride"]
    assert finding.title == (
        "matmul: a load from A is 2 bytes wide, not 16, because the stride lda = 1025 is not a multiple of 16"
    )
    assert finding.details[1].startswith(f"called from {slow.__file__}:{line_of('caller')}: left = fetch(")
    texts = [job.cli("ir", finding.compiles[0], "--stage", each.stage).stdout for each in finding.evidence]
    ttgir, ptx = (text.split("\n")[each.line - 1] for text, each in zip(texts, finding.evidence, strict=True))
    assert "tt.load" in ttgir
    assert "ld.global.b16" in ptx


def test_what_hides_a_stride_of_1_is_named_and_coalescing_is_then_not_known(untried):
    job, found = untried
    assert found["annotated"][0].title.endswith("because the annotation `step: int` hides that step is 1")
    assert found["hidden 1"][0].title.endswith("because do_not_specialize hides that column_stride is 1")
    ids = {name: found[name][0].compiles[0] for name in ("annotated", "hidden 1", "strided")}
    with job.traces() as traces:
        accesses = {
            name: traces.explain(id).figures.accesses for name, id in {**ids, "stored": "stored_step_sum"}.items()
        }
    coalesced = {name: each.coalesced for name in accesses for each in accesses[name] if each.argument == "X"}
    assert coalesced == {"annotated": None, "hidden 1": None, "strided": False, "stored": None}


@pytest.mark.parametrize(
    ("launch", "cause", "advice"),
    [
        ("odd chain", "the stride H * D = 12012 is not a multiple of 16", "Pad the rows, so that H or D is a multiple"),
        ("odd sum", "the stride H + 1 = 1025 is not a multiple of 16", "Also pass H + 1 as an argument"),
        ("split", "Triton cannot tell that tl.cdiv(D, H) = 1024 is a multiple of 16", "as an argument. No trial"),
        ("grid split", "Triton cannot tell that D // tl.num_programs(0) = 1024 is a multiple of 16", "tl.multiple_of("),
        ("odd half", "WIDTH // 2 = 1025 is not a multiple of 16", "so that WIDTH // 2 is a multiple of 16"),
    ],
)
def test_what_the_kernel_computes_is_written_out_with_its_value(untried, launch, cause, advice):
    (finding,) = untried[1][launch]
    assert finding.title.endswith(f"because {cause}") and advice in finding.advice


def test_a_multiple_of_8_is_enough_only_if_it_is_not_divided(untried):
    launches = (untried[1][name][0] for name in ("unrolled odd", "halved bound"))
    assert ["A multiple of 8 would do" in " ".join(each.details) for each in launches] == [True, False]


def test_advice_on_other_values_says_what_would_hide_them(job):
    found = explain(job, "cuda:90", ["annotated 2", "hidden odd"])
    assert "Also remove the annotation `step: int`" in found["annotated 2"][0].advice
    assert "multiple of 16. Also take row_stride out of do_not_specialize" in found["hidden odd"][0].advice


def test_a_recompiled_kernel_has_the_causes_of_its_original(job):
    [original] = explain(job, "cuda:90", ["annotated"])["annotated"]
    job.cli("recompile", original.compiles[0], "--job", "again", "--no-replay")
    assert [each["title"] for each in job.json("report", "again")["findings"]] == [original.title]


def test_a_cause_in_another_file_than_the_access_has_that_files_name(job):
    job.run(MASKS_FOR_A_CALLEE)
    [finding] = job.json("report")["findings"]
    assert finding["file"] == slow.__file__ and re.search(r"the mask on line 8 of \w+\.py has", finding["title"])


def test_the_report_has_the_same_findings(untried):
    job, found = untried
    reported = {each["title"] for each in job.json("report", "--limit", 99)["findings"] if each["kind"] in KINDS}
    assert reported == {each.title for findings in found.values() for each in findings}


def assert_commonest(job, target):
    found = explain(job, target, COMMONEST)
    assert found["matmul"] == []
    assert_found(found["odd stride"], "odd stride")
    assert_found(found["while"], "while")
    assert found["odd stride"][0].checked and found["while"][0].checked
    with job.traces() as traces:  # The trial of the `while` loop gives what the real `for` loop has.
        healthy = min(traces.compiles(), key=lambda row: row.start_us)
    assert f"takes {healthy.shared_bytes:,} bytes of shared memory" in found["while"][0].advice
    assert "With lda a multiple of 16, this load is 16 bytes wide" in found["odd stride"][0].advice
    assert "and asynchronous" in found["odd stride"][0].advice or target.startswith("hip")
    if target.startswith("hip"):  # Its matrix cores take f32.
        assert found["ieee"] == []
    else:
        assert_found(found["ieee"], "ieee")
        assert found["ieee"][0].checked


@pytest.mark.replay
def test_trials_check_the_advice(job):
    assert_commonest(job, "cuda:90")


@pytest.mark.long
@pytest.mark.parametrize(
    ("triton", "target"),
    [
        *((None, target) for target in ("cuda:80", "cuda:100", "hip:gfx942")),
        *(("3.6", target) for target in ("cuda:80", "cuda:90", "cuda:100", "hip:gfx942")),
        *((version, "cuda:90") for version in ("3.4", "3.5", "3.7", "3.8")),
    ],
)
def test_the_commonest_causes_on_other_targets_and_versions(make_job, triton, target):
    assert_commonest(make_job(triton=triton, replay=True), target)


@pytest.mark.long
@pytest.mark.parametrize("triton", [None, "3.4", "3.6"])
@pytest.mark.parametrize(
    "launches",
    [
        ["unspecialized", "odd bound", "odd constexpr", "misaligned", "strided", "loaded", "one stage", "range"],
        ["odd chain", "even product", "odd sum", "split", "inclusive", "if", "barrier", "debug", "while, one stage"],
    ],
    ids=["arguments and options", "operations"],
)
def test_every_kind_of_trial_confirms_its_advice(make_job, triton, launches):
    launches = [each for each in launches if each != "debug" or not triton]  # Older ones pipeline with assertions.
    for launch, findings in explain(make_job(triton=triton, replay=True), "cuda:90", launches).items():
        assert_found(findings, launch)
        assert findings[0].checked, launch


@pytest.mark.long
def test_an_attribute_that_triton_loses_is_not_blamed_on_the_user(make_job):
    job = make_job(triton="3.4")
    assert explain(job, "cuda:80", ["descriptor"]) == {"descriptor": []}
    assert job.json("explain", "copy_tile")["figures"]["accesses"][-1]["width_bytes"] == 2


@pytest.mark.remedy("larger_tile")
def test_a_tile_too_small_for_amds_matrix_cores(job):
    found = explain(job, "hip:gfx942", ["tiny tile", "matmul"])
    assert [(each.kind, each.name, each.remedy) for each in found["tiny tile"]] == [
        ("no_tensor_cores", "BM", "larger_tile")
    ]
    assert found["matmul"] == []


@pytest.mark.long
def test_a_gpu_that_triton_neither_pipelines_for_nor_uses_tensor_cores_on(job):
    assert explain(job, "cuda:75", ["while", "ieee"]) == {"while": [], "ieee": []}


class Altered:
    """A reader of a job's folder, in which a test can change the rows of compiles and the stored texts."""

    def __init__(self, reader, row=lambda row: row, content=lambda content: content):
        self._reader, self._row, self._content = reader, row, content

    def __getattr__(self, name):
        return getattr(self._reader, name)

    def for_group(self, compile_ids):
        return Altered(self._reader.for_group(compile_ids), self._row, self._content)

    def skim(self, where, kind):
        return map(self._row, self._reader.skim(where, kind))

    def attachment(self, digest):
        return self._content(self._reader.attachment(digest))


def test_the_report_ranks_all_kinds_by_true_gpu_time(untried):
    job, found = untried
    times = {"ieee": 300, "odd stride": 200, "transposed": 100, "while": 50, "misaligned": 1}
    by_id = {found[launch][0].compiles[0]: time for launch, time in times.items()}

    def timed(row):  # Plain events give the others a long time, which is not true.
        return replace(row, gpu_total_ms=by_id.get(row.id, 1e6), gpu_reading="held" if row.id in by_id else "busy")

    with job.traces() as traces:
        findings = report(Altered(traces.transport.collector.reader, row=timed), limit=99).findings
    measured = [(each.name, each.gpu_total_ms, each.severity) for each in findings if each.gpu_total_ms]
    assert measured == [
        ("ieee", 300, "warning"),
        ("lda", 200, "warning"),
        ("tl.trans", 100, "warning"),
        ("while", 50, "warning"),
        ("X", 1, "info"),
    ]
    assert next(each for each in findings if each.kind in KINDS).name == "ieee"


def test_the_report_says_what_it_left_out(untried, monkeypatch):
    monkeypatch.setattr(slow_code, "_MAX_VARIANTS", 3)
    job, _ = untried
    report = job.json("report")
    (note,) = (each for each in report["notes"] if each.endswith("was not examined; `explain` examines any one."))
    assert report["compiles"] - 6 <= int(note.split()[3]) <= report["compiles"] - 3  # Some variants have two compiles.


def test_damaged_ttir_raises_nothing_and_missing_ttir_is_reported(untried):
    job, found = untried
    chance = random.Random(0)

    def damage(content):
        if b"#blocked" in content or b"tt.func" not in content:
            return content
        words = content.split(b" ")
        for _ in range(4):
            words[chance.randrange(len(words))] = chance.choice(words)
        return b" ".join(words)

    with job.traces() as traces:
        reader = traces.transport.collector.reader
        rows = [reader.detail(found[name][0].compiles[0]) for name in ("odd stride", "inclusive", "if", "ieee")]
        damaged = [slow_code.search_for_slow_code(Altered(reader, content=damage), rows) for _ in range(15)]
        without_ttir = Altered(
            reader, content=lambda content: content if b"ttg." in content or b".reg" in content else b""
        )
        missing = slow_code.search_for_slow_code(without_ttir, rows)
    assert any(each.findings for each in damaged)
    assert missing == ([], ["The code of 4 compiles could not be fully examined for what slows it."])


GENERATED = """
import torch

torch.compile(lambda x: x.softmax(-1))(torch.zeros(64, 1001, dtype=torch.float16))
torch.compile(lambda x: x.sin(), dynamic=True)(torch.zeros(999, 1001, dtype=torch.float16))
"""


@pytest.mark.long
@pytest.mark.replay
def test_a_kernel_of_inductor_gets_advice_for_the_model_and_its_trial(job):
    job.cli("run", "--target", "cuda:90", "--", sys.executable, job.script(GENERATED), TORCHINDUCTOR_COMPILE_THREADS=1)
    found = {each["name"]: each for each in job.json("report")["findings"] if each["kind"] in KINDS}
    assert {name: (each["severity"], each["remedy"], each["checked"]) for name, each in found.items()} == {
        "1001": ("info", "pad", True),
        "xnumel": ("info", None, False),  # Padding tells Triton nothing about a dynamic size.
    }
    assert found["1001"]["advice"].startswith("Pad the model's tensors")


TUNED = """
import triton
from tests.support.kernels import slow
from triton_trace import nogpu

nogpu.install("cuda:90")
for k, times in ((1024, [2.0, 1.0]), (2048, [1.0, 2.0])):
    def bench(launch, quantiles):
        launch()
        return [times.pop(0)] * 3

    configs = [triton.Config({"BM": k // 64}, num_stages=stages) for stages in (1, 3)]
    triton.autotune(configs, key=[], do_bench=bench)(slow.matmul)[(1,)](slow.HALF, slow.HALF, slow.HALF, k, 1024)
"""


def test_a_config_that_lost_is_left_out_and_one_that_beat_more_stages_needs_no_action(job):
    job.run(TUNED)
    (finding,) = (each for each in job.json("report")["findings"] if each["kind"] in KINDS)
    assert (finding["name"], finding["severity"], finding["advice"]) == ("num_stages", "info", None)
    assert finding["compiles"] == [job.compiles()[2].id]


TOO_LARGE = """
import triton, triton.language as tl
from tests.support.kernels.slow import HALF
from triton_trace import nogpu

@triton.jit
def deep(A, B, C, k):
    outer, inner, total = tl.arange(0, 128), tl.arange(0, 256), tl.zeros((128, 128), tl.float32)
    for step in range(k):
        a = tl.load(A + step * 256 + outer[:, None] * 4096 + inner[None, :])
        total = tl.dot(a, tl.load(B + step * 32768 + inner[:, None] * 128 + outer[None, :]), total)
    tl.store(C + outer[:, None] * 128 + outer[None, :], total.to(tl.float16))

nogpu.install("cuda:90")
deep[(1,)](HALF, HALF, HALF, 16, num_stages=1, num_warps=8)
"""


@pytest.mark.long
@pytest.mark.replay
def test_more_stages_are_not_advised_if_their_trial_does_not_fit(job):
    job.run(TOO_LARGE)
    job.flush()
    (finding,) = (each for each in job.json("explain", "deep")["findings"] if each["kind"] == "not_pipelined")
    assert (finding["severity"], finding["advice"], finding["checked"]) == ("info", None, False)
    assert "With num_stages=2, the kernel needs 262,144 bytes of shared memory" in "\n".join(finding["details"])
