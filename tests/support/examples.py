"""Runs the examples of a docs page."""

import re

from tests.support.programs import ROOT

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    found = [text for kind, text in _BLOCK.findall((ROOT / "docs" / page).read_text()) if kind == language]
    assert found, f"docs/{page} has no {language} block"
    return found


def script(page):
    """The page's Python blocks, as one program."""
    return "\n".join(blocks(page, "python"))


def assert_shows(output, page):
    """Each line of the page's `text` blocks is in `output`, in order. `…` stands for anything, and spacing is free."""
    rest = " ".join(output.split())
    for line in "".join(blocks(page, "text")).splitlines():
        match = re.search(".*?".join(map(re.escape, " ".join(line.split()).split("…"))), rest)
        assert match, f"docs/{page} shows {line!r}, which does not come next in:\n{output}"
        rest = rest[match.end() :]
