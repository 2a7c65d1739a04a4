"""A collector in the test's own process, and all that can be read from one."""

import contextlib

import pytest

from triton_trace_collector.base import clock
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.store.otlp.spans import each_span

__all__ = ["collector", "later"]  # the fixtures, for `import *`
SECOND, HOUR = 1_000_000, 3_600_000_000


def opened(folder):
    return contextlib.closing(Collector(TraceFolder(str(folder)).open_store()))


@pytest.fixture
def collector(tmp_path):
    with opened(tmp_path / "traces") as collector:
        yield collector


@pytest.fixture
def later(monkeypatch):
    """`later(2 * HOUR)` moves the receiver's clock on."""

    def advance(microseconds):
        before = clock.now_us
        monkeypatch.setattr(clock, "now_us", lambda: before() + microseconds)

    return advance


def send(collector, *processes):
    for process in processes:
        assert not collector.put(process.attachments().attachments).refused
        assert not collector.export(process.request()).partial_success.rejected_spans


def rows(collector, **filters):
    return collector.reader.compiles(CompileFilter(**filters))


def spans_in(trace):
    return [span for _, _, span in each_span(trace)]


def everything(collector):
    reader, listed = collector.reader, rows(collector)
    return {
        "details": [reader.detail(row.id) for row in listed],
        "traces": [collector.view.get(row.id, "http://here") for row in listed],
        "windows": [reader.launch_windows(row.id) for row in listed],
        "jobs": [(job, reader.marks(job.name)) for job in reader.jobs()],
        "autotunes": reader.autotunes(),
        "drops": reader.drops(),
        "pending": reader.pending_recipes(100),
        "operations": [collector.view.operations(service) for service in collector.view.services()],
    }
