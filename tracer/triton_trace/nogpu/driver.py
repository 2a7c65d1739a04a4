"""A Triton driver that loads and launches nothing. Importing this module imports Triton."""

import functools
import gc
import importlib
import inspect
import itertools
import sys
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

import triton
import triton.testing
from triton.backends import backends
from triton.backends.driver import DriverBase
from triton.compiler import compiler
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from triton_trace.nogpu import timing, tuning_cache
from triton_trace.nogpu.binaries import registers_and_spills
from triton_trace.nogpu.targets import MAX_THREADS, Target, TargetError
from triton_trace.recording.patches import Function, Patches
from triton_trace_proto.backends import BACKENDS, HIP

launches: Counter[str] = Counter()
"""How often each kernel would have been launched in this process."""


class _Utils:
    _handles = itertools.count(1)

    def __init__(self, target: Target) -> None:
        self._target = target

    def get_device_properties(self, device: object) -> dict[str, Any]:
        target = self._target
        return {
            "arch": str(target.arch),
            "max_shared_mem": target.shared_bytes,
            "max_num_regs": target.registers_per_processor,
            "max_threads_per_sm": target.threads_per_processor,
            "multiprocessor_count": target.processors,
            "warpSize": target.warp_size,
            "sm_clock_rate": timing.UNMEASURED,
            "mem_clock_rate": timing.UNMEASURED,
            "mem_bus_width": timing.UNMEASURED,
        }

    def load_binary(self, name: str, binary: bytes, shared: int, device: object) -> tuple[int | None, ...]:
        handle = next(self._handles)
        return handle, handle, *registers_and_spills(self._target.backend, binary), MAX_THREADS

    def unload_module(self, module: int) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass


class _Launcher:
    def __init__(self, source: object, metadata: Any) -> None:
        self._name = metadata.name

    def __call__(self, *launch: Any) -> None:
        description, enter_hook, exit_hook = launch[6:9]
        if enter_hook is not None:
            enter_hook(description)
        launches[self._name] += 1
        if exit_hook is not None:
            exit_hook(description)


class NoGpuDriver(DriverBase):  # type: ignore[misc]
    launches_nothing = True
    launcher_cls = _Launcher
    launches = launches
    installed_target: ClassVar[Target | None] = None

    def __init__(self, target: Target | None = None) -> None:
        # Triton and Inductor make drivers from the backend registry, with no argument.
        target = target or self.installed_target
        assert target is not None
        self.target = target
        self.utils = _Utils(target)
        self._triton_target = target.for_triton()
        if target.backend == HIP.name:
            _specialize_without_torch(backends[backend_name(target)].compiler)

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_target(self) -> Any:
        return self._triton_target

    def get_current_device(self) -> Any:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self.target.capability

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        return SimpleNamespace(
            Event=timing.Event, synchronize=lambda device=None: None, current_device=self.get_current_device
        )

    def get_benchmarker(self) -> Callable[..., Any]:
        return timing.benchmark

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: object) -> None:
        pass

    def map_python_to_cpp_type(self, ty: str) -> str:
        module = importlib.import_module(f"triton.backends.{backend_name(self.target)}.driver")
        return str(module.ty_to_cpp(ty))


class _InactiveDriver(NoGpuDriver):
    """Takes the other backends' places, since Triton insists on exactly one active driver."""

    @classmethod
    def is_active(cls) -> bool:
        return False


def backend_name(target: Target) -> str:
    """Returns Triton's name for the target's backend. Raises TargetError if this Triton lacks it."""
    name = BACKENDS[target.backend].package
    if name not in backends:
        raise TargetError(f"cannot compile for {target}: Triton {triton.__version__} here has no {name} backend")
    return name


def install(target: Target) -> NoGpuDriver:
    active_name = backend_name(target)
    previous, NoGpuDriver.installed_target = NoGpuDriver.installed_target, target
    for name in backends.keys() & {backend.package for backend in BACKENDS.values()}:
        driver_class = NoGpuDriver if name == active_name else _InactiveDriver
        backends[name] = type(backends[name])(backends[name].compiler, driver_class)
    driver = NoGpuDriver()
    triton.runtime.driver.set_active(driver)
    if previous is None:
        _replace_benchmarks()
    elif previous != target:
        _clear_kernel_caches()
    getattr(getattr(compiler, "max_shared_mem", None), "cache_clear", lambda: None)()
    return driver


def is_active() -> bool:
    """Returns whether the no-GPU driver is still Triton's active driver: the job may have set its own."""
    return isinstance(triton.runtime.driver.active, NoGpuDriver)


@functools.cache
def _specialize_without_torch(backend: Any) -> None:
    """Lets the AMD backend specialize pointers without importing torch, which older versions need for that."""
    original = backend.is_within_2gb

    def is_within_2gb(argument: Any) -> bool:
        if "torch" in sys.modules:
            return bool(original(argument))
        return hasattr(argument, "ptr_range") and bool(argument.ptr_range() < 2**31)

    backend.is_within_2gb = staticmethod(is_within_2gb)


def _clear_kernel_caches() -> None:
    """Clears every kernel's in-memory cache. Triton keys it by device number, which is 0 for all our targets."""
    for value in gc.get_objects():
        if issubclass(type(value), JITFunction):
            value.device_caches.clear()
        elif issubclass(type(value), Autotuner):
            value.cache.clear()


def _replace_benchmarks() -> None:
    # In place, so that it runs inside the tracer's hook, whichever of the two came first.
    Patches().divert(
        inspect.unwrap(Autotuner.check_disk_cache),
        lambda original: _while_active(tuning_cache.check_disk_cache, original),
    )
    for name in dir(triton.testing):
        if name.startswith("do_bench"):
            setattr(triton.testing, name, _while_active(timing.benchmark, getattr(triton.testing, name)))


def _while_active(replacement: Function, original: Function) -> Function:
    def either(*args: Any, **kwargs: Any) -> Any:
        return (replacement if is_active() else original)(*args, **kwargs)

    return either
