"""Collects everything that a store holds about one compile."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_collector.analysis import gpu_events
from triton_trace_collector.analysis.interpreted import interpreted
from triton_trace_collector.analysis.recompiles.why import reasons
from triton_trace_collector.analysis.shared_memory import breakdown, is_out_of_shared_memory
from triton_trace_collector.base.otlp_limits import spans_of
from triton_trace_collector.bundle.gpu_spans import about_one_compile, spans_of_event
from triton_trace_collector.bundle.spans import spans_for
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.interpreted import Interpreted
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.shared_memory import SharedMemory
from triton_trace_proto.attachments.pack import MAGIC, Pack
from triton_trace_proto.names import common
from triton_trace_proto.recipe import Recipe


@dataclass
class Record:
    """The material for a bundle. Stripping changes it in place."""

    detail: CompileDetail
    attributes: dict[str, Any]  # of the compile's span
    shared_memory: SharedMemory | None  # only if the kernel ran out of shared memory
    interpreted: Interpreted | None
    spans: ExportTraceServiceRequest
    attachments: dict[str, bytes]  # by digest
    extras: dict[str, str]  # the digests of replay's log, machine code and line map, by role
    left_out: list[str]  # what the bundle will lack, each with its reason


def gather(reader: Reader, compile_id: str) -> Record:
    detail = reader.detail(compile_id)
    detail.reasons = reasons(reader, detail)
    detail.gpu_events = [about_one_compile(event, compile_id) for event in gpu_events.add_roles(reader, [detail])]
    result = reader.replay_of(compile_id)
    record = Record(
        detail=detail,
        attributes=reader.attributes(compile_id),
        shared_memory=breakdown(reader, detail) if is_out_of_shared_memory(detail) else None,
        interpreted=interpreted(reader, compile_id) if detail.frontend == "interpreter" else None,
        spans=spans_for(reader, compile_id),
        attachments={},
        extras=dict(result.extras) if result else {},
        left_out=[],
    )
    record.spans.resource_spans.extend(map(spans_of_event, detail.gpu_events))
    for event in detail.gpu_events:
        gpu_events.describe(reader, event)
    in_pack: set[str] = set()
    if result and result.pack and _fetch(reader, record, result.pack):
        in_pack = set(Pack(record.attachments[result.pack]).sizes)
    shown = [
        *(stage.ir for stage in detail.stages),
        detail.error.last_ir if detail.error else None,
        *record.extras.values(),
    ]
    named = [digest for span in spans_of(record.spans.resource_spans) for digest in _references(span)]
    wanted = dict.fromkeys(filter(None, [*shown, *(digest for digest in named if digest not in in_pack)]))
    if missing := sum(not _fetch(reader, record, digest) for digest in wanted):
        record.left_out.append(
            f"Texts that the store does not hold ({missing}): they were dropped, pruned or not yet sent."
        )
    if detail.recipe in record.attachments:
        with contextlib.suppress(msgspec.DecodeError):
            _fetch(reader, record, msgspec.json.decode(record.attachments[detail.recipe], type=Recipe).source)
    if detail.passes_state == "pending":
        record.left_out.append("Each pass's IR: replay is pending. Run `triton-trace flush`, and bundle it again.")
    return record


def is_pack(content: bytes) -> bool:
    return content.startswith(MAGIC)


def _fetch(reader: Reader, record: Record, digest: str) -> bool:
    """Add an attachment to the record. False if the store does not have it."""
    if digest not in record.attachments:
        with contextlib.suppress(NotFoundError):
            record.attachments[digest] = reader.attachment(digest)
    return digest in record.attachments


def _references(span: Span) -> Iterator[str]:
    """The digests of the attachments that a span names."""
    for attribute in span.attributes:
        if attribute.key.endswith(common.REFERENCE_SUFFIXES):
            yield from (value.string_value for value in (attribute.value, *attribute.value.array_value.values))
