"""Fast, partial parsers for OTLP's bytes, which leave most of the decoding to protobuf's C parser or to a cache.

Reading an attribute through the generated classes takes over a microsecond, and a compile has seventy. Here each is
one `bytes` object, and most have been seen before, from another rank.
"""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from triton_trace_collector.base.attributes import Attributes, python_value

K = TypeVar("K")
V = TypeVar("V")
_CACHE_BYTES = 8 << 20
_ENTRY_BYTES = 200
_ERROR_CODE = Status(code=Status.STATUS_CODE_ERROR).SerializeToString()

# Field numbers are OTLP's. `*` marks a repeated field, and `?` a member of the message's one-of, `seldom`.
_MESSAGES = {
    "RawSpans": {"spans": (2, "*bytes")},
    "Spans": {"spans": (2, "*Span")},
    "Span": {
        "trace_id": (1, "bytes"),
        "span_id": (2, "bytes"),
        "parent_span_id": (4, "bytes"),
        "name": (5, "string"),
        "kind": (6, "int32"),
        "start_time_unix_nano": (7, "fixed64"),
        "end_time_unix_nano": (8, "fixed64"),
        "attributes": (9, "*bytes"),
        "links": (13, "*Link"),
        "status": (15, "bytes"),
        # One look tells whether a span has any of these.
        "trace_state": (3, "?bytes"),
        "dropped_attributes_count": (10, "?uint32"),
        "events": (11, "?bytes"),
        "dropped_events_count": (12, "?uint32"),
        "dropped_links_count": (14, "?uint32"),
    },
    # Occurrences of a message field that is not repeated are merged, so this has the attributes of all spans.
    "MergedSpans": {"spans": (2, "MergedSpan")},
    "MergedSpan": {"attributes": (9, "*bytes")},
    "Link": {"trace_id": (1, "bytes"), "span_id": (2, "bytes")},
    "Pair": {"key": (1, "string"), "value": (2, "Value")},
    "Value": {"text": (1, "string"), "number": (3, "int64"), "array": (5, "Array")},
    # In the same way, all elements land in one `Elements`.
    "Array": {"elements": (1, "Elements")},
    "Elements": {"texts": (1, "*string"), "numbers": (3, "*int64")},
}


def _build_message_classes() -> dict[str, Any]:
    file = FileDescriptorProto(name="wire.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field: Any = message.field.add(name=field_name, number=number)
            field.label = FieldDescriptorProto.Label.Value("LABEL_REPEATED" if "*" in kind else "LABEL_OPTIONAL")
            if "?" in kind:
                field.oneof_index = 0
                if not message.oneof_decl:
                    message.oneof_decl.add(name="seldom")
            kind = kind.lstrip("*?")
            if kind in _MESSAGES:
                field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _MESSAGES}


_CLASSES = _build_message_classes()
RawSpans, Spans, _Pair = _CLASSES["RawSpans"], _CLASSES["Spans"], _CLASSES["Pair"]
Span = Any  # a member of `Spans.spans`. One that was parsed lacks parts when it is written out again


class Memo(dict[K, V], Generic[K, V]):
    """A memoizing dict, limited by the size of its keys. A hit runs no Python code, and a full one is emptied."""

    def __init__(self, compute: Callable[[K], V], size: Callable[[K], int]) -> None:
        self._compute, self._size, self._bytes = compute, size, 0

    def __missing__(self, key: K) -> V:
        self._bytes += self._size(key) + _ENTRY_BYTES
        if self._bytes > _CACHE_BYTES:
            self.clear()
            self._bytes = 0
            return self._compute(key)
        self[key] = value = self._compute(key)
        return value


def _decode_pair(raw: bytes) -> tuple[str, Any]:
    pair = _Pair.FromString(raw)
    value = pair.value
    if simple := value.text or value.number:
        return pair.key, simple
    elements = value.array.elements
    texts, numbers = elements.texts, elements.numbers
    if bool(texts) != bool(numbers) and not UnknownFieldSet(elements):
        return pair.key, (texts or numbers)[:]
    return pair.key, python_value(KeyValue.FromString(raw).value)


decode_pair = Memo(_decode_pair, len).__getitem__


def all_pairs(scope_spans: bytes) -> list[bytes]:
    """Return the attributes of all spans of a ScopeSpans, each still encoded."""
    return list(_CLASSES["MergedSpans"].FromString(scope_spans).spans.attributes[:])


def has_failed(span: Span) -> bool:
    return bool(span.status.endswith(_ERROR_CODE))  # the code is a status's last field


def attributes_of(pairs: Iterable[bytes]) -> Attributes:
    """Decode encoded attributes. Lists in the result are cached and shared, so they must not be changed."""
    return Attributes(map(decode_pair, pairs))
