"""Encodes a command's result or error as JSON, with only the fields that --fields names."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import typer

from triton_trace_collector.base.plain_text import clean_json


@dataclass
class Request:
    """What the running command was asked to print."""

    wanted: bool = False
    fields: Sequence[str] = ()
    is_answered: bool = False


request = Request()


def result(value: Any) -> bytes:
    return _answer(_select(value, request.fields, is_record=True))


def error(kind: str, message: str) -> bytes:
    """Return an error's JSON, or nothing if none was asked for or stdout already holds a result."""
    return _answer({"error": {"type": kind, "message": message}}) if request.wanted and not request.is_answered else b""


def merged(record: msgspec.Struct, **more: Any) -> dict[str, Any]:
    """Return a record's fields by their names in JSON, with further ones."""
    return dict(zip(record.__struct_encode_fields__, msgspec.structs.astuple(record), strict=True), **more)


def check_fields(kind: type[msgspec.Struct]) -> None:
    """Refuse an unknown field before an action runs, since its result would be lost afterwards."""
    from msgspec import inspect

    def check(info: inspect.Type, fields: Sequence[str]) -> None:
        match info:
            case inspect.UnionType(types=[inner, inspect.NoneType()]) | inspect.CollectionType(item_type=inner):
                check(inner, fields)
            case inspect.StructType():
                types = {each.encode_name: each.type for each in info.fields}
                for name, inside in _by_name(fields, types, is_record=True).items():
                    check(types[name], inside)
            case inspect.StrType() | inspect.IntType() | inspect.FloatType() | inspect.BoolType() if fields:
                raise _no_field("a plain value", fields[0])

    check(inspect.type_info(kind), request.fields)


def _answer(value: Any) -> bytes:
    encoded = clean_json(msgspec.json.encode(value))
    request.is_answered = True
    return (msgspec.json.format(encoded, indent=2) if sys.stdout.isatty() else encoded) + b"\n"


def _select(value: Any, fields: Sequence[str], *, is_record: bool = False) -> Any:
    """Keep these fields, of each element in a list. A record has fixed fields, unlike a map such as `options`."""
    if not fields or value is None:
        return value
    if isinstance(value, (list, tuple)):
        return [_select(each, fields, is_record=is_record) for each in value]
    if isinstance(value, msgspec.Struct):
        value, is_record = merged(value), True
    if not isinstance(value, Mapping):
        raise _no_field(f"{value!r:.40}", fields[0])
    chosen = _by_name(fields, value, is_record=is_record)
    return {name: _select(value.get(name), inside) for name, inside in chosen.items()}


def _by_name(fields: Sequence[str], known: Collection[str], *, is_record: bool) -> dict[str, list[str]]:
    """Turn `["id", "error.type"]` into `{"id": [], "error": ["type"]}`. A known name may have a dot of its own."""
    inside: dict[str, list[str]] = {}
    for field in fields:
        name, _, rest = (field, "", "") if field in known else field.partition(".")
        if is_record and name not in known:
            raise typer.BadParameter(f"there is no field {name!r}. Use {', '.join(known)}", param_hint="--fields")
        inside.setdefault(name, []).append(rest)
    return {name: [] if "" in rests else rests for name, rests in inside.items()}


def _no_field(what: str, field: str) -> typer.BadParameter:
    return typer.BadParameter(f"{what} has no field {field!r}", param_hint="--fields")
