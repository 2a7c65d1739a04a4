"""A trial shows what a real compile with that change gives, and is run only when it is due and affordable."""

import pytest

from tests.support import kernels
from tests.support.replays import compiling_in, order, replaying
from triton_trace.replay import proposals, task, trial_plan
from triton_trace_proto.ir import portable
from triton_trace_proto.trials.changes import NotApplicableError, SetOption, SetParameterAttribute
from triton_trace_proto.trials.records import Trial, Until, encode_trials
from triton_trace_proto.v1.attachments_pb2 import ClaimRecipeResponse

MORE_WARPS = Trial((SetOption("num_warps", 8),), Until.REGISTERS)
LONG = pytest.mark.long


@pytest.fixture(scope="module")
def amd(tmp_path_factory):
    with compiling_in(tmp_path_factory.mktemp("cache")):
        return [kernels.compile_ahead("add", "hip:gfx942", BLOCK=1024, num_warps=warps) for warps in (4, 8)]


@pytest.fixture
def symptom(monkeypatch):
    """Every kernel has one."""
    monkeypatch.setattr(proposals, "PROPOSERS", [lambda replayed: [MORE_WARPS]])


def outcomes(replays):
    return [each.outcome for each in replays.trials.values()]


def test_a_config_gets_its_trial_once_it_wins_and_only_once(tmp_path, amd, symptom):
    loser = order(amd[0], urgency=task.AUTOTUNE_LOSER)
    with replaying(tmp_path) as first:
        first.replay(*loser)
        assert first.trials == {}
    with replaying(tmp_path) as second:  # A later job, in which it is a cache hit that wins.
        second.queue.add(*loser)
        assert second.queue.pending() == 0
        second.queue.promote(loser[0].recipe_id, task.RUNS)
        assert outcomes(second) == ["waiting"]
    with replaying(tmp_path) as third:
        third.finish()
        third.queue.add(*order(amd[0]))
        assert (third.queue.pending(), third.results, third.contents) == (0, {}, {})
    [result] = third.trials.values()
    assert result.instructions == portable.instructions_fingerprint("amdgcn", amd[1].asm["amdgcn"].encode())
    assert (result.spill_store_bytes, result.code.num_warps, result.code.accesses[0].file) == (0, 8, "/@0/sources.py")


def test_a_host_that_did_not_replay_the_recipe_learns_its_trials_from_the_collector(tmp_path, amd):
    recipe = order(amd[0], foreign=True)
    recipe_id = recipe[0].recipe_id

    class Claims:
        def claim(self, asked, lease_seconds):
            if recipe_id in asked:
                return ClaimRecipeResponse(done=[recipe_id], proposed_trials={recipe_id: encode_trials([MORE_WARPS])})
            return ClaimRecipeResponse(granted=next(iter(asked)))

    with replaying(tmp_path, Claims()) as replays:
        replays.queue.add(*recipe)
        replays.finish()
    assert (replays.results, list(replays.trials), outcomes(replays)) == ({}, [MORE_WARPS.id(recipe_id)], ["ok"])


def test_trials_beyond_the_budget_are_skipped_and_the_next_job_tries_them(tmp_path, amd, monkeypatch):
    monkeypatch.setattr(trial_plan, "FREE_TRIALS", 2)
    monkeypatch.setattr(trial_plan, "CPU_SHARE", 0)
    changes = [SetOption("num_warps", 3), SetParameterAttribute(99, "tt.divisibility", 16), SetOption("num_warps", 2)]
    monkeypatch.setattr(proposals, "PROPOSERS", [lambda _: [Trial((each,), Until.ASSEMBLY) for each in changes]])
    with replaying(tmp_path) as replays:
        replays.replay(*order(amd[0], job="one"))
        assert [each in ("failed", "gave_up") for each in outcomes(replays)] == [True, True, False]
        assert outcomes(replays)[2] == "skipped"
        replays.replay(*order(amd[0], job="two"))
        assert outcomes(replays)[2] == "ok"


def test_the_budget_counts_running_trials_at_the_average_cost():
    budget = trial_plan.Budget(replay_seconds=100, trial_seconds=20, trials_started=24, trials_ended=20)
    assert budget.allows_trial()
    budget.trials_started += 1
    assert not budget.allows_trial()
    assert trial_plan.Budget(replay_seconds=1, trial_seconds=9, trials_started=11, trials_ended=11).allows_trial()


@pytest.mark.versions
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("gemm", "cuda:90"),
        *(pytest.param("gemm", each, marks=LONG) for each in ("cuda:80", "cuda:100", "hip:gfx942")),
        *(pytest.param("attention", each, marks=LONG) for each in ("cuda:80", *kernels.TARGETS)),
    ],
)
def test_stopping_after_the_allocation_gives_the_shared_memory_of_a_whole_compile(tmp_path, name, target):
    with compiling_in(tmp_path / "cache"):
        compiled = {stages: kernels.compile_ahead(name, target, num_stages=stages) for stages in (3, 2)}
    recipe = order(compiled[3])
    recipe[0].trial = Trial((SetOption("num_stages", 2),), Until.SHARED_MEMORY)
    with replaying(tmp_path) as replays:
        replays.queue.add(*recipe)
        replays.finish()
    [result] = replays.trials.values()
    assert (result.shared_bytes, result.code.stages) == (compiled[2].metadata.shared, ("ttgir",))


@pytest.mark.parametrize("location", ["", ' loc("x"(#loc))'])
def test_an_attribute_changes_on_one_parameter_only(location):
    def kernel(*attributes):
        types = ("!tt.ptr<f16>", "!tt.tensordesc<tensor<4x4xf32>>", "i32")
        listed = ", ".join(f"%arg{n}: {types[n]}{each}{location}" for n, each in enumerate(attributes))
        return f"module {{\n  tt.func public @k({listed}) attributes {{noinline = false}} {{\n"

    both, one = " {tt.divisibility = 16 : i32, tt.pointer_range = 32 : i32}", " {tt.divisibility = 16 : i32}"
    assert SetParameterAttribute(0, "tt.pointer_range", None).edit_source(kernel(both, "", one)) == kernel(one, "", one)
    assert SetParameterAttribute(2, "tt.divisibility", None).edit_source(kernel(one, "", one)) == kernel(one, "", "")
    assert SetParameterAttribute(2, "tt.divisibility", 16).edit_source(kernel("", "", "")) == kernel("", "", one)
    with pytest.raises(NotApplicableError):
        SetParameterAttribute(3, "tt.divisibility", 16).edit_source(kernel("", "", ""))
