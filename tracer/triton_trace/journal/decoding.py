"""Turns the JSON object of a stored record back into its type."""

from collections.abc import Callable, Mapping
from typing import Any

from triton_trace.journal import Span, gpu_records, records

_TYPES: dict[str, Callable[..., records.Record]] = {
    each.TYPE: each
    for each in (
        records.Process,
        records.Spans,
        records.KernelUsed,
        records.CompileBegin,
        records.CompileFacts,
        records.StageBegin,
        records.StageOutput,
        records.InlinePass,
        records.CompileEnd,
        gpu_records.GpuFault,
        gpu_records.GpuHang,
    )
}
_NESTED_FIELDS: dict[str, Callable[[Any], object]] = {
    "settings": lambda fields: records.Limits(**fields),
    "origin": lambda fields: records.PythonOrigin(**fields),
    "recipe": lambda fields: records.RecipeInputs(**fields),
    "spans": lambda rows: [Span(*row) for row in rows],
}


def from_fields(fields: Mapping[str, Any]) -> records.Record | None:
    """Returns the record that a JSON object stores, or None if its type was added by a later release."""
    if fields["type"] not in _TYPES:
        return None
    nested = {name: decode(fields[name]) for name, decode in _NESTED_FIELDS.items() if name in fields}
    return _TYPES[fields["type"]](**{**fields, **nested})
