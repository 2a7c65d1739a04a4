"""The two encodings of a compile's row: whole, by field name, and packed by position for `Reader.skim`."""

from collections.abc import Callable
from typing import Any

import msgspec

from triton_trace_collector.model.compiles import B, Brief, Compile

_SELDOM_READ = dict.fromkeys(("trace_id", "constexprs", "options"))


class _StoredCompile(Compile, omit_defaults=True):
    """A whole row. Fields at their default are left out, so a default of `Compile` must never change."""


decode_compile = msgspec.msgpack.Decoder(Compile).decode


def encode_compile(row: Compile) -> bytes:
    return msgspec.msgpack.encode(_StoredCompile(**msgspec.structs.asdict(row)))


def pack(whole: bytes) -> bytes:
    """Convert a whole row to a packed one, which takes half the space."""
    row = msgspec.structs.replace(decode_compile(whole), **_SELDOM_READ)
    return msgspec.msgpack.encode(msgspec.structs.astuple(row))


def skimmer(kind: type[B], *, packed: bool) -> Callable[[bytes], B]:
    """Return the function that decodes a whole or a packed row for `Reader.skim`."""
    return _SKIMMERS[kind, packed].decode


def _skimmer(kind: type[Brief], packed: bool) -> "msgspec.msgpack.Decoder[Any]":
    # In a whole row, a field is skipped by looking for it under a name that no row has.
    skipped = [(name, None, msgspec.field(default=None, name=f"no {name}")) for name in _SELDOM_READ]
    fields = skipped if kind is Compile else []
    skimmed = msgspec.defstruct(f"Skimmed{kind.__name__}", fields, bases=(kind,), kw_only=True, array_like=packed)
    return msgspec.msgpack.Decoder(skimmed)


_SKIMMERS = {(kind, packed): _skimmer(kind, packed) for kind in (Brief, Compile) for packed in (False, True)}
