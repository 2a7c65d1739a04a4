"""Builds a Markdown comment of bounded size, in which recorded text stays text.

Any word that could be markup, HTML, a link or a mention goes into a code span, where GitHub interprets nothing. The
page has lists and no tables, so that a `|` needs no escape.
"""

import re
from collections.abc import Sequence

from triton_trace_collector.base.markdown import code_span
from triton_trace_collector.base.plain_text import clean_document
from triton_trace_collector.cli.output import shortened
from triton_trace_collector.client.checkouts import RepositoryPaths

_MAX_TEXT = 400
_MAX_CODE = 160
_MAX_BYTES = 30_000  # GitHub refuses a comment of more than 65,536 characters

_WORD = re.compile(r"(?<!\S)([(]?)`([^`]+)`([.,;:)]*)(?!\S)|\S+")
_PUNCTUATED = re.compile(r"(\(?)(.*?\(.*?\)|.*?)(\)?[.,;:]*)")
_PLAIN = re.compile(r"""(?:[^\W_]|[.,'"%/+=()→×…?-])*""")
_LINKED = re.compile(r"www\.|gh-\d", re.IGNORECASE)
_LIST_MARKER = re.compile(r"\A(\d*)([-+=]|(?<=\d)[.)](?= |\Z))")
# A path may have spaces, but then it must end with a line number, and holds no second path.
_SOURCE_PATH = re.compile(r"""(?<![^\s("'=`])/(?:[^\s:"'`]+\.py\b|(?! )(?:(?! /)[^:"'`])+\.py(?=:\d))""")


class Page:
    """Collects the lines of a comment. Arguments named `markdown` must come from `text`, `code` or `place`."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._paths = RepositoryPaths()

    def text(self, text: str) -> str:
        """Return a sentence as Markdown on one line, with paths from the root of their checkout."""
        text = _SOURCE_PATH.sub(lambda path: self._paths.relative(path[0]), _one_line(text, 8 * _MAX_TEXT))
        return _LIST_MARKER.sub(r"\1\\\2", _WORD.sub(_escape_word, shortened(text, _MAX_TEXT)))

    def place(self, file: str | None, line: int | None) -> str:
        """Return `file:line` from the root of the checkout, or nothing if the place is not known."""
        return code_span(f"{_one_line(self._paths.relative(file), _MAX_TEXT)}:{line}") if file and line else ""

    def heading(self, markdown: str) -> None:
        self.paragraph(f"### {markdown}")

    def paragraph(self, markdown: str) -> None:
        self._lines += [markdown, ""]

    def items(self, items: Sequence[Sequence[str]], limit: int) -> None:
        """Add a list. Each item is its Markdown, then that of the items below it. Those past `limit` are counted."""
        for first, *below in items[:limit]:
            self._lines += [f"- {first}", *(f"  - {each}" for each in below if each)]
        if len(items) > limit:
            self._lines.append(f"- and {len(items) - limit:,} more")
        self._lines += [""] * bool(items)

    def render(self) -> str:
        kept, size = [], 0
        for line in self._lines:
            size += len(line.encode()) + 1
            if size > _MAX_BYTES:
                kept += ["", "The rest is left out, for its size."]
                break
            kept.append(line)
        return "\n".join(kept).strip() + "\n"


def code(text: str | None) -> str:
    """Return a name or a line of source as a code span, or nothing for an empty one."""
    return code_span(_one_line(text or "", _MAX_CODE))


def joined(*markdown: str) -> str:
    """Join the parts that are not empty with colons."""
    return ": ".join(filter(None, markdown))


def _one_line(text: str, room: int) -> str:
    return shortened(" ".join(clean_document(text[: 4 * room]).split()), room)


def _escape_word(match: re.Match[str]) -> str:
    if match[2]:  # Our own messages mark code with backticks.
        return match[1] + code_span(match[2]) + match[3]
    if match[0] == "*":  # as in `H * D`
        return r"\*"
    parts = _PUNCTUATED.fullmatch(match[0])
    assert parts
    opening, word, closing = parts.groups()
    return match[0] if _PLAIN.fullmatch(word) and not _LINKED.search(word) else opening + code_span(word) + closing
