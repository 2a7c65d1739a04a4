"""Reads settings as people type them. Each error completes the sentence "<the setting> …"."""

from __future__ import annotations

import os

_SECONDS = {
    "": 1.0,
    "ms": 1e-3,
    "s": 1.0,
    "sec": 1.0,
    "second": 1.0,
    "m": 60.0,
    "min": 60.0,
    "minute": 60.0,
    "h": 3600.0,
}
_BYTES = {"": 1, "b": 1, "byte": 1}
for _power, _letter in enumerate("kmgt", 1):
    _BYTES |= {_letter: 1024**_power, f"{_letter}i": 1024**_power, f"{_letter}ib": 1024**_power}
    _BYTES[f"{_letter}b"] = 1000**_power
_ON = ("1", "true", "yes", "on", "y", "t")
_OFF = ("0", "false", "no", "off", "n", "f")


def switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in _ON + _OFF:
        raise ValueError(f"is {text!r}, but must be 1 or 0 (or true, false, yes, no, on, off)")
    return word in _ON


def choice(text: str, *words: str) -> str:
    """One of `words`. "On" in any spelling means the first, and "off" in any spelling means off."""
    word = text.strip().lower()
    word = words[0] if word in _ON else "off" if word in _OFF else word
    if word not in words:
        raise ValueError(f"is {text!r}, but must be {', '.join(words[:-1])} or {words[-1]}")
    return word


def seconds(text: str) -> float:
    return _quantity(text, _SECONDS, "a time such as 5s or 500ms")


def size(text: str) -> int:
    return int(_quantity(text, _BYTES, "a size such as 2GB or 512MiB"))


def path(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text))


def globs(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def token(text: str) -> str:
    value = text.strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("must hold printable ASCII characters only")
    return value


def pairs(text: str) -> dict[str, str]:
    """OpenTelemetry's `key=value,key=value` lists, whose values are percent-encoded."""
    from urllib.parse import unquote

    split = (item.partition("=") for item in text.split(","))
    return {unquote(key.strip()): unquote(value.strip()) for key, equals, value in split if equals and key.strip()}


def _quantity(text: str, units: dict[str, float] | dict[str, int], example: str) -> float:
    value = text.strip().lower()
    number = value.rstrip("abcdefghijklmnopqrstuvwxyz")
    unit = value[len(number) :]
    try:
        result = float(number) * units[unit if unit in units else unit.removesuffix("s")]
    except (ValueError, KeyError):
        result = -1
    if not 0 <= result < float("inf"):
        raise ValueError(f"is {text!r}, but must be {example}")
    return result
