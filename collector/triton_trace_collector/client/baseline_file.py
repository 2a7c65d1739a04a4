"""Writes and reads a baseline: a job's summary as JSON that a repository can commit.

Two runs of the same source give the same bytes, in any folder. Each load, loop, dot and Python line has a line of its
own, so that a change of the file can be reviewed.
"""

import functools
import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from triton_trace_collector.analysis.compare.code import with_files
from triton_trace_collector.client.checkouts import RepositoryPaths
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.baseline import JobSummary, VariantSummary

_FORMAT_KEY = "triton_trace_baseline"
_FORMAT = 1
_MAX_BYTES = 256 << 20
_MAX_DIGITS = 100  # a much longer number does not fit a float
# Ids, times, places in the IR and the SASS, which ptxas does not always repeat.
_UNSTABLE_FIELDS = {"observed", "evidence", "column", "sass"}
_ONE_LINE_EACH = {"arguments", "functions", "accesses", "loops", "dots", "conversions", "instructions", "lines"}
_CONFLICT = re.compile(rb"^<{7} ", re.MULTILINE)
_WRITE_AGAIN = "write it again with `triton-trace baseline`"


def encode(summary: JobSummary) -> bytes:
    variants = with_files(summary, RepositoryPaths().relative).variants
    document = {_FORMAT_KEY: _FORMAT, "variants": [_stable_fields(each) for each in variants]}
    return (_layout(document) + "\n").encode()


def read(path: Path, name: str) -> JobSummary:
    """Read a baseline. `name` is how the user spelled its path. Raises TraceError."""
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES)
    try:
        document = json.loads(content, parse_int=_integer)
    except (ValueError, RecursionError) as error:
        raise TraceError(_why_unreadable(name, content, error)) from None
    if not isinstance(document, dict) or _FORMAT_KEY not in document:
        raise TraceError(f"{name} is JSON, but no baseline; `triton-trace baseline JOB --output FILE` writes one")
    if document[_FORMAT_KEY] != _FORMAT:
        raise TraceError(
            f"{name} is a baseline of format {document[_FORMAT_KEY]!r:.20}, but this release reads format {_FORMAT}; "
            f"upgrade triton-trace, or {_WRITE_AGAIN}"
        )
    try:
        variants = msgspec.convert(document.get("variants"), list[VariantSummary])
        msgspec.json.encode(variants)  # JSON's escapes can spell text that is no Unicode
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise TraceError(f"the baseline {name} is damaged ({error!s:.200}); {_WRITE_AGAIN}") from None
    return JobSummary(job=name, variants=[replace(each, observed=None) for each in variants])


def _integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise ValueError(f"a number has {len(digits)} digits")
    return int(digits)


def _why_unreadable(name: str, content: bytes, error: Exception) -> str:
    if not content.strip():
        return f"{name} is empty; {_WRITE_AGAIN}"
    if _FORMAT_KEY.encode() not in content:
        return f"{name} is no baseline; give a job, a trace folder, or a file that `triton-trace baseline` wrote"
    if _CONFLICT.search(content):
        return f"the baseline {name} has the markers of a merge conflict; {_WRITE_AGAIN}"
    return f"the baseline {name} is damaged ({error!s:.200}); {_WRITE_AGAIN}"


@functools.cache  # msgspec evaluates a type's annotations at each call
def _fields_of(kind: type[msgspec.Struct]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(kind)


def _stable_fields(value: Any) -> Any:
    """Return a record as plain data, without the fields that vary between runs or have their default value."""
    if isinstance(value, msgspec.Struct):
        return {
            field.encode_name: _stable_fields(each)
            for field in _fields_of(type(value))
            if field.name not in _UNSTABLE_FIELDS and not _is_default(field, each := getattr(value, field.name))
        }
    return list(map(_stable_fields, value)) if isinstance(value, list | tuple) else msgspec.to_builtins(value)


def _is_default(field: msgspec.structs.FieldInfo, value: Any) -> bool:
    if field.name == "format":  # Its default changes with the release that reads the file.
        return False
    return bool(value == (field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()))


def _layout(value: Any, key: str = "", indent: str = "") -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value and key != "options":
        lines = [f"{inner}{json.dumps(name)}: {_layout(each, name, inner)}" for name, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and key in ("variants", *_ONE_LINE_EACH):
        lines = [inner + (_layout(each, "", inner) if key == "variants" else json.dumps(each)) for each in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value)
