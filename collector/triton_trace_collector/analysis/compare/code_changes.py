"""Says what changed between the figures of two compiles, in the terms of `explain`, and whether it got worse."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from triton_trace_collector.analysis.compare.pairing import Pairing, Placed, pair
from triton_trace_collector.model.baseline import Code
from triton_trace_collector.model.compare import EFFECTS, CodeChange, CodeChangeKind, Effect
from triton_trace_proto.code.figures import Access, CodeFigures, Conversion, Dot, DotUnit, Item, Loop
from triton_trace_proto.code.symptoms.accesses import has_room

ItemT = TypeVar("ItemT", bound=Item)

_SLOWEST_FIRST = (DotUnit.MMA_SYNC, DotUnit.WGMMA, DotUnit.TCGEN05)
_NOWHERE: Placed[Any] = Placed(None, None, None, None)
_NOW = {"worse": "no longer", "better": "now"}


def code_changes(old: Code, new: Code, same_target: bool) -> list[CodeChange]:
    """Return the changes in accesses, loops, dots and layout conversions."""

    def paired(
        items: Callable[[CodeFigures], Sequence[ItemT]],
        kind: Callable[[ItemT], Hashable],
        subject: Callable[[ItemT], Hashable],
    ) -> Pairing[ItemT]:
        return pair(*(_placed(code, items(code.figures), kind, subject) for code in (old, new)))

    kept = set.intersection(*({each.argument for each in code.figures.accesses} for code in (old, new)))

    def tensor(access: Access) -> Hashable:
        """Return what an access reads or writes. An argument that was renamed is known by its place and its tile."""
        return access.argument if access.argument in kept else (access.parameter, access.element, access.shape)

    accesses = paired(lambda all: all.accesses, lambda each: (each.kind, not each.shape), tensor)
    loops = paired(lambda all: all.loops, lambda each: None, lambda each: "outer" if each.loop is None else "inner")
    dots = paired(lambda all: all.dots, lambda each: None, lambda each: "dot")
    conversions = paired(
        lambda all: [each for each in all.conversions if each.loop is not None], lambda each: None, lambda each: None
    )
    changed_loops = [b.figure for a, b in loops.pairs if _flipped(a.figure.pipelined, b.figure.pipelined)]
    explained = {index for index, loop in enumerate(new.figures.loops) if loop in changed_loops}
    return [
        *(change for each in accesses.pairs for change in _access_changes(*each, explained)),
        *(change for each in loops.pairs for change in _loop_changes(*each)),
        *(change for each in dots.pairs for change in _dot_changes(*each, same_target)),
        *_lost_dots(dots),
        *_conversion_changes(conversions),
    ]


def worst_first(changes: list[CodeChange]) -> list[CodeChange]:
    """Sort changes by effect, and drop the repeats that unrolling or several calls of one callee give."""
    distinct = {(each.file, each.line, each.summary): each for each in changes}
    return sorted(distinct.values(), key=lambda each: EFFECTS.index(each.effect))


def _placed(
    code: Code, items: Sequence[ItemT], kind: Callable[[ItemT], Hashable], subject: Callable[[ItemT], Hashable]
) -> list[Placed[ItemT]]:
    texts = code.line_texts()
    loops: dict[int | None, Loop] = dict(enumerate(code.figures.loops))

    def context(item: Item) -> Hashable:
        inside = (each for each in code.figures.accesses if loops.get(each.loop) is item)
        callers = (texts.get((caller.file, caller.line)) for caller in item.callers)
        return *callers, *(each.argument for each in (inside if isinstance(item, Loop) else ()))

    return [
        Placed(
            item,
            item.file,
            item.line,
            texts.get((item.file, item.line)),
            context(item),
            kind(item),
            subject(item),
        )
        for item in items
    ]


def _change(
    old: Placed[Any] | None, new: Placed[Any], kind: CodeChangeKind, effect: Effect, summary: str, *values: Any
) -> CodeChange:
    return CodeChange(
        kind=kind,
        effect=effect,
        summary=summary,
        file=new.file,
        line=new.line,
        text=new.text,
        line_before=old.line if old else None,
        before=values[0],
        after=values[1],
    )


def _flipped(before: bool | None, after: bool | None) -> Effect | None:
    """Return the effect of losing or gaining a good property, or None if it stayed or is not known."""
    return None if None in (before, after) or before == after else "better" if after else "worse"


def _access_changes(old: Placed[Access], new: Placed[Access], explained: set[int]) -> Iterator[CodeChange]:
    """Yield an access's changes, except those that follow from the pipelining of the loops in `explained`."""
    a, b = old.figure, new.figure
    name = f"the {b.kind.value}" + (f" {'of' if b.kind == 'load' else 'to'} {b.argument}" if b.argument else "")
    if a.width_bytes and b.width_bytes and (effect := _flipped(*_which_is_larger(a.width_bytes, b.width_bytes))):
        how = "narrower" if effect == "worse" else "wider"
        summary = f"{name} got {how}, from {a.width_bytes} to {b.width_bytes} bytes"
        yield _change(old, new, "access_width", effect, summary, a.width_bytes, b.width_bytes)
    if a.tma and b.width_bytes and has_room(b):
        summary = f"{name} got narrower, from TMA to {b.width_bytes} bytes"
        yield _change(old, new, "access_width", "worse", summary, "tma", b.width_bytes)
        return
    if effect := _flipped(a.coalesced, b.coalesced):
        yield _change(old, new, "coalescing", effect, f"{name} is {_NOW[effect]} coalesced", a.coalesced, b.coalesced)
    if effect := _flipped(a.tma, b.tma):
        yield _change(old, new, "tma", effect, f"{name} {_NOW[effect]} uses TMA", a.tma, b.tma)
    elif b.loop in explained:
        return
    elif effect := _flipped(a.asynchronous, b.asynchronous):
        summary = f"{name} is {_NOW[effect]} asynchronous"
        yield _change(old, new, "asynchronous", effect, summary, a.asynchronous, b.asynchronous)
    elif None not in (a.loop, b.loop) and (effect := _flipped(a.prefetched, b.prefetched)):
        yield _change(old, new, "prefetch", effect, f"{name} is {_NOW[effect]} prefetched", a.prefetched, b.prefetched)


def _which_is_larger(before: int, after: int) -> tuple[bool, bool]:
    return before > after, after > before


def _loop_changes(old: Placed[Loop], new: Placed[Loop]) -> Iterator[CodeChange]:
    a, b = old.figure, new.figure
    if effect := _flipped(a.pipelined, b.pipelined):
        stages = a.stages if effect == "worse" else b.stages
        depth = f" (it {'had' if effect == 'worse' else 'has'} {stages} stages)" if stages else ""
        summary = f"the loop is {_NOW[effect]} pipelined{depth}"
        yield _change(old, new, "pipelining", effect, summary, a.pipelined, b.pipelined)
    elif a.stages and b.stages and a.stages != b.stages:
        summary = f"the loop's pipeline went from {a.stages} to {b.stages} stages"
        yield _change(old, new, "pipeline_depth", "neutral", summary, a.stages, b.stages)


def _dot_changes(old: Placed[Dot], new: Placed[Dot], same_target: bool) -> Iterator[CodeChange]:
    a, b = old.figure, new.figure
    if a.unit is None or b.unit is None or a.unit == b.unit:
        return
    units = f"from {a.unit.value} to {b.unit.value}"
    if effect := _flipped(a.tensor_cores, b.tensor_cores):
        summary = f"the dot {_NOW[effect]} uses tensor cores: it went {units}"
        yield _change(old, new, "tensor_cores", effect, summary, a.unit.value, b.unit.value)
        return
    if same_target and a.unit in _SLOWEST_FIRST and b.unit in _SLOWEST_FIRST:
        effect = _flipped(*_which_is_larger(_SLOWEST_FIRST.index(a.unit), _SLOWEST_FIRST.index(b.unit)))
    yield _change(old, new, "dot_instruction", effect or "neutral", f"the dot went {units}", a.unit.value, b.unit.value)


def _lost_dots(found: Pairing[Dot]) -> Iterator[CodeChange]:
    """Yield a change if a kernel that used tensor cores has no dot left, and so no line to name."""
    units = [each.figure.unit for each in found.removed if each.figure.tensor_cores and each.figure.unit]
    if units and not (found.pairs or found.added):
        summary = "it no longer uses tensor cores: it has no dot left"
        yield _change(None, _NOWHERE, "tensor_cores", "worse", summary, units[0].value, "none")


def _conversion_changes(found: Pairing[Conversion]) -> Iterator[CodeChange]:
    """Yield a change if loops have more or fewer conversions. One that is only put down to another line is none."""
    before, after = len(found.pairs) + len(found.removed), len(found.pairs) + len(found.added)
    if effect := _flipped(*_which_is_larger(after, before)):
        summary = f"layout conversions through shared memory in loops went from {before} to {after}"
        for new in found.added if effect == "worse" else [_NOWHERE]:
            yield _change(None, new, "layout_conversion", effect, summary, before, after)
