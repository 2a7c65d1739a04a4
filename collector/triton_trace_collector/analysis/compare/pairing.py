"""Pairs the loads, loops, dots or lines of two versions of a kernel. Line numbers play no part: edits move them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Generic, TypeVar

from triton_trace_collector.analysis.jobs import grouped

T = TypeVar("T")

_MIN_SIMILARITY = 0.6
_MAX_PAIRS_TRIED = 10_000


@dataclass(eq=False)
class Placed(Generic[T]):
    """A figure with what identifies it across an edit."""

    figure: T
    file: str | None
    line: int | None
    text: str | None  # of its Python line
    context: Hashable = None  # tells lines with one text apart: their callers, or the loads in a loop
    kind: Hashable = None  # only figures of one kind are paired
    subject: Hashable = None  # such as a load's argument. Figures with one subject are paired whatever their text

    @property
    def code(self) -> str:
        """The line's text without spaces and without its comment."""
        return "".join((self.text or "").partition("#")[0].split())


@dataclass
class Pairing(Generic[T]):
    pairs: list[tuple[Placed[T], Placed[T]]]  # in the order of the later version
    removed: list[Placed[T]]
    added: list[Placed[T]]


def pair(before: Sequence[Placed[T]], after: Sequence[Placed[T]]) -> Pairing[T]:
    """Pair figures on lines with the same text first, and then those on edited lines, the most similar first."""
    keys: list[Callable[[Placed[T]], Hashable]] = [
        lambda each: (each.kind, each.code, each.subject, each.context),
        lambda each: (each.kind, each.code, each.subject),
    ]
    earlier: dict[Placed[T], Placed[T]] = {}
    free = dict.fromkeys(before)
    for key in keys:
        waiting = grouped(reversed(free), key)
        for new in after:
            if new not in earlier and (others := waiting.get(key(new))):
                earlier[new] = others.pop()
                del free[earlier[new]]
    unpaired = [new for new in after if new not in earlier]
    if len(free) * len(unpaired) <= _MAX_PAIRS_TRIED:
        scored = [(_likeness(old, new), old, new) for old in free for new in unpaired if old.kind == new.kind]
        for likeness, old, new in sorted(scored, key=lambda each: -each[0]):
            if likeness >= _MIN_SIMILARITY and old in free and new not in earlier:
                earlier[new] = old
                del free[old]
    pairs = [(earlier[new], new) for new in after if new in earlier]
    return Pairing(pairs, list(free), [new for new in after if new not in earlier])


def _likeness(old: Placed[T], new: Placed[T]) -> float:
    """Return the similarity of two lines from 0 to 1, plus 1 if they have one subject."""
    similarity = SequenceMatcher(None, old.code[:200], new.code[:200]).ratio() if old.code and new.code else 0
    return similarity + (old.subject is not None and old.subject == new.subject)
