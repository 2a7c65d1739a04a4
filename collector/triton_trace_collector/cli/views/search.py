"""Shows where a text occurs in IR, and which passes added or removed it."""

from collections.abc import Iterator
from itertools import groupby

from rich.console import RenderableType
from rich.text import Text

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model.texts import Introduction, Match, Search, Turn


def matches(found: Search, text: str) -> Iterator[RenderableType]:
    for index, (id, group) in enumerate(groupby(found.matches, key=lambda match: match.id)):
        places = list(group)
        copies = f"  and {places[0].compiles - 1:,} more with this IR" if places[0].compiles > 1 else ""
        title = output.styled("\n" * (index > 0) + places[0].kernel, "bold")
        yield Text.assemble(title, "  ", (units.short_id(id), "cyan"), (copies, "dim"))
        for match in places:
            first = "" if match.pass_index is None else "first after "
            yield output.indented(f"{first}{_step(match)}: {units.counted(match.count, 'line')}")
            for number, line in match.lines:
                yield output.indented(_line(number, line, text))


def introduction(found: Introduction, text: str) -> Iterator[RenderableType]:
    first = found.first
    if first is None:
        return
    yield output.styled(f"In {found.kernel} ({units.short_id(found.id)}), {_step(first)} introduced it.", "bold")
    if first.line and first.text:
        yield _line(first.line, first.text, text)
    yield ""
    rows = [(_step(turn), turn.count_before, "→", turn.count) for turn in found.turns]
    yield output.indented(output.table(["*step", ">lines", "", ">"], rows))


def _step(place: Match | Turn) -> str:
    return f"stage {place.stage}" if place.pass_index is None else f"pass {place.pass_index} ({place.pass_name})"


def _line(number: int, line: str, wanted: str) -> Text:
    """Format a numbered line with the match highlighted, cut to the terminal's width around the match."""
    room, at = output.width() - 12, max(line.lower().find(wanted.lower()), 0)
    if at + len(wanted) >= room:
        line = "…" + line[max(at - room // 4, 0) :]
    body = output.styled(output.shortened(line, room))
    body.highlight_words([wanted], "bold yellow", case_sensitive=False)
    return Text.assemble((f"{number:7}  ", "dim"), body)
