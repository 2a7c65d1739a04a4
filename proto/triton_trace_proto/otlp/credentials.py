"""Checks the credentials that go with a request, and keeps them out of messages."""

import base64
import contextlib
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, unquote_plus, urlsplit

from triton_trace_proto.otlp.failures import SendError

_is_header_name = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII).fullmatch
_SHORTEST_SECRET = 4  # hiding every "1" would make a message unreadable
_QUOTED_CHARACTERS = 200


def check_headers(headers: Mapping[str, str]) -> None:
    """Raise SendError for a malformed header, before a library can quote its secret value in an error."""
    if not all(_is_header_name(name) and value.isascii() and value.isprintable() for name, value in headers.items()):
        raise SendError("OTEL_EXPORTER_OTLP_HEADERS must have the form name=value,name=value, in ASCII")


class Redactor:
    """Removes a request's credentials from error texts, in which servers and libraries may repeat them."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        query = urlsplit(url).query
        secrets = {query, *(pair.partition("=")[2] or pair for pair in query.split("&"))}
        secrets |= {decode(secret) for secret in secrets for decode in (unquote, unquote_plus)}
        for value in headers.values():
            scheme, _, token = value.partition(" ")
            secrets |= {value, token}
            if scheme == "Basic":
                with contextlib.suppress(ValueError):
                    secrets.update(base64.b64decode(token).decode().split(":", 1))
        secrets |= {quote(secret, safe="", errors="replace") for secret in secrets}
        self._secrets = sorted((each for each in secrets if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)

    def quote(self, text: str) -> str:
        """Shorten a server's or a library's text to one printable line, with the credentials removed."""
        for secret in self._secrets:
            text = text.replace(secret, "…")
        printable = "".join(c if c.isprintable() else " " for c in text[: 10 * _QUOTED_CHARACTERS])
        return " ".join(printable.split())[:_QUOTED_CHARACTERS]
