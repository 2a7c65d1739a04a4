"""Tells from recorded compiles whether a kernel's code gets worse without an argument's specialization."""

import re
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from triton_trace_collector.analysis.recompiles.differences import differences
from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.backends import ASSEMBLY_STAGES

_MAX_PAIRS = 4
_PTX_ACCESS = re.compile(r"\b(ld|st)\.global\S*?(?:\.v(\d))?\.[a-z]+(\d{1,3})\s")
_PTX_ASYNC_COPY = re.compile(r"\bcp\.async\.c[ag]\.shared\S*\s[^,\n]*,[^,\n]*, (0x[0-9a-f]{1,2}|\d{1,2})\b")
_AMD_ACCESS = re.compile(
    r"\b(?:global|buffer)_(load|store)_(?:lds_)?(?:[us]?(byte|short|dword)(?:x(\d))?|[a-z](\d{1,3}))"
)
_AMD_BYTES = {"byte": 1, "short": 2, "dword": 4}


class _Accesses(NamedTuple):
    """The bytes that each instruction moves from or to global memory, for one thread."""

    loads: list[int]
    stores: list[int]
    async_copies: list[int]


def losses_without_specialization(reader: Reader, pairs: Iterable[tuple[Variant, Variant]]) -> dict[str, str]:
    """Return, by argument, what the code loses without its specialization, as in "narrower loads".

    Only pairs of compiles that differ in nothing but specializations count.
    """
    losses: dict[str, str] = {}
    budget = _MAX_PAIRS
    for pair in pairs:
        reasons = differences(*pair)
        names = {str(reason.name) for reason in reasons}
        is_comparable = all(reason.kind == "specialization" for reason in reasons)
        if budget and is_comparable and names - losses.keys() and len({each.compile.instructions for each in pair}) > 1:
            budget -= 1
            codes = [_assembly(reader, each) for each in pair]
            for name in names if all(codes) else ():
                better = max((0, 1), key=lambda side: _specialization_rank(pair[side], name))
                if loss := _loss(codes[better], codes[1 - better]):
                    losses[name] = loss
    return losses


def _specialization_rank(variant: Variant, name: str) -> tuple[bool, int]:
    """Return a sort key that is higher the more this variant specializes the argument."""
    argument = next(each for each in variant.inputs.arguments if each.name == name)
    return argument.type == "constexpr", len(argument.attributes)


def _assembly(reader: Reader, variant: Variant) -> str:
    stages = reader.detail(variant.compile.id).stages
    digest = next((stage.ir for stage in stages if stage.name in ASSEMBLY_STAGES), None)
    try:
        return reader.attachment(digest).decode(errors="replace") if digest else ""
    except NotFoundError:
        return ""


def _loss(specialized: str, general: str) -> str | None:
    """Say what the general assembly loses against the specialized one, such as "narrower loads", or return None."""
    before, after = _accesses(specialized), _accesses(general)
    losses = {
        "fewer async copies": sum(after.async_copies) < sum(before.async_copies),
        "narrower loads": _is_narrower(after.loads + after.async_copies, before.loads + before.async_copies),
        "narrower stores": _is_narrower(after.stores, before.stores),
    }
    return " and ".join(words for words, is_lost in losses.items() if is_lost) or None


def _is_narrower(widths: list[int], others: list[int]) -> bool:
    """Return whether narrow accesses took the place of wide ones, and were not merely added."""
    if not (widths and others):
        return False
    return fmean(widths) < fmean(others) and any(widths.count(each) < others.count(each) for each in set(others))


def _accesses(code: str) -> _Accesses:
    """Return the widths of the global loads, stores and async copies in PTX or AMDGCN."""
    found = _Accesses([], [], [int(size, 16 if "x" in size else 10) for size in _PTX_ASYNC_COPY.findall(code)])
    for kind, count, bits in _PTX_ACCESS.findall(code):
        (found.loads if kind == "ld" else found.stores).append(int(count or 1) * int(bits) // 8)
    for kind, unit, count, bits in _AMD_ACCESS.findall(code):
        width = _AMD_BYTES[unit] * int(count or 1) if unit else int(bits) // 8
        (found.loads if kind == "load" else found.stores).append(width)
    return found
