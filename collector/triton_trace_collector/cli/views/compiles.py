"""Compiles as a table."""

from collections.abc import Callable, Sequence

from rich.console import RenderableType
from rich.text import Text

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import ACCURATE_READINGS

_STATUS_STYLES = {"ok": "green", "failed": "red", "crashed": "bold red", "running": "cyan", "lost": "yellow"}
_GPU_ROLES = {
    "faulted": ("GPU fault", "bold red"),
    "hung": ("GPU hang", "bold red"),
    "fault_suspect": ("fault suspect", "yellow"),
    "hang_suspect": ("hang suspect", "yellow"),
}
_PASSES_STYLES = {"verified": "", "inline": "", "diverged": "yellow", "failed": "yellow"}
_LEAST_NEEDED = ("target", "started", "rank", "job", ">GPU time", "cache", "passes")
_NARROWEST_KERNEL = 20


def status(row: Compile) -> Text:
    if row.frontend == "interpreter" and row.status == "ok":
        return output.styled("ok (interpreted)", "green")
    if row.gpu_role and row.status == "ok":
        return output.styled(*_GPU_ROLES[row.gpu_role])
    if row.failed_launches and row.status == "ok":
        return output.styled("launch raised", "red")
    if row.rejected:
        return output.styled("rejected", "dim")
    where = f" in {row.stage}" if row.stage and row.status != "ok" else ""
    return output.styled(row.status + where, _STATUS_STYLES[row.status])


def passes_state(row: Compile) -> Text:
    return output.styled(row.passes_state, _PASSES_STYLES.get(row.passes_state, "dim"))


def target(row: Compile) -> str | None:
    return "interpreter" if row.frontend == "interpreter" else row.target


def launches(row: Compile) -> str | None:
    """Format the launch count, with a plus while it is a lower bound."""
    return None if row.launches is None else f"{row.launches:,}{'' if row.launches_complete else '+'}"


def _gpu_time(row: Compile) -> str | None:
    if row.gpu_median_us is None:
        return None
    return ("" if row.gpu_reading in ACCURATE_READINGS else "≤") + units.duration(row.gpu_median_us / 1000)


_COLUMNS: dict[str, Callable[[Compile], Text | str | None]] = {
    "id": lambda row: output.styled(units.short_id(row.id), "cyan"),
    "started": lambda row: output.styled(units.moment(row.start_us), "dim"),
    "job": lambda row: row.job,
    "rank": lambda row: None if row.rank is None else str(row.rank),
    "kernel": lambda row: row.kernel,
    "target": target,
    "status": status,
    "cache": lambda row: row.cache,
    ">took": lambda row: units.duration(row.duration_ms),
    "passes": passes_state,
    ">launches": launches,
    ">GPU time": _gpu_time,
}


def table(rows: Sequence[Compile], without: Sequence[str] = ()) -> RenderableType:
    """Build the table of compiles, without empty columns or, on a narrow terminal, the least needed ones."""
    cells = {name: [cell(row) for row in rows] for name, cell in _COLUMNS.items() if name not in without}
    cells = {name: column for name, column in cells.items() if any(column)}
    widths = {name: max(len(cell or "") for cell in (name.lstrip(">"), *column)) + 2 for name, column in cells.items()}
    longest = widths.pop("kernel", 0)
    for name in _LEAST_NEEDED:
        if sum(widths.values()) + min(longest, _NARROWEST_KERNEL) - 2 > output.width() and name in cells:
            del cells[name], widths[name]
    room = max(output.width() - sum(widths.values()), 8)
    cells["kernel"] = [_shortened(row.kernel, room) for row in rows]
    return output.table(list(cells), zip(*cells.values(), strict=True))


def _shortened(name: str, room: int) -> str:
    """Shorten a name in the middle, since Inductor's long names differ in the number at their end."""
    return name if len(name) <= room else f"{name[: room - 6]}…{name[-5:]}"
