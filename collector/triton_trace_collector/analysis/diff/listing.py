"""A text taken apart for comparison. The loops run in C wherever they can: a text may have 100,000 names."""

import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import accumulate, chain, compress, pairwise, repeat
from operator import sub

from triton_trace_collector.analysis.diff.dialects import DIALECTS, HOLE, LOCATION, NAME, Dialect
from triton_trace_collector.model.texts import Language


class Listing:
    """Holds only the lines that count, and its `line` is an index into those.

    A line's shape is its text with a hole for each name. The names of all lines form one sequence, in which a line's
    start at `offsets[line]`. `sites` gives for each name the place in that sequence where it is defined.
    """

    def __init__(self, text: bytes, language: Language | None) -> None:
        """With no language every byte counts."""
        text = text.removesuffix(b"\n")
        self.names: list[bytes] = []
        self.aliases: set[int] = set()  # the lines that define a name for the whole text
        if language is None:
            self.shapes = text.split(b"\n") if text else []
            self.total = len(self.shapes)
            self.numbers = list(range(1, self.total + 1))
            self.offsets = [0] * (self.total + 1)
            self.sites: list[int] = []
            return
        dialect = DIALECTS[language]
        parts = NAME.split(dialect.prepare(b"\n" + text.replace(HOLE, b"\x08")))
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
        self.sites = self._find_sites(dialect, list(chain.from_iterable(holes)), distinct)

    def line_of(self, place: int) -> int:
        return bisect_right(self.offsets, place) - 1

    @cached_property
    def ancestries(self) -> list[int]:
        """For each line, a hash of its shape and of all that its operands were computed from."""
        values, sites = [0] * len(self.sites), self.sites
        value_at = values.__getitem__
        keys = []
        for shape, (start, end) in zip(self.shapes, pairwise(self.offsets), strict=True):
            key = hash((shape, *map(value_at, sites[start:end]))) >> 2
            values[start:end] = range(key, key + end - start)
            keys.append(key)
        return keys

    @cached_property
    def parentages(self) -> list[int]:
        """For each line, a hash of its shape and of those that define its operands, and of nothing further up."""
        starts, ends = self.offsets[:-1], self.offsets[1:]
        owners = list(chain.from_iterable(map(repeat, self.shapes, map(sub, ends, starts))))
        parents = tuple(map(owners.__getitem__, self.sites))
        return list(map(hash, zip(self.shapes, map(parents.__getitem__, map(slice, starts, ends)), strict=True)))

    def _find_sites(self, dialect: Dialect, defining: list[bool], distinct: set[bytes]) -> list[int]:
        names = self.names
        openers = set(filter(dialect.function.match, distinct))
        starts = compress(self.offsets, map(openers.__contains__, self.shapes))
        defined = list(compress(range(len(names)), defining))
        everywhere = {names[place]: place for place in defined if names[place][0] == ord("#")}
        self.aliases = set(map(self.line_of, everywhere.values()))
        sites: list[int] = []
        undefined = defaultdict(list)
        for start, end in pairwise([0, *starts, len(names)]):
            local, places = names[start:end], range(start, end)
            if dialect.definitions is None:
                first = dict(zip(reversed(local), reversed(places), strict=True))
                sites += map(first.__getitem__, local)
                continue
            # A branch or a phi names what is defined further down, and sibling regions use the same names again.
            own = defined[bisect_right(defined, start - 1) : bisect_right(defined, end - 1)]
            latest = {names[place]: place for place in reversed(own)} | everywhere
            for place, name, defines in zip(places, local, defining[start:end], strict=True):
                if defines:
                    latest[name] = place
                elif name not in latest:
                    undefined[self.line_of(place)].append(name)
                    sites.append(place)
                    continue
                sites.append(latest[name])
        for line, spellings in undefined.items():  # all that is known of such a name is how it is spelled
            self.shapes[line] = b" ".join([self.shapes[line], *spellings])
        return sites


def _defining_holes(shape: bytes, definitions: re.Pattern[bytes] | None) -> list[bool]:
    holes = [False] * shape.count(HOLE)
    if holes and definitions:
        first = counted_to = 0
        for match in definitions.finditer(shape):
            first += shape.count(HOLE, counted_to, match.start())
            count, counted_to = match[0].count(HOLE), match.start()
            holes[first : first + count] = [True] * count
    return holes
