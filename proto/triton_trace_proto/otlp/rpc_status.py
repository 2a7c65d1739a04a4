"""Reads and writes google.rpc.Status, in which OTLP servers explain a failure. Its package is not worth installing."""

from google.protobuf.any_pb2 import Any
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

_MESSAGE, _DETAILS = 2, 3  # of Status
_RETRY_DELAY = 1  # of RetryInfo


def encode(text: str) -> bytes:
    return Any(value=text.encode()).SerializeToString()  # Any's value is field 2, like the message of a Status


def message(status: bytes) -> str:
    return b"".join(_protobuf_field_values(status, _MESSAGE)).decode(errors="replace")


def retry_delay(status: bytes) -> float | None:
    """Return the seconds that a Status's RetryInfo asks to wait, or None if it has none."""
    try:
        for detail in map(Any.FromString, _protobuf_field_values(status, _DETAILS)):
            if detail.TypeName() == "google.rpc.RetryInfo":
                delay = Duration.FromString(b"".join(_protobuf_field_values(detail.value, _RETRY_DELAY)))
                return max(delay.seconds + delay.nanos / 1e9, 0)
    except DecodeError:
        pass
    return None


def _protobuf_field_values(encoded: bytes, number: int) -> list[bytes]:
    try:
        unknown = UnknownFieldSet(Empty.FromString(encoded))
    except DecodeError:
        return []
    fields = (unknown[index] for index in range(len(unknown)))
    return [field.data for field in fields if field.field_number == number and isinstance(field.data, bytes)]
