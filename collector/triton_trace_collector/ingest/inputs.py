"""Read a compile's `Inputs` from its span's attributes."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from triton_trace_collector.base.attributes import Attributes, from_json, keys_of
from triton_trace_collector.model.cache import CacheEntry, CacheEvent, Override, OverrideEvent
from triton_trace_collector.model.compiles import Inputs
from triton_trace_collector.model.configuration import constexprs_of, options_of
from triton_trace_collector.store.otlp import wire
from triton_trace_proto.names import compiles as names

# Every rank sends the same values for these keys, so they are decoded once and cached.
_SHARED_KEYS = (names.OPTION_PREFIX, names.ENV_PREFIX, *keys_of(Inputs))


def encoded_inputs(pairs: Iterable[bytes], known: Attributes, build: str | None) -> bytes:
    """Return the `Inputs` as JSON. `pairs` are the span's encoded attributes, and `known` the same ones decoded."""
    shared = _shared_inputs[tuple(filter(_is_shared, pairs))]
    return msgspec.json.encode(
        msgspec.structs.replace(shared, triton_build=build, cache_dir=known.text(names.CACHE_DIR))
    )


def configuration(pairs: Iterable[bytes]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the constexprs and options for a compile's row, from its span's encoded attributes."""
    return _configurations[tuple(filter(_is_shared, pairs))]


def _read_configuration(pairs: tuple[bytes, ...]) -> tuple[dict[str, Any], dict[str, Any]]:
    inputs = _shared_inputs[pairs]
    return constexprs_of(inputs), options_of(inputs)


def cache_events(compile_id: str, known: Attributes) -> Iterator[CacheEvent]:
    """Yield the events that list a compile for the report, unless it was an ordinary hit or miss."""
    entry, override = known.json(names.CACHE_ENTRY, CacheEntry), known.json(names.OVERRIDE, Override)
    if entry is None:
        return
    if known.get(names.CACHE) == "hit":
        is_ordinary = entry.state == "found" and names.SOURCE_UNKEYED not in known
    else:
        is_ordinary = entry.state in ("absent", "unfinished") and not entry.manager
    if override or not is_ordinary:
        yield CacheEvent(compile_id=compile_id, hash=known.text(names.HASH))
    if override and override.state == "applied":
        yield OverrideEvent(compile_id=compile_id, hash=known.text(names.HASH))


def inputs_of(known: Attributes) -> Inputs:
    """Return the inputs that a span's attributes hold, which lack the cache's folder and Triton's build."""
    return Inputs(
        options={name: _option_value(value) for name, value in known.with_prefix(names.OPTION_PREFIX).items()},
        environment={name: value for name, value in known.with_prefix(names.ENV_PREFIX).items() if type(value) is str},
        **known.fields_of(Inputs),
    )


def _option_value(value: Any) -> Any:
    """Decode an option that is a list or a dict, which the span holds as JSON text."""
    if type(value) is str and value.startswith(("[", "{")):
        decoded = from_json(value, object)
        return value if decoded is None else decoded
    return value


_is_shared = wire.Memo[bytes, bool](lambda raw: wire.decode_pair(raw)[0].startswith(_SHARED_KEYS), len).__getitem__
_shared_inputs = wire.Memo[tuple[bytes, ...], Inputs](
    lambda pairs: inputs_of(wire.attributes_of(pairs)), lambda pairs: sum(map(len, pairs))
)
_configurations = wire.Memo(_read_configuration, lambda pairs: sum(map(len, pairs)))
