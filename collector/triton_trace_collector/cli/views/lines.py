"""A compile's instructions by Python line, and under each by TTGIR operation."""

from collections import defaultdict

from msgspec.structs import replace
from rich.console import RenderableType

from triton_trace_collector.analysis.lines import profiles
from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model.lines import InlinedCode, LineMap, OperationLine, ProfileCounts, SourceLine

_STALLS_SHOWN = 2
_Cells = list[RenderableType | int | None]


def render(found: LineMap, *, everything: bool) -> list[RenderableType]:
    by_source: dict[tuple[str | None, int | None], list[OperationLine]] = defaultdict(list)
    for operation in found.operations:
        if everything or operation.ptx or operation.machine:
            by_source[operation.source_file, operation.source_line].append(operation)
    rows: list[tuple[str, _Cells, str, str]] = []

    def add_operations(operations: list[OperationLine]) -> None:
        rows.extend((f"  ttgir:{each.line}", _counts(found, each), f"  {each.text}", "") for each in operations)

    for source in sorted(found.sources, key=lambda source: (source.file, source.line)):
        operations = by_source[source.file, source.line]
        inlined = (
            source.inlined if source.inlined and (everything or source.inlined.ptx or source.inlined.machine) else None
        )
        if operations or source.ptx or source.machine or inlined:
            place = units.short_place(source.file, source.line)
            rows.append((place, _counts(found, _with_inlined(source)), source.text or "", "bold"))
            if inlined:
                rows.append(("  inlined", _counts(found, inlined), "  also listed at the called function's lines", ""))
            add_operations(operations)
    if by_source[None, None] and found.sources:
        rows.append(("no Python line", [""] * len(_counts(found, found)), "", "bold"))
    add_operations(by_source[None, None])
    rows.append(("total", _counts(found, found), _describe_unattributed(found), "dim"))

    names = [">ptx"] * bool(found.ptx) + [f">{found.machine_stage or 'machine'}"]
    names += [">samples", "stalls"] * (found.profile is not None)
    columns = zip(["line", *names], *([place, *counts] for place, counts, _, _ in rows), strict=True)
    room = max(output.width() - sum(max(len(str(cell)) for cell in column) + 3 for column in columns), 30)
    table = output.table(
        ["line", *names, "code"],
        (
            [output.styled(place, style), *counts, output.styled(output.shortened(code, room), style)]
            for place, counts, code, style in rows
        ),
    )
    title = output.styled(f"{found.kernel}  {units.short_id(found.id)}\n", "bold")
    return [title, table, *(output.styled(f"\n{note}", "yellow") for note in found.notes)]


def _with_inlined(source: SourceLine) -> SourceLine:
    """Return a line whose counts include the code that its calls inlined."""
    if (inlined := source.inlined) is None:
        return source
    return replace(
        source,
        ptx=source.ptx + inlined.ptx,
        machine=None if source.machine is None else source.machine + (inlined.machine or 0),
        profile=source.profile and inlined.profile and profiles.total([source.profile, inlined.profile]),
    )


def _counts(found: LineMap, item: LineMap | SourceLine | OperationLine | InlinedCode) -> _Cells:
    cells: _Cells = [item.ptx, item.machine] if found.ptx else [item.machine]
    if found.profile is None:
        return cells
    return [*cells, *_samples(item.profile, found.profile.samples)]


def _samples(counts: ProfileCounts | None, total: int) -> _Cells:
    if counts is None or not counts.samples:
        return [None if counts is None else "", ""]
    reasons = list(counts.stalls.items())[:_STALLS_SHOWN]
    stalls = ", ".join(f"{reason} {samples / counts.samples:.0%}" for reason, samples in reasons)
    return [f"{counts.samples:,} {counts.samples / total:4.0%}", stalls]


def _describe_unattributed(found: LineMap) -> str:
    if found.machine is None or not any(operation.machine for operation in found.operations):
        return ""
    rest = found.machine - sum(operation.machine or 0 for operation in found.operations)
    return f"with {units.counted(rest, 'machine instruction')} of no single operation" if rest else ""
