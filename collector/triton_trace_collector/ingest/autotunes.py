"""An autotuning and its configs, from their spans."""

from typing import Any

from triton_trace_collector.model.launches import Autotune, AutotuneConfig
from triton_trace_collector.store.attributes import Attributes
from triton_trace_collector.store.spans import duration_ms
from triton_trace_collector.store.wire import Span
from triton_trace_proto.names import common
from triton_trace_proto.names import launches as names


def read_autotune(span: Span, known: Attributes, job: str | None, rank: int | None) -> Autotune:
    """Without its configs."""
    return Autotune(
        id=span.trace_id.hex(),
        kernel=known.text(common.KERNEL_NAME) or span.name,
        tuner=known.text(names.TUNER) or "",
        key=known.text(names.KEY) or "",
        job=job,
        rank=rank,
        start_us=span.start_time_unix_nano // 1000,
        duration_ms=duration_ms(span),
        configs=[],
        winner=known.count(names.WINNER),
        margin=known.number(names.MARGIN),
        cached=known.flag(names.CACHED),
    )


def read_config(known: Attributes) -> AutotuneConfig:
    return AutotuneConfig(
        index=known.count(names.CONFIG_INDEX) or 0,
        config=known.json(names.CONFIG, dict[str, Any]) or {},
        time_ms=known.number(names.CONFIG_TIME_MS),
        failure=known.text(names.CONFIG_FAILURE),
        compile_id=known.text(common.COMPILE_ID),
    )
