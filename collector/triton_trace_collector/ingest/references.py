"""Which attachments spans name. Each stored chunk lists them, and retention keeps them for as long as the chunk."""

from triton_trace_collector.store import wire
from triton_trace_collector.store.spans import is_id
from triton_trace_proto.names import common

_SUFFIXES = [suffix.encode() for suffix in common.REFERENCE_SUFFIXES]


def attachments_named_in(scope_spans: bytes) -> set[str]:
    """The digests in the attributes whose key marks them as references."""
    if not any(suffix in scope_spans for suffix in _SUFFIXES):  # as in other applications' spans
        return set()
    return set().union(*filter(None, map(_cached_digests, wire.all_pairs(scope_spans))))


def _digests(pair: bytes) -> tuple[str, ...]:
    key, value = wire.decode_pair(pair)
    if not key.endswith(common.REFERENCE_SUFFIXES):
        return ()
    values = value if isinstance(value, list) else [value]
    return tuple(each for each in values if isinstance(each, str) and is_id(each, 64))


_cached_digests = wire.Memo(_digests, len).__getitem__
