"""torch.compile with real Triton compiles, on the no-GPU driver."""

import json
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration

HEAD = """
import json, os, sys
import torch, triton
import triton.language as tl
import triton_trace
from triton_trace.nogpu.driver import launches

def model(x, w):
    y = torch.nn.functional.gelu(x) * w
    return torch.softmax(y, -1)

def train(compiled, steps):
    x, w = torch.randn(64, 512, requires_grad=True), torch.randn(512, requires_grad=True)
    for _ in range(steps):
        compiled(x, w).sum().backward()

def tuners():
    from torch._inductor.codecache import PyCodeCache
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    values = [value for module in PyCodeCache.modules for value in vars(module).values()]
    return {value for value in values if isinstance(value, CachingAutotuner) and value.launchers}

def runners():
    assert not any("_traced_permits" in tuner._cached_launcher.__code__.co_names for tuner in tuners())
    found = [tuner._cached_launcher.__globals__["runner"] for tuner in tuners()]
    return sorted(getattr(runner, "__name__", type(runner).__name__) for runner in found)

@triton.jit
def mine(out, ID: tl.constexpr):
    tl.store(out, ID)

def tuned(x):
    return x.sin()

def user_kernel(x):
    mine[(1,)](x, 1)
    return x

def others():
    x = torch.randn(512, 512)
    with torch._inductor.config.patch(static_launch_user_defined_triton_kernels=False):
        for function in map(torch.compile, (tuned, user_kernel)):
            function(x), function(x)
"""

IN_PROCESS = """
compiled = torch.compile(model)
train(compiled, 3)
others()
seen = {"launches": dict(launches)}
assert sum("_traced_permits" in tuner._cached_launcher.__code__.co_names for tuner in tuners()) == 4
triton_trace.disable()
seen["runners"] = runners()
train(compiled, 1)
triton_trace.enable(job=os.environ["TRITON_TRACE_JOB"] + "-late")
train(compiled, 2)
others()
print(json.dumps(seen))
"""

POOLED = """
from torch._inductor.async_compile import AsyncCompile
AsyncCompile.wait_pool_ready()
os.environ["RANK"] = "3"
triton_trace.enable()
train(torch.compile(model), 3)
others()
seen = {"launches": dict(launches), "pid": os.getpid()}
triton_trace.disable()
torch.compile(lambda x: x.cos())(torch.randn(8))
print(json.dumps(seen))
"""

VARIABLES = {"TRITON_TRACE_TARGET": "cuda:90", "TORCHINDUCTOR_COMPILE_THREADS": 1}


@pytest.fixture(scope="module")
def runs(make_job):
    """By name: the job's folder, and what the job saw."""
    job, found = make_job(**VARIABLES), {}
    script = job.script(HEAD + IN_PROCESS, "model.py")
    found["cold"] = job, json.loads(job.run(script, TRITON_TRACE_JOB="cold").stdout)
    warm = job.run(script, TRITON_TRACE_JOB="warm", TRITON_CACHE_DIR=job.home / "empty")
    found["warm"] = job, json.loads(warm.stdout)
    job = make_job(**VARIABLES | {"TORCHINDUCTOR_COMPILE_THREADS": 2})
    pooled = job.run(job.script(HEAD + POOLED, "model.py"), traced=False, TRITON_TRACE_JOB="pooled")
    found["pooled"] = job, json.loads(pooled.stdout)
    return found


def of_model(job, name):
    return [detail for detail in job.details(job=name) if "softmax" in detail.kernel]


@pytest.mark.parametrize("name", ["cold", "warm", "pooled"])
def test_each_kernel_is_one_compile_with_its_ir_and_launches(runs, name):
    job, _ = runs[name]
    compiles = of_model(job, name)
    assert [(each.launches, each.launches_complete, each.frontend) for each in compiles] == [(3, True, "inductor")] * 3
    assert {each.cache for each in compiles} == {"hit" if name == "warm" else "miss"}
    with job.traces() as traces:
        for compile in compiles:
            assert compile.kernel.encode() in traces.ir(compile.id, stage="ttgir")
            assert "*fp32" in compile.signature
            assert compile.resources.registers
            assert [64, 512] in [argument.shape for argument in compile.first_launches[0].arguments]


@pytest.mark.parametrize("name", ["cold", "warm", "pooled"])
def test_every_launch_is_counted_once(runs, name):
    job, seen = runs[name]
    counted = Counter()
    for compile in job.compiles(job=name):
        counted[compile.kernel] += compile.launches + compile.benchmark_launches
    assert counted == seen["launches"]
    assert [compile.launches for compile in job.compiles(job=name) if compile.kernel == "mine"] == [2]


@pytest.mark.parametrize("name", ["cold", "warm", "pooled"])
def test_a_kernel_knows_its_graph_direction_and_model_lines(runs, name):
    compiles = of_model(runs[name][0], name)
    assert sorted(each.torch.direction for each in compiles) == ["backward", "backward", "forward"]
    assert {each.torch.compile_id for each in compiles} == {"0/0"}
    for compile in compiles:
        lines = {
            (line.file.rpartition("/")[2], line.line, line.function, line.text) for line in compile.torch.model_lines
        }
        assert ("model.py", 8, "model", "y = torch.nn.functional.gelu(x) * w") in lines


@pytest.mark.parametrize("name", ["cold", "pooled"])
def test_inductors_autotuning_has_a_span_that_its_compiles_name(runs, name):
    job, _ = runs[name]
    with job.traces() as traces:
        (tuning,) = traces.autotunes(job=name)
    compiles = {compile.id: compile for compile in job.compiles(job=name)}
    tried = [compiles[config.compile_id] for config in tuning.configs]
    assert (tuning.tuner, tuning.margin) == ("inductor", None)
    assert len(tried) > 1
    assert {(compile.autotune, compile.benchmark_launches) for compile in tried} == {(tuning.id, 1)}
    assert [compile.launches for compile in tried] == [2 * (i == tuning.winner) for i in range(len(tried))]


def test_workers_that_predate_tracing_join_the_job_and_stop_with_it(runs):
    job, _ = runs["pooled"]
    compiles = job.compiles()
    assert {(compile.job, compile.rank) for compile in compiles} == {("pooled", 3)}
    assert not any("cos" in compile.kernel for compile in compiles)
    assert job.details()[0].call_site.file.endswith("model.py")


@pytest.mark.parametrize("name", ["cold", "warm"])
def test_the_fast_launchers_stay_and_disable_gives_them_back(runs, name):
    assert runs[name][1]["runners"] == ["_FastLauncher"] * 4 + ["_Launcher"]


@pytest.mark.parametrize("name", ["cold", "warm"])
def test_enable_after_the_model_has_run(runs, name):
    job, _ = runs[name]
    compiles = job.details(job=f"{name}-late")
    assert [(each.launches, each.cache) for each in compiles] == [(2, "hit")] * 5
    assert all(each.stages for each in compiles)


def test_inductors_caches_hold_nothing_of_ours(runs):
    for job, _ in runs.values():
        files = [path for path in (job.home / "inductor").rglob("*") if path.is_file()]
        assert any("fxgraph" in path.parts for path in files)
        assert [path for path in files if b"triton_trace." in path.read_bytes()] == []


@pytest.mark.long
def test_a_graph_break_a_subgraph_choice_a_kernel_for_cpp_and_a_failure_in_a_worker(job):
    job.variables |= VARIABLES | {"TORCHINDUCTOR_COMPILE_THREADS": 2}
    seen = job.run(
        HEAD
        + """
from torch._inductor.async_compile import AsyncCompile
AsyncCompile.wait_pool_ready()

@torch.compiler.disable(recursive=False)
def opaque(x):
    mine[(1,)](x, 1)

frames = []
torch._dynamo.convert_frame.register_bytecode_hook(lambda old, new: frames.append(old.co_filename))
torch.compile(lambda x: opaque(x + 1), backend="eager")(torch.randn(8))

with torch._inductor.config.patch({"triton.store_cubin": True}):  # as for a C++ wrapper
    torch.compile(lambda x: x.exp())(torch.randn(8))

from torch._inductor.codegen.subgraph import SubgraphChoiceCaller
split_matmul = SubgraphChoiceCaller.__new__(SubgraphChoiceCaller)  # max-autotune makes these only for GPU tensors
split_matmul._compiled_module = type("Module", (), {"call": lambda tensors: mine[(1,)](*tensors, 1)})
split_matmul.sym_input_values, split_matmul._benchmark_with_cudagraphs = [], False
split_matmul.benchmark(torch.randn(8), out=None)

def broken(x):
    return x.tan()

from torch._inductor.codegen.triton import TritonOverrides
TritonOverrides.tan = staticmethod(lambda x: f"tl.no_such_function({x})")
try:
    torch.compile(broken)(torch.randn(8))
except Exception as error:
    print(json.dumps({"error": str(error), "frames": frames}))
"""
    )
    seen = json.loads(seen.stdout)
    assert "_worker_compile_triton" in seen["error"]
    assert "triton_trace" not in seen["error"] + str(seen["frames"])
    found = [(each.status, each.launches, each.launches_complete) for each in job.compiles()]
    assert found == [("ok", 1, True), ("ok", 1, False), ("failed", 0, True)]
    assert job.compiles()[0].benchmark_launches == 1


@pytest.mark.long
@pytest.mark.replay
def test_a_restored_kernel_is_replayed_with_the_ptxas_that_torch_ships(job):
    real_torch, real_triton = (Path(find_spec(name).origin).parent for name in ("torch", "triton"))
    site = job.home / "site"
    (site / "torch/_inductor/bin").mkdir(parents=True)
    for entry in (*real_torch.iterdir(), *(real_torch / "_inductor").iterdir()):
        if not (link := site / "torch" / entry.relative_to(real_torch)).exists():
            link.symlink_to(entry)
    newer_ptxas = real_triton / "backends/nvidia/bin/ptxas-blackwell"
    (site / "torch/_inductor/bin/ptxas").symlink_to(newer_ptxas)
    script = job.script("import torch; torch.compile(lambda x: x.sin())(torch.ones(8))")
    for name in ("cold", "warm"):
        variables = {"TRITON_TRACE_JOB": name, "TRITON_TRACE_TARGET": "cuda:80", "TORCHINDUCTOR_COMPILE_THREADS": 1}
        job.run(script, PYTHONPATH=site, **variables)
    job.flush()
    (cold,), (warm,) = job.compiles(job="cold"), job.compiles(job="warm")
    assert (warm.cache, warm.passes_state, warm.recipe) == ("hit", "verified", cold.recipe)
    assert job.details(job="warm")[0].inputs.environment["TRITON_PTXAS_PATH"].startswith(str(site))
