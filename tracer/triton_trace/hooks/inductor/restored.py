"""Records a kernel that Inductor restored from its graph cache, without any call of Triton's."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triton_trace.hooks import facts
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import CompileRef
from triton_trace.journal import Attributes
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer

_BINARIES = ("cubin", "hsaco")
_TEXTS = ("json", "source", "ttir", "ttgir", "llir", "ptx", "amdgcn")


def record(tracer: Tracer, kernel: Any, tuner: Any) -> CompileRef | None:
    """Inductor has put the kernel's files back into Triton's cache, and so they are read from there."""
    runtime = sys.modules["torch._inductor.runtime.runtime_utils"]
    cache = runtime.triton_cache_dir(tuner.triton_meta.get("device") or 0)
    files = _read(Path(cache, runtime.triton_hash_to_path_key(kernel.hash)))
    attributes: Attributes = {names.FRONTEND: "inductor", names.CACHE_DIR: cache, **_arguments(kernel, tuner)}
    if "json" in files:
        metadata = json.loads(files.pop("json"))
        return tracer.compiles.record_cached(
            hash=kernel.hash, metadata=metadata, ir=files, layer="inductor", function=tuner.fn, attributes=attributes
        )
    # Only the binary was kept, but its launches still need a compile to belong to.
    device = tuner.device_props
    attributes |= {names.CACHE_LAYER: "inductor", names.HASH: kernel.hash, names.TARGET: f"{device.type}:{device.cc}"}
    compile = tracer.compiles.begin(kernel.name, attributes=attributes)
    if compile is None:
        return None
    compile.hash = kernel.hash
    compile.output(files)
    compile.finish(hit=True)
    return compile.ref if compile.recorded else None


def _read(folder: Path) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}
    for path in folder.glob("*.*"):
        stage = path.suffix[1:]
        if stage in _BINARIES:
            files[stage] = path.read_bytes()
        elif stage in _TEXTS and not path.name.startswith("__grp__"):
            files[stage] = path.read_bytes().decode(errors="surrogateescape")
    return files


def _arguments(kernel: Any, tuner: Any) -> Attributes:
    meta = next((result.compile_meta for result in tuner.compile_results if result.kernel is kernel), None)
    if meta is None:
        return {}
    source = compat.compiler_module().ASTSource(tuner.fn, meta["signature"], meta["constants"], meta["configs"][0])
    return facts.argument_attributes(source)
