"""Puts one recorded kernel from Triton's cache on disk into its function's cache in memory, and onto the GPU."""

import hashlib
import json
import sys
from collections.abc import Iterator
from typing import Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import facts, sources, unkeyed_values
from triton_trace.hooks.encoded_values import decode
from triton_trace.passes import triton_versions
from triton_trace.preloading.outcomes import LeftOutError
from triton_trace_proto.names import compiles as names
from triton_trace_proto.warmed_cache import MAX_NAME, ManifestKernel

# JITFunction.run adds these knobs to each launch's options.
_OPTIONS_FROM_KNOBS = ("instrumentation_mode", "fpsan_homomorphic_casts")


def put_kernel(recorded: ManifestKernel, key: str, encoded: Any, function: Any) -> None:
    """Loads the kernel for the current device, but only if a launch with this key would now compile the same one."""
    triton = sys.modules["triton"]
    kernel_cache, *_, target, backend, _ = function.device_caches[triton.runtime.driver.active.get_current_device()]
    if facts.target_name(target) != recorded.target:
        raise LeftOutError("other_gpu", f"It is for {recorded.target}, and this GPU is {facts.target_name(target)}.")
    signature, constants, attributes, given = decode(encoded)
    source = function.ASTSource(function, signature, constants, attributes)
    options = backend.parse_options(dict(given))
    if change := next(_changes(recorded, source, backend, options, given), None):
        raise LeftOutError("changed", change)
    if (kernel := kernel_cache.get(key)) is None:
        _require_entry(recorded.hash, source.name)
        kernel = function.compile(source, target=target, options=vars(options))
    kernel._init_handles()
    kernel_cache.setdefault(key, kernel)


def _changes(recorded: ManifestKernel, source: Any, backend: Any, options: Any, given: dict[str, Any]) -> Iterator[str]:
    """Yields what differs from the recorded compile. That includes values which Triton's own key leaves out."""
    knobs = sys.modules["triton"].knobs
    if triton_versions.triton_build() != recorded.triton_build:
        yield "It was compiled by another build of Triton."
    functions = sources.functions_of(source.fn, source.constants.values())
    if [function.describe()["digest"] for function in functions] != recorded.source_digests:
        yield "Its source, or that of a function that it calls, was edited."
    now = unkeyed_values.value_attributes(functions, source)[names.SOURCE_UNKEYED]
    for before, after in zip(_values(recorded.unkeyed, len(functions)), _values(now, len(functions)), strict=True):
        for name in sorted({*before, *after}):
            if before.get(name) != after.get(name):
                yield f"It was compiled with {before.get(name)} for {name}, which is now {after.get(name)}."
    if (knobs.runtime.debug and not given.get("debug")) or any(
        given[name] != getattr(knobs.compilation, name) for name in _OPTIONS_FROM_KNOBS if name in given
    ):
        yield "TRITON_DEBUG or the instrumentation differs from the recorded job's."
    if _hash_of(source, backend, options) != recorded.hash:
        yield "Triton's key for it differs: its line number, a global, a default option, a variable or ptxas changed."


def _values(attribute: object, functions: int) -> list[dict[str, str]]:
    return list(json.loads(str(attribute))) if attribute else [{}] * functions


def _hash_of(source: Any, backend: Any, options: Any) -> str:
    """Returns the hash that triton.compile would look up. It parses the options a second time."""
    compiler = compat.compiler_module()
    variables = sorted(compiler.get_cache_invalidating_env_vars().items())
    options = backend.parse_options(dict(vars(options)))
    key = f"{triton_versions.triton_key()}-{source.hash()}-{backend.hash()}-{options.hash()}-{variables}"
    return hashlib.sha256((key + compat.pipeline_key()).encode()).hexdigest()


def _require_entry(hash: str, kernel: str) -> None:
    """Raises unless triton.compile will find the kernel in its cache, since preloading must never compile."""
    if sys.modules["triton"].knobs.compilation.always_compile:
        raise LeftOutError("changed", "TRITON_ALWAYS_COMPILE is set, so Triton does not read its cache.")
    metadata = f"{kernel[:MAX_NAME]}.json"
    if metadata not in (sys.modules["triton.runtime.cache"].get_cache_manager(hash).get_group(metadata) or {}):
        raise LeftOutError(
            "not_warmed", "Its entry is gone, or the cache was moved. Warm it again, with --used-at if it will move."
        )
