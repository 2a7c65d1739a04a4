"""Launch records on every store: the same answers as from summary spans, and what rolling them up keeps."""

import contextlib
import random

import pytest

from tests.support.scripted_backend import ScriptedBackend
from tests.support.spans import START_NS, Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, everything, opened, rows, send, spans_in
from tests.support.stores import *  # noqa: F403
from triton_trace.base import clock as job_clock
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.launches.slowdowns import SlowdownDetector
from triton_trace.hooks.launches.stats import KernelStats
from triton_trace.hooks.launches.summaries import SummaryWindow
from triton_trace.sidecar.convert import launch_records
from triton_trace.sidecar.export.client import CollectorClient
from triton_trace.sidecar.outbox.encoding import encode
from triton_trace.spool.destination import Destination
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import retention, sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.reading.search import TraceSearch
from triton_trace_collector.store.settings import Policy
from triton_trace_proto import launch_record
from triton_trace_proto.names import common, launches
from triton_trace_proto.outbox import Outbox

MINUTE_NS = 60 * 10**9


@pytest.fixture
def collector(open_index, tmp_path):
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        yield Collector(Store(open_index(), blobs))


def windows_of(process, compiles, count, runs=lambda window, place: True, offset_ns=0):
    """The job's own spans for so many minutes. Each kernel is launched 10 times a minute, and takes 10 µs + minute."""
    kernels, made = [KernelStats(CompileRef(each.id, each.kernel, None), "") for each in compiles], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job_clock, "now_ns", lambda: START_NS + offset_ns + (len(made) + 1) * MINUTE_NS)
        for minute in range(count):
            window = SummaryWindow(minute)
            active = [stats for place, stats in enumerate(kernels) if runs(minute, place)]
            for stats in active:
                stats.count(10)
                stats.add_reading("held", 10_000 + minute * 1000)
            made.append(None)
            made[-1] = window.spans(active)
            for stats in active:
                stats.reported, stats.window_readings = stats.totals, {}
    return [[(process.resource, span) for span in spans] for spans in made]


def packed(*windows):
    return encode((each[0][0], span) for each in windows for span in launch_records.packed(s for _, s in each))


def comparable(spans):
    """The spans as text, with their attributes in one order."""
    spans = list(spans)
    for span in spans:
        span.attributes.sort(key=lambda pair: pair.key)
    return sorted(map(str, spans))


def test_records_give_the_answers_and_the_spans_of_summaries(collector, tmp_path, monkeypatch):
    monkeypatch.setattr(launch_records, "_MAX_SUMMARIES", 2)
    job = Process()
    compiles = [job.compile(name) for name in ("add", "gemm", "norm")]
    windows, compiled = windows_of(job, compiles, 3, lambda minute, place: place <= minute), job.request()
    assert [len(packed(each).resource_spans[0].scope_spans[0].spans) for each in windows] == [2, 2, 3]
    searches = [
        TraceSearch(operation="launches"),
        TraceSearch(operation="launches gemm", tags={common.JOB: "train"}),
        TraceSearch(tags={common.KERNEL_NAME: "norm", common.KIND: common.KIND_LAUNCH_SUMMARY}),
        TraceSearch(tags={common.COMPILE_ID: compiles[1].id}),
        TraceSearch(tags={launches.TOTAL: "30"}),
        TraceSearch(operation="launches add", tags={launches.SEQUENCE: "1"}),
    ]

    def answers(store):
        found = [[comparable(spans_in(one)) for one in store.view.search(search, "")] for search in searches]
        assert [len(each) for each in found] == [3, 2, 1, 3, 1, 1]
        return everything(store), found, comparable(spans_in(store.reader.spans(compiles[1].id)))

    with opened(tmp_path / "reference") as reference:
        for request in (compiled, *map(encode, windows)):
            reference.export(request)
        for request in (packed(*windows[::-1]), compiled, packed(windows[0])):
            collector.export(request)
        assert answers(collector) == answers(reference)
        collector.export(encode(windows[1]))  # as when a relay brings it too
        assert everything(collector) == everything(reference)


def test_old_records_are_rolled_up_and_counts_stay_exact(collector, tmp_path, later):
    parent, child = Process(), Process(name="forked")
    steady, early = parent.compile("steady"), parent.compile("early")
    windows = windows_of(parent, [steady, early], 200, lambda minute, place: place == 0 or minute < 3)
    forked, compiled = windows_of(child, [steady], 2, offset_ns=10**6), parent.request()
    shuffled = random.Random(1).sample((windows + forked) * 2, 404)
    for request in (packed(*shuffled[:200]), compiled, packed(*shuffled[200:])):
        collector.export(request)

    assert [row.launches for row in rows(collector)] == [2020, 30]
    found = collector.reader.launch_windows(steady.id)
    assert sum(each.count for each in found) == 2020 and len(found) < 55
    assert [each.count for each in collector.reader.launch_windows(early.id)] == [10, 10, 10]
    assert [each.count for each in found[-16:]] == [10] * 16
    for each in found:  # a rolled-up window's median is that of its own minutes
        middle = ((each.start_us + each.end_us) / 2 - START_NS / 1000) / 60e6 - 1.5
        assert each.median_us == pytest.approx(10 + middle, rel=0.02, abs=0.8)
        assert each.count * 6 * 10**6 == each.end_us - each.start_us
    assert collector.view.get(windows[4][0][1].trace_id, "") is None
    assert len(collector.view.search(TraceSearch(operation="launches steady", limit=500), "")) == len(found)
    with opened(tmp_path / "in order") as in_order, opened(tmp_path / "from a bundle") as copy:
        in_order.export(compiled)
        in_order.export(packed(*windows, *forked))
        assert everything(in_order) == everything(collector)
        copy.export(type(compiled)(resource_spans=collector.reader.spans(steady.id).resource_spans))
        assert copy.reader.detail(steady.id) == collector.reader.detail(steady.id)
        assert copy.reader.launch_windows(steady.id) == found

    later(48 * HOUR)
    collector.export(packed(windows_of(parent, [steady], 201)[-1]))
    retention.prune(collector.store, Policy(24 * 3600, None))
    assert [row.launches for row in rows(collector)] == [2030]
    assert len(collector.store.index.facts("launches", None)) == 1
    later(48 * HOUR)
    assert retention.prune(collector.store, Policy(24 * 3600, None)).kept.traces == 0
    assert collector.store.index.facts("launches", None) == []


def test_no_window_of_one_process_hides_that_of_a_process_with_the_same_compile(collector):
    parent, relayed, twin = Process(), Process(name="relayed"), Process(name="twin")
    kernel = parent.compile("gemm")
    own = windows_of(parent, [kernel], 40)
    send(collector, parent)
    collector.export(packed(*own, *windows_of(twin, [kernel], 40)))  # at the very same moments
    for window in (*windows_of(relayed, [kernel], 10), *own[:10]):  # as spans, in minutes that are rolled up
        collector.export(encode(window))
    assert sum(each.count for each in collector.reader.launch_windows(kernel.id)) == rows(collector)[0].launches == 900


def test_a_malformed_or_imported_record_is_kept_as_a_span_and_counts_nothing(collector):
    job = Process()
    (window,) = windows_of(job, [job.compile("gemm")], 1)
    send(collector, job)
    imported = [({**resource, common.IMPORTED_WITH: "a" * 32}, span) for resource, span in window]
    collector.export(packed(imported))
    for old, new in [(",10,10,", ",10,-1,"), ("[[", "[[[")]:
        request = packed(window)
        value = request.resource_spans[0].scope_spans[0].spans[1].attributes[1].value
        value.string_value = value.string_value.replace(old, new)
        assert launch_record.unpacked(request) == request
        collector.export(request)
    assert rows(collector)[0].launches == 0
    assert len(spans_in(collector.view.get(window[0][1].trace_id, ""))) == 2


def test_records_go_only_to_a_destination_that_says_it_reads_them():
    job = Process()
    (window,) = windows_of(job, [job.compile("add"), job.compile("gemm")], 1)
    new, old = (200, {launch_record.HEADER: "1"}, b""), 200
    answers = iter([new, new, old, old, old])  # an older collector, or another backend, takes over the address
    with ScriptedBackend(lambda _: next(answers)) as backend:
        with contextlib.closing(CollectorClient(Destination(backend.url, is_collector=True))) as client:
            for _ in range(4):
                client.send_spans(packed(window))
        assert [len(request.spans) for request in backend.requests] == [3, 2, 2, 3, 3]
        assert comparable(span for _, span in backend.requests[-1].spans) == comparable(spans_in(encode(window)))


def test_only_a_lasting_change_at_equal_sizes_is_a_slowdown():
    def launch(n, rate=0.1):
        return {"grid": [1, 1, 1], "arguments": [{"name": "n", "value": n}, {"name": "rate", "value": rate}]}

    def changes(readings):
        return [place for place, (time, sample) in enumerate(readings) if detector.add(time, sample)]

    detector = SlowdownDetector()
    assert changes([(100_000, launch(1))] * 8 + [(300_000, launch(1))] * 7 + [(100_000, launch(1))] * 32) == []
    assert changes([(n * 100_000, launch(n)) for n in range(2, 100) for _ in range(3)]) == []
    assert changes([(200_000, launch(1, rate=step / 9)) for step in range(50)]) == [7]
    assert changes([(200_000, launch(2))] * 50) == [] and detector.is_slow
    assert changes([(100_000, launch(1))] * 8 + [(400_000, launch(1))] * 8) == [7, 15]
    assert (detector.latest.number, detector.latest.usual_ns, detector.latest.slow_ns) == (2, 100_000, 400_000)


def test_a_release_that_would_lose_the_records_refuses_their_message(tmp_path):
    job = Process()
    outbox = Outbox(tmp_path)
    outbox.put_spans(packed(*windows_of(job, [job.compile()], 1)))
    assert [message.format > 1 for message in outbox.messages()] == [True]


def test_the_records_of_an_unknown_process_count(collector):
    job = Process()
    compiled = job.compile()
    send(collector, job)
    del job.resource[common.PROCESS_ID]
    collector.export(packed(*windows_of(job, [compiled], 3)))
    assert rows(collector)[0].launches == 30
    assert [window.count for window in collector.reader.launch_windows(compiled.id)] == [10, 10, 10]
