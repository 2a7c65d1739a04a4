"""Parses the query string of Jaeger's `GET /api/traces`."""

import re

import msgspec
from starlette.datastructures import QueryParams

from triton_trace_collector.base import clock
from triton_trace_collector.errors import TraceError
from triton_trace_collector.store.reading.search import TraceSearch

DEFAULT_LIMIT = 100
_LOOKBACK_US = 48 * 3600 * 10**6  # Jaeger's, for a search with no start
_UNIT_US = {"ns": 1e-3, "us": 1, "µs": 1, "μs": 1, "ms": 1e3, "s": 1e6, "m": 60e6, "h": 3600e6}
_DURATION_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)")
_MAX_US = 2**62


def parse_trace_id(text: str) -> str:
    """Return a trace id as 32 hex digits. Jaeger leaves out leading zeros."""
    if not re.fullmatch(r"[0-9a-fA-F]{1,32}", text):
        raise TraceError(f"{text[:40]!r} is not a trace id, which has up to 32 hex digits")
    return text.lower().rjust(32, "0")


def required_service(query: QueryParams) -> str:
    if not (service := query.get("service")):
        raise TraceError("parameter 'service' is required; /api/services lists them")
    return service


def parse_search(query: QueryParams) -> TraceSearch:
    now_us = clock.now_us()
    shortest, longest = _duration_us(query, "minDuration"), _duration_us(query, "maxDuration")
    if shortest and longest and longest < shortest:
        raise TraceError("'maxDuration' should be greater than 'minDuration'")
    return TraceSearch(
        service=required_service(query),
        operation=query.get("operation") or None,
        tags=_tags(query),
        since_us=_integer(query, "start", now_us - _LOOKBACK_US),
        until_us=_integer(query, "end", now_us),
        min_duration_us=shortest,
        max_duration_us=longest,
        limit=_integer(query, "limit", DEFAULT_LIMIT) or DEFAULT_LIMIT,
    )


def _integer(query: QueryParams, name: str, default: int) -> int:
    if not (text := query.get(name)):
        return default
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise TraceError(f"'{name}' must be a whole number that is not negative, not {text[:40]!r}")
    return min(int(text), _MAX_US)


def _duration_us(query: QueryParams, name: str) -> int | None:
    """Parse a parameter in Go's duration syntax, such as 1m30s. Return None if it is absent or zero."""
    text = query.get(name, "")
    if text in ("", "0"):
        return None
    if _DURATION_PART.sub("", text):
        raise TraceError(f"'{name}' must be a duration such as 250us, 1.5s or 1m30s, not {text[:40]!r}")
    total_us = sum(float(number) * _UNIT_US[unit] for number, unit in _DURATION_PART.findall(text))
    return min(round(total_us), _MAX_US) or None


def _tags(query: QueryParams) -> dict[str, str]:
    tags = {}
    for pair in query.getlist("tag"):
        key, colon, value = pair.partition(":")
        if not colon:
            raise TraceError(f"'tag' must be key:value, not {pair[:40]!r}")
        tags[key] = value
    for text in filter(None, query.getlist("tags")):
        try:
            tags |= msgspec.json.decode(text, type=dict[str, str])
        except msgspec.DecodeError as error:
            raise TraceError(f"'tags' must be a JSON object of strings: {error}") from None
    return tags
