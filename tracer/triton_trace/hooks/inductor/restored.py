"""Records a kernel that Inductor restored from its graph cache, without any call of Triton's."""

import functools
import inspect
import json
import os
import sys
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of, facts
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.inductor import restored_source
from triton_trace.journal import Attributes
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import backends
from triton_trace_proto.names import compiles as names


def record(tracer: Tracer, kernel: Any, tuner: Any) -> CompileRef | None:
    """Records a restored kernel as a cache hit, from the files that Inductor put back into Triton's cache."""
    runtime = sys.modules["torch._inductor.runtime.runtime_utils"]
    cache = runtime.triton_cache_dir(tuner.triton_meta.get("device") or 0)
    files = _read_cache_entry(Path(cache, runtime.triton_hash_to_path_key(kernel.hash)))
    attributes: Attributes = {names.FRONTEND: "inductor", names.CACHE_DIR: cache, **_argument_attributes(kernel, tuner)}
    if "json" in files:
        metadata = json.loads(files.pop("json"))
        return compiles_of(tracer).record_cached(
            hash=kernel.hash,
            metadata=metadata,
            ir=files,
            layer="inductor",
            function=restored_source.function_of(tuner),
            default_tools=_torchs_ptxas(),
            attributes=attributes,
        )
    # Only the binary was kept, but its launches still need a compile to belong to.
    device = tuner.device_props
    attributes |= {names.CACHE_LAYER: "inductor", names.HASH: kernel.hash, names.TARGET: f"{device.type}:{device.cc}"}
    compile = compiles_of(tracer).begin(kernel.name, attributes=attributes)
    if compile is None:
        return None
    compile.hash = kernel.hash
    compile.record_outputs(files)
    compile.finish(hit=True)
    return compile.ref if compile.recorded else None


@functools.cache
def _torchs_ptxas() -> dict[str, str]:
    """Returns TRITON_PTXAS_PATH if torch ships a ptxas. Inductor sets the variable only once it has to compile.

    Its place differs between releases, so torch's own function is asked, with an environment that is not the job's.
    """
    environment: dict[str, str] = {}
    if setter := getattr(sys.modules.get("torch._inductor.runtime.compile_tasks"), "_set_triton_ptxas_path", None):
        plain = inspect.unwrap(setter)
        stand_ins = {
            "os": SimpleNamespace(**{**vars(os), "environ": environment}),
            "warnings": SimpleNamespace(warn=lambda *_, **__: None),
        }
        FunctionType(plain.__code__, {**plain.__globals__, **stand_ins})()
    return environment


def _read_cache_entry(folder: Path) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}
    for path in folder.glob("*.*"):
        stage = path.suffix[1:]
        if stage in backends.BINARY_STAGES:
            files[stage] = path.read_bytes()
        elif stage in (*backends.TEXT_STAGES, "json") and not path.name.startswith("__grp__"):
            files[stage] = path.read_bytes().decode(errors="surrogateescape")
    return files


def _argument_attributes(kernel: Any, tuner: Any) -> Attributes:
    meta = next((result.compile_meta for result in tuner.compile_results if result.kernel is kernel), None)
    if meta is None:
        return {}
    source = compat.compiler_module().ASTSource(tuner.fn, meta["signature"], meta["constants"], meta["configs"][0])
    return facts.argument_attributes(source)
