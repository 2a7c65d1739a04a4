"""Writes the arguments of Triton's ASTSource for a recorded compile: its signature, constexprs and attributes."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from triton_trace_collector.analysis.recompiles.arguments import parameter
from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.bundle.script.functions import Functions
from triton_trace_collector.bundle.script.launching import nested
from triton_trace_collector.bundle.script.values import GLUON, Code, UnrepeatableError, literal
from triton_trace_collector.model.compiles import Argument
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import rebuilding

Path = tuple[int, ...]  # Triton's: the parameter's index, then those within its tuples


class SourceArguments(NamedTuple):
    """The class of a compile's source and its arguments, as values for `literal`."""

    source_class: str
    signature: dict[str, Any]
    constexprs: dict[str | Path, Code]
    attributes: dict[Path, list[list[Any]]]


def source_arguments(
    functions: Functions, arguments: list[Argument], recorded: Attributes, replaced: Mapping[str, Code] | None = None
) -> SourceArguments:
    """`replaced` gives new values to constexprs, by name."""
    fields = recorded.json(rebuilding.TUPLE_FIELDS, dict[str, list[str]])
    if fields is None and any("[" in argument.name for argument in arguments) and functions.reads_fields():
        raise UnrepeatableError("the names of a tuple's fields were not recorded")
    types = nested({argument.name: () if argument.type == "()" else argument.type for argument in arguments})
    order, paths = list(types), argument_paths(arguments)
    described = recorded.json(rebuilding.STAND_INS, dict[str, str]) or {}
    constexprs: dict[str | Path, Code] = {}
    for argument in arguments:
        if argument.value is not None:
            path = paths[argument.name]
            text = described.get(".".join(map(str, path)), argument.value)
            constexprs[order[path[0]] if len(path) == 1 else path] = (replaced or {}).get(
                argument.name
            ) or functions.value(text)
    return SourceArguments(
        f"{GLUON}._runtime.GluonASTSource" if recorded.text(names.FRONTEND) == "gluon" else "triton.compiler.ASTSource",
        {name: _with_fields(name, kind, fields or {}, functions) for name, kind in types.items()},
        constexprs,
        {paths[each.name]: [list(pair) for pair in each.attributes.items()] for each in arguments if each.attributes},
    )


def argument_paths(arguments: list[Argument]) -> dict[str, Path]:
    places = {name: place for place, name in enumerate(dict.fromkeys(parameter(each.name) for each in arguments))}
    return {
        each.name: (places[parameter(each.name)], *map(int, re.findall(r"\[(\d{1,9})\]", each.name)))
        for each in arguments
    }


def _with_fields(name: str, kind: Any, fields: dict[str, list[str]], functions: Functions) -> Any:
    """Return an argument's type, with a named tuple for each tuple that was one."""
    if not isinstance(kind, tuple):
        return kind
    elements = tuple(_with_fields(f"{name}[{index}]", each, fields, functions) for index, each in enumerate(kind))
    if not fields.get(name):
        return elements
    named_tuple = functions.value(f"Tuple({fields[name][0]!r}, {fields[name][1:]!r})")
    return Code(f"{named_tuple}(*{literal(elements)})")
