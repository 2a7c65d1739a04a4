"""Prints a command's result or error as JSON, with only the fields that --fields names."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import typer

from triton_trace_collector.base.plain_text import clean_json

_Tree = dict[str, "_Tree"]  # field names, each with those chosen inside it; empty means all


@dataclass
class Request:
    """What the running command was asked to print."""

    wanted: bool = False
    fields: Sequence[str] = ()
    is_printed: bool = False


request = Request()


def print_result(value: Any) -> None:
    _print(_select(value, _tree(request.fields), is_record=True))


def merged(record: msgspec.Struct, **more: Any) -> dict[str, Any]:
    """Return a record's fields by their names in JSON, with further ones."""
    return dict(zip(record.__struct_encode_fields__, msgspec.structs.astuple(record), strict=True), **more)


def print_error(kind: str, message: str) -> None:
    """Print an error if JSON was asked for, unless stdout already holds a result."""
    if request.wanted and not request.is_printed:
        _print({"error": {"type": kind, "message": message}})


def _print(value: Any) -> None:
    encoded = clean_json(msgspec.json.encode(value))
    request.is_printed = True
    sys.stdout.flush()
    sys.stdout.buffer.write((msgspec.json.format(encoded, indent=2) if sys.stdout.isatty() else encoded) + b"\n")
    sys.stdout.buffer.flush()


def _tree(fields: Sequence[str]) -> _Tree:
    """Turn `["id", "error.type"]` into `{"id": {}, "error": {"type": {}}}`."""
    inner: dict[str, list[str]] = {}
    for field in fields:
        name, _, rest = field.partition(".")
        inner.setdefault(name, []).append(rest)
    return {name: {} if "" in rests else _tree(rests) for name, rests in inner.items()}


def _select(value: Any, tree: _Tree, *, is_record: bool = False) -> Any:
    """Keep the chosen fields, of each element in a list. A record has fixed fields, unlike a map such as `options`."""
    if not tree or value is None:
        return value
    if isinstance(value, (list, tuple)):
        return [_select(each, tree, is_record=is_record) for each in value]
    if isinstance(value, msgspec.Struct):
        value, is_record = merged(value), True
    if not isinstance(value, Mapping):
        raise typer.BadParameter(f"{value!r:.40} has no field {next(iter(tree))!r}", param_hint="--fields")
    if is_record and (unknown := [name for name in tree if name not in value]):
        raise typer.BadParameter(f"there is no field {unknown[0]!r}. Use {', '.join(value)}", param_hint="--fields")
    return {name: _select(value.get(name), inner) for name, inner in tree.items()}
