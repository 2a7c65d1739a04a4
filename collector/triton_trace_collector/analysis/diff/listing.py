"""Parses an IR text for a diff. The loops run in C wherever they can, since a text may have 100,000 names."""

import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import accumulate, chain, compress, pairwise, repeat
from operator import sub

from triton_trace_collector.analysis.diff.dialects import DIALECTS, HOLE, LOCATION, Dialect
from triton_trace_collector.model.texts import Language
from triton_trace_proto import ids


class Listing:
    """An IR text as lines whose value names are taken out, without blank lines, comments and locations.

    A line's shape is its text with a placeholder for each name. `names` has the names of all lines in order, and those
    of one line start at `offsets[line]`. `defined_at` gives for each name the index in `names` of its definition.
    """

    def __init__(self, text: bytes, language: Language | None) -> None:
        """Parse `text`. With no language, lines are kept byte for byte."""
        text = text.removesuffix(b"\n")
        self.names: list[bytes] = []
        self.aliases: set[int] = set()  # the lines that define a name for the whole text
        if language is None:
            self.shapes = text.split(b"\n") if text else []
            self.total = len(self.shapes)
            self.numbers = list(range(1, self.total + 1))
            self.offsets = [0] * (self.total + 1)
            self.defined_at: list[int] = []
            return
        dialect = DIALECTS[language]
        parts = dialect.name.split(dialect.prepare(b"\n" + text.replace(HOLE, b"\x08")))
        self.names = parts[1::2]
        lines = list(map(bytes.strip, HOLE.join(parts[::2]).split(b"\n")))
        self.total = len(lines) - 1 if text else 0
        self.numbers = list(compress(range(len(lines)), lines))  # in the original text, from 1
        shapes = {line: line.replace(b" " + LOCATION, b"") for line in set(lines) if line}
        self.shapes = list(map(shapes.__getitem__, filter(None, lines)))
        distinct = set(shapes.values())
        defines = {shape: _defining_holes(shape, dialect.definitions) for shape in distinct}
        holes = list(map(defines.__getitem__, self.shapes))
        self.offsets = [0, *accumulate(map(len, holes))]
        self.defined_at = self._find_definitions(dialect, list(chain.from_iterable(holes)), distinct)

    def line_of(self, place: int) -> int:
        """Return the line that holds the name at this index of `names`."""
        return bisect_right(self.offsets, place) - 1

    def fingerprint(self) -> str:
        """Hash the text, so that two which differ only in names and locations have one fingerprint."""
        return ids.digest(b"\n".join([*self.shapes, repr(self.defined_at).encode()]))

    @cached_property
    def deep_hashes(self) -> list[int]:
        """For each line, a hash of its shape and of all that its operands were computed from."""
        values, defined_at = [0] * len(self.defined_at), self.defined_at
        value_at = values.__getitem__
        keys = []
        for shape, (start, end) in zip(self.shapes, pairwise(self.offsets), strict=True):
            key = hash((shape, *map(value_at, defined_at[start:end]))) >> 2
            values[start:end] = range(key, key + end - start)
            keys.append(key)
        return keys

    @cached_property
    def shallow_hashes(self) -> list[int]:
        """For each line, a hash of its shape and of those that define its operands, and of nothing further up."""
        starts, ends = self.offsets[:-1], self.offsets[1:]
        owners = list(chain.from_iterable(map(repeat, self.shapes, map(sub, ends, starts))))
        parents = tuple(map(owners.__getitem__, self.defined_at))
        return list(map(hash, zip(self.shapes, map(parents.__getitem__, map(slice, starts, ends)), strict=True)))

    def _find_definitions(self, dialect: Dialect, defining: list[bool], distinct: set[bytes]) -> list[int]:
        """Return, for each name, the index of the name that defines it."""
        names = self.names
        openers = set(filter(dialect.function.match, distinct))
        starts = compress(self.offsets, map(openers.__contains__, self.shapes))
        defined = list(compress(range(len(names)), defining))
        everywhere = {names[place]: place for place in defined if names[place][0] == ord("#")}
        self.aliases = set(map(self.line_of, everywhere.values()))
        defined_at: list[int] = []
        undefined = defaultdict(list)
        for start, end in pairwise([0, *starts, len(names)]):
            local, places = names[start:end], range(start, end)
            if dialect.definitions is None:
                first = dict(zip(reversed(local), reversed(places), strict=True))
                defined_at += map(first.__getitem__, local)
                continue
            # A branch or a phi names what is defined further down, and sibling regions use the same names again.
            own = defined[bisect_right(defined, start - 1) : bisect_right(defined, end - 1)]
            latest = {names[place]: place for place in reversed(own)} | everywhere
            for place, name, defines in zip(places, local, defining[start:end], strict=True):
                if defines:
                    latest[name] = place
                elif name not in latest:
                    undefined[self.line_of(place)].append(name)
                    defined_at.append(place)
                    continue
                defined_at.append(latest[name])
        for line, spellings in undefined.items():  # all that is known of such a name is how it is spelled
            self.shapes[line] = b" ".join([self.shapes[line], *spellings])
        return defined_at


def _defining_holes(shape: bytes, definitions: re.Pattern[bytes] | None) -> list[bool]:
    """Return, for each placeholder in a shape, whether it defines a name or uses one."""
    holes = [False] * shape.count(HOLE)
    if holes and definitions:
        first = counted_to = 0
        for match in definitions.finditer(shape):
            first += shape.count(HOLE, counted_to, match.start())
            count, counted_to = match[0].count(HOLE), match.start()
            holes[first : first + count] = [True] * count
    return holes
