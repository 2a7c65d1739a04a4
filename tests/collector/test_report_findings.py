"""`report` on scripted situations. tests/e2e runs it on the real compiler."""

import pytest

from tests.support.memory import MemoryReader
from triton_trace_collector.analysis.report import report
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import Error, Inputs, SourceFunction
from triton_trace_collector.model.launches import Autotune, AutotuneConfig


@pytest.fixture
def reader():
    return MemoryReader()


def of_kind(reader, kind):
    return [finding for finding in report(reader).findings if finding.kind == kind]


def test_a_findings_severity_says_whether_to_act(reader):
    reader.add("broken", status="failed", error=Error(type="E", message="no", file="/k.py", line=7))
    reader.add("spilling", spill_store_bytes=800)
    reader.add("large", shared_bytes=1 << 16)
    assert [(each.kind, each.severity, each.file, each.line) for each in report(reader).findings] == [
        ("failure", "error", "/k.py", 7),
        ("spill", "warning", None, None),
        ("shared_memory", "info", None, None),
    ]


def test_report_lists_each_error_of_a_kernel_and_stage(reader):
    for kind in ("AssertionError", "KeyError", "AssertionError"):
        reader.add(hash=None, status="failed", stage="options", error=Error(type=kind, message="no", stage="options"))
    assert [each.details for each in of_kind(reader, "failure")] == [["AssertionError: no", "also KeyError: no"]]


def test_report_says_that_it_lacks_the_spills_of_inline_compiles_that_wait_for_replay(reader):
    reader.add(passes_state="inline", replay_state="pending")
    note = report(reader).notes[0]
    assert "pending for 1 compile, so their spills" in note and "or `triton-trace replay` finishes" in note


def test_a_config_that_ends_its_autotuning_is_not_called_skipped(reader):
    reader.add()
    configs = [AutotuneConfig(index=0, config={"kwargs": {"B": 100}}, failure="ValueError: no")]
    facts = {"kernel": "k", "tuner": "triton", "key": "", "job": "job", "rank": None, "start_us": 0}
    reader.all_autotunes.append(Autotune(id="t", duration_ms=1.0, configs=configs, **facts))
    [finding] = of_kind(reader, "autotuning")
    assert (finding.details, finding.advice) == (["failed on B=100: ValueError: no"], None)


def test_an_autotunings_time_has_each_of_its_compiles_once(reader):
    reader.add(constants={"BLOCK": 1}, autotune="t", duration_ms=700.0)
    reader.add(constants={"BLOCK": 2}, autotune="t", cache="hit")
    within = reader.add(constants={"BLOCK": 3}, autotune="t", duration_ms=30.0)
    facts = {"kernel": "k", "tuner": "inductor", "key": "", "job": "job", "rank": None, "configs": []}
    reader.all_autotunes.append(Autotune(id="t", start_us=within.start_us, duration_ms=50.0, **facts))
    assert [finding.seconds_lost for finding in of_kind(reader, "autotuning")] == [0.75]


def test_report_blames_each_argument_of_a_grid_of_variants(reader):
    for rows in range(30):
        for columns in range(3):
            reader.add(constants={"ROWS": rows, "COLUMNS": columns})
    found = {finding.name: finding.seconds_lost for finding in of_kind(reader, "recompile")}
    assert found.keys() == {"ROWS", "COLUMNS"}
    assert sum(found.values()) == 89


def test_report_reads_a_bounded_number_of_inputs_and_still_counts_all_the_time(reader):
    for bucket in range(3000):
        reader.add(constants={"BUCKET": bucket})
    examined, rest = of_kind(reader, "recompile")
    assert reader.inputs_read == 2000
    assert (examined.name, examined.seconds_lost + rest.seconds_lost) == ("BUCKET", 2999)
    assert rest.title == "k: 1,000 further compiles, probably for BUCKET"


def test_report_finds_the_rank_that_straggles(reader):
    for rank in range(8):
        reader.add(rank=rank, duration_ms=9000.0 if rank == 5 else 1000.0 + rank)
    (finding,) = of_kind(reader, "straggler")
    assert (finding.name, finding.seconds_lost) == ("5", pytest.approx(9 - 1.003))


def test_warm_up_ends_for_each_process_by_its_own_mark(reader):
    reader.mark("other", rank=0)
    reader.add("early", rank=0)
    reader.mark("warm", rank=0)
    reader.add("still_warming", rank=1)
    reader.mark("warm", rank=1)
    reader.add("late", rank=0)
    reader.add("in_a_worker", rank=0, process="worker", frontend="inductor")
    reader.add("rank_without_marks", rank=2)
    reader.add("restarted", rank=1, process="again")
    assert {finding.kernel for finding in of_kind(reader, "after_warm")} == {
        "late",
        "in_a_worker",
        "rank_without_marks",
    }


def test_report_lists_kernels_by_gpu_time_without_readings_from_plain_events(reader):
    reader.add("small", gpu_total_ms=5.0, gpu_reading="exact")
    reader.add("large", gpu_total_ms=4.0, gpu_reading="held", launches=10)
    reader.add("large", {"A": 2}, gpu_total_ms=3.0, gpu_reading="exact", launches=5)
    reader.add("old", gpu_total_ms=90.0, gpu_reading="busy")
    reader.add("large", {"A": 1}, gpu_total_ms=3.0, gpu_reading="idle", launches=5)
    reader.add("untimed")
    listed = [(each.kernel, each.gpu_total_ms, each.launches, each.reading) for each in report(reader).gpu_time]
    assert listed == [("large", 7.0, 15, "held"), ("small", 5.0, 1, "exact")]


def test_report_says_what_it_left_out_or_could_not_see(reader):
    for kernel in range(13):
        reader.add(f"k{kernel}", spill_store_bytes=8)
    reader.add(passes_state="pending")
    result = report(reader)
    assert (len(result.findings), result.omitted) == (10, {"spill": 3})
    assert result.notes[0].startswith("Replay is pending for 1 compile")
    assert result.notes[1].startswith("No launch was timed")
    assert result.examined == ["14 compiles", "13 replays", "14 launches"]


@pytest.mark.parametrize(
    ("kernel", "file", "spilled", "severity"),
    [
        ("k", "/model.py", 36, "info"),
        ("k", "/model.py", 320, "warning"),
        ("k", "/env/site-packages/lib/ops.py", 320, "info"),
        ("triton_tem_fused_0", "/cache/c1.py", 320, "info"),
        ("triton_tem_fused_0", "/cache/c1.py", 4000, "warning"),
    ],
)
def test_a_spill_is_a_warning_by_its_size_and_its_kernels_author(reader, kernel, file, spilled, severity):
    inputs = Inputs(functions=[SourceFunction(name="k", file=file, line=4, digest="a")])
    reader.add(kernel, frontend="inductor", inputs=inputs, spill_store_bytes=spilled)
    [finding] = of_kind(reader, "spill")
    assert (finding.severity, finding.file) == (severity, file if kernel == "k" else None)


@pytest.mark.parametrize(
    ("second", "severity"), [({}, "info"), ({"rank": 1}, "warning"), ({"start_us": 9e6}, "warning")]
)
def test_inductors_workers_that_race_within_a_rank_are_no_warning(reader, second, severity):
    reader.add(frontend="inductor", rank=0, process="a", start_us=0)
    reader.add(frontend="inductor", process="b", **{"rank": 0, "start_us": 10} | second)
    assert [finding.severity for finding in of_kind(reader, "duplicate")] == [severity]


def test_each_kind_ranks_by_its_own_size(reader):
    for kernel in range(11):
        reader.add(f"k{kernel}", spill_store_bytes=8, launches=100)
    reader.add("worst", spill_store_bytes=800)
    assert of_kind(reader, "spill")[0].kernel == "worst"


def test_a_second_counts_once_and_for_the_finding_that_asks_for_action(reader):
    for rank in range(2):
        reader.add(constants={"FLAG": True}, rank=rank)
        reader.mark("warm", rank=rank)
    reader.add(constants={"FLAG": False}, rank=1, duration_ms=5000.0)
    found = {finding.kind: (finding.severity, finding.seconds_lost) for finding in report(reader).findings}
    assert found == {
        "after_warm": ("warning", 5),
        "duplicate": ("warning", 1),
        "straggler": ("warning", 0),
        "recompile": ("info", 0),
    }


def test_a_job_is_named_in_full_or_by_a_unique_prefix(reader):
    with pytest.raises(NotFoundError, match="No job has been traced"):
        report(reader)
    for job in ("train", "train-2", "serve"):
        reader.add(job=job)
    assert [report(reader, name).job for name in ("train", "train-", None)] == ["train", "train-2", "serve"]
    with pytest.raises(TraceError, match="Several jobs start with 't'"):
        report(reader, "t")
