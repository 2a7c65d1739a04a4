"""Tells from trials and recorded compiles whether a kernel's code gets worse without an argument's specialization."""

import re
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

from triton_trace_collector.analysis.code.figures import figures_of
from triton_trace_collector.analysis.recompiles.differences import differences
from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.analysis.trials import trials_of
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import Argument
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.reasons import Reason
from triton_trace_proto.backends import ASSEMBLY_STAGES
from triton_trace_proto.code.figures import AccessKind, CodeFigures
from triton_trace_proto.trials.changes import SetParameterAttribute

MAX_PAIRS = 4
_HARMLESS_GROWTH, _HARMLESS_INSTRUCTIONS = 1.25, 32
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


class Loss(NamedTuple):
    """What a kernel's code loses without one argument's specialization."""

    words: str | None  # such as "narrower loads". None if the code stays as good
    is_certain: bool = True  # false if another argument changed at the same time, and may be the cause


def losses_without_specialization(reader: Reader, pairs: Iterable[tuple[Variant, Variant]]) -> dict[str, Loss]:
    """Return, for each argument for which that is known, what the code loses without its specialization.

    Of several answers for one argument the worst counts, since do_not_specialize changes every variant.
    """
    losses: dict[str, Loss] = {}
    budget, unexamined = MAX_PAIRS, set()
    for pair in pairs:
        reasons = differences(*pair)
        names = {str(reason.name) for reason in reasons if reason.kind == "specialization"}
        names -= {name for name, loss in losses.items() if loss.words and loss.is_certain}
        if not names or (
            pair[0].compile.instructions
            and len({each.compile.instructions for each in pair}) == 1
            and not _needs_trial(pair, names)
        ):
            continue
        found = _losses_in_pair(reader, pair, names, reasons) if budget > 0 else {}
        budget -= 1
        unexamined |= names - found.keys()
        losses |= {name: loss for name, loss in found.items() if loss.words or name not in losses}
    return {name: loss for name, loss in losses.items() if loss.words or name not in unexamined}


def _losses_in_pair(
    reader: Reader, pair: tuple[Variant, Variant], names: set[str], reasons: list[Reason]
) -> dict[str, Loss]:
    found, is_alone = {}, len(reasons) == 1
    for name in names:
        general, specialized = sorted(pair, key=lambda side: _specialization_rank(_argument(side, name)))
        # Where one side has the constant 1, the decorator leaves neither: it also takes the other side's attributes.
        with_attributes = specialized if _argument(specialized, name).attributes else general
        if (tried := _trial_without(reader, with_attributes, name)) is not None:
            sides = pair if is_alone and with_attributes is general else [with_attributes]
            each_loss = [_figures_loss(_figures(reader, side), tried) for side in sides]
            worst = next((loss for loss in each_loss if loss is None or loss.words), Loss(None))
            if worst and (worst.words or is_alone or with_attributes is specialized):
                found[name] = worst
        elif all(reason.kind == "specialization" for reason in reasons):
            if words := _loss(_assembly(reader, specialized), _assembly(reader, general)):
                found[name] = Loss(words, is_certain=is_alone)
            elif is_alone:
                loss = _figures_loss(_figures(reader, specialized), _figures(reader, general))
                if loss and (loss.words or not _needs_trial(pair, {name})):
                    found[name] = loss
    return found


def _needs_trial(pair: tuple[Variant, Variant], names: set[str]) -> bool:
    """Whether both compiles specialize one of the arguments, so that neither is what the decorator would leave."""
    return any(all(any(_specialization_rank(_argument(side, name))) for side in pair) for name in names)


def _argument(variant: Variant, name: str) -> Argument:
    return next(each for each in variant.inputs.arguments if each.name == name)


def _specialization_rank(argument: Argument) -> tuple[bool, int]:
    """Return a sort key that is higher the more the argument is specialized."""
    return argument.type == "constexpr", len(argument.attributes)


def _figures(reader: Reader, variant: Variant) -> CodeFigures:
    return figures_of(reader, reader.detail(variant.compile.id))


def _trial_without(reader: Reader, variant: Variant, name: str) -> CodeFigures | None:
    """Return the figures of a trial that only removed attributes of this argument."""
    passed = [each.name for each in variant.inputs.arguments if each.type not in ("constexpr", "()")]
    for result in trials_of(reader, variant.compile):
        removed = {
            change.parameter if isinstance(change, SetParameterAttribute) and change.value is None else None
            for change in result.trial.changes
        }
        if result.code and name in passed and removed == {passed.index(name)}:
            return result.code
    return None


def _figures_loss(specialized: CodeFigures, general: CodeFigures) -> Loss | None:
    """Compare two kernels' accesses, pipelining, dots and length. Return None if their figures do not show them."""
    if specialized.not_examined or general.not_examined:
        return None

    def is_fewer(count: Callable[[CodeFigures], int]) -> bool:
        return count(general) < count(specialized)

    before, after = _widths(specialized), _widths(general)
    narrower = {key[0] for key, width in after.items() if width < before.get(key, 0)}
    lengths = [sum(each.instruction_totals().values()) for each in (specialized, general)]
    losses = {
        "fewer async copies": is_fewer(lambda code: sum(each.asynchronous for each in code.accesses)),
        "narrower loads": AccessKind.LOAD in narrower,
        "narrower stores": bool(narrower - {AccessKind.LOAD}),
        "less pipelining": is_fewer(lambda code: sum(each.stages or 0 for each in code.loops)),
        "fewer dots on tensor cores": is_fewer(lambda code: sum(bool(each.tensor_cores) for each in code.dots)),
    }
    words = " and ".join(words for words, is_lost in losses.items() if is_lost)
    if not words and lengths[1] > _HARMLESS_GROWTH * lengths[0] + _HARMLESS_INSTRUCTIONS:
        words = f"{lengths[1]:,} instructions instead of {lengths[0]:,}"
    return Loss(words or None)


def _widths(code: CodeFigures) -> dict[tuple[object, ...], int]:
    """Return the narrowest width of each access in the user's code, by its kind and place."""
    found: dict[tuple[object, ...], int] = {}
    for each in code.accesses:
        key = (each.kind, each.line, each.column, *(caller.line for caller in each.callers))
        if each.width_bytes:
            found[key] = min(each.width_bytes, found.get(key, each.width_bytes))
    return found


def _assembly(reader: Reader, variant: Variant) -> str:
    stages = reader.detail(variant.compile.id).stages
    digest = next((stage.ir for stage in stages if stage.name in ASSEMBLY_STAGES), None)
    try:
        return reader.attachment(digest).decode(errors="replace") if digest else ""
    except NotFoundError:
        return ""


def _loss(specialized: str, general: str) -> str | None:
    """Say what the general assembly loses against the specialized one, such as "narrower loads", or return None."""
    if not (specialized and general):
        return None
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
