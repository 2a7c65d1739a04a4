"""What one traced run records, on each Triton that CI tests in full."""

import pytest

from triton_trace.sidecar.convert.delta_bases import base_of
from triton_trace_proto.ir import portable

pytestmark = pytest.mark.versions

LIBRARY = """
import triton
import triton.language as tl

GAIN = tl.constexpr(3)

@triton.jit
def inner(x):
    return x * GAIN

@triton.jit
def outer(x):
    return inner(x) + 1  # größer

@triton.jit
def unrelated(x):
    return x
"""
PROGRAM = """
import sys
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
import library
from tests.support.kernels import Tensor
from triton_trace import nogpu

@triton.jit
def scale(X, n, one, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(X + i * one, library.outer(tl.load(X + i, mask=i < n)))

nogpu.install("cuda:90")
kernel = scale[(1,)](Tensor(64, dtype="float32"), 64, 1, BLOCK=64, num_warps=2)
for stage in ("ttir", "ttgir"):
    with open(f"saved.{stage}", "w") as file:
        file.write(kernel.asm[stage])
    triton.compile(f"saved.{stage}", target=GPUTarget("cuda", 90, 32))
print(kernel.hash)
"""
SECRETS = {"AWS_SECRET_ACCESS_KEY": "s3cret-1", "TRITON_REDIS_HOST": "s3cret-2", "TRITON_TRACE_TOKEN": "s3cret-3"}


@pytest.fixture(scope="module")
def traced(make_job):
    """The program three times: untraced, which fills the cache; from that cache; and from an empty one."""
    job = make_job(replay=True)
    folder = "dé jà vu"
    job.script(LIBRARY, f"{folder}/library.py").write_bytes(LIBRARY.lstrip().replace("\n", "\r\n").encode())
    script = job.script(PROGRAM, f"{folder}/program.py")
    job.hash = job.run(script, traced=False).stdout.strip()
    job.run(script, "--key=s3cret-4", "--password", "s3cret-5", TRITON_TRACE_JOB="warm", **SECRETS)
    extra = {"TRITON_TRACE_COMMAND_VALUES": "1", "TRITON_TRACE_INLINE_IR": "100", "CUDA_VISIBLE_DEVICES": "3"}
    job.run(script, "--size", "7", TRITON_TRACE_JOB="cold", TRITON_CACHE_DIR=job.home / "empty", RANK="5", **extra)
    job.flush()
    job.messages = [f"{resource}{span}" for resource, span in job.outbox_spans()]
    job.warm, job.cold = job.details(job="warm"), job.details(job="cold")
    return job


def test_jit_kernels_and_ir_files_have_verified_passes_on_a_miss_and_a_hit(traced):
    for compiles, cache in ((traced.warm, "hit"), (traced.cold, "miss")):
        assert [(each.kernel, each.frontend, each.status, each.cache, each.passes_state) for each in compiles] == [
            ("scale", frontend, "ok", cache, "verified") for frontend in ("jit", "file", "file")
        ]
        assert [each.passes[0].stage for each in compiles] == ["ttir", "ttgir", "llir"]
    assert [each.recipe for each in traced.warm] == [each.recipe for each in traced.cold]
    assert traced.warm[0].hash == traced.cold[0].hash == traced.hash


def test_stage_ir_is_tritons_own_file(traced):
    with traced.traces() as traces:
        for compile, cache in ((traced.warm[0], traced.cache), (traced.cold[0], traced.home / "empty")):
            assert [stage.name for stage in compile.stages] == ["source", "ttir", "ttgir", "llir", "ptx", "cubin"]
            (source,) = cache.glob("*/scale.source")
            for stage in compile.stages:
                assert traces.ir(compile.id, stage=stage.name) == source.with_suffix(f".{stage.name}").read_bytes()


def test_only_a_miss_has_stage_times_and_they_fit_in_the_compile(traced):
    assert {stage.duration_ms for stage in traced.warm[0].stages} == {None}
    times = [stage.duration_ms for stage in traced.cold[0].stages]
    assert min(times) > 0
    assert sum(times) <= traced.cold[0].duration_ms


def test_the_source_has_its_callees_and_no_others(traced):
    inputs = traced.cold[0].inputs
    assert [(each.name, each.file.rpartition("/")[2], each.line) for each in inputs.functions] == [
        ("scale", "program.py", 10),
        ("outer", "library.py", 11),
        ("inner", "library.py", 7),
    ]
    with traced.traces() as traces:
        assert traces.attachment(inputs.functions[1].digest).decode().endswith("+ 1  # größer\n")
    assert inputs.globals == {"GAIN": "3"}


def test_signature_options_and_call_site(traced):
    compile = traced.cold[0]
    assert [(a.name, a.type, a.value, a.attributes, a.declared_constexpr) for a in compile.inputs.arguments] == [
        ("X", "*fp32", None, {"tt.divisibility": 16}, False),
        ("n", "i32", None, {"tt.divisibility": 16}, False),
        ("one", "constexpr", "1", {}, False),
        ("BLOCK", "constexpr", "64", {}, True),
    ]
    assert compile.inputs.options["num_warps"] == 2
    assert (compile.target, compile.rank, compile.call_site.line) == ("cuda:90", 5, 15)
    assert compile.call_site.file.endswith("dé jà vu/program.py")
    assert compile.inputs.environment["CUDA_VISIBLE_DEVICES"] == "3"


def test_the_command_has_values_only_on_request(traced):
    assert traced.warm[0].command[2:] == ["--key=…", "--password", "…"]
    assert traced.cold[0].command[2:] == ["--size", "7"]


def test_no_secret_is_kept_and_all_is_private(traced):
    assert not [message for message in traced.messages if "s3cret" in message]
    traced.wait_for_sidecars()
    for path in [traced.dir, *traced.dir.rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path
        assert path.is_dir() or b"s3cret" not in path.read_bytes(), path


def test_inline_ir_is_only_there_on_request(traced):
    with_text = [message for message in traced.messages if "triton.ir.text" in message]
    assert with_text
    assert all("cold" in message for message in with_text)


def test_enable_late_filter_kernels_and_disable(job):
    job.run(
        """
        import inspect, os, sys, triton
        from tests.support import kernels
        from triton_trace import nogpu
        import triton_trace

        def state():
            modules = [module for name, module in sys.modules.items() if name.startswith("triton.") and module]
            classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
            members = {(id(owner), name): value for owner in modules + classes for name, value in vars(owner).items()}
            return {key: value for key, value in members.items() if callable(value) or isinstance(value, property)}

        nogpu.install("cuda:90")
        kernels.launch("add")
        before, outside = state(), (dict(os.environ), list(sys.meta_path), triton.compile.__code__)
        signature = inspect.signature(triton.compile)
        triton_trace.enable(passes="off", kernels="!softmax*")
        triton_trace.enable()
        assert inspect.signature(triton.compile) == signature
        assert any(value is not before.get(key) for key, value in state().items())
        kernels.launch("add")
        kernels.launch("add", num_warps=2)
        kernels.launch("softmax")
        triton_trace.disable()
        after = state()
        assert not [key for key in before if after.get(key) is not before[key]]
        assert (dict(os.environ), list(sys.meta_path), triton.compile.__code__) == outside
        kernels.launch("add", num_warps=8)
        """,
        traced=False,
    )
    assert [(each.kernel, each.cache, each.launches, each.passes_state) for each in job.compiles()] == [
        ("add", "hit", 1, "off"),
        ("add", "miss", 1, "off"),
    ]


def test_ranks_in_folders_of_their_own_share_the_base_of_every_stage(job):
    for rank in ("rank1", "rank2"):
        job.script(LIBRARY, f"{rank}/library.py")
        job.run(job.script(PROGRAM, f"{rank}/program.py"), traced=False, TRITON_CACHE_DIR=job.home / rank / "cache")
    (one,), (two,) = (job.home.glob(f"{rank}/cache/*/scale.source") for rank in ("rank1", "rank2"))
    for stage in ("source", "ttir", "ttgir", "llir", "ptx", "cubin"):
        contents = [source.with_suffix(f".{stage}").read_bytes() for source in (one, two)]
        tables = [portable.path_table(source.read_bytes()) for source in (one, two)]
        assert contents[0] != contents[1], stage
        assert base_of(stage, contents[0], tables[0]) == base_of(stage, contents[1], tables[1]), stage


def test_an_assertion_without_a_message_is_told_by_its_line(job):
    program = """
        import contextlib, triton, triton.language as tl
        from triton_trace import nogpu

        @triton.jit
        def asserts(B: tl.constexpr):
            tl.static_assert(B < 100)

        nogpu.install("cuda:90")
        with contextlib.suppress(triton.CompilationError):
            asserts[(1,)](128)
    """
    job.run(program)
    assert [each.error.message for each in job.details()] == ["tl.static_assert(B < 100)"]
