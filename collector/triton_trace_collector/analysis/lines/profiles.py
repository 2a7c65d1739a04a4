"""Matches a compile's SASS with the launches in an Nsight Compute profile."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from triton_trace_collector.analysis.lines import ncu
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.lines import ProfileCounts
from triton_trace_proto.ir import lines

_INSTRUCTION_BYTES = 16
# Versions of the disassembler differ in whether they print these.
_OPTIONAL = re.compile(r'\.reuse|\bdesc\[UR\d+\](?=\[)|\(\*"[^"]{0,200}"\*\)')
_TOKEN = re.compile(r"\d+(?:\.\d+)?e[+-]\d+|[\w.]+|[^\s,;]")
_DECIMAL = re.compile(r"\d{1,40}(?:\.\d{1,60})?(?:e[+-]\d{1,3})?")
# The loader fills these in, and the profile shows the result.
_SYMBOL = re.compile(r"`\(|\b\d+@\w+\(")


def samples_of(sass: str, profile: bytes, compile_name: str, notes: list[str]) -> list[ProfileCounts]:
    """Return each instruction's counts, padding included, summed over the launches that ran exactly this code.

    If launches are left out, a note is appended to `notes`.
    """
    code = lines.instructions("sass", sass)
    needed = len(lines.without_padding(code))
    launches = ncu.launches(profile)
    comparisons = [_compare(code, needed, launch) for launch in launches]
    matching = [launch for launch, (_, difference) in zip(launches, comparisons, strict=True) if difference is None]
    _, difference = max((each for each in comparisons if each[1]), key=lambda each: each[0], default=(0, None))
    if not matching:
        kernels = ", ".join(list(dict.fromkeys(launch.kernel[:80] for launch in launches if launch.kernel))[:5])
        raise TraceError(
            f"the profile{f' (of {kernels})' if kernels else ''} is of other code than {compile_name}: {difference}; "
            "name the compile that was profiled"
        )
    if difference:
        notes.append(
            f"The samples are those of {len(matching):,} of the profile's {len(launches):,} launches. "
            f"The rest are of other code, or damaged. The closest is left out since {difference}."
        )
    columns = [[launch.rows.get(address) for address in _addresses(launch, len(code))] for launch in matching]
    return [total(row.counts for row in rows if row) for rows in zip(*columns, strict=True)]


def total(parts: Iterable[ProfileCounts]) -> ProfileCounts:
    """Sum profile counts."""
    result, stalls = ProfileCounts(), Counter[str]()
    for part in parts:
        result.samples += part.samples
        if part.executed is not None:
            result.executed = (result.executed or 0) + part.executed
        stalls.update(part.stalls)
    result.stalls = dict(stalls.most_common())
    return result


def _addresses(launch: ncu.Launch, count: int) -> range:
    start = min(launch.rows)
    return range(start, start + count * _INSTRUCTION_BYTES, _INSTRUCTION_BYTES)


def _compare(code: Sequence[lines.Instruction], needed: int, launch: ncu.Launch) -> tuple[int, str | None]:
    """Return how many leading instructions match, and the first difference. Extra rows at the end are allowed."""
    for index, address in enumerate(_addresses(launch, needed)):
        if (row := launch.rows.get(address)) is None:
            return index, f"it lacks the instruction at offset {index * _INSTRUCTION_BYTES:#x}, `{code[index].text}`"
        if not _is_same_instruction(code[index].text, row.instruction):
            theirs = " ".join(row.instruction.split())[:100]
            return index, f"its line {row.line} has `{theirs}` where the compile has `{code[index].text}`"
    return needed, None


def _is_same_instruction(ours: str, theirs: str) -> bool:
    symbol = _SYMBOL.search(ours)
    expected, found = _tokens(ours[: symbol.start()] if symbol else ours), _tokens(theirs)
    # Nsight Compute prints the operands of LDGSTS in another order than nvdisasm.
    return expected == found[: len(expected)] if symbol else sorted(expected) == sorted(found)


def _tokens(instruction: str) -> list[str]:
    tokens = _TOKEN.findall(_OPTIONAL.sub("", instruction[:1000]))
    return [f"{float(token):.9g}" if _DECIMAL.fullmatch(token) else token.upper() for token in tokens]
