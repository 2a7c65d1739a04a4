"""Parses the messages of the compiler and the assembler: errors, warnings, registers and spills."""

import re
from collections.abc import Sequence

from triton_trace_proto.ir import locations
from triton_trace_proto.resources import Resources

_MAX_WARNINGS = 50
_MAX_WARNING_CHARACTERS = 2000
_MAX_DIAGNOSTICS_CHARACTERS = 16_000

_NUMBER = r"(\d{1,9})"
_PLACE = re.compile(rf"^(.{{1,4096}}?):{_NUMBER}:\d+: (error|note: called from)", re.MULTILINE)
_ERROR_LOCATION = re.compile(r"loc\((.{1,8192}?)\): error")  # without a source manager, as when a module is parsed
_FILE_AND_LINE = re.compile(rf'"([^"]{{1,4096}})":{_NUMBER}:')
_NEW_MESSAGE = re.compile(r"(?:^|: )(?:error|warning|remark)\b ?:|^LLVM ERROR", re.IGNORECASE)
_PTXAS_LINE = re.compile(rf"^ptxas[^\n]{{0,4096}}?, line {_NUMBER}; (?:error|fatal)", re.MULTILINE)
_PTXAS_FILE = re.compile(r"^(ptxas\S{0,20}) [^\n]{0,4096}?\.ptx, ")
_PTXAS_NOTICE = re.compile(r"\bwarning {0,8}:|\(C\d+\)|Performance Loss|Advisory", re.IGNORECASE)


def ptxas_resources(log: str) -> Resources:
    """Parse registers, spills and warnings from `ptxas -v`. Spills are summed over the kernel and its callees."""
    registers = re.findall(rf"Used {_NUMBER} registers", log)
    spills = re.findall(rf"\b{_NUMBER} bytes spill stores, {_NUMBER} bytes spill loads", _without_warnings(log))
    notices = (_PTXAS_FILE.sub(r"\1 ", line) for line in log.splitlines() if _PTXAS_NOTICE.search(line))
    return Resources(
        registers=max(map(int, registers), default=None),
        spill_store_bytes=sum(int(stores) for stores, _ in spills) if spills else None,
        spill_load_bytes=sum(int(loads) for _, loads in spills) if spills else None,
        warnings=[" ".join(line.split()) for line in notices],
    )


def _without_warnings(log: str) -> str:
    """Remove the warnings from a ptxas log, since --warn-on-spills repeats the spill figures in them."""
    return "\n".join(line for line in log.splitlines() if not _PTXAS_NOTICE.search(line))


def amdgcn_resources(amdgcn: str) -> Resources:
    """Parse registers and spills from AMDGCN metadata. A spilled vector register takes 4 bytes per thread."""

    def field(name: str) -> int | None:
        match = re.search(rf"^[ -]{{0,8}}\.{name}: {{1,40}}{_NUMBER}$", amdgcn, re.MULTILINE)
        return int(match[1]) if match else None

    spilled = field("vgpr_spill_count")
    spill_bytes = None if spilled is None else 4 * spilled
    scalar = field("sgpr_spill_count")
    warnings = [f"{scalar} scalar registers are spilled to vector registers"] if scalar else []
    return Resources(
        registers=field("vgpr_count"), spill_store_bytes=spill_bytes, spill_load_bytes=spill_bytes, warnings=warnings
    )


def warnings(log: str, more: Sequence[str] = ()) -> list[str]:
    """Split a log into its distinct messages, each with its continuation lines. `more` comes first."""
    messages: list[list[str]] = []
    for line in log.splitlines():
        if line.strip():
            if not messages or _NEW_MESSAGE.search(line):
                messages.append([])
            messages[-1].append(line.rstrip())
    distinct = list(dict.fromkeys(text[:_MAX_WARNING_CHARACTERS] for text in [*more, *map("\n".join, messages)]))
    if len(distinct) > _MAX_WARNINGS:
        distinct[_MAX_WARNINGS:] = [f"and {len(distinct) - _MAX_WARNINGS} more messages"]
    return distinct


def failure_text(log: str) -> str:
    """Return a failure's messages, shortened, without the copy of the module that MLIR prints as a reproducer."""
    head, marker, tail = log.partition("\n{-#\n")
    if marker:
        # The module starts with its aliases, or with itself.
        start = re.search(r"^(?:[#!][\w.]+ = |\"?(?:builtin\.)?module\b)", head, re.MULTILINE)
        log = head[: start.start() if start else None] + tail.partition("#-}\n")[2]
    log = log.strip()
    if len(log) > _MAX_DIAGNOSTICS_CHARACTERS:
        half = _MAX_DIAGNOSTICS_CHARACTERS // 2
        log = f"{log[:half]}\n[{len(log) - 2 * half} characters left out]\n{log[-half:]}"
    return log


def crash_message(diagnostics: str) -> str:
    """Return the last lines that a crashed compiler printed before its stack dump, joined into one."""
    said = re.split(r"^(?:PLEASE submit|Stack dump)", diagnostics, maxsplit=1, flags=re.MULTILINE)[0]
    return "; ".join([line.strip() for line in said.splitlines() if line.strip()][-3:])[:_MAX_WARNING_CHARACTERS]


def failure_place(diagnostics: str, ptx: str | None) -> locations.Place | None:
    """Return the file and line in the user's source that the first error points to."""
    if ptx is not None and (in_ptx := _PTXAS_LINE.search(diagnostics)):
        return locations.users_place(locations.assembly_frames(ptx).get(int(in_ptx[1]), ()))
    if location := _ERROR_LOCATION.match(diagnostics):
        found = _FILE_AND_LINE.findall(location[1])
        return locations.users_place(locations.Place(locations.unescape(file), int(line)) for file, line in found)
    frames: list[locations.Place] = []
    for file, line, kind in _PLACE.findall(diagnostics):
        if kind == "error" and frames:
            break
        frames.append(locations.Place(file, int(line)))
    return locations.users_place(frames)
