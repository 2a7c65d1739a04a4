"""`why` on scripted situations. tests/e2e runs it on the real compiler."""

import re

import pytest

from tests.support.memory import MemoryReader
from triton_trace_collector.analysis.recompiles.why import why
from triton_trace_collector.analysis.report import report
from triton_trace_collector.model.compiles import Inputs, SourceFunction
from triton_trace_collector.model.launches import Autotune, AutotuneConfig


@pytest.fixture
def reader():
    return MemoryReader()


def defined(file, line, digest):
    return Inputs(functions=[SourceFunction(name="k", file=file, line=line, digest=digest)])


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
    recompiles = [finding for finding in report(reader).findings if finding.kind == "recompile"]
    assert [(finding.name, finding.count) for finding in recompiles] == [("SIZE", 8)]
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


def test_an_ir_file_is_no_variant_of_the_function_that_it_came_from(reader):
    reader.add(inputs=defined("/model.py", 4, "a"))
    assert why(reader, reader.add(hash="file", frontend="file").id).reasons[0].kind == "first"


def test_why_admits_a_cause_that_was_not_recorded(reader):
    reader.add()
    assert "not recorded" in why(reader, reader.add(hash="other").id).summary


def test_why_gives_inductor_no_advice_for_the_decorator(reader):
    reader.add(constants={"A": 1}, frontend="inductor", instructions="same")
    asked = reader.add(constants={"A": 2}, frontend="inductor", instructions="same")
    assert why(reader, asked.id).reasons[0].advice is None


def test_why_claims_no_edit_or_move_of_what_inductor_writes(reader):
    reader.add(inputs=defined("/model.py", 4, "a"))
    copy = reader.add(inputs=defined("/cache/c1.py", 18, "a"), hash="copy", frontend="inductor")
    other = reader.add(inputs=defined("/cache/c2.py", 19, "b"), hash="other", frontend="inductor")
    assert [why(reader, row.id).summary.removeprefix("Compiled again because ") for row in (copy, other)] == [
        "torch.compile compiles a copy of its own.",
        "Inductor generated other code under this name.",
    ]
    assert "TORCH_LOGS=recompiles" in why(reader, other.id).reasons[0].advice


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
    assert "duplicate" not in [finding.kind for finding in report(reader).findings]
