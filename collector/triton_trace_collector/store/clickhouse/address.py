"""The URL of `--index`."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from triton_trace_collector.errors import TraceError

_FORM = "clickhouse[s]://[USER@]HOST[:PORT][/DATABASE][?cluster=NAME&ca=FILE]"
_DEFAULT_DATABASE = "triton_trace"
_HTTP_PORTS = {"clickhouse": 8123, "clickhouses": 8443}
_NATIVE_PORTS = (9000, 9440)


@dataclass(frozen=True)
class Address:
    place: str  # for messages, so without the password
    database: str
    cluster: str | None
    client_options: dict[str, Any] = field(repr=False)


def parse_address(url: str) -> Address:
    """Parse `--index`. `chdb:///FOLDER[?database=NAME]` runs ClickHouse inside this one process."""
    malformed = TraceError(f"--index must have the form {_FORM}")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise malformed from None
    options = dict(parse_qsl(parts.query))
    if parts.scheme == "chdb" and parts.path and not parts.netloc and options.keys() <= {"database"}:
        folder = unquote(parts.path)
        database = _checked_name("database", options.get("database", _DEFAULT_DATABASE))
        return Address(folder, database, None, {"interface": "chdb", "path": folder})
    if parts.scheme not in _HTTP_PORTS or not parts.hostname or options.keys() - {"cluster", "ca"}:
        raise malformed
    if port in _NATIVE_PORTS:
        raise TraceError(f"--index names ClickHouse's native port {port}; give its HTTP port, usually 8123 or 8443")
    port = port or _HTTP_PORTS[parts.scheme]
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return Address(
        f"{host}:{port}",
        _checked_name("database", parts.path.strip("/") or _DEFAULT_DATABASE),
        _checked_name("cluster", options["cluster"]) if "cluster" in options else None,
        {
            "host": host,
            "port": port,
            "interface": "https" if parts.scheme == "clickhouses" else "http",
            "username": unquote(parts.username or "") or os.environ.get("CLICKHOUSE_USER", "default"),
            "password": unquote(parts.password or "") or os.environ.get("CLICKHOUSE_PASSWORD", ""),
            "ca_cert": options.get("ca"),
            # A session takes one query at a time.
            "autogenerate_session_id": False,
            "connect_timeout": 5,
        },
    )


def _checked_name(what: str, text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,99}", text):
        raise TraceError(f"the {what} in --index may have letters, digits, _ and -, but is {text[:40]!r}")
    return text
