"""The limits on labels. A filter shortens its text as the job does, so that a long label is still found."""

import contextlib

MAX_LABELS = 16
_MAX_NAME = 64
_MAX_VALUE = 256
_DIGEST_DIGITS = 12


def no_label(**_: object) -> contextlib.AbstractContextManager[None]:
    """Stands in for `label` in code that Dynamo traces. It is here because Dynamo skips the tracer's package."""
    return contextlib.nullcontext()


def name_text(name: str) -> str:
    """Returns a name as it is stored. It has no `=`, which ends it in `NAME=VALUE`."""
    return _shortened(name.replace("=", "_"), _MAX_NAME)


def value_text(value: str) -> str:
    """Returns a value as it is stored. One that is too long ends in a digest, so that it stays distinct."""
    return _shortened(value, _MAX_VALUE)


def _shortened(text: str, most: int) -> str:
    text = text.strip()
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    if len(text) <= most:
        return text
    import hashlib

    return f"{text[: most - _DIGEST_DIGITS - 1]}…{hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_DIGITS]}"
