"""`why`, `report` and `compare` on situations that are scripted. tests/e2e runs them on the real compiler."""

import re

import pytest

from tests.support.memory import MemoryReader
from triton_trace_collector.analysis.compare import compare
from triton_trace_collector.analysis.recompiles.why import why
from triton_trace_collector.analysis.report import report
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import Error, Inputs, SourceFunction
from triton_trace_collector.model.launches import Autotune, AutotuneConfig


@pytest.fixture
def reader():
    return MemoryReader()


def of_kind(reader, kind):
    return [finding for finding in report(reader).findings if finding.kind == kind]


def test_why_takes_the_compile_that_differs_least_and_this_jobs_first(reader):
    reader.add(constants={"A": 2, "B": 2}, job="earlier")
    near = reader.add(constants={"A": 1, "B": 2})
    reader.add(constants={"A": 3, "B": 3})
    asked = reader.add(constants={"A": 2, "B": 2})
    reader.add(constants={"A": 2, "B": 2})
    answer = why(reader, asked.id)
    assert (answer.earlier.id, [reason.name for reason in answer.reasons]) == (near.id, ["A"])


@pytest.mark.parametrize(
    ("earlier", "words", "cause", "remedy"),
    [
        (
            {"status": "failed", "stage": "ttgir"},
            "the earlier compile failed, and Triton caches no failure",
            "earlier_failure",
            None,
        ),
        ({"rank": 3, "duration_ms": 60_000.0}, "rank 3 had not finished compiling it", "concurrent", "fill_cache"),
        ({"host": "other"}, "the cache folder /cache on h did not have it", "other_host", "share_cache"),
        ({}, "the cache in /cache missed, for a cause that is not known", "unknown", None),
    ],
)
def test_why_the_same_compile_missed_the_cache(reader, earlier, words, cause, remedy):
    reader.add(**earlier)
    (reason,) = why(reader, reader.add().id).reasons
    assert (reason.kind, reason.after, bool(reason.advice)) == ("cache", words, bool(remedy))
    assert (reason.cause, reason.remedy, reason.checked) == (cause, remedy, False)


def test_why_and_report_give_the_same_finding(reader):
    functions = defined("/model.py", 4, "a").functions
    for stages in (2, 3):
        asked = reader.add(
            hash=str(stages), inputs=Inputs(options={"num_stages": stages}, functions=functions), instructions="same"
        )
    for each in (*why(reader, asked.id).findings, *report(reader).findings):
        assert (each.kind, each.severity, each.name, each.seconds_lost) == ("recompile", "warning", "num_stages", 1)
        assert (each.file, each.line, each.remedy, each.checked) == ("/model.py", 4, "one_value", True)
    assert len(why(reader, asked.id).findings) == len(report(reader).findings) == 1


def test_a_findings_severity_says_whether_to_act(reader):
    reader.add("broken", status="failed", error=Error(type="E", message="no", file="/k.py", line=7))
    reader.add("spilling", spill_store_bytes=800)
    reader.add("large", shared_bytes=1 << 16)
    assert [(each.kind, each.severity, each.file, each.line) for each in report(reader).findings] == [
        ("failure", "error", "/k.py", 7),
        ("spill", "warning", None, None),
        ("shared_memory", "info", None, None),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"options": {"debug": True}, "environment": {"TRITON_DEBUG": "1"}}, ("environment", "TRITON_DEBUG", "1")),
        ({"options": {"debug": True}}, ("option", "debug", "True")),
        ({"toolchain": "Cuda compilation tools,\nV12.9.86\n-90"}, ("version", "ptxas", "V12.9.86")),
        ({"triton_build": "b" * 64, "options": {"novel": 1}}, ("version", "triton", "3.9.0 (build bbbbbbbb)")),
    ],
)
def test_why_names_the_cause_and_not_what_follows_from_it(reader, change, cause):
    usual = {"options": {"debug": False}, "toolchain": "V12.8.93", "triton_build": "a" * 64}
    reader.add(inputs=Inputs(**usual), triton_version="3.9.0")
    asked = reader.add(inputs=Inputs(**usual | change), hash="other", triton_version="3.9.0")
    assert [(reason.kind, reason.name, reason.after) for reason in why(reader, asked.id).reasons] == [cause]


@pytest.mark.parametrize(
    ("folders", "says", "advises"),
    [
        ((None, None), "its front end does not use Triton's cache", ""),
        ((None, "/cache"), "the earlier compile did not go to Triton's cache", ""),
        (("/a/triton/0", "/a/triton/1"), "the cache folder /a/triton/1 did not have it", "TRITON_CACHE_DIR"),
        (("/a/triton/0", "/b/triton/0"), "the cache folder /b/triton/0 did not have it", "TORCHINDUCTOR_CACHE_DIR"),
    ],
)
def test_why_knows_the_caches_of_other_front_ends(reader, folders, says, advises):
    _, asked = (reader.add(inputs=Inputs(cache_dir=folder), frontend="inductor") for folder in folders)
    (reason,) = why(reader, asked.id).reasons
    assert (reason.after, re.findall(r"\w+_DIR", reason.advice or "")) == (says, advises.split())


@pytest.mark.parametrize(
    ("change", "identical", "is_advised"),
    [
        ({"options": {"num_stages": 2}}, True, True),
        ({"options": {"launch_cooperative_grid": True}}, True, False),
        ({"options": {"ptx_options": "-O0"}}, None, False),
        ({"toolchain": "V13.0.1"}, None, True),
    ],
)
def test_equal_ptx_does_not_make_every_option_idle(reader, change, identical, is_advised):
    reader.add(inputs=Inputs(toolchain="V12.8.93"), instructions="same")
    answer = why(
        reader, reader.add(inputs=Inputs(**{"toolchain": "V12.8.93"} | change), hash="b", instructions="same").id
    )
    assert (answer.identical_code, bool(answer.reasons[0].advice)) == (identical, is_advised)


def test_every_config_that_is_compiled_again_counts_for_the_argument(reader):
    for size in range(3):
        configs = [AutotuneConfig(index=block, config={"kwargs": {"BLOCK": block}}) for block in range(4)]
        facts = {"kernel": "k", "tuner": "triton", "job": "job", "rank": None, "start_us": 0, "duration_ms": 1.0}
        reader.all_autotunes.append(Autotune(id=f"t{size}", key=str(size), configs=configs, winner=0, **facts))
        for block in range(4):
            last = reader.add(constants={"SIZE": size, "BLOCK": block, "EVEN": block == 1}, autotune=f"t{size}")
    assert [(finding.name, finding.count) for finding in of_kind(reader, "recompile")] == [("SIZE", 8)]
    assert [reason.name for reason in why(reader, last.id).reasons] == ["SIZE"]


def test_why_passes_over_a_launch_whose_options_were_refused(reader):
    earlier = reader.add(constants={"A": 1})
    reader.add(hash=None, status="failed", stage="options")
    assert why(reader, reader.add(constants={"A": 2}).id).earlier.id == earlier.id


def test_why_blames_no_variable_that_was_not_recorded(reader):
    variables = {"environment": {"TRITON_DEFAULT_FP_FUSION": "1"}, "cache_variables": ["TRITON_DEFAULT_FP_FUSION"]}
    reader.add(inputs=Inputs(options={"num_warps": 4}, **variables))
    refused = reader.add(inputs=Inputs(options={"num_warps": 3}), hash=None, status="failed", stage="options")
    assert [reason.name for reason in why(reader, refused.id).reasons] == ["num_warps"]


def test_report_lists_each_error_of_a_kernel_and_stage(reader):
    for kind in ("AssertionError", "KeyError", "AssertionError"):
        reader.add(hash=None, status="failed", stage="options", error=Error(type=kind, message="no", stage="options"))
    assert [each.details for each in of_kind(reader, "failure")] == [["AssertionError: no", "also KeyError: no"]]


def test_report_says_that_it_lacks_the_spills_of_inline_compiles_that_wait_for_replay(reader):
    reader.add(passes_state="inline", replay_state="pending")
    note = report(reader).notes[0]
    assert "pending for 1 compile, so their spills" in note and "or `triton-trace replay` finishes" in note


def test_an_ir_file_is_no_variant_of_the_function_that_it_came_from(reader):
    reader.add(inputs=defined("/model.py", 4, "a"))
    assert why(reader, reader.add(hash="file", frontend="file").id).reasons[0].kind == "first"


def test_a_config_that_ends_its_autotuning_is_not_called_skipped(reader):
    reader.add()
    configs = [AutotuneConfig(index=0, config={"kwargs": {"B": 100}}, failure="ValueError: no")]
    facts = {"kernel": "k", "tuner": "triton", "key": "", "job": "job", "rank": None, "start_us": 0}
    reader.all_autotunes.append(Autotune(id="t", duration_ms=1.0, configs=configs, **facts))
    [finding] = of_kind(reader, "autotuning")
    assert (finding.details, finding.advice) == (["failed on B=100: ValueError: no"], None)


def test_why_admits_a_cause_that_was_not_recorded(reader):
    reader.add()
    assert "not recorded" in why(reader, reader.add(hash="other").id).summary


def test_why_gives_inductor_no_advice_for_the_decorator(reader):
    reader.add(constants={"A": 1}, frontend="inductor", instructions="same")
    asked = reader.add(constants={"A": 2}, frontend="inductor", instructions="same")
    assert why(reader, asked.id).reasons[0].advice is None


def defined(file, line, digest):
    return Inputs(functions=[SourceFunction(name="k", file=file, line=line, digest=digest)])


def test_why_claims_no_edit_or_move_of_what_inductor_writes(reader):
    reader.add(inputs=defined("/model.py", 4, "a"))
    copy = reader.add(inputs=defined("/cache/c1.py", 18, "a"), hash="copy", frontend="inductor")
    other = reader.add(inputs=defined("/cache/c2.py", 19, "b"), hash="other", frontend="inductor")
    assert [why(reader, row.id).summary.removeprefix("Compiled again because ") for row in (copy, other)] == [
        "torch.compile compiles a copy of its own.",
        "Inductor generated other code under this name.",
    ]
    assert "TORCH_LOGS=recompiles" in why(reader, other.id).reasons[0].advice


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
    reader.add(kernel, frontend="inductor", inputs=defined(file, 4, "a"), spill_store_bytes=spilled)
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


BASE = {"registers": 100, "spill_store_bytes": 0, "shared_bytes": 1024, "instructions": "a"}
TIMED = {"gpu_median_us": 100.0, "gpu_reading": "held"}


@pytest.mark.parametrize(
    ("change", "rule", "verdict"),
    [
        ({}, "any,code,added,removed", "pass"),
        ({"registers": 108}, "registers", "broken"),
        ({"registers": 108}, "registers=8", "pass"),
        ({"registers": 108}, " Registers = 5% ", "broken"),
        ({"registers": 108}, "any,registers=8", "pass"),
        ({"registers": 90}, "any", "pass"),
        ({"spill_store_bytes": 4}, "spills=500%", "broken"),
        ({"spill_store_bytes": None}, "spills", "undecided"),
        ({"spill_store_bytes": None}, "any", "undecided"),
        ({"shared_bytes": 2048}, "shared_memory=1KiB", "pass"),
        ({"duration_ms": 1200.0}, "compile-time", "pass"),
        ({"duration_ms": 1300.0}, "compile-time", "broken"),
        ({"duration_ms": 1300.0}, "compile-time=0.5s", "pass"),
        ({"cache": "hit"}, "compile-time", "undecided"),
        ({"cache": "hit"}, "any", "pass"),
        ({"gpu_median_us": 115.0}, "launch-time", "broken"),
        ({"gpu_median_us": 115.0, "gpu_reading": "idle"}, "launch-time", "undecided"),
        ({"status": "crashed"}, "failures", "broken"),
        ({"status": "failed", "rejected": True}, "failures", "pass"),
        ({"status": "running"}, "failures", "undecided"),
        ({"status": "lost"}, "any", "undecided"),
        ({"instructions": "b"}, "code", "broken"),
        ({"instructions": None}, "code", "undecided"),
        ({"kernel": "renamed"}, "added", "broken"),
        ({"kernel": "renamed"}, "removed", "broken"),
        ({"kernel": "renamed"}, "spills", "undecided"),
    ],
)
def test_the_gate(reader, change, rule, verdict):
    reader.add(job="a", **BASE, **TIMED)
    reader.add(job="b", **BASE | TIMED | change)
    result = compare(reader, "a", "b", rule)
    assert ("broken" if result.violations else "undecided" if result.unchecked else "pass") == verdict


@pytest.mark.parametrize("reading", ["busy", "idle"])
def test_times_from_plain_events_decide_no_gate(reader, reading):
    for job, microseconds in (("a", 100.0), ("b", 300.0)):
        reader.add(job=job, **BASE, gpu_median_us=microseconds, gpu_reading=reading)
    result = compare(reader, "a", "b", "launch-time")
    assert (result.violations, bool(result.unchecked)) == ([], True)


@pytest.mark.parametrize("rule", ["speed", "registers=many", "compile-time=20", "code=1", "spills=-1", "", " , "])
def test_a_bad_rule_is_refused_before_any_job_is_read(reader, rule):
    with pytest.raises(TraceError, match="--fail-on"):
        compare(reader, "a", "b", rule)


@pytest.mark.parametrize("option", ["waves_per_eu", "debug"])
def test_variants_that_differ_in_any_option_meet_their_own_on_another_triton(reader, option):
    for job, values in (("a", (0, 1)), ("b", (1, 0))):
        for value in values:
            inputs = Inputs(options={option: value}, triton_build=job)
            reader.add(job=job, hash=f"{job}{value}", inputs=inputs, registers=100 + value, instructions="same")
    result = compare(reader, "a", "b", "registers")
    assert (sorted(change.variant for change in result.kernels), result.violations) == (
        [f"{option}=0", f"{option}=1"],
        [],
    )


def test_a_failure_on_one_rank_does_not_hide_behind_the_others(reader):
    reader.add(job="a")
    for rank in range(3):
        reader.add(job="b", rank=rank, status="failed" if rank == 1 else "ok")
    assert [violation.message for violation in compare(reader, "a", "b", "failures").violations] == [
        "k failed, and did not before"
    ]


def test_why_compares_a_failure_with_the_last_compile_that_worked(reader):
    reader.add(constants={"BLOCK": 16})
    worked = reader.add(constants={"BLOCK": 32})
    for _ in range(2):
        failed = reader.add(constants={"BLOCK": 33}, status="failed", stage="source")
        answer = why(reader, failed.id)
        assert (answer.earlier.id, answer.reasons[0].before, answer.reasons[0].after) == (worked.id, "32", "33")
    assert why(reader, reader.add(constants={"BLOCK": 64}).id).earlier.id == worked.id


def test_why_says_when_equal_inputs_gave_different_code(reader):
    reader.add(instructions="one")
    answer = why(reader, reader.add(instructions="another", inputs=Inputs(cache_dir="/new")).id)
    assert [(reason.kind, reason.cause) for reason in answer.reasons] == [("code", "different_code")]
    assert "equal inputs gave different code" in answer.summary
    assert of_kind(reader, "duplicate") == []
