"""Parse the durations and sizes that users type, in settings and in flags. Standard library only.

Each error completes the sentence "<the setting> …".
"""

import math
import re
from collections.abc import Mapping

_DAY = 86400.0
_SECONDS = {
    spelling: factor
    for spellings, factor in {
        "us µs μs": 1e-6,
        "ms": 1e-3,
        "s sec secs second seconds": 1.0,
        "m min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": _DAY,
        "w week weeks": 7 * _DAY,
        "y year years": 365 * _DAY,
    }.items()
    for spelling in spellings.split()
}
_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    f"{letter}{suffix}": base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in {"": 1024, "i": 1024, "ib": 1024, "b": 1000}.items()
}
_QUANTITY = r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?) *([a-zA-Zµμ]*)"  # enable() would compile it unused
_LARGEST_SECONDS = 1000 * 365 * _DAY  # in microseconds, it still fits a 64-bit integer


def seconds(text: str, *, needs_unit: bool = False, is_long: bool = False) -> float:
    """Parse a duration such as `5s` into seconds. With `is_long`, `m` is refused, since it could mean months."""
    example = f"a time {'with its unit, ' if needs_unit else ''}such as {'12h or 7d' if is_long else '5s or 500ms'}"
    number, unit = _number_and_unit(text, example)
    if unit in ("M", "Ms") or (is_long and unit == "m"):
        raise ValueError(
            f"is {text!r}, which is ambiguous: write {number:g}min for minutes, or {number * 30:g}d for months"
        )
    if unit.lower() in ("mo", "mon", "month", "months"):
        raise ValueError(f"is {text!r}, but months differ in length: write days, such as {number * 30:g}d")
    return min(_apply_unit(text, number, unit, _SECONDS, needs_unit, example), _LARGEST_SECONDS)


def size(text: str, *, needs_unit: bool = False) -> int:
    """Parse a size such as `2GB` into bytes. KB and MB are powers of 1000; KiB, MiB, K and M are powers of 1024."""
    example = "a size with its unit, such as 20GB" if needs_unit else "a size such as 2GB or 512MiB"
    number, unit = _number_and_unit(text, example)
    if unit in ("Kb", "Mb", "Gb", "Tb"):
        raise ValueError(f"is {text!r}, which is ambiguous, since b can mean bits: write {number:g}{unit.upper()}")
    return round(_apply_unit(text, number, unit, _BYTES, needs_unit, example))


def _number_and_unit(text: str, example: str) -> tuple[float, str]:
    if match := re.fullmatch(_QUANTITY, text.strip()):
        return float(match[1]), match[2]
    raise ValueError(f"is {text!r}, but must be {example}")


def _apply_unit(
    text: str, number: float, unit: str, factors: Mapping[str, float], needs_unit: bool, example: str
) -> float:
    factor = factors.get(unit.lower()) if unit or needs_unit else 1
    if factor is None or not math.isfinite(number * factor):
        raise ValueError(f"is {text!r}, but must be {example}")
    return number * factor
