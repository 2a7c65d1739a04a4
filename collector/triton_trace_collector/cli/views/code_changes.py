"""Renders what changed in one kernel's code: its figures, its instructions, and the passes behind that."""

import os
from collections.abc import Iterator

from triton_trace_collector.base.units import counted, short_place
from triton_trace_collector.model.compare import CodeChange, InstructionCount, KernelChange, LineChange
from triton_trace_collector.model.compiles import Error

_STYLES = {"worse": "red", "better": "green", "neutral": ""}
_MAX_CLASSES = 6
_MAX_LINES = 5
_MAX_CLASSES_OF_A_LINE = 3

Line = tuple[str, str]  # a text and its style


def describe(change: KernelChange) -> Iterator[Line]:
    """Yield the lines that describe the change, the most important first."""
    if change.error:
        yield describe_error(change.error), "red"
    for each in change.code_changes:
        yield (
            f"{'changed' if each.effect == 'neutral' else each.effect}: {_place(each)}{each.summary}",
            _STYLES[each.effect],
        )
    for in_loop, where in ((True, "in loops"), (False, "outside loops")):
        if counts := [each for each in change.instructions if each.in_loop == in_loop]:
            yield f"instructions {where}: {_counts(counts, _MAX_CLASSES)}", ""
    for line in change.lines[:_MAX_LINES]:
        yield f"  {_line_name(line)}: {line.before:,} → {line.after:,} ({_classes(line)})", "dim"
    if len(change.lines) > _MAX_LINES:
        yield f"  --json has {counted(len(change.lines) - _MAX_LINES, 'more line')}", "dim"
    yield from ((note, "yellow") for note in change.not_examined)


def passes(change: KernelChange) -> list[str]:
    return [change.parting.summary, *(each.summary for each in change.parting.lasting)] if change.parting else []


def describe_error(error: Error) -> str:
    return f"{_place(error)}{error.type}: {last_line(error.message)}"


def last_line(message: str) -> str:
    """Return the line of an error that states its cause. Triton puts an excerpt of the source before it."""
    return message.strip().rpartition("\n")[2]


def _place(at: CodeChange | Error) -> str:
    return f"{short_place(at.file, at.line)}: " if at.file and at.line else ""


def _line_name(line: LineChange) -> str:
    file = os.path.basename(line.file or "")
    if line.line is None:
        return "at no line" if line.line_before is None else f"{file}:{line.line_before} (gone)"
    return f"{file}:{line.line}" + " (new)" * (line.line_before is None)


def _classes(line: LineChange) -> str:
    shown = line.instructions[:_MAX_CLASSES_OF_A_LINE]
    words = [f"{_class_name(each)}{' in a loop' * each.in_loop} {each.after - each.before:+,}" for each in shown]
    return ", ".join(words + ["…"] * (len(line.instructions) > len(shown)))


def _counts(counts: list[InstructionCount], limit: int) -> str:
    words = [f"{_class_name(each)} {each.before:,} → {each.after:,}" for each in counts[:limit]]
    return ", ".join(words + ["…"] * (len(counts) > limit))


def _class_name(count: InstructionCount) -> str:
    return count.kind.value.replace("_", " ")
