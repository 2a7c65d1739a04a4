"""Makes the span of a GPU event on the collector's side: for an imported core dump, and for a bundle."""

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span, Status

from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_proto import gpu_events, ids
from triton_trace_proto.gpu_events import GpuRecord
from triton_trace_proto.names import common


def about_one_compile(event: GpuEvent, compile_id: str) -> GpuEvent:
    """The event without what it says of the job's other kernels, and without the dump's path on its host."""
    return msgspec.structs.replace(
        event,
        suspects=[suspect for suspect in event.suspects if suspect.compile_id == compile_id],
        earlier_kernels=[],
        dump_path=None,
        dump_problem=None,
        pid=None,
        imported=True,
    )


def spans_of_event(event: GpuEvent) -> ResourceSpans:
    record = GpuRecord(**{name: getattr(event, name) for name in GpuRecord.__struct_fields__})
    resource = {
        common.SERVICE_NAME: common.DEFAULT_SERVICE,
        common.JOB: event.job,
        common.RANK: event.rank,
        common.HOST_NAME: event.host,
        common.PROCESS_ID: event.process,
    }
    group, error = ResourceSpans(), gpu_events.span_error(record)
    group.resource.attributes.extend(_attribute(key, value) for key, value in resource.items() if value is not None)
    scope = group.scope_spans.add()
    scope.scope.name = common.SCOPE
    span = scope.spans.add(
        name=gpu_events.span_name(record),
        trace_id=bytes.fromhex(event.id),
        span_id=bytes.fromhex(ids.span_id(event.id)),
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=event.time_us * 1000,
        end_time_unix_nano=event.time_us * 1000 + int((event.seconds or 0) * 1e9),
        attributes=[_attribute(*pair) for pair in gpu_events.span_attributes(record).items()],
        status=Status(code=Status.STATUS_CODE_ERROR, message=error) if error else None,
    )
    if event.compile_id:
        span.links.add(trace_id=bytes.fromhex(event.compile_id), span_id=bytes.fromhex(ids.span_id(event.compile_id)))
    return group


def _attribute(key: str, value: str | int | list[str]) -> KeyValue:
    if isinstance(value, list):
        values = [AnyValue(string_value=each) for each in value]
        return KeyValue(key=key, value=AnyValue(array_value=ArrayValue(values=values)))
    return KeyValue(
        key=key, value=AnyValue(string_value=value) if isinstance(value, str) else AnyValue(int_value=value)
    )
