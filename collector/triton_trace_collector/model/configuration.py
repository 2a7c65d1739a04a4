"""A compile's constexprs and options, short enough for every row of a list."""

import math
import re
from typing import Any

from triton_trace_collector.model.compiles import Compile, Inputs
from triton_trace_collector.model.reader import Reader

_MAX_CONSTEXPRS = 64
_MAX_TEXT = 100
_NUMBER = re.compile(r"-?\d{1,18}|-?\d+(\.\d+)?e[-+]\d+|-?\d+\.\d+")
_PLAIN_STRING = re.compile(r"'[^'\\]*'")
_WORDS = {"True": True, "False": False, "None": None}
# These follow from the target and the installation.
_OF_THE_TARGET = {
    *("arch", "backend_name", "warp_size", "extern_libs", "max_num_imprecise_acc_default"),
    *("supported_fp8_dtypes", "deprecated_fp8_dot_operand_dtypes", "allowed_dot_input_precisions"),
}
# An option that is off or empty is left out, except for these, which are left out when they are on.
_USUALLY_ON = ("sanitize_overflow", "enable_reflect_ftz")
_ALWAYS_LISTED = ("num_warps", "num_stages", "num_ctas", "waves_per_eu", "enable_fp_fusion")


def constexprs_of(inputs: Inputs) -> dict[str, Any]:
    """Return the constexprs by name, without the arguments that Triton made constants for being 1 or None."""
    constant = (each for each in inputs.arguments if each.value is not None)
    chosen = [each for each in constant if each.declared_constexpr or each.value not in ("1", "None")]
    return {each.name: _value(each.value or "") for each in chosen[:_MAX_CONSTEXPRS]}


def options_of(inputs: Inputs) -> dict[str, Any]:
    """Return the options that tell one config from another. `Inputs.options` has them all."""
    return {name: _storable(value) for name, value in inputs.options.items() if _is_listed(name, value)}


def add_where_missing(reader: Reader, rows: list[Compile]) -> None:
    """Fill in both for the rows that version 0.1 stored, from their inputs."""
    missing = {row.id: row for row in rows if row.hash and not row.options}
    made: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}  # equal inputs are one object
    for compile_id, inputs in (reader.inputs(missing) if missing else {}).items():
        if id(inputs) not in made:
            made[id(inputs)] = constexprs_of(inputs), options_of(inputs)
        missing[compile_id].constexprs, missing[compile_id].options = map(dict, made[id(inputs)])


def _is_listed(name: str, value: object) -> bool:
    if name in _ALWAYS_LISTED:
        return True
    if name in _USUALLY_ON:
        return not value
    return name not in _OF_THE_TARGET and bool(value) and value not in ("none", [1, 1, 1])


def _value(text: str) -> Any:
    """Convert the repr of a number, a boolean, None or a plain string to that value. Any other stays text."""
    if text in _WORDS:
        return _WORDS[text]
    if _NUMBER.fullmatch(text):
        return _storable(int(text) if text.lstrip("-").isdecimal() else float(text))
    return _storable(text[1:-1] if _PLAIN_STRING.fullmatch(text) else text)


def _storable(value: Any) -> Any:
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = str(value)
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…"
