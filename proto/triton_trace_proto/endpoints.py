"""A collector's address, which jobs and readers must understand alike. It is read inside the job."""

_OTLP_HTTP_PORT = 4318


def base_url(text: str) -> str:
    """A bare host gets http and the OTLP port. A ValueError completes the sentence "<the setting> …"."""
    from urllib.parse import urlsplit  # slow to import, and most jobs have no endpoint

    value = text.strip()
    bare = "://" not in value
    problem = "must look like http://host:4318"
    if "@" in value:  # the value is not repeated: it holds a password
        raise ValueError(f"{problem}, without a user name; put the credential in TRITON_TRACE_TOKEN")
    try:
        url = urlsplit("http://" + value if bare else value)
        port = f":{_OTLP_HTTP_PORT}" if url.port is None and bare else ""
    except ValueError:
        raise ValueError(f"is {text!r}, but {problem}") from None
    if url.scheme not in ("http", "https") or not url.hostname or url.query or len(value.split()) != 1:
        raise ValueError(f"is {text!r}, but {problem}")
    return f"{url.scheme}://{url.netloc.lower()}{port}{url.path.rstrip('/').removesuffix('/v1/traces')}"
