"""What went into a compile, from its span's attributes."""

from collections.abc import Iterable
from typing import Any

import msgspec

from triton_trace_collector.model.compiles import Argument, Inputs, SourceFunction
from triton_trace_collector.store import wire
from triton_trace_collector.store.attributes import Attributes, from_json
from triton_trace_proto.names import compiles as names

# The attributes that every rank has alike, so that they are read once.
_SHARED = (
    *(names.ARGUMENTS, names.OPTION_PREFIX, names.ENV_PREFIX, names.ENV_KEYED, names.SOURCE_FUNCTIONS),
    *(names.SOURCE_GLOBALS, names.SOURCE_FIRST_LINE, names.TOOLCHAIN, names.CACHE_FORCED),
)


def encoded_inputs(pairs: Iterable[bytes], known: Attributes, build: str | None) -> bytes:
    shared = _shared_inputs[tuple(filter(_is_shared, pairs))]
    return msgspec.json.encode(
        msgspec.structs.replace(shared, triton_build=build, cache_dir=known.text(names.CACHE_DIR))
    )


def _read(pairs: tuple[bytes, ...]) -> Inputs:
    known = wire.attributes_of(pairs)
    return Inputs(
        arguments=known.json(names.ARGUMENTS, list[Argument]) or [],
        options={name: _option(value) for name, value in known.under(names.OPTION_PREFIX).items()},
        environment={name: value for name, value in known.under(names.ENV_PREFIX).items() if type(value) is str},
        cache_variables=known.array(names.ENV_KEYED, str),
        functions=known.json(names.SOURCE_FUNCTIONS, list[SourceFunction]) or [],
        globals=known.json(names.SOURCE_GLOBALS, dict[str, str]) or {},
        first_line=known.count(names.SOURCE_FIRST_LINE),
        toolchain=known.text(names.TOOLCHAIN),
        cache_forced=known.flag(names.CACHE_FORCED),
    )


def _option(value: Any) -> Any:
    if type(value) is str and value.startswith(("[", "{")):
        decoded = from_json(value, object)
        return value if decoded is None else decoded
    return value


_is_shared = wire.Memo[bytes, bool](lambda raw: wire.decode_pair(raw)[0].startswith(_SHARED), len).__getitem__
_shared_inputs = wire.Memo(_read, lambda pairs: sum(map(len, pairs)))
