"""Records whether Triton used the files with which the user replaces a stage's output, and if not, why."""

from __future__ import annotations

import base64
import contextlib
import functools
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles.facts import as_json
from triton_trace.journal import Attributes
from triton_trace_proto import backends, ids
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace_proto.cache import OverrideState

_MAX_FILES = 10
_MAX_NAME = 150  # Triton cuts a kernel's name to this length in file names
# What Triton changes when it parses MLIR and prints it again: locations, comments and spacing.
_MLIR_SPELLING = rb"(?m)^#loc.*| loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|//.*|\s+"


def override_attributes(
    source: Any, ir_override: str | None, stages: Sequence[str] | None, outputs: Mapping[str, str | bytes]
) -> Attributes:
    """Describes the override files of a compile. `stages` are those that ran, or None on a cache hit."""
    knobs = compat.compiler_module().knobs
    is_enabled, root, name = knobs.compilation.override, knobs.cache.override_dir, source.name[:_MAX_NAME]
    folder = os.path.join(root, base64.b32encode(bytes.fromhex(source.hash())).decode().rstrip("="))
    # Triton reads the option only while the variable is off.
    uses_option = bool(ir_override) and not is_enabled
    present = [str(ir_override)] if uses_option else _files_in(folder).get(name, [])
    by_stage = {path.rpartition(".")[2]: path for path in present if uses_option or _stem(path) == name}
    files = [by_stage[stage] for stage in stages or outputs if stage in by_stage and stage != "source"]
    state: OverrideState
    if not (is_enabled or uses_option):
        if not files:
            return {}
        state = "disabled"
    elif files:
        state = "cache_hit" if stages is None else "applied"
    elif present:
        state, files = "file_name", present
    else:
        files = _files_under(root, os.stat(root).st_mtime_ns).get(name, []) if os.path.isdir(root) else []
        state = "other_hash" if files else "no_file"
    described: dict[str, object] = {"state": state, "folder": folder, "files": files[:_MAX_FILES]}
    if state in ("applied", "cache_hit"):
        with contextlib.suppress(OSError), open(files[-1], "rb") as file:
            content, stage = file.read(), files[-1].rpartition(".")[2]
            described["digest"] = ids.digest(content)
            if state == "cache_hit":
                described["is_cached"] = _is_same_code(stage, content, outputs[stage])
    return {names.OVERRIDE: as_json(described)}


def _stem(path: str) -> str:
    return os.path.basename(path).rpartition(".")[0]


def _files_in(folder: str) -> dict[str, list[str]]:
    """Returns the paths in a folder, by the kernel name that they start with."""
    found: dict[str, list[str]] = {}
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(folder)):
            found.setdefault(name.partition(".")[0], []).append(os.path.join(folder, name))
    return found


@functools.lru_cache(maxsize=1)
def _files_under(root: str, _changed_ns: int) -> dict[str, list[str]]:
    """Returns the paths in a folder and its subfolders, by kernel name. A copy of a dump has thousands."""
    found = _files_in(root)
    for folder in [path for paths in found.values() for path in paths]:
        for name, paths in _files_in(folder).items():
            found.setdefault(name, []).extend(paths)
    return found


def _is_same_code(stage: str, content: bytes, cached: str | bytes) -> bool:
    cached = cached if isinstance(cached, bytes) else cached.encode(errors="surrogateescape")
    if stage in backends.MLIR_STAGES:
        return re.sub(_MLIR_SPELLING, b"", content) == re.sub(_MLIR_SPELLING, b"", cached)
    return content == cached
