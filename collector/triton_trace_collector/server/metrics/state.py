"""Gauges that are read at a scrape: the state of the store, which every collector reports alike, and of forwarding."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as MetricSource

from triton_trace_collector.base import clock
from triton_trace_collector.errors import UnavailableError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.model.compiles import Compile, is_from_own_job
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.server.forward.forwarder import Forwarder
from triton_trace_collector.store import settings
from triton_trace_collector.store.facts import gpu_events

_MAX_PENDING = 10_000
_RECENT_US = 6 * 3600 * 10**6
_DROPPED = ("records", "spans", "attachments", "pass IR")
# A slow reading is reused for a hundred times as long as it took, so that scrapes cost a large store little.
_SLOW_SECONDS, _REUSE_FACTOR, _LONGEST_REUSE_SECONDS = 1, 100, 300


class StoreState(MetricSource):
    def __init__(self, collector: Collector, before_reading: Callable[[], None]) -> None:
        self._collector = collector
        self._before_reading = before_reading  # other work of a scrape that needs the store
        self._readings: dict[str, tuple[float, list[Metric]]] = {}

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        try:
            self._before_reading()
            readings = [self._open_compiles, self._pending, self._usage, self._drops, self._deleted, self._gpu_events]
            metrics = [metric for read in readings for metric in self._read_or_reuse(read)]
        except UnavailableError:
            metrics = []
        yield GaugeMetricFamily("triton_trace_store_up", "1 if the index answered this scrape.", int(bool(metrics)))
        yield from metrics

    def _read_or_reuse(self, read: Callable[[], Iterator[Metric]]) -> list[Metric]:
        start = time.monotonic()
        stale_at, metrics = self._readings.get(read.__name__, (start, []))
        if start >= stale_at:
            metrics = list(read())
            if (took := time.monotonic() - start) > _SLOW_SECONDS:
                self._readings[read.__name__] = start + min(took * _REUSE_FACTOR, _LONGEST_REUSE_SECONDS), metrics
        return metrics

    def _open_compiles(self) -> Iterator[Metric]:
        reader, since_us = self._collector.reader, clock.now_us() - _RECENT_US
        running = _from_own_jobs(reader.compiles(CompileFilter(status="running", since_us=since_us)))
        lost = _from_own_jobs(reader.compiles(CompileFilter(status="lost", since_us=since_us)))
        counts = {"running": len(running), "lost": len(lost)}
        yield _gauges("open_compiles", "Compiles begun in the last 6 hours that have not ended.", "status", counts)
        longest = max((row.duration_ms for row in running), default=0) / 1000
        yield GaugeMetricFamily("triton_trace_longest_running_seconds", "Age of the oldest running compile.", longest)

    def _pending(self) -> Iterator[Metric]:
        waiting = _from_own_jobs(
            self._collector.store.index.compiles.pending_recipes(_MAX_PENDING, None, clock.now_us())
        )
        meaning = f"Recipes that wait for replay and that no worker holds, up to {_MAX_PENDING:,}."
        yield GaugeMetricFamily("triton_trace_pending_recipes", meaning, len(waiting))

    def _usage(self) -> Iterator[Metric]:
        usage = self._collector.store.index.usage()
        sizes = {"index": usage.index_bytes, "attachments": usage.attachment_bytes}
        yield _gauges("store_bytes", "Size of the store.", "part", sizes)
        items = {"traces": usage.traces, "compiles": usage.compiles, "attachments": usage.attachments}
        yield _gauges("store_items", "What the store holds.", "kind", items)

    def _drops(self) -> Iterator[Metric]:
        counts = Counter(dict.fromkeys(_DROPPED, 0))
        for drop in self._collector.reader.tracer_drops():
            counts[drop.what if drop.what in _DROPPED else "other"] += drop.count
        yield _gauges("dropped", "What the stored jobs' tracers could not keep.", "what", counts)

    def _gpu_events(self) -> Iterator[Metric]:
        stored = gpu_events.counts(self._collector.store.index.facts("gpu", [gpu_events.COUNTED]))
        counts = {"fault": stored["gpu_fault"], "hang": stored["gpu_hang"]}
        yield _gauges("gpu_events", "The stored jobs' GPU faults, and their hangs that have not ended.", "kind", counts)

    def _deleted(self) -> Iterator[Metric]:
        deleted = settings.DELETED_FOR_SIZE.read(self._collector.store.index) or settings.Deleted()
        family = CounterMetricFamily("triton_trace_size_limit_deleted", "What --max-size has deleted.", labels=["kind"])
        family.add_metric(["traces"], deleted.traces)
        family.add_metric(["compiles"], deleted.compiles)
        yield family


class ForwardState(MetricSource):
    def __init__(self, forwarder: Forwarder) -> None:
        self._forwarder = forwarder

    def collect(self) -> Iterator[Metric]:
        forwarder = self._forwarder
        spans = CounterMetricFamily("triton_trace_forward_spans", "Spans for --forward's backend.", labels=["outcome"])
        for outcome, count in forwarder.spans.items():
            spans.add_metric([outcome], count)
        yield spans
        yield GaugeMetricFamily("triton_trace_forward_up", "0 while the backend fails.", int(not forwarder.problem))
        sizes = {"waiting": forwarder.waiting_bytes, "limit": forwarder.limit_bytes}
        yield _gauges("forward_outbox_bytes", "Spans that the backend does not have yet.", "part", sizes)


def _from_own_jobs(rows: list[Compile]) -> list[Compile]:
    """Leave out imported and recompiled compiles, which must raise no alert."""
    return [row for row in rows if is_from_own_job(row)]


def _gauges(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(f"triton_trace_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
