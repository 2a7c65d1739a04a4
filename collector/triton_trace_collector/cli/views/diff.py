"""Renders a diff in colour. It writes ANSI escapes itself, since Rich takes seconds for 100,000 lines."""

import re
from difflib import SequenceMatcher
from itertools import groupby

from triton_trace_collector.analysis.diff.dialects import without_locations
from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model.texts import Diff, Hunk, Version

_COLOURS = {"-": "31", "+": "32"}
_WORD = re.compile(r"(%?[\w$#.-]+)")
# Marking words is quadratic in a line, and of no help in a text that was rewritten.
_MOST_MARKED_LINES = 2000
_MOST_MARKED_WORDS = 300


def render(diff: Diff, locations: bool) -> str:
    colour = output.coloured()
    lines = [_paint(f"--- {_label(diff.before)}", "1", colour), _paint(f"+++ {_label(diff.after)}", "1", colour)]
    mark = colour and diff.removed + diff.added <= _MOST_MARKED_LINES
    for hunk in diff.hunks:
        lines.append(_paint(hunk_header(hunk), "36", colour))
        removed: list[str] = []
        for sign, group in groupby(hunk.lines, key=lambda line: line[0]):
            texts = [line[3] for line in group]
            if not locations:
                texts = [without_locations(text.encode(), diff.language).decode() for text in texts]
            texts = [output.clean(text) for text in texts]
            if mark and sign == "+" and len(texts) == len(removed):
                old, texts = map(list, zip(*map(_highlight_changed_words, removed, texts), strict=True))
                lines[-len(old) :] = [_paint(f"-{text}", _COLOURS["-"], colour) for text in old]
            lines += [_paint(sign + text, _COLOURS.get(sign, ""), colour) for text in texts]
            removed = texts if sign == "-" else []
    lines.append(_paint(f"{units.counted(diff.removed, 'line')} removed, {diff.added:,} added", "2", colour))
    return "\n".join(lines) + "\n"


def _label(version: Version) -> str:
    step = f"pass {version.pass_index} ({version.pass_name})" if version.pass_name else f"stage {version.stage}"
    return output.clean(f"{units.short_id(version.compile_id)} after {step}")


def hunk_header(hunk: Hunk) -> str:
    before = [number for _, number, _, _ in hunk.lines if number]
    after = [number for _, _, number, _ in hunk.lines if number]
    ranges = (f"{sign}{side[0]},{len(side)}" for sign, side in (("-", before), ("+", after)) if side)
    return f"@@ {' '.join(ranges)} @@"


def _highlight_changed_words(old: str, new: str) -> tuple[str, str]:
    """Return both lines with the words that differ in reverse video, if the lines are similar enough."""
    sides = _WORD.split(old), _WORD.split(new)
    if max(map(len, sides)) > _MOST_MARKED_WORDS:
        return old, new
    # Names are marked only when nothing else differs: most of them were merely renumbered.
    a, b = (["%" if word.startswith("%") else word for word in side] for side in sides)
    if a == b:
        a, b = sides
    matcher = SequenceMatcher(None, a, b, autojunk=False)
    if matcher.ratio() < 0.6:
        return old, new
    marked = ["", ""]
    for tag, i, end_i, j, end_j in matcher.get_opcodes():
        for side, text in enumerate(("".join(sides[0][i:end_i]), "".join(sides[1][j:end_j]))):
            marked[side] += text if tag == "equal" or not text.strip() else f"\x1b[7m{text}\x1b[27m"
    return marked[0], marked[1]


def _paint(text: str, code: str, colour: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour and code else text
