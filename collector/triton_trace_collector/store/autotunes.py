"""An autotuning, from its trace."""

from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from triton_trace_collector.model.launches import Autotune, AutotuneConfig
from triton_trace_collector.store.attributes import Attributes
from triton_trace_collector.store.spans import duration_ms, each_span, kind_of
from triton_trace_proto.names import common
from triton_trace_proto.names import launches as names


def read_autotune(trace: TracesData) -> Autotune | None:
    """None until the root has come."""
    spans = [(kind_of(span), resource, span) for resource, _, span in each_span(trace)]
    configs = [_config(span) for kind, _, span in spans if kind == common.KIND_AUTOTUNE_CONFIG]
    for kind, resource, span in spans:
        if kind == common.KIND_AUTOTUNE:
            known, process = Attributes.of(span.attributes), Attributes.of(resource.attributes)
            return Autotune(
                id=span.trace_id.hex(),
                kernel=known.text(common.KERNEL_NAME) or span.name,
                tuner=known.text(names.TUNER) or "",
                key=known.text(names.KEY) or "",
                job=process.text(common.JOB),
                rank=process.count(common.RANK),
                start_us=span.start_time_unix_nano // 1000,
                duration_ms=duration_ms(span),
                configs=sorted(configs, key=lambda config: config.index),
                winner=known.count(names.WINNER),
                margin=known.number(names.MARGIN),
                cached=known.flag(names.CACHED),
            )
    return None


def _config(span: Span) -> AutotuneConfig:
    known = Attributes.of(span.attributes)
    return AutotuneConfig(
        index=known.count(names.CONFIG_INDEX) or 0,
        config=known.json(names.CONFIG, dict[str, Any]) or {},
        time_ms=known.number(names.CONFIG_TIME_MS),
        failure=known.text(names.CONFIG_FAILURE),
        compile_id=known.text(common.COMPILE_ID),
    )
