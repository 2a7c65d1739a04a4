"""Finds out what state a compile's entry in Triton's cache is in, before Triton overwrites it."""

from __future__ import annotations

import errno
import json
import os
import struct
import sys
import traceback
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles.facts import as_json
from triton_trace.journal import Attributes
from triton_trace_proto import backends
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace_proto.cache import Damage, EntryState

_CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOSPC, errno.EDQUOT)
# Of a 64-bit ELF header: the offsets of the program and section tables, then each one's entry size and count.
_ELF_TABLES = struct.Struct("<32xQQ6xHHHH")


class Entry(NamedTuple):
    state: EntryState
    path: str | None = None  # the file at fault, or for a moved entry the folder that it points into
    damage: Damage | None = None


def entry_attributes(entry: Entry, manager: Any) -> Attributes:
    """Describes the entry, and the cache manager if it is not Triton's default."""
    described: dict[str, object] = {name: value for name, value in entry._asdict().items() if value}
    kind = type(manager)
    if manager is not None and kind is not _file_manager_class():
        described |= {"manager": f"{kind.__module__}:{kind.__qualname__}", "folder": _folder_of(manager)}
    return {names.CACHE_ENTRY: as_json(described)}


def examine_miss(manager: Any, metadata_name: str) -> Entry:
    """Returns why the manager gave no usable entry. `metadata_name` is the file that Triton asked for."""
    folder = _folder_of(manager)
    if folder is None:
        return Entry("unknown")
    group = os.path.join(folder, f"__grp__{metadata_name}")
    try:
        with open(group, "rb") as file:
            content = file.read()
    except FileNotFoundError:
        present = os.listdir(folder) if os.path.isdir(folder) else []
        if metadata_name in present:  # Triton writes it last, just before the group file
            return Entry("damaged", group, "missing")
        return Entry("unfinished" if present else "absent")
    except OSError:
        return Entry("damaged", group, "unreadable")
    try:
        listed = [os.fspath(path) for path in json.loads(content)["child_paths"].values()]
    except (ValueError, LookupError, TypeError, AttributeError):
        return Entry("damaged", group, "unreadable" if content else "empty")
    missing = [path for path in listed if not os.path.exists(path)]
    for path in missing:
        if not os.path.exists(here := os.path.join(folder, os.path.basename(path))):
            return Entry("damaged", here, "missing")
    return Entry("moved", os.path.dirname(os.path.dirname(missing[0]))) if missing else Entry("unknown")


def examine_hit(group: Mapping[str, str], outputs: Mapping[str, str | bytes]) -> Entry:
    """Checks the files that Triton has read on a hit, the binary first. Triton itself accepts any content."""
    paths = {name.rpartition(".")[2]: path for name, path in group.items()}
    for stage, content in reversed(list(outputs.items())):
        if not content:
            return Entry("damaged", paths.get(stage), "empty")
        if stage in backends.BINARY_STAGES and isinstance(content, bytes) and (damage := binary_damage(content)):
            return Entry("damaged", paths.get(stage), damage)
    return Entry("found")


def examine_failed_hit(manager: Any, metadata_name: str, group: Mapping[str, str], error: BaseException) -> Entry:
    """Returns what was wrong with an entry that Triton found, and then could not read."""
    if isinstance(error, OSError) and error.errno not in (errno.ENOENT, errno.ESTALE):
        return Entry("damaged", _path_in(error), "unreadable")
    if isinstance(error, OSError):
        return Entry("vanished", _path_in(error))
    if isinstance(error, json.JSONDecodeError) and group:
        return Entry("damaged", group.get(metadata_name), "unreadable" if error.doc else "empty")
    # Up to 3.7 Triton leaves a missing file out of the group, and up to 3.6 it raises for a damaged group file.
    return examine_miss(manager, metadata_name)


def examine_failed_write(error: BaseException) -> Entry:
    """Returns why Triton could not make an entry's folder, write a file, or read back what it wrote."""
    if not isinstance(error, OSError):
        return Entry("unknown")
    if error.errno in (errno.ENOENT, errno.ESTALE):
        return Entry("vanished", _path_in(error))
    return Entry("unwritable" if error.errno in _CANNOT_WRITE else "unknown", _path_in(error))


def is_from_reading_entry(error: BaseException) -> bool:
    """Returns whether CompiledKernel raised the error while it read its files."""
    module = vars(compat.compiler_module())
    return isinstance(error, (OSError, ValueError, KeyError)) and any(
        frame.f_globals is module and "metadata_group" in frame.f_locals and frame.f_code.co_name == "__init__"
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _path_in(error: OSError) -> str | None:
    path = error.filename2 or error.filename
    return None if path is None else str(path)


def binary_damage(binary: bytes) -> Damage | None:
    """Returns what is wrong with an ELF file, as far as its header shows."""
    if not b"\x7fELF".startswith(binary[:4]):
        return "unreadable"
    if len(binary) < _ELF_TABLES.size:
        return "truncated"
    programs, sections, program_size, program_count, section_size, section_count = _ELF_TABLES.unpack_from(binary)
    end = max(programs + program_size * program_count, sections + section_size * section_count)
    return "truncated" if len(binary) < end else None


def _file_manager_class() -> Any:
    return sys.modules["triton.runtime.cache"].FileCacheManager


def _folder_of(manager: Any) -> str | None:
    """Returns the entry's folder, if the manager looks up entries as Triton's default one does."""
    is_usual = getattr(type(manager), "get_group", None) is _file_manager_class().get_group
    return str(manager.cache_dir) if is_usual else None
