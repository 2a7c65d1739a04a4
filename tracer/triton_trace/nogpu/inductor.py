"""Makes torch.compile turn CPU tensors' graphs into Triton kernels for the target. One function per torch module."""

import itertools
import math
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from triton_trace.nogpu import timing
from triton_trace.nogpu.binaries import registers_and_spills
from triton_trace.nogpu.targets import MAX_THREADS, current


def _set_default(config: Any, name: str, value: object) -> None:
    """Sets a torch config option for all threads. Plain assignment holds for the assigning thread only."""
    if name in config._config:
        config._config[name].default = value


def _configure(config: Any) -> None:
    _set_default(config, "cpu_backend", "triton")
    # A real GPU that shares these caches must never take our winners for measured ones.
    _set_default(config, "autotune_local_cache", False)
    _set_default(config, "autotune_remote_cache", False)
    # These decide by timing, with code that Inductor cannot generate for CPU tensors.
    _set_default(config, "shape_padding", False)
    _set_default(config, "benchmark_epilogue_fusion", False)


def _tag_caches(config: Any) -> None:
    # This also keeps our winners from a real GPU if the job turns the autotuning caches on again.
    _set_default(config, "cache_key_tag", "no GPU")


def _add_target_to_graph_keys(codecache: Any) -> None:
    """Adds the target to a graph's cache key, which otherwise names the tensors' device: the CPU for every target."""
    original = codecache.FxGraphHashDetails.__init__

    def initialize(details: Any, *args: Any, **kwargs: Any) -> None:
        original(details, *args, **kwargs)
        details.no_gpu_target = str(current())  # not in the tag, which the job may set itself

    codecache.FxGraphHashDetails.__init__ = initialize


def _report_triton_available(module: Any) -> None:
    module.has_triton = lambda: bool(module.has_triton_package())


def _answer_device_queries(interfaces: Any) -> None:
    interfaces.CpuInterface.raise_if_triton_unavailable = staticmethod(lambda *_: None)
    for name in ("exchange_device", "maybe_exchange_device", "get_raw_stream"):
        setattr(interfaces.CudaInterface, name, staticmethod(lambda *_: 0))


def _describe_target(hints: Any) -> None:
    def create(cls: Any, device: object) -> Any:
        target = current()
        known = {
            "type": target.backend,
            "index": 0,
            "multi_processor_count": target.processors,
            "cc": target.arch,
            "major": target.capability[0],
            "regs_per_multiprocessor": target.registers_per_processor,
            "max_threads_per_multi_processor": target.threads_per_processor,
            "max_threads_per_block": MAX_THREADS,
            "warp_size": target.warp_size,
        }
        return cls(**{name: known[name] for name in cls._fields if name in known})

    hints.DeviceProperties.create = classmethod(create)


def _disable_driver_switching(helpers: Any) -> None:
    helpers.set_driver_to_gpu = helpers.set_driver_to_cpu = lambda: None


def _replace_benchmarks(benchmarking: Any) -> None:
    def benchmark(
        self: object, fn: Callable[..., Any], fn_args: Any = None, fn_kwargs: Any = None, *_: Any, **__: Any
    ) -> float:
        fn(*(fn_args or ()), **(fn_kwargs or {}))
        return timing.UNMEASURED

    benchmarking.Benchmarker.benchmark = benchmark
    type(benchmarking.benchmarker).benchmark_gpu = lambda self, fn, *_, **__: benchmark(self, fn)
    type(benchmarking.benchmarker).benchmark_cpu = lambda self, fn, *_, **__: benchmark(self, fn)


def _choose_first_template(selection: Any) -> None:
    """Gives every max-autotune choice the time 0, so that the first wins. A NaN would count as a failure."""
    original = selection.AlgorithmSelectorCache.benchmark_choice

    def benchmark_choice(cls: object, *args: Any, **kwargs: Any) -> Any:
        milliseconds = original(*args, **kwargs)
        return 0.0 if math.isnan(milliseconds) else milliseconds

    selection.AlgorithmSelectorCache.benchmark_choice = classmethod(benchmark_choice)
    selection.AlgorithmSelectorCache.log_results = staticmethod(lambda *_, **__: None)


def _skip_cpu_probes(isa: Any) -> None:
    # Each probe runs the C++ compiler for seconds, for the sake of C++ kernels that are never made.
    isa.VecISA.check_build = lambda *_: False


def _assume_aligned_inputs(utils: Any) -> None:
    # As for GPU tensors. Without it, no load of a graph's input is vectorized or pipelined.
    utils.should_assume_input_aligned = utils.tensor_is_aligned


def _allow_flex_training(flex: Any) -> None:
    """Lifts flex attention's limits on CPU tensors: no backward pass, and no logsumexp or maximum as output."""
    original, on_gpu = flex._apply_kernel_options, SimpleNamespace(device=SimpleNamespace(type="cuda"))
    flex._validate_device = lambda query, key, value: None
    flex._apply_kernel_options = lambda query, key, value, *rest, **more: original(
        on_gpu, on_gpu, on_gpu, *rest, **more
    )


def _lower_flex_to_triton(lowering: Any) -> None:
    """Enters the lowering again, with a query that says "cuda" once: at the branch that picks the C++ template."""

    def lower(query: Any, *rest: Any) -> Any:
        def get_device() -> Any:
            del query.get_device
            return sys.modules["torch"].device("cuda")

        query.get_device = get_device
        return lowering.flex_attention.__wrapped__(query, *rest)

    lowering.lower_cpu = lower


def _choose_flex_configs_of_gpu(choices: Any) -> None:
    def for_gpu(original: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, head_dim, dtype, device_type=None: original(self, head_dim, dtype, "cuda")

    for name in ("get_flex_attention_fwd_configs", "get_flex_attention_bwd_configs", "get_flex_decode_configs"):
        setattr(choices.InductorChoices, name, for_gpu(getattr(choices.InductorChoices, name)))


class _StaticLauncher:
    """Stands in for the C++ launcher with which Inductor bypasses Triton's driver."""

    names: ClassVar[dict[int, str]] = {}
    _handles = itertools.count(1)

    @classmethod
    def _load_kernel(cls, path: str, name: str, shared: int, device: int) -> tuple[int | None, ...]:
        from triton.runtime import driver

        active = driver.active
        if shared > active.utils.get_device_properties(device)["max_shared_mem"]:
            raise sys.modules["torch"].OutOfMemoryError(
                f"out of resource: {name} needs {shared} bytes of shared memory"
            )
        handle = next(cls._handles)
        cls.names[handle] = name
        return handle, handle, *registers_and_spills(active.get_current_target().backend, Path(path).read_bytes())

    @classmethod
    def _unload_kernel(cls, handle: int) -> None:
        pass

    @classmethod
    def _launch_kernel(cls, handle: int, *_: object) -> None:
        from triton_trace.nogpu.driver import launches

        launches[cls.names[handle]] += 1


class _FastLauncher:
    def __init__(self, handle: int, *_: object) -> None:
        self._handle = handle

    def __call__(self, *_: object) -> None:
        sys.modules["torch"]._C._StaticCudaLauncher._launch_kernel(self._handle)


def _replace_launchers(torch: Any) -> None:
    torch._C._StaticCudaLauncher = _StaticLauncher
    torch._C._FastCudaLauncher = _FastLauncher


ADAPTERS: dict[str, Callable[[Any], None]] = {
    "torch": _replace_launchers,
    "torch.compiler.config": _tag_caches,
    "torch.utils._triton": _report_triton_available,
    "torch._dynamo.device_interface": _answer_device_queries,
    "torch.nn.attention.flex_attention": _allow_flex_training,
    "torch._inductor.choices": _choose_flex_configs_of_gpu,
    "torch._inductor.codecache": _add_target_to_graph_keys,
    "torch._inductor.kernel.flex.flex_attention": _lower_flex_to_triton,
    "torch._inductor.config": _configure,
    "torch._inductor.cpu_vec_isa": _skip_cpu_probes,
    "torch._inductor.runtime.benchmarking": _replace_benchmarks,
    "torch._inductor.runtime.hints": _describe_target,
    "torch._inductor.runtime.triton_helpers": _disable_driver_switching,
    "torch._inductor.select_algorithm": _choose_first_template,
    "torch._inductor.utils": _assume_aligned_inputs,
}
"""What to do to each module, once it has been imported."""
