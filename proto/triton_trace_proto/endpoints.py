"""Parses the addresses of collectors and other OTLP backends, alike for jobs, readers and `--forward`.

This is imported inside the job. `urllib.parse` is slow to import, and most jobs have no endpoint, so it comes late.
"""

import os

_OTLP_HTTP_PORT = 4318
TRACES_PATH = "/v1/traces"


class TlsFiles:
    def __init__(self, certificate: str | None, client_certificate: str | None, client_key: str | None) -> None:
        self.certificate = certificate  # of the authority to trust
        self.client_certificate = client_certificate
        self.client_key = client_key

    @classmethod
    def from_environment(cls) -> "TlsFiles":
        files = map(otel_variable, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"))
        return cls(*(file and os.path.abspath(os.path.expanduser(file)) for file in files))


def otel_is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def otel_variable(name: str) -> str | None:
    """Read OTEL_EXPORTER_OTLP_TRACES_<name>, or else OTEL_EXPORTER_OTLP_<name>."""
    specific, general = (os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}{name}", "").strip() for signal in ("TRACES_", ""))
    return specific or general or None


def otel_pairs(text: str) -> dict[str, str]:
    """Parse one of OpenTelemetry's `key=value,key=value` lists, which are percent-encoded."""
    from urllib.parse import unquote

    split = (item.partition("=") for item in text.split(","))
    return {unquote(key.strip()): unquote(value.strip()) for key, equals, value in split if equals and key.strip()}


def otel_headers() -> dict[str, str]:
    return {name.lower(): value for name, value in otel_pairs(otel_variable("HEADERS") or "").items()}


def base_url(text: str) -> str:
    """Validate and normalize a collector's address. A bare host gets http and the OTLP port.

    A ValueError completes the sentence "<the setting> …".
    """
    from urllib.parse import urlsplit

    value = text.strip()
    bare = "://" not in value
    problem = "must look like http://host:4318"
    if "@" in value or "?" in value:  # the value is not repeated: it may hold a password or a key
        raise ValueError(f"{problem}, without a user name or a query; put the credential in TRITON_TRACE_TOKEN")
    if not is_address(address := "http://" + value if bare else value) or len(value.split()) != 1:
        raise ValueError(f"is {without_secrets(text)!r}, but {problem}")
    url = urlsplit(address)
    port = f":{_OTLP_HTTP_PORT}" if url.port is None and bare else ""
    return f"{url.scheme}://{url.netloc.lower()}{port}{url.path.rstrip('/').removesuffix(TRACES_PATH)}"


def traces_url(base: str) -> str:
    """Return the URL at which a backend with this base address accepts spans over HTTP."""
    address, mark, query = base.partition("#")[0].partition("?")
    return address.rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH + mark + query


def is_address(url: str) -> bool:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    import ipaddress

    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def split_password(url: str) -> tuple[str, dict[str, str]]:
    """Split a URL into one without `user:password@`, and the Basic authorization header for them."""
    from base64 import b64encode
    from urllib.parse import unquote_to_bytes, urlsplit

    parts = urlsplit(url)
    user, at, host = parts.netloc.rpartition("@")
    if not at:
        return url, {}
    credential = b64encode(unquote_to_bytes(user)).decode()
    return parts._replace(netloc=host).geturl(), {"authorization": f"Basic {credential}"}


def without_secrets(url: str) -> str:
    """Remove the user, password, query and fragment from a URL, which need not be valid."""
    scheme, separator, rest = url.partition("#")[0].partition("?")[0].rpartition("://")
    authority, slash, path = rest.partition("/")
    return scheme + separator + authority.rpartition("@")[2] + slash + path
