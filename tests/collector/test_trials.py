"""Every index stores, lists, leases and prunes trials alike."""

import contextlib

import msgspec
import pytest

from tests.support import spans
from tests.support.spans import START_NS, Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, send
from tests.support.stores import *  # noqa: F403
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import retention, sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.settings import Policy
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.trials.changes import SetOption
from triton_trace_proto.trials.records import Trial, TrialResult, Until, encode_trials

TRIAL = Trial((SetOption("num_warps", 8),), Until.REGISTERS)


@pytest.fixture
def collector(open_index, tmp_path):
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        yield Collector(Store(open_index(), blobs))


def report(collector, process, compiled, outcome):
    known = {
        names.RECIPE_ID: compiled.recipe,
        common.COMPILE_ID: compiled.id,
        common.TRITON_BUILD: spans.BUILD,
        names.TRIAL_RESULT: msgspec.json.encode(TrialResult(trial=TRIAL, outcome=outcome)).decode(),
    }
    process.span("trial", common.KIND_TRIAL, ids.recipe_trace_id(compiled.recipe), (outcome,), known)
    send(collector, process)
    return [each.outcome for each in collector.reader.trials([compiled.recipe])[compiled.recipe]]


def test_a_trial_waits_is_claimed_and_keeps_its_best_result(collector):
    process = Process()
    compiled = process.compile("gemm")
    process.replay(compiled, proposed_trials=encode_trials([TRIAL]))
    trial_id, next_job = TRIAL.id(compiled.recipe), START_NS // 1000 + HOUR
    assert report(collector, process, compiled, "waiting") == ["waiting"]
    assert dict(collector.claim([compiled.recipe], "a", 60).proposed_trials) == {
        compiled.recipe: encode_trials([TRIAL])
    }
    [pending] = collector.reader.pending_trials(9, spans.BUILD)
    assert (pending.trial_id, pending.compile_id, pending.paths) == (trial_id, compiled.id, [process.folder])
    assert collector.reader.pending_trials(9, "another") == []
    assert [collector.claim([trial_id], worker, 60).granted for worker in "ab"] == [trial_id, ""]

    assert report(collector, process, compiled, "skipped") == ["skipped"]
    assert collector.claim([trial_id], "a", 60).done == [trial_id]
    assert collector.claim([trial_id], "a", 60, {trial_id: next_job}).granted == trial_id
    for outcome in ("ok", "waiting", "gave_up"):
        assert report(collector, process, compiled, outcome) == ["ok"]
    assert collector.claim([trial_id], "a", 60, {trial_id: next_job}).done == [trial_id]
    assert collector.reader.pending_trials(9) == []


def test_a_trial_stays_as_long_as_a_compile_of_its_recipe(collector, later):
    old, new = Process("old"), Process("new")
    shared, gone = old.compile("shared"), old.compile("gone")
    for compiled in (shared, gone):
        old.replay(compiled)
        report(collector, old, compiled, "ok")
    later(48 * HOUR)
    new.compile("shared", cache="hit")
    send(collector, new)
    retention.prune(collector.store, Policy(24 * 3600, None))
    assert list(collector.reader.trials([shared.recipe, gone.recipe])) == [shared.recipe]
    assert collector.claim([TRIAL.id(each.recipe) for each in (shared, gone)], "a", 60).granted == TRIAL.id(gone.recipe)
