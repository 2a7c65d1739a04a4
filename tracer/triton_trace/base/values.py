"""Parses the values of settings. Each error message completes the sentence "<the setting> …"."""

import os

_ON = ("1", "true", "yes", "on", "y", "t")
_OFF = ("0", "false", "no", "off", "n", "f")


def switch(text: str) -> bool:
    """Parses an on/off value, such as 1, true or no."""
    word = text.strip().lower()
    if word not in _ON + _OFF:
        raise ValueError(f"is {text!r}, but must be 1 or 0 (or true, false, yes, no, on, off)")
    return word in _ON


def choice(text: str, *words: str) -> str:
    """Parses one of `words`. Any spelling of on means the first word, and any spelling of off means `off`."""
    word = text.strip().lower()
    meant = words[0] if word in _ON else "off" if word in _OFF else word
    return meant if meant in words else one_of(text, *words)


def one_of(text: str, *words: str) -> str:
    """Parses one of `words`, where on and off would have no clear meaning."""
    word = text.strip().lower()
    if word not in words:
        raise ValueError(f"is {text!r}, but must be {', '.join(words[:-1])} or {words[-1]}")
    return word


def count(text: str) -> int:
    """Parses a whole number from 1 on."""
    if not (text.strip().isascii() and text.strip().isdigit() and len(text) < 10 and int(text)):
        raise ValueError(f"is {text!r}, but must be a whole number, 1 or more")
    return int(text)


def path(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text))


def globs(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def token(text: str) -> str:
    value = text.strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("must hold printable ASCII characters only")
    return value
