"""Compares the instruction counts of two compiles, by class and by Python line."""

from collections import Counter
from collections.abc import Iterator

from triton_trace_collector.analysis.compare.pairing import Placed, pair
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.baseline import Code
from triton_trace_collector.model.compare import CodeChange, CodeChangeKind, InstructionCount, LineChange
from triton_trace_proto.code.figures import InstructionClass

Counts = Counter[tuple[InstructionClass, bool]]  # by class, and by whether they are in a loop

_SYNCHRONIZATION: dict[InstructionClass, CodeChangeKind] = {
    InstructionClass.BARRIER: "barriers",
    InstructionClass.FENCE: "fences",
}


def totals(old: Code, new: Code) -> list[InstructionCount]:
    """Return the classes whose count changed in the whole kernel."""
    before, after = (sum((line.figure for line in _lines(code)), Counts()) for code in (old, new))
    return _differing(before, after)


def by_line(old: Code, new: Code) -> list[LineChange]:
    """Return the Python lines whose instructions changed, the largest change first."""
    found = pair(_lines(old), _lines(new))
    changes = [
        *(_line_change(after, before.line, before.figure, after.figure) for before, after in found.pairs),
        *(_line_change(after, None, Counts(), after.figure) for after in found.added),
        *(_line_change(before, before.line, before.figure, Counts(), is_gone=True) for before in found.removed),
    ]
    return sorted((each for each in changes if each.instructions), key=lambda each: -abs(each.after - each.before))


def synchronization_changes(counts: list[InstructionCount], lines: list[LineChange]) -> Iterator[CodeChange]:
    """Yield a change if loops have more or fewer barriers or fences, at the line where the count changed most."""
    for count in counts:
        if count.in_loop and (kind := _SYNCHRONIZATION.get(count.kind)):
            sign = 1 if count.after > count.before else -1
            growth = [
                (sign * (each.after - each.before), line)
                for line in lines
                for each in line.instructions
                if line.line and each.in_loop and each.kind == count.kind
            ]
            most, at = max(growth, key=lambda each: each[0], default=(0, None))
            at = at if most > 0 else None
            yield CodeChange(
                kind=kind,
                effect="worse" if sign > 0 else "better",
                summary=f"{kind} in loops went from {count.before} to {count.after}",
                file=at.file if at else None,
                line=at.line if at else None,
                text=at.text if at else None,
                line_before=at.line_before if at else None,
                before=count.before,
                after=count.after,
            )


def _lines(code: Code) -> list[Placed[Counts]]:
    texts = code.line_texts()
    return [
        Placed(
            Counter({(kind, part.in_loop): count for part in parts for kind, count in part.counts.items()}),
            *place,
            texts.get(place),
            kind=place[1] is None,
        )
        for place, parts in grouped(code.figures.instructions, lambda each: (each.file, each.line)).items()
    ]


def _line_change(
    at: Placed[Counts], line_before: int | None, before: Counts, after: Counts, is_gone: bool = False
) -> LineChange:
    return LineChange(
        file=at.file,
        line=None if is_gone else at.line,
        line_before=line_before,
        text=at.text,
        before=before.total(),
        after=after.total(),
        instructions=_differing(before, after),
    )


def _differing(before: Counts, after: Counts) -> list[InstructionCount]:
    """Return the counts that differ: those in loops first, then the largest change first."""
    keys = sorted(before | after, key=lambda key: (not key[1], -abs(after[key] - before[key]), key[0]))
    return [
        InstructionCount(kind=key[0], in_loop=key[1], before=before[key], after=after[key])
        for key in keys
        if before[key] != after[key]
    ]
