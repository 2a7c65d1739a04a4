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
    """The HTTP and gRPC libraries would quote a bad header in their errors."""
    if not all(_is_header_name(name) and value.isascii() and value.isprintable() for name, value in headers.items()):
        raise SendError("OTEL_EXPORTER_OTLP_HEADERS must have the form name=value,name=value, in ASCII")


class Redactor:
    """Servers and libraries repeat the address and the headers of a request in their errors."""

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
        """Someone else's text as one short line, without the credentials."""
        for secret in self._secrets:
            text = text.replace(secret, "…")
        printable = "".join(c if c.isprintable() else " " for c in text[: 10 * _QUOTED_CHARACTERS])
        return " ".join(printable.split())[:_QUOTED_CHARACTERS]
