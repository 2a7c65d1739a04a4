"""Read MLIR text, as Triton prints it, into operations, regions and types.

MLIR prints one operation on each line, so this reader needs no grammar for any dialect. What is particular to an
operation stays in its `text`. Values are known by their names, which are unique only among enclosing regions.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from triton_trace_proto.ir.locations import Frames, MlirLocations, Place, Position, users_place

_MAX_DEPTH = 64
_MAX_RESULTS = 4096
_NAME = r"%[\w$.-]+"
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_HEAD = re.compile(r'(?:(%[^=]*)= )?"?([\w.]+)"?')
_RESULT = re.compile(rf"({_NAME})(?::(\d{{1,9}}))?")
_VALUE = re.compile(rf"({_NAME}(?:#\d+)?)( = |: )?")
_SUCCESSOR = re.compile(r"(\^\w+)(?:\(([^()^]*)\))?")
_SYMBOL = re.compile(rf"@({_STRING.pattern}|[\w$.-]+)")
_PUNCTUATION = re.compile(r"->| : | to | loc\(|, |[(\[{<>}\])]")
_TENSOR = re.compile(r"tensor<((?:\d{1,9}x){0,32})(!tt\.ptr<[^>]*>|\w+)")
_INTEGER = re.compile(r"i(\d{1,3})")


class MlirError(ValueError):
    """The text is not MLIR that this reader understands."""


class Type(NamedTuple):
    text: str  # whole, with a tensor's layout
    shape: tuple[int, ...]  # empty unless it is a tensor
    element: str  # i32, !tt.ptr<f16>

    @property
    def integer_bits(self) -> int | None:
        return int(match[1]) if (match := _INTEGER.fullmatch(self.element)) else None

    @property
    def is_pointer(self) -> bool:
        return self.element.startswith("!tt.ptr<")


class Argument(NamedTuple):
    """An argument of a block or of a function."""

    name: str
    type: Type | None  # None where only the operation prints it, as for a loop's


class Successor(NamedTuple):
    """A block that a branch may jump to, with the values that it passes."""

    label: str
    operands: list[str]


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[Argument] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


Region = list[Block]


@dataclass(eq=False)
class Operation:
    name: str  # arith.addi
    results: list[str]  # as their uses spell them: %x, %y#0
    operands: list[str]
    text: str  # all that follows the name, without regions and the location
    line: int  # in the IR, from 1
    location: str = ""
    regions: list[Region] = field(default_factory=list)

    @functools.cached_property
    def types(self) -> list[Type]:
        """The types after the colon, up to any `->` or `to`."""
        return _types_after(self.text, (" : ",))

    @functools.cached_property
    def result_types(self) -> list[Type]:
        """The types after `->` or `to`. An operation that prints neither has only `types`."""
        return _types_after(self.text, ("->", " to "))

    @property
    def symbol(self) -> str | None:
        """The function that this defines or calls."""
        return match[1] if (match := _SYMBOL.search(self.text)) else None

    @property
    def successors(self) -> list[Successor]:
        return [Successor(label, _uses(passed)) for label, passed in _SUCCESSOR.findall(self.text)]

    def integers(self, attribute: str) -> list[int]:
        """Return the numbers of an attribute, such as `axis = 1 : i32` or `order = array<i32: 1, 0>`, if it is set."""
        match = re.search(rf"\b{re.escape(attribute)} = (?:array<i\d+: )?(-?\d{{1,20}}(?:, -?\d{{1,20}})*)", self.text)
        return [int(number) for number in match[1].split(",")] if match else []

    def walk(self) -> Iterator[Operation]:
        """This operation and all inside it, in the order of the text."""
        yield self
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield from operation.walk()


class Module:
    """An MLIR text, parsed into its operations and functions. Raises MlirError."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.aliases: dict[str, str] = {}  # "#blocked" to its definition
        self.operations = _read(text, self.aliases)
        inside = (each for top in self.operations for region in top.regions for each in region[0].operations)
        self.functions = {each.symbol: each for each in (*self.operations, *inside) if each.name == "tt.func"}

    @property
    def kernel(self) -> Operation:
        """The first public function. Raises MlirError if there is none."""
        for function in self.functions.values():
            if function.regions and not function.text.startswith("private"):
                return function
        raise MlirError("the module has no public function")

    @functools.cached_property
    def _locations(self) -> MlirLocations:
        return MlirLocations(self._text)

    def frames(self, operation: Operation) -> Frames:
        """Return the operation's source line, then the lines that it was inlined at."""
        return self._locations.places(operation.location)

    def place(self, operation: Operation) -> Place | None:
        """Return the operation's line in the user's code."""
        return users_place(self.frames(operation))

    def column(self, operation: Operation) -> int | None:
        """Return the operation's column in the user's code, as Triton gives it."""
        place = self.place(operation)
        return next((at.column for at in self.positions(operation) if at.place == place), None)

    def positions(self, operation: Operation) -> tuple[Position, ...]:
        """Return the operation's frames, with their columns."""
        return self._locations.positions(operation.location)

    def variable(self, location: str) -> str | None:
        """Return the Python name in a location, which Triton records from 3.5."""
        return self._locations.name(location)


def parse_type(text: str) -> Type:
    if tensor := _TENSOR.match(text):
        return Type(text, tuple(map(int, tensor[1].split("x")[:-1])), tensor[2])
    return Type(text, (), text)


def _read(text: str, aliases: dict[str, str]) -> list[Operation]:
    """Parse the text into its top-level operations, and add its alias definitions to `aliases`."""
    top = Block()
    regions: list[Region] = [[top]]  # those that are open, outermost first
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if not line or line.startswith("//"):
            continue
        if line[0] in "#!":
            name, _, definition = line.partition(" = ")
            aliases[name] = definition
            continue
        if line[0] == "^":
            block = Block(re.split(r"[(:]", line, maxsplit=1)[0], _arguments(_blank_strings(line)))
            is_entry = not regions[-1][0].label and not regions[-1][0].operations
            regions[-1][0 if is_entry else len(regions[-1]) :] = [block]
            continue
        if line[0] == "}":
            if len(regions) == 1:
                raise MlirError(f"line {number} closes a region that is not open")
            regions.pop()
        operation, rest = _operation_of(line, number, regions[-1][-1].operations)
        if line.endswith("{"):
            if len(regions) > _MAX_DEPTH:
                raise MlirError(f"line {number} is nested in more than {_MAX_DEPTH} regions")
            operation.regions.append([Block(arguments=_arguments(_blank_strings(rest)))])
            regions.append(operation.regions[-1])
    if len(regions) > 1:
        raise MlirError("the text ends inside a region")
    return top.operations


def _operation_of(line: str, number: int, block: list[Operation]) -> tuple[Operation, str]:
    """The operation that a line begins or continues, and what the line adds to its text."""
    head = _HEAD.match(line)
    if head and ("." in head[2] or head[2] == "module"):
        rest = line[head.end() :]
        block.append(Operation(head[2], _results(head[1] or ""), _uses(rest), "", number))
    elif block and (line[0] == "}" or line.endswith("{")):  # `} else {`, or a region with a name: `default {`
        rest = line.removeprefix("}").removeprefix(")")
    else:
        raise MlirError(f"line {number} is no operation")
    operation = block[-1]
    if line.endswith("{"):
        rest = rest[:-1].removesuffix("(")
    elif line.endswith(")") and (at := _blank_strings(rest).rfind(" loc(")) >= 0:
        rest, operation.location = rest[:at], rest[at + 1 :]
    if len(operation.regions) < _MAX_DEPTH:
        operation.text = (operation.text + rest).strip()
    return operation, rest


def _results(text: str) -> list[str]:
    """Return the names that an operation's results are used by: `%x:2` gives `%x#0` and `%x#1`."""
    names: list[str] = []
    for name, count in _RESULT.findall(text):
        if len(names) + int(count or 1) > _MAX_RESULTS:
            raise MlirError(f"an operation has more than {_MAX_RESULTS} results")
        names += [f"{name}#{index}" for index in range(int(count))] if count else [name]
    return names


def _uses(text: str) -> list[str]:
    """Return the names of the values that the text uses, without those that it defines."""
    return [name for name, defines in _VALUE.findall(_blank_strings(text)) if not defines]


def _arguments(text: str) -> list[Argument]:
    """The values that a line defines for a block: `%x: i32`, or `%x = %start`."""
    values = list(_VALUE.finditer(text))
    ends = [*(value.start() for value in values[1:]), len(text)]
    return [
        Argument(value[1], next(_type_list(text[value.end() : end]), None) if value[2] == ": " else None)
        for value, end in zip(values, ends, strict=False)
        if value[2]
    ]


def _blank_strings(text: str) -> str:
    """The same text with nothing readable inside quotes, where assembly and messages may look like IR."""
    return _STRING.sub(lambda string: '"' * len(string[0]), text) if '"' in text else text


def _outside_brackets(text: str) -> Iterator[re.Match[str]]:
    """Yield the punctuation outside all brackets. That includes opening brackets, and unmatched closing ones."""
    depth = 0
    for mark in _PUNCTUATION.finditer(text):
        if depth <= 0:
            yield mark
        depth += (mark[0][-1] in "([{<") - (mark[0] in ")]}>")


def _types_after(text: str, marks: tuple[str, ...]) -> list[Type]:
    """Return the types listed after the last of these punctuation marks that is outside all brackets."""
    text = " " + _blank_strings(text)
    starts = [mark.end() for mark in _outside_brackets(text) if mark[0] in marks]
    return list(_type_list(text[starts[-1] :].lstrip().removeprefix("("))) if starts else []


def _type_list(text: str) -> Iterator[Type]:
    start = 0
    for mark in _outside_brackets(text + ")"):
        if mark[0] == "<":
            continue
        if item := text[start : mark.start()].strip():  # a keyword may follow the type
            yield parse_type(item[: item.rfind(">") + 1] or item.split()[0])
        if mark[0] != ", ":
            return
        start = mark.end()
