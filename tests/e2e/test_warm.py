"""`warm` and `preload` on real compiles: the next start must compile and measure nothing, and never get wrong code."""

import json
import os
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import triton_trace_collector
from tests.support.collector import Collector
from tests.support.programs import ROOT, TRITON_VERSIONS
from tests.support.warming import ALL, HELPER, KERNELS, causes, files, start, warm
from triton_trace_collector.actions import warm as action
from triton_trace_collector.actions.warm.installed_triton import installed_triton
from triton_trace_proto import warmed_cache
from triton_trace_proto.names import compiles as names

pytestmark = pytest.mark.versions
NOTHING = {"benchmarks": 0, "misses": [], "hits": [], "loads": [], "builds": 0}


def costs(seen):
    return {name: seen[name] for name in NOTHING}


def left_out(seen):
    return {(kernel, cause) for kernel, cause, _ in seen["left_out"]}


@pytest.fixture(scope="module")
def first(make_job):
    """A traced cold start, and the cache `warmed` from it."""
    job = make_job()
    job.cold = start(job, "first", "cold", *ALL, HELPER=HELPER)
    job.result = warm(job, "first", "warmed")
    return job


@pytest.fixture
def again(first, monkeypatch, tmp_path):
    """Warms a new cache from the first job, without asking for the Triton build each time."""
    monkeypatch.setattr(action, "installed_triton", lambda python: None)
    with first.traces() as traces:
        yield lambda **options: action.warm(traces, "first", tmp_path / "cache", **options)


def test_the_entries_are_those_that_triton_wrote(first):
    cold, warmed = files(first.home / "cold"), files(first.home / "warmed")
    cold = {name: content.replace(b"/cold/", b"/warmed/") for name, content in cold.items()}
    assert {name: warmed.get(name) for name in cold} == cold
    assert sorted(os.path.basename(name).partition(".")[2] for name in warmed.keys() - cold) == [
        "autotune.json",
        "json",
    ]
    counts = [first.result[each]["written"] for each in ("compiles", "choices", "host_modules")]
    assert (counts, causes(first.result)) == ([9, 1, 1], {("hooked", "pre_hook")})


def test_a_warmed_cache_holds_no_label(first):
    with first.traces() as traces:
        assert [each.labels for each in traces.autotunes("first")] == [{"customer": "acme"}] * 2
    assert [name for name, content in files(first.home / "warmed").items() if b"acme" in content] == []


@pytest.mark.remedy("fill_cache", "cache_results")
def test_the_next_start_compiles_builds_and_measures_nothing(first):
    assert first.result["variables"] == {"TRITON_CACHE_DIR": str(first.home / "warmed"), "TRITON_CACHE_AUTOTUNING": "1"}
    kernels = [name for name in ALL if name != "hooked"]
    seen = start(first, "second", "warmed", *kernels, HELPER=HELPER, FIRST_WINS=1, TRITON_CACHE_AUTOTUNING=1)
    assert (first.cold["benchmarks"], first.cold["builds"], len(first.cold["misses"])) == (5, 1, 9)
    assert (seen["benchmarks"], seen["builds"], seen["misses"], seen["best"]) == (0, 0, [], {"tuned": 64})
    with first.traces() as traces:
        (tuning,) = traces.autotunes("second")
    assert [config.pruned_by for config in tuning.configs] == [None, None, None, "early_config_prune"]


@pytest.mark.remedy("warm_up")
def test_after_preload_a_launch_loads_nothing_and_its_trace_warms_the_next_start(first):
    seen = start(first, "preloaded", "warmed", *ALL, PRELOAD="first", FIRST_WINS=1, TRITON_TRACE_AFTER_WARM="raise")
    assert (costs(seen), seen["left_out"], seen["best"], seen["hook_calls"]) == (NOTHING, [], first.cold["best"], 1)
    assert (seen["preload"]["misses"], sorted(seen["preload"]["hits"])) == ([], sorted([*ALL, "plain"]))
    with first.traces() as traces:
        assert [each.title for each in traces.report("preloaded").findings if each.severity != "info"] == []
    assert causes(warm(first, "preloaded", "next")) == {("hooked", "pre_hook")}
    options = json.dumps({"devices": [0, 1]})
    seen = start(first, None, "next", *ALL, PRELOAD="preloaded", FIRST_WINS=1, OPTIONS=options, DEVICE=1)
    assert (costs(seen), seen["left_out"], seen["best"]) == (NOTHING, [], first.cold["best"])
    assert seen["preload"]["loads"] == [0] * 8 + [1] * 8


def test_preload_leaves_out_what_has_changed(first):
    source = KERNELS.replace("return -x", "return x * x").replace("blocks(16, 32, 64, 128)", "blocks(16, 32, 128)")
    seen = start(first, None, "warmed", source=source, PRELOAD="first", SCALE=3, SHIFT=2)
    assert left_out(seen) == {(name, "changed") for name in ("scaled", "shifted", "typed", "tuned")}
    assert any("2.0 for settings.SCALE, which is now 3.0" in reason for *_, reason in seen["left_out"])
    assert (seen["preload"]["misses"], set(seen["preload"]["hits"])) == ([], {"plain", "tuned", "hooked", "in_main"})


@pytest.mark.long
@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"TARGET": "cuda:80"}, "other_gpu"),
        ({"TRITON_DEFAULT_FP_FUSION": "0"}, "changed"),
        ({"TRITON_DISABLE_LINE_INFO": "1"}, "changed"),
        ({"TRITON_DEBUG": "1"}, "changed"),
        ({"TRITON_ALWAYS_COMPILE": "1"}, "changed"),
    ],
)
def test_preload_loads_nothing_for_another_gpu_or_environment(first, variables, cause):
    seen = start(first, None, "warmed", PRELOAD="first", **variables)
    assert costs(seen["preload"]) == NOTHING
    assert left_out(seen) >= {(name, cause) for name in ALL}


@pytest.mark.long
def test_preload_says_what_is_wrong_with_the_cache(first):
    assert left_out(start(first, None, "warmed", PRELOAD="unknown")) == {(None, "not_warmed")}
    shutil.copytree(first.home / "warmed", first.home / "foreign")
    path = first.home / warmed_cache.manifest_path("foreign", "first")
    path.chmod(0o664)
    assert left_out(start(first, None, "foreign", PRELOAD="first")) == {(None, "untrusted")}
    path.chmod(0o644)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"host": "elsewhere"}))
    seen = start(first, None, "foreign", PRELOAD="first")
    assert (left_out(seen), costs(seen["preload"])) == ({(None, "untrusted")}, NOTHING)
    next((first.home / "foreign").glob("*/__grp__scaled.json")).unlink()
    seen = start(first, None, "foreign", PRELOAD="first", OPTIONS='{"trust": true}')
    assert (left_out(seen), seen["preload"]["misses"]) == ({("scaled", "not_warmed")}, [])


def test_whole_entries_are_kept_and_broken_ones_replaced(again, tmp_path):
    cache = tmp_path / "cache"
    again()
    whole = files(cache)
    next(cache.glob("*/plain.cubin")).write_bytes(b"\x7fELF")
    next(cache.glob("*/scaled.ptx")).unlink()
    next(cache.glob("*/__grp__shifted.json")).write_text("{")
    (own := next(cache.glob("*/typed.ptx"))).write_text("the user's own")
    choice = next(cache.glob("*/tuned.autotune.json"))
    choice.write_text(json.dumps({"configs_timings": json.loads(choice.read_text())["configs_timings"][1:]}))
    kept = {str(path.relative_to(cache)): path.read_bytes() for path in (own, choice)}
    result = again()
    assert (result.compiles.written, result.compiles.present, result.host_modules.present) == (3, 6, 1)
    assert {each.cause for each in result.not_warmed} == {"pre_hook", "other_choice"}
    assert files(cache) == whole | kept


def test_a_cache_for_an_image_works_where_it_is_used(first, again, tmp_path):
    again(used_at=str(first.home / "image"))
    shutil.move(tmp_path / "cache", first.home / "image")
    assert start(first, None, "image", "plain")["misses"] == []
    shutil.move(first.home / "image", tmp_path / "cache")
    assert (again().compiles.written, again().compiles.written) == (9, 0)  # the moved entries are pointed back, once
    with pytest.raises(triton_trace_collector.TraceError, match="absolute"):
        again(used_at="image")


def test_warming_from_several_threads_leaves_whole_entries(again, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: again(), range(4)))
    assert {each.cause for result in results for each in result.not_warmed} == {"pre_hook"}
    assert (again().compiles.present, list(tmp_path.rglob(".*"))) == (9, [])


@pytest.mark.parametrize(
    "change",
    [
        {names.CACHE_FILE_NAME: "../../outside/kernel"},
        {names.CACHE_FILE_NAME: "/kernel"},
        {names.HASH: "../outside", names.CACHE_METADATA: '{"hash": "../outside"}'},
        {names.CACHE_METADATA: '{"hash": "another"}'},
        {names.CACHE_METADATA: "["},
        {names.IR_STAGES: ["x/../../../outside/y"]},
    ],
)
def test_a_record_cannot_make_it_write_elsewhere(again, tmp_path, monkeypatch, change):
    def read_changed(*arguments, **options):
        records = read_records(*arguments, **options)
        for record in records.values():
            record.attributes |= change | {names.MODULE_FILE: "../../outside/module.so"}
        return records

    read_records = action.read_records
    monkeypatch.setattr(action, "read_records", read_changed)
    (tmp_path / "outside").mkdir()
    result = again()
    assert [each.cause for each in result.not_warmed if each.item != "choice"] == ["invalid"] * 10
    assert [name for name in files(tmp_path) if not name.endswith(".json") or not name.startswith("cache/")] == []


def test_a_link_in_the_cache_is_not_followed(first, again, tmp_path):
    (outside := tmp_path / "outside").mkdir(), (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / next((first.home / "warmed").glob("*/plain.cubin")).parent.name).symlink_to(outside)
    assert ("plain", "unwritable") in {(each.kernel, each.cause) for each in again().not_warmed}
    assert files(outside) == {}


def test_a_bundle_needs_trust_and_its_binary(first, tmp_path, monkeypatch):
    monkeypatch.setattr(action, "installed_triton", lambda python: None)
    (row,) = first.compiles(job="first", kernel="scaled")
    for flags, expected in (((), ["missing"]), (("--no-strip",), [])):
        first.cli("bundle", row.id, "--output", bundle := tmp_path / f"{len(flags)}.zip", *flags)
        with triton_trace_collector.open(bundle) as traces:
            name = traces.jobs()[0].name
        with pytest.raises(triton_trace_collector.TraceError, match="--trust"):
            triton_trace_collector.warm(name, tmp_path / "cache", where=bundle)
        assert files(tmp_path / "cache") == {}
        result = triton_trace_collector.warm(name, tmp_path / "cache", where=bundle, trust=True)
        assert ([each.cause for each in result.not_warmed], result.is_empty) == (expected, bool(expected))


@pytest.mark.long
def test_a_worker_may_preload_after_the_mark_that_it_inherited(first):
    seen = start(first, "forked", "warmed", *ALL, PRELOAD="first", FORK=1, TRITON_TRACE_AFTER_WARM="raise")
    assert (costs(seen), seen["left_out"]) == (NOTHING, [])
    with first.traces() as traces:
        assert [each.title for each in traces.report("forked").findings if each.kind == "after_warm"] == []


@pytest.mark.long
def test_ranks_that_disagree_get_the_config_that_was_compiled_for_all(job):
    start(job, "ranks", "0", "tuned", RANK=0)
    start(job, "ranks", "1", "tuned", "tuned3", RANK=1, FIRST_WINS=1)
    assert causes(warm(job, "ranks", "warmed")) == set()
    seen = start(job, None, "warmed", "tuned", "tuned3", TRITON_CACHE_AUTOTUNING=1)
    assert (seen["best"], seen["benchmarks"], seen["misses"]) == ({"tuned": 32}, 0, [])


@pytest.mark.long
def test_most_ranks_decide_and_a_lacking_specialization_is_reported(job):
    start(job, "ranks", "0", "tuned", "tuned3", RANK=0)
    for rank in (1, 2):
        start(job, "ranks", "0", "tuned", "tuned1", RANK=rank, FIRST_WINS=1)
    assert causes(warm(job, "ranks", "warmed")) == {("tuned", "other_winner")}
    assert start(job, None, "warmed", "tuned", TRITON_CACHE_AUTOTUNING=1)["best"] == {"tuned": 32}


@pytest.mark.long
def test_a_choice_made_without_a_gpu_never_reaches_one(job):
    start(job, "first", "cold", "tuned", NO_GPU=1)
    warm(job, "first", "warmed")
    start(job, "second", "warmed", "tuned", NO_GPU=1, TRITON_CACHE_AUTOTUNING=1)
    with job.traces() as traces:
        assert [tuning.cached for tuning in traces.autotunes("second")] == [True]
    seen = start(job, None, "warmed", "tuned", PRELOAD="first", TRITON_CACHE_AUTOTUNING=1)
    assert (left_out(seen), seen["benchmarks"], seen["misses"]) == ({("tuned", "no_gpu")}, 3, [])


@pytest.mark.long
def test_wrong_code_is_not_spread(job):
    dumping = {"TRITON_KERNEL_DUMP": 1, "TRITON_DUMP_DIR": job.home / "dump"}
    start(job, None, "dumped", "shifted", **dumping)
    overriding = {"TRITON_KERNEL_OVERRIDE": 1, "TRITON_OVERRIDE_DIR": job.home / "dump"}
    start(job, "overrides", "cache", "shifted", "scaled", "plain", **overriding)
    assert causes(warm(job, "overrides", "one")) == {("shifted", "overridden")}
    next(job.cache.glob("*/plain.ttir")).write_text("")
    start(job, "inherits", "cache", "shifted", "scaled", "plain", SCALE=3)
    result = job.cli("warm", "inherits", "--cache", "two", "--json", check=False)
    expected = {("shifted", "overridden"), ("scaled", "stale"), ("plain", "damaged")}
    assert (causes(json.loads(result.stdout)), result.returncode, files(job.home / "two")) == (expected, 1, {})
    start(job, "overrides", "other", "scaled", SCALE=5)
    assert ("scaled", "stale") in causes(warm(job, "overrides", "three"))


@pytest.mark.long
@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx942"])
@pytest.mark.parametrize("version", TRITON_VERSIONS)
def test_every_triton_version(make_job, version, target):
    if (version, target) == ("3.4", "hip:gfx942"):
        pytest.skip("Triton 3.4 needs ROCm's linker")
    job = make_job(triton=version, TARGET=target)
    start(job, "first", "cold", *ALL, HELPER=HELPER)
    assert causes(warm(job, "first", "warmed")) == {("hooked", "pre_hook")}
    seen = start(job, None, "warmed", "tuned", "typed", HELPER=HELPER, TRITON_CACHE_AUTOTUNING=1)
    assert (seen["benchmarks"], seen["builds"], seen["misses"]) == (0, 0, [])
    seen = start(job, None, "warmed", *ALL, PRELOAD="first")
    assert (costs(seen), seen["left_out"]) == (NOTHING, [])


@pytest.mark.long
def test_another_build_is_not_written(make_job):
    job = make_job(triton="3.5")
    start(job, "first", "cold", "plain")
    result = job.cli("warm", "first", "--cache", "warmed", check=False, PYTHONPATH=None)
    assert (result.returncode, files(job.home / "warmed")) == (1, {})
    assert "(other_build)" in result.stdout and "triton-trace recompile" in result.stdout
    with pytest.raises(triton_trace_collector.TraceError, match="cannot run"):
        installed_triton(str(job.home / "no-python"))


@pytest.mark.long
def test_a_recompiled_job_warms_the_cache_of_another_triton(make_job):
    job, kernels = make_job(triton="3.5"), ("plain", "shifted", "tuned", "in_main")
    start(job, "old", "cold", *kernels)
    job.variables["PYTHONPATH"] = ROOT
    job.run(["-m", "triton_trace_collector", "recompile", "old", "--job", "new"], traced=False, check=False)
    warm(job, "new", "warmed")
    assert start(job, None, "warmed", *kernels)["misses"] == []


@pytest.mark.long
def test_a_helper_that_was_built_before_tracing_is_warmed_too(job):
    program = """
        import os, triton_trace
        from triton.backends.nvidia import driver
        from triton.runtime.build import compile_module_from_src
        from tests.support import kernels
        driver.CudaUtils.__new__(driver.CudaUtils).load_binary = compile_module_from_src(
            os.environ["HELPER"], "cuda_utils"
        ).load_binary
        triton_trace.enable(job="late")
        kernels.compile_ahead("add")
    """
    job.run(program, traced=False, HELPER=HELPER)
    warm(job, "late", "warmed")
    (built,) = job.cache.glob("*/cuda_utils*.so")
    assert (job.home / "warmed" / built.relative_to(job.cache)).read_bytes() == built.read_bytes()


@pytest.mark.long
def test_from_a_collector(job):
    with Collector(job.home / "collector") as collector:
        job.variables["TRITON_TRACE_ENDPOINT"] = collector.url
        start(job, "first", "cold", "tuned", HELPER=HELPER)
        job.flush()
        assert causes(warm(job, "first", "warmed")) == set()
    seen = start(job, None, "warmed", "tuned", HELPER=HELPER, TRITON_CACHE_AUTOTUNING=1)
    assert (seen["benchmarks"], seen["builds"], seen["misses"]) == (0, 0, [])


def test_the_last_release_did_not_record_enough(tmp_path, monkeypatch):
    monkeypatch.setattr(action, "installed_triton", lambda python: None)
    with tarfile.open(ROOT / "tests/data/format-1.folder.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    folder = next((tmp_path / "old").rglob("store")).parent
    with triton_trace_collector.open(folder) as traces:
        result = action.warm(traces, traces.jobs()[0].name, tmp_path / "cache", trust=True)
    assert "not_recorded" in {each.cause for each in result.not_warmed}
    assert (result.is_empty, files(tmp_path / "cache")) == (True, {})


UNUSUAL = """
import gc, json, os, sys, types
from concurrent.futures import ThreadPoolExecutor
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
import triton_trace
from tests.support.kernels import gluon

def configs(name, *values):
    return [triton.Config({name: value}) for value in values]

def make(factor):
    @triton.jit
    def closure(X):
        tl.store(X, factor)
    return closure

class Model:
    @staticmethod
    @triton.jit
    def member(X):
        tl.store(X, 1)

@triton.jit
def store(X, n, KIND: tl.constexpr = tl.float32, SIZE: tl.constexpr = 1):
    tl.store(X + tl.arange(0, SIZE), tl.full([SIZE], n, KIND))

@triton.jit
def described(D):
    D.store([0, 0], D.load([16, 0]))

@triton.jit
def opaque(X, THING: tl.constexpr):
    tl.store(X, 2)

class Thing:
    def __repr__(self):
        return "thing"

def made(configs, named, **_):
    return [triton.Config({"SIZE": named["n"] * each}) for each in (1, 2)]

by_dtype = triton.autotune(configs("KIND", tl.float16, tl.int32), key=["n"])(store)
by_size = triton.autotune(configs("SIZE", 2, 4), key=["KIND"])(store)
by_pruning = triton.autotune(configs("SIZE", 8, 16), key=["n"], prune_configs_by={"early_config_prune": made})(store)
closures = [make(tl.constexpr(2)), make(tl.constexpr(3))]

if "PRELOAD" in os.environ:
    if "FREEZE" in os.environ:
        gc.freeze()
    print(json.dumps(triton_trace.preload("first")))
    triton_trace.mark("warm")

def step():
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction
    x = torch.ones(64, 64, device="cuda", requires_grad=True)
    LigerRMSNormFunction.apply(x, torch.ones(64, device="cuda"), 1e-6).sum().backward()
    by_dtype[(1,)](x, 5), by_size[(1,)](x, 5, KIND=tl.float16), by_pruning[(1,)](x, 32), Model.member[(1,)](x)
    described[(1,)](TensorDescriptor.from_tensor(x, [16, 16]))
    gluon.double[(1,)](x, x, 128, 32)
    with ThreadPoolExecutor(1) as pool, triton.AsyncCompileMode(pool):
        store.warmup(x, 1, grid=(1,), num_warps=2)
    store[(1,)](x, 1, num_warps=2)
    if "FREEZE" not in os.environ:
        [closure[(1,)](x) for closure in closures]
    if "PRELOAD" not in os.environ:
        opaque[(1,)](x, Thing())

step()
"""


@pytest.mark.long
def test_preload_of_unusual_kernels_and_autotuners(make_job):
    job = make_job(triton=None, TRITON_TRACE_TARGET="cuda:90", TRITON_TRACE_AFTER_WARM="raise")
    program = job.script(UNUSUAL, "unusual.py")
    job.run(program, TRITON_TRACE_JOB="first")
    result = warm(job, "first", "warmed")
    assert (causes(result), list(result["variables"])) == ({("store", "not_json")}, ["TRITON_CACHE_DIR"])
    assert any("Do not set TRITON_CACHE_AUTOTUNING" in note for note in result["notes"])
    for name, variables, lost in (("second", {}, []), ("frozen", {"FREEZE": 1}, [["closure", "not_found"]])):
        variables |= {"TRITON_TRACE_JOB": name, "TRITON_CACHE_DIR": job.home / "warmed", "PRELOAD": 1}
        left = json.loads(job.run(program, **variables).stdout)
        assert sorted(each[:2] for each in left) == [*lost, ["opaque", "not_recorded"]]
        assert {row.cache for row in job.compiles(job=name)} == {"hit"}
