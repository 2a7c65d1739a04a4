"""`preload`: loads a job's kernels and autotuning choices from a warmed cache. It uses only the standard library."""

import contextlib
import functools
import importlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from triton_trace import runtime
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.compiles.specializations import specialization_attributes
from triton_trace.preloading.choices import PRELOADED, put_choice
from triton_trace.preloading.definitions import Definitions
from triton_trace.preloading.kernels import put_kernel
from triton_trace.preloading.manifest import read_manifest
from triton_trace.preloading.outcomes import LeftOutError, NotPreloaded
from triton_trace.recording import context
from triton_trace_proto.names import common
from triton_trace_proto.names import launches as names
from triton_trace_proto.warmed_cache import Manifest, ManifestKernel, SavedChoice

__all__ = ["NotPreloaded", "preload"]


def preload(job: str, *, devices: Iterable[int] | None = None, trust: bool = False) -> list[NotPreloaded]:
    """Loads the kernels and autotuning choices of `job` from Triton's cache, which `triton-trace warm` has filled.

    Returns what it could not load. It compiles and measures nothing. It uses the current GPU, or each of `devices`, so
    a server that forks must call it in each worker. `trust` accepts a cache that another user or host warmed.
    """
    triton = importlib.import_module("triton")
    try:
        preloader = _Preloader(read_manifest(triton.knobs.cache.dir, job, trust=trust), triton)
    except LeftOutError as error:
        return [NotPreloaded(None, error.cause, str(error))]
    driver = triton.runtime.driver.active
    if devices is None:
        preloader.put_all()
    else:
        current = driver.get_current_device()
        try:
            for device in devices:
                driver.set_current_device(device)
                preloader.put_all()
        finally:
            driver.set_current_device(current)
    return list(dict.fromkeys(preloader.left_out))


class _Preloader:
    def __init__(self, manifest: Manifest, triton: Any) -> None:
        self._triton = triton
        self.left_out = [NotPreloaded(kernel, "not_warmed", reason) for kernel, reason in manifest.not_warmed]
        self.left_out += [_without_key(each) for each in manifest.kernels if not each.specialization]
        try:
            self._kernels = [
                (each, json.loads(each.specialization)) for each in manifest.kernels if each.specialization
            ]
            self._choices = [
                (each, SavedChoice(**json.loads(each.attributes[names.CHOICE]))) for each in manifest.choices
            ]
            wanted = [(str(module), str(name)) for _, (module, name, _, _) in self._kernels]
        except (ValueError, LookupError, TypeError) as error:
            raise LeftOutError(
                "not_warmed", f"The cache's list for the job is damaged ({error}). Warm it again."
            ) from None
        self._definitions = Definitions([*wanted, *((saved.module, saved.function) for _, saved in self._choices)])

    def put_all(self) -> None:
        """Loads every kernel onto the current device, and then makes the choices, whose records name those kernels."""
        tracer, put_into_each = runtime.current(), self._definitions.put_into_each
        for kernel, (module, name, key, encoded) in self._kernels:
            attributes = {**specialization_attributes(kernel.specialization or ""), **PRELOADED}
            recording = compiles_of(tracer).with_attributes(attributes) if tracer else contextlib.nullcontext()
            with self._noting_errors(kernel.kernel), recording, context.allowed():
                put = functools.partial(put_kernel, kernel, key, encoded)
                put_into_each(self._triton.runtime.JITFunction, module, name, put)
        for choice, saved in self._choices:
            with self._noting_errors(choice.attributes[common.KERNEL_NAME]):
                put = functools.partial(put_choice, tracer, choice, saved)
                put_into_each(self._triton.runtime.Autotuner, saved.module, saved.function, put)

    @contextlib.contextmanager
    def _noting_errors(self, kernel: str) -> Iterator[None]:
        """Lists the kernel as left out if the block raises: the job can still compile it at its first launch."""
        try:
            yield
        except LeftOutError as error:
            self.left_out.append(NotPreloaded(kernel, error.cause, str(error)))
        except Exception as error:
            self.left_out.append(NotPreloaded(kernel, "failed", f"Loading it raised {type(error).__name__}: {error}"))


def _without_key(kernel: ManifestKernel) -> NotPreloaded:
    if kernel.frontend == "inductor":
        return NotPreloaded(kernel.kernel, "torch_compile", "torch.compile loads it. Run the model once to warm it up.")
    reason = (
        "Its key in memory was not recorded: it was not compiled by a traced launch, "
        "or has a constexpr that cannot be built again. Triton will read it from disk."
    )
    return NotPreloaded(kernel.kernel, "not_recorded", reason)
