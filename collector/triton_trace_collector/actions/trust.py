"""Reads the records that an action will run, and refuses those that this user did not write on this host.

Neither a store nor a collector is believed: the signature is checked here, and the action uses only what it covers.
"""

import enum
import hmac
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.base.units import short_id
from triton_trace_collector.errors import ForbiddenError, NotFoundError, TraceError
from triton_trace_collector.ingest.inputs import inputs_of
from triton_trace_collector.model.compiles import Inputs
from triton_trace_collector.queries.registry import Queries
from triton_trace_collector.queries.signed_spans import MAX_IDS
from triton_trace_proto import ids, signatures
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names


class Doubt(enum.Enum):
    """Why a record is not known to be this user's own."""

    IMPORTED = "it came from a bundle"
    OTHER_HOST = "it was recorded on the host {host!r:.80}"
    UNSIGNED = "it has no signature, as when it is from release 0.1, a copied journal or another program"
    NO_KEY = "its signature cannot be checked, since {key} is missing or is not private to you"
    BAD_SIGNATURE = "it was signed by another user or with another key, or was changed since"


class UntrustedError(ForbiddenError):
    def __init__(self, what: str, doubt: Doubt, host: str | None) -> None:
        reason = doubt.value.format(host=host, key=signatures.key_path())
        super().__init__(
            f"{what} is not known to be written by you on this host: {reason}. Using it runs the recorded code as you. "
            "If you trust all who could have written it, pass --trust (trust=True in Python)"
        )
        self.doubt = doubt


@dataclass
class TrustedRecord:
    """The attributes of a compile's or an autotuning's own span, and those of an autotuning's configs."""

    id: str
    attributes: Attributes = field(default_factory=Attributes)
    resource: Attributes = field(default_factory=Attributes)
    configs: list[Attributes] = field(default_factory=list)

    @property
    def inputs(self) -> Inputs:
        inputs = inputs_of(self.attributes)
        inputs.triton_build = self.resource.text(common.TRITON_BUILD)
        inputs.cache_dir = self.attributes.text(names.CACHE_DIR)
        return inputs


def read_records(traces: Queries, record_ids: Iterable[str], *, trust: bool) -> dict[str, TrustedRecord]:
    """Return the compiles or autotunings with these full ids. Unless `trust` is set, may raise UntrustedError."""
    records = {each: TrustedRecord(each) for each in record_ids}
    key = signatures.read_key()
    for resource, span in _spans(traces, list(records)):
        attributes, record = Attributes.of(span.attributes), records.get(span.trace_id.hex())
        if record is None:
            continue
        if not trust and (doubt := _doubt(key, resource, span, attributes.text(common.HMAC))):
            what = f"{attributes.text(common.KERNEL_NAME) or 'the record'} {short_id(record.id)}"
            raise UntrustedError(what, doubt, resource.text(common.HOST_NAME))
        kind = attributes.get(common.KIND)
        if kind == common.KIND_AUTOTUNE_CONFIG:
            record.configs.append(attributes)
        elif kind != common.KIND_PROGRESS or not record.attributes:
            record.attributes, record.resource = attributes, resource
    for record in records.values():
        if not record.attributes:
            raise NotFoundError(f"the record {short_id(record.id)} is no longer in the store")
    return records


def read_attachment(traces: Queries, digest: str) -> bytes:
    """Return the attachment that a trusted record names, after checking that it has this digest."""
    content = traces.attachment(digest)
    if ids.digest(content) != digest:
        raise TraceError(f"the store's attachment {digest[:12]} is not what was recorded: it is damaged or was changed")
    return content


def _spans(traces: Queries, record_ids: list[str]) -> Iterator[tuple[Attributes, Span]]:
    for start in range(0, len(record_ids), MAX_IDS):
        answer = traces.signed_spans(",".join(record_ids[start : start + MAX_IDS]))
        for group in TracesData.FromString(answer).resource_spans:
            resource = Attributes.of(group.resource.attributes)
            yield from ((resource, span) for scope in group.scope_spans for span in scope.spans)


def _doubt(key: bytes | None, resource: Attributes, span: Span, signature: str | None) -> Doubt | None:
    """Return why a span is not trusted, or None. What it says of its origin can count against it, never for it."""
    if common.IMPORTED_WITH in resource:
        return Doubt.IMPORTED
    if resource.text(common.HOST_NAME) not in (None, os.uname().nodename):
        return Doubt.OTHER_HOST
    if signature is None:
        return Doubt.UNSIGNED
    if key is None:
        return Doubt.NO_KEY
    is_valid = hmac.compare_digest(signature.encode(), signatures.signature(key, resource, span).encode())
    return None if is_valid else Doubt.BAD_SIGNATURE
