"""Builds a compile's recipe: all that determines its code, and nothing that ties it to one machine."""

import functools
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from triton_trace.replay.child import inputs
from triton_trace.replay.task import Origin
from triton_trace_proto import ids
from triton_trace_proto.backends import HIP
from triton_trace_proto.recipe import Recipe

_FOLDERS = "folders"


def make_recipe(
    *,
    source: bytes,
    source_stage: str,
    language: Literal["triton", "gluon"],
    target: Mapping[str, Any],
    options: Mapping[str, Any],
    env: Mapping[str, str],
    triton_version: str,
    triton_build: str,
    origin: Origin,
    paths: Sequence[str] = (),
    cwd: str = "",
) -> tuple[Recipe, Origin]:
    """Return the recipe of a portable source, and `origin` with the paths of the tools and libraries that it needs.

    `cwd` is the job's working folder, from which relative paths start.
    """
    backend = target["backend"]
    named = {**env, **origin.tools}
    tools = {name: _find_program(named[name]) for name in inputs.TOOLS.get(backend, ()) if named.get(name)}
    tools |= {name: named[name] for name in inputs.PLUGIN_VARIABLES if named.get(name)}
    tools = {name: os.path.join(cwd, path) if os.sep in path else path for name, path in tools.items()}
    # Triton falls back on its own tool when the named one is missing.
    tools = {name: path for name, path in tools.items() if name in inputs.PLUGIN_VARIABLES or os.path.isfile(path)}
    libraries = {name: os.path.join(cwd, str(path)) for name, path in dict(options.get("extern_libs") or ()).items()}
    files = {name: _file_digest(path) for name, path in tools.items()}
    files |= {inputs.LIBRARY + name: _file_digest(path) for name, path in libraries.items()}
    if backend == HIP.name and b"tt.assert" in source:
        # AMD spells an assertion's file name out in instructions, so this code does depend on its folders.
        files[_FOLDERS] = ids.digest("\0".join(paths).encode(errors="replace"))
    kept = {name: value for name, value in options.items() if name not in inputs.FILE_OPTIONS}
    recipe = Recipe(
        source=ids.digest(source),
        source_stage=source_stage,
        language=language,
        backend=backend,
        arch=target["arch"],
        warp_size=target["warp_size"],
        # Libraries are linked in this order, which the sorted `files` would lose.
        options=kept | {"extern_libs": list(libraries)},
        env=inputs.deciding_variables(env),
        triton_version=triton_version,
        triton_build=triton_build,
        files=files,
    )
    return recipe, msgspec.structs.replace(origin, tools=tools, libraries=libraries)


def depends_on_folders(recipe: Recipe) -> bool:
    return _FOLDERS in recipe.files


def _find_program(path: str) -> str:
    return path if os.sep in path else shutil.which(path) or path


def _file_digest(path: str) -> str:
    try:
        status = os.stat(path)
        return _cached_digest(path, status.st_ino, status.st_size, status.st_mtime_ns)
    except (OSError, ValueError):
        return inputs.UNREADABLE


@functools.lru_cache(maxsize=256)
def _cached_digest(path: str, *_state: int) -> str:
    return inputs.file_digest(path)
