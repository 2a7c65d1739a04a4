"""What `report` says of autotuners: their keys, pruning, cache, threads and failures. Times are scripted."""

import pytest

from tests.support.memory import MemoryReader
from triton_trace_collector.analysis.report import report
from triton_trace_collector.model.launches import Autotune, AutotuneConfig

pytestmark = pytest.mark.versions

PROGRAM = """
import contextlib, os, sys, threading
import triton
import triton.language as tl
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install("cuda:90")

def bench(call, quantiles):
    call()
    return [1.0] * 3

def tuned(name, key, blocks=(32, 64), hook=None, do_bench=bench, **options):
    def kernel(X, n, depth, step, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK >= 32, "too small")
        for k in range(step, step + depth):
            tl.store(X + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), k)

    kernel.__name__ = kernel.__qualname__ = name
    configs = [triton.Config({"BLOCK": block}, num_warps=1, pre_hook=hook) for block in blocks]
    return triton.autotune(configs, key=key, do_bench=do_bench, **options)(triton.jit(kernel))

def launch(kernel, n=64, depth=16, step=16):
    kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](Tensor(n), n, depth, step)

def launches(kernel, *changes):
    for change in ({}, *changes):
        launch(kernel, **change)

launches(tuned("grows", ["depth"]), *[{}] * 20, {"n": 1 << 20})
launches(tuned("deepens", ["n"]), {"depth": 4096})
launches(tuned("keyed", ["depth", "n"]), {"n": 1 << 20})
launches(tuned("similar", ["depth"]), {"n": 512, "step": 1 << 20})
shrinks = tuned("shrinks", [])
launch(shrinks, n=1 << 20), launch(shrinks)

pruned = tuned("pruned", ["n"], (128, 256, 512, 4096), prune_configs_by={
    "early_config_prune": lambda configs, named, **_: [c for c in configs if c.kwargs["BLOCK"] * 2 <= named["n"]],
    "perf_model": lambda BLOCK, **_: 1 / BLOCK,
    "top_k": 2,
})
launch(pruned, n=1024), launch(pruned, n=256)
pruned.warmup(Tensor(), 1024, 16, 16, grid=(1,))

with contextlib.suppress(triton.CompilationError):
    launch(tuned("none_works", ["n"], (8, 16)))
launch(tuned("one_works", ["n"], (8, 16, 32)))
with contextlib.suppress(ZeroDivisionError):
    launch(tuned("bad_hook", ["n"], hook=lambda arguments: 1 / 0))
with contextlib.suppress(SystemExit):
    launch(tuned("interrupted", ["n"], hook=lambda arguments: sys.exit()))

for name, lock in (("overlaps", contextlib.nullcontext()), ("locked", threading.Lock())):
    def locked_launch(n):
        with lock:
            launch(shared, n)

    def start_other(call, quantiles):
        if other.ident is None:
            other.start()
            if name == "overlaps":
                other.join()
        return bench(call, quantiles)

    shared, other = tuned(name, ["n"], do_bench=start_other), threading.Thread(target=locked_launch, args=(128,))
    with contextlib.suppress(TypeError):
        locked_launch(64)
    other.join()

for _ in range(2):
    launch(tuned("no_gpu", ["n"], cache_results=True))
nogpu.driver.is_active = lambda: False  # or it would keep the tuning cache off
for run in range(2):
    launch(tuned("uncached", ["n"]))
    launch(tuned("hooked", ["n"], hook=lambda arguments: None, cache_results=True))
    launch(tuned("cached", ["n"], cache_results=True))
folder = os.environ["TRITON_CACHE_DIR"]
for run in range(2):
    os.environ["TRITON_CACHE_DIR"] = f"{folder}/{run}"
    launch(tuned("moving", ["n"], cache_results=True))
"""


@pytest.fixture(scope="module")
def job(make_job):
    job = make_job()
    job.run(PROGRAM)
    return job


@pytest.fixture(scope="module")
def findings(job):
    with job.traces() as traces:
        everything = traces.report(limit=100).findings
    return lambda kind, kernel=None: [f for f in everything if f.kind == kind and kernel in (None, f.kernel)]


@pytest.fixture(scope="module")
def tunings(job):
    with job.traces() as traces:
        everything = traces.autotunes()
    return lambda kernel: [tuning for tuning in everything if tuning.kernel == kernel]


@pytest.mark.remedy("extend_key")
def test_a_size_that_is_missing_from_the_key_is_named(findings, tunings):
    found = {finding.kernel: finding for finding in findings("tuning_key")}
    assert {kernel: finding.name for kernel, finding in found.items()} == {
        "grows": "n",
        "deepens": "depth",
        "shrinks": "n",
    }
    assert found["grows"].title == "grows: a choice made at n=64 is used at n=1,048,576"
    assert (found["grows"].remedy, found["grows"].snippet) == ("extend_key", 'key=["depth", "n"]')
    assert len(tunings("keyed")) == 2


def test_every_config_is_listed_with_what_pruned_it(job, findings, tunings):
    several, lone = tunings("pruned")
    early = "early_config_prune"
    assert [config.pruned_by for config in several.configs] == ["perf_model", None, None, early]
    assert [config.pruned_by for config in lone.configs] == [None, early, early, early]
    assert lone.winner == 0
    [finding] = findings("autotuning", "pruned")
    assert (finding.title, finding.severity) == ("Autotuning pruned: 4 configs for 2 keys", "info")
    assert "only BLOCK=128 was left" in finding.details[1]
    assert "pruned by early_config_prune" in job.cli("show", lone.configs[0].compile_id).stdout


def test_a_lone_survivor_is_no_recompile(job, findings, tunings):
    assert findings("recompile", "pruned") == []
    reasons = job.json("why", tunings("pruned")[1].configs[0].compile_id)["reasons"]
    assert [(reason["name"], reason["remedy"]) for reason in reasons] == [("BLOCK", "fewer_configs")]


@pytest.mark.remedy("add_config")
def test_there_is_no_winner_when_every_config_fails(job, findings, tunings):
    [tuning] = tunings("none_works")
    assert (tuning.winner, tuning.key) == (None, "n=64, float32")
    assert not any(row.rejected for row in job.compiles(kernel="none_works"))
    [finding] = [each for each in findings("failure", "none_works") if each.remedy == "add_config"]
    assert [line.split(",")[0] for line in finding.details if "too small" in line] == ["BLOCK=8", "BLOCK=16"]
    assert tunings("one_works")[0].winner == 2
    assert findings("failure", "one_works") == []


def test_an_error_outside_any_compile_is_a_failure(findings):
    [finding] = findings("failure", "bad_hook")
    assert finding.details == ["ZeroDivisionError: division by zero"]
    assert findings("failure", "interrupted") == []


@pytest.mark.remedy("lock_launches")
def test_threads_that_overlap_keep_their_own_keys(findings, tunings):
    first, second = tunings("overlaps")
    assert (first.key, first.winner, first.error_type, first.overlapped) == ("n=64, float32", None, "TypeError", True)
    assert [(config.failure, config.pruned_by) for config in first.configs] == [(None, None)] * 2
    assert (second.key, second.winner, second.overlapped) == ("n=128, float32", 0, False)
    assert [(each.severity, each.remedy) for each in findings("failure", "overlaps")] == [("error", "lock_launches")]
    assert [(each.winner, each.overlapped) for each in tunings("locked")] == [(0, False)] * 2
    assert findings("failure", "locked") == []


@pytest.mark.remedy("cache_results", "remove_pre_hook", "keep_cache")
@pytest.mark.parametrize(
    ("kernel", "misses", "severity", "remedy"),
    [
        ("uncached", ["off", "off"], "warning", "cache_results"),
        ("hooked", ["pre_hook", "pre_hook"], "warning", "remove_pre_hook"),
        ("moving", ["absent", "absent"], "warning", "keep_cache"),
        ("cached", ["absent", None], "info", None),  # each of the three above, with its remedy applied
        ("no_gpu", ["no_gpu", "no_gpu"], "info", None),
        ("grows", ["off"], "info", "cache_results"),
    ],
)
def test_why_the_tuning_cache_was_not_used(findings, tunings, kernel, misses, severity, remedy):
    assert [tuning.cache_miss for tuning in tunings(kernel)] == misses
    assert [(each.severity, each.remedy) for each in findings("autotuning", kernel)] == [(severity, remedy)]


def test_the_largest_disagreement_between_ranks_comes_first():
    reader = MemoryReader()
    reader.add()
    for key, slower in enumerate([1.01] * 12 + [1.8]):
        for rank in (0, 1):
            configs = [
                AutotuneConfig(index=i, config={"kwargs": {"B": i}}, time_ms=1 if i == rank else slower) for i in (0, 1)
            ]
            facts = {"kernel": "k", "tuner": "triton", "job": "job", "start_us": 0, "duration_ms": 1.0}
            reader.all_autotunes.append(
                Autotune(id="t", key=str(key), rank=rank, configs=configs, winner=rank, **facts)
            )
    first = next(finding for finding in report(reader).findings if finding.kind == "autotune_disagreement")
    assert first.title == "Ranks disagree on the best config of k, by 80%"


@pytest.mark.long
@pytest.mark.remedy("pin_config")
def test_the_pinned_config_ends_a_disagreement(make_job):
    job = make_job()
    program = PROGRAM.partition("launches(tuned(")[0] + (
        "times = iter([1.0, 2.0] if os.environ['RANK'] == '0' else [2.0, 1.0])\n"
        "for name in ('free', 'pinned'):\n"
        "    kernel = tuned(name, ['n'], do_bench=lambda call, quantiles: [next(times)] * 3)\n"
        "    kernel.configs = kernel.configs if name == 'free' else [triton.Config({'BLOCK': 32}, num_warps=1)]\n"
        "    launch(kernel)\n"
    )
    script = job.script(program)
    for rank in (0, 1):
        job.run(script, RANK=rank, TRITON_TRACE_JOB="ranks")
    with job.traces() as traces:
        [finding] = [each for each in traces.report().findings if each.kind == "autotune_disagreement"]
    assert (finding.kernel, finding.remedy) == ("free", "pin_config")
    assert finding.snippet.startswith("triton.Config({'BLOCK': 32}, num_warps=1")
