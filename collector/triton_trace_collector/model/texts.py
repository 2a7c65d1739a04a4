"""Differences between IR texts, and places where a text occurs. Lines count from 1 and end at a newline only."""

from typing import Literal

import msgspec

Language = Literal["mlir", "llvm", "ptx", "amdgcn", "sass"]


class Version(msgspec.Struct, kw_only=True):
    """Identifies one IR text of a compile: a stage's output, or the IR after a pass."""

    compile_id: str
    stage: str
    pass_index: int | None = None  # the text after this pass; None for a stage's output, and before the first pass
    pass_name: str | None = None
    digest: str  # of the attachment; ask for it with `compile_id`, so that a pass's text names this compile's folders
    diverged: bool = False  # it is a pass's, from a replay that did not reach the job's code


class Change(msgspec.Struct, gc=False):
    """A changed range of lines, from `start` up to but not including `end`. An empty range lies before `start`."""

    before_start: int
    before_end: int
    after_start: int
    after_end: int


class Hunk(msgspec.Struct):
    """Changes with nearby lines, each as (sign, number before, number after, text). The sign is -, + or space."""

    lines: list[tuple[str, int | None, int | None, str]]


class Diff(msgspec.Struct, kw_only=True):
    """The differences between two IR texts. Between changes, the lines that are not ignored pair off in order."""

    before: Version
    after: Version
    language: Language
    changes: list[Change]
    removed: int  # lines in changes, without the ignored ones
    added: int
    # (start, end) runs of lines that are never compared: location aliases, metadata, line directives, blanks.
    ignored_before: list[tuple[int, int]] = []
    ignored_after: list[tuple[int, int]] = []
    hunks: list[Hunk] = []  # only when a `context` was asked for


class OperationCount(msgspec.Struct, kw_only=True):
    """How many operations of one name two compiles have in their final TTGIR, inside loops or outside them."""

    name: str
    in_loop: bool
    before: int
    after: int


class LastingDifference(msgspec.Struct, kw_only=True):
    """A pass that made two compiles differ in operations, which the passes after it did not undo."""

    pass_name: str = msgspec.field(name="pass")
    before_pass: int | None = None  # as in `Parting`
    after_pass: int | None = None
    operations: list[OperationCount]  # those in loops first
    summary: str


class Parting(msgspec.Struct, kw_only=True):
    """Where the IR of two compiles first differs in more than numbering and locations."""

    before: str  # the compiles' ids
    after: str
    # input: the front end's IR differs. pass: a pass made them differ. stage: something outside the known passes did.
    # end: they agree until one of them stops. nowhere: they agree throughout.
    at: Literal["input", "pass", "stage", "end", "nowhere"]
    stage: str | None = None
    pass_name: str | None = msgspec.field(default=None, name="pass")
    before_pass: int | None = None  # its index in each compile; None where that compile does not run it
    after_pass: int | None = None
    summary: str  # the above as a sentence
    diff: Diff | None = None
    lasting: list[LastingDifference] = []  # in the order of the passes


class Match(msgspec.Struct, kw_only=True):
    """The lines that match a search in one IR text: a stage's output, or that of the pass which introduced them."""

    id: str  # the first compile with this text
    kernel: str
    compiles: int  # that have this text
    stage: str
    pass_index: int | None = None
    pass_name: str | None = None
    count: int  # of lines
    lines: list[tuple[int, str]]  # the first few, with their numbers


class NotSearched(msgspec.Struct, kw_only=True):
    """Texts that a search could not cover, since some compiles do not have them."""

    what: Literal["sass", "passes"]
    why: str
    compiles: int = 1


class Search(msgspec.Struct, kw_only=True):
    """The result of searching IR texts: the matches, and how much was searched."""

    job: str | None
    matches: list[Match]
    texts: int  # distinct texts that were searched
    missing: int = 0  # texts that the store does not hold
    complete: bool = True  # false when the search stopped at its limit
    not_searched: list[NotSearched] = []


class Turn(msgspec.Struct, kw_only=True):
    """A stage or pass that changed how many lines of the IR contain the searched text."""

    stage: str
    pass_index: int | None = None  # None outside the passes: the front end, or a translation such as LLVM's to PTX
    pass_name: str | None = None
    count_before: int
    count: int
    line: int | None = None  # the first that holds it after this step
    text: str | None = None


class Introduction(msgspec.Struct, kw_only=True):
    """The stage or pass of a compile that first put a searched text into the IR, and all that changed its count."""

    id: str
    kernel: str
    first: Turn | None  # where the text first appears; None if it never does
    turns: list[Turn]
    passes_known: bool  # without passes, only stages can be named
    not_searched: list[NotSearched] = []
