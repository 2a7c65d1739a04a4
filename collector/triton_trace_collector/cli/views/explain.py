"""Renders the answer of `explain`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.console import Group, RenderableType

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views.report import describe_finding
from triton_trace_collector.model.explanation import Bandwidth, Explanation, Figures, Limit, Occupancy
from triton_trace_proto import backends
from triton_trace_proto.code.figures import (
    Access,
    Caller,
    Conversion,
    Dot,
    InstructionClass,
    Item,
    LineCounts,
    Loop,
)

_ROWS = 30
_LIMITS: dict[Limit, str] = {
    "warps": "the most warps",
    "programs": "the most programs that it can hold",
    "registers": "registers",
    "shared_memory": "shared memory",
    "tensor_memory": "tensor memory",
}

Row = Sequence[str | None]


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]


def render(answer: Explanation, flags: str, *, everything: bool) -> Iterator[RenderableType]:
    """Yield the findings, then the figures. `flags` are those that a suggested command needs."""
    figures, id = answer.figures, units.short_id(answer.id)
    yield output.styled("  ".join(filter(None, (answer.kernel, id, answer.target))), "bold")
    serious = [finding for finding in answer.findings if finding.severity != "info"]
    yield from (Group("", *describe_finding(finding)) for finding in serious)
    if not serious:
        scope = " in what was examined" * bool(figures.not_examined)
        yield Group("", output.styled(f"No findings{' to act on' * bool(answer.findings)}{scope}.", "green"))
    rest_of_findings = (Group(*describe_finding(each)) for each in answer.findings if each.severity == "info")
    yield from output.section("For information", *rest_of_findings)
    for title, columns, rows in tables(figures, by_line=everything):
        shown = rows if everything else rows[:_ROWS]
        rest = output.styled(f"and {len(rows) - len(shown):,} more: --all lists them", "dim")
        yield from output.section(title, output.table(columns, shown), rest if len(shown) < len(rows) else None)
    if pairs := [pair for pair in resources(answer) if pair[1]]:
        yield from output.section("Resources", output.fields(pairs))
    yield from output.section("Not examined", *(output.styled(note, "yellow") for note in figures.not_examined))
    if "ttgir" in figures.stages:
        text = "--stage ttgir" if answer.ttgir_pass is None else f"--pass {answer.ttgir_pass}"
        yield output.styled(f"\nThe IR column gives a line of `triton-trace ir {id} {text}{flags}`.", "dim")


def tables(figures: Figures, *, by_line: bool) -> list[Table]:
    """Return the tables of figures that have rows."""
    loops = figures.loops
    found = [
        Table(
            "Loads and stores",
            ["line", "", "argument", "tile", ">width", "coalesced", "how", "loop", ">IR"],
            [_row(each, loops, *_access(each)) for each in figures.accesses],
        ),
        Table("Loops", ["line", "", "pipelined", "loop", ">IR"], [_row(each, loops, *_loop(each)) for each in loops]),
        Table(
            "Dots",
            ["line", "M×N×K", "type", "*instruction", "loop", ">IR"],
            [_row(each, loops, *_dot(each)) for each in figures.dots],
        ),
        Table(
            "Layout conversions through shared memory",
            ["line", "tile", ">size", "layout", "loop", ">IR"],
            [_row(each, loops, *_conversion(each)) for each in figures.conversions],
        ),
        Table(
            f"{backends.STAGES[figures.stages[-1]].title if figures.instructions else ''} instructions",
            ["", ">all", "*by class"],
            [*_totals(figures), *(map(_line_counts, figures.instructions) if by_line else ())],
        ),
    ]
    return [table for table in found if table.rows]


def resources(answer: Explanation) -> list[tuple[str, str | None]]:
    """Return a label and a text for each resource. The text is None for one that is not known."""
    figures, used = answer.figures, answer.figures.resources
    spills = f"{used.spill_store_bytes:,} bytes stored" if used.spill_store_bytes else "none"
    columns = figures.tensor_memory_columns
    processor = "SM" if backends.of_target(answer.target) is backends.CUDA else "processor"
    return [
        ("warps", None if figures.num_warps is None else str(figures.num_warps)),
        ("registers", None if used.registers is None else f"{used.registers} per thread"),
        ("spills", None if used.spill_store_bytes is None else spills),
        ("shared memory", None if used.shared_bytes is None else f"{used.shared_bytes:,} bytes"),
        ("tensor memory", None if columns is None else f"{columns} columns"),
        ("occupancy", _occupancy(figures.occupancy, processor) if figures.occupancy else None),
        ("bandwidth", _bandwidth(figures.bandwidth) if figures.bandwidth else None),
    ]


def _row(item: Item, loops: Sequence[Loop], *cells: str | None) -> Row:
    place = _place(item) and " < ".join(filter(None, [_place(item), *map(_place, item.callers)]))
    loop = loops[item.loop] if item.loop is not None and item.loop < len(loops) else None
    inside = None if loop is None else f"in line {loop.line}" if loop.line else "in a loop"
    return [place, *cells, inside, str(item.evidence[0].line) if item.evidence else None]


def _place(at: Item | Caller | LineCounts) -> str | None:
    return units.short_place(at.file, at.line) if at.file else None


def _tile(shape: Iterable[int], element: str | None) -> str:
    kind = "pointer" if element and element.startswith("!tt.ptr") else element
    return " ".join(filter(None, ("×".join(map(str, shape)), kind)))


def _access(access: Access) -> Row:
    ways = {
        "TMA": access.tma,
        "async": access.asynchronous and not access.tma,
        "prefetched": access.prefetched,
        "gather": access.gather,
    }
    return [
        access.kind.value,
        access.argument,
        _tile(access.shape, access.element),
        None if access.width_bytes is None else f"{access.width_bytes} B",
        {True: "yes", False: "no", None: None}[access.coalesced],
        ", ".join(word for word, holds in ways.items() if holds) or None,
    ]


def _loop(loop: Loop) -> Row:
    depth = "no" if not loop.pipelined else f"{loop.stages} stages" if loop.stages else "yes"
    return [loop.kind.value, depth + ", warp-specialized" * loop.warp_specialized]


def _dot(dot: Dot) -> Row:
    types = "×".join(dict.fromkeys(dot.operands)) + (f" ({dot.precision})" if dot.precision else "")
    instruction = dot.instruction or (dot.unit and dot.unit.value)
    return [_tile(dot.shape, None) or None, types, "FMA, no tensor cores" if dot.tensor_cores is False else instruction]


def _conversion(each: Conversion) -> Row:
    return [
        _tile(each.shape, each.element),
        units.size(each.size_bytes),
        f"{each.source_layout} → {each.result_layout}",
    ]


def _totals(figures: Figures) -> Iterator[Row]:
    for label, in_loops_only in (("kernel", False), ("in loops", True)):
        if counts := figures.instruction_totals(in_loops_only=in_loops_only):
            yield [label, *_counts(counts)]


def _line_counts(line: LineCounts) -> Row:
    return [(_place(line) or "no line") + " in a loop" * line.in_loop, *_counts(line.counts)]


def _counts(counts: Mapping[InstructionClass, int]) -> Row:
    ordered = (name for name in InstructionClass if name in counts)
    return [
        f"{sum(counts.values()):,}",
        ", ".join(f"{counts[name]:,} {name.value.replace('_', ' ')}" for name in ordered),
    ]


def _occupancy(fitting: Occupancy, processor: str) -> str:
    limits = " and ".join(_LIMITS[name] for name in fitting.limited_by)
    if not fitting.programs:
        return f"no program fits, for lack of {'warps' if fitting.limited_by == ['warps'] else limits}"
    programs = f"{units.counted(fitting.programs, 'program')} per {processor}"
    text = f"{fitting.fraction:.0%}: {programs}, {fitting.warps} of {fitting.max_warps} warps"
    return text if fitting.limited_by == ["warps"] else f"{text}, limited by {limits}"


def _bandwidth(reached: Bandwidth) -> str:
    return (
        f"about {reached.gb_per_second:,.0f} GB/s, {reached.fraction:.0%} of the peak of "
        f"{reached.peak_gb_per_second:,.0f} GB/s (an estimate: {units.size(reached.bytes_read)} read and "
        f"{units.size(reached.bytes_written)} written in {units.duration(reached.gpu_time_us / 1000)})"
    )
