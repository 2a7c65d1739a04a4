"""Makes recorded text safe to print: it must not move a terminal's cursor, set its title or reorder a line."""

import re

# Control characters but tab and newline, marks that reorder text, and the surrogates of undecodable file names.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")


def clean(text: str) -> str:
    """Replaces each unsafe character with U+FFFD."""
    return _UNSAFE.sub("\ufffd", text)


def clean_document(text: str) -> str:
    """Like `clean`, but first removes what carries no information: colour codes, and the CR of CRLF."""
    return clean(COLOUR_CODE.sub("", text).replace("\r\n", "\n"))


def clean_json(encoded: bytes) -> bytes:
    """The same JSON value, with escapes for the unsafe characters that an encoder leaves as they are."""
    return _UNSAFE_IN_JSON.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), encoded)
