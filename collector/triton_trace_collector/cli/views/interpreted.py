"""Shows a launch that ran in Triton's interpreter."""

from collections.abc import Iterator

from rich.console import RenderableType

from triton_trace_collector.analysis.interpreted import coordinates, place
from triton_trace_collector.cli import output
from triton_trace_collector.model.interpreted import Access, Interpreted, ValueFinding
from triton_trace_collector.model.launches import LaunchArgument

_KINDS = {
    "made": "made from finite input",
    "from_infinity": "made from an infinity",
    "loaded": "loaded",
    "stored": "stored",
    "bit_patterns": "computed on bit patterns",
}


def render(launch: Interpreted) -> Iterator[RenderableType]:
    yield from output.section("Findings", *(output.styled(finding, "yellow") for finding in launch.findings))
    pairs = [
        ("grid", " × ".join(map(str, launch.grid))),
        ("failed in program", coordinates(launch.failed_program) if launch.failed_program else None),
        *((argument.name, _argument(argument)) for argument in launch.arguments),
    ]
    yield from output.section("Launch", output.fields(pairs))
    if launch.accesses:
        columns = ["line", "access", "tensor", ">lanes", ">masked off", ">outside", "*source"]
        yield from output.section("Memory, in lanes", output.table(columns, map(_access, launch.accesses)))
    if launch.values:
        columns = ["line", "value", "what", "first in", ">lanes", "*source"]
        yield from output.section("Suspect values, in order", output.table(columns, map(_value, launch.values)))


def _argument(argument: LaunchArgument) -> str:
    if argument.shape is None:
        return argument.dtype or str(argument.value)
    return f"{argument.dtype}, shape {argument.shape}, strides {argument.strides}"


def _access(access: Access) -> tuple[RenderableType | int | None, ...]:
    outside = output.styled(f"{access.outside:,}", "bold red" if access.outside else "")
    checked = outside if access.tensor else "not checked"
    return place(access), access.kind, access.tensor, access.lanes, access.masked, checked, access.text


def _value(found: ValueFinding) -> tuple[RenderableType | int | None, ...]:
    what = _KINDS[found.kind] + (f" ({found.dtype} {found.operation})" if found.operation else "")
    return place(found), found.value, what, coordinates(found.program), found.lanes, found.text
