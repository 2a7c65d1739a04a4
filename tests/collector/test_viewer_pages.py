"""What keeps the viewer cheap: lists that are sorted and cut on the server, and answers that are not repeated."""

import pytest

from tests.support.collector import Collector
from tests.support.spans import MS, START_NS, Process
from tests.support.stores import *  # noqa: F403
from triton_trace_collector import TraceError
from triton_trace_collector.base import clock
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.ingest.batches import to_batch
from triton_trace_collector.server.http import unchanged
from triton_trace_collector.store.reading.reader import StoreReader

HOUR_US = 3600 * 10**6


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Three jobs whose spans came an hour ago."""
    jobs = [Process(name, start_ns=START_NS + at * MS) for at, name in enumerate(["Train", "eval", "serve"])]
    train, evaluation, serve = jobs
    for kernel, variants, launches in (("b", 1, 5), ("c", 2, None), ("a", 3, 9)):
        newest = [train.compile(kernel, variant) for variant in range(variants)][-1]
        if launches:
            train.summary(newest, launches, held=[10])
    evaluation.compile("b")
    evaluation.compile("b", 1, status="failed", stage="llir")
    serve.compile("b")
    collector = Collector(tmp_path_factory.mktemp("pages"))
    collector.folder.mkdir()
    with pytest.MonkeyPatch.context() as patch, open_traces(collector.folder) as traces:
        then_us = clock.now_us() - HOUR_US
        patch.setattr(clock, "now_us", lambda: then_us)
        traces.take_in(spans=[each.request() for each in jobs], attachments=[each.attachments() for each in jobs])
    with collector:
        yield collector


@pytest.fixture(scope="module")
def traces(server):
    with server.traces() as opened:
        yield opened


def test_jobs_are_filtered_and_sorted_before_they_are_paged(traces):
    def names(**page):
        found = traces.job_page(**page)
        assert found.total == 3
        return [job.name for job in found.rows], found.more

    assert (names(size=2), names(size=2, page=2)) == ((["serve", "eval"], True), (["Train"], False))
    assert (names(sort="compiles", size=1, page=3), names(name="tRA")) == ((["Train"], False),) * 2
    assert names(sort="-status", size=1) == (["eval"], True)
    with pytest.raises(TraceError, match="cannot be sorted by 'size'; the columns are job, status"):
        names(sort="size")


def test_kernels_are_filtered_and_reversed_but_the_totals_are_of_all(traces):
    def names(**page):
        found = traces.job_overview("Train", **page)
        assert (found.kernel_count, found.totals.compiles, found.totals.launches) == (3, 6, 14)
        return "".join(row.kernel for row in found.kernels)

    assert (names(sort="kernel", reverse=True, limit=2), names(kernel="C")) == ("cb", "c")
    assert (names(sort="gpu_total_ms"), names(sort="gpu_total_ms", reverse=True)) == ("abc", "bac")


def test_an_answer_is_repeated_only_if_its_job_changed_or_its_tag_expired(server):
    def status(tag, query="report", **arguments):
        return server.http.get(f"/api/v1/{query}", params=arguments, headers={"if-none-match": tag}).status_code

    def tag_until(until_us, query="report", **arguments):
        state, _ = server.http.get(f"/api/v1/{query}", params=arguments).headers["etag"].split("-")
        return f'{state}-{until_us}"'

    later_us, pair = clock.now_us() + HOUR_US, {"query": "compare", "before": "Train", "after": "serve"}
    train, serve, both = tag_until(later_us, job="Train"), tag_until(later_us, job="serve"), tag_until(later_us, **pair)
    assert (status(train, job="Train"), status(serve, job="serve"), status(both, **pair)) == (304, 304, 304)
    for tag in (tag_until(clock.now_us(), job="Train"), "*", train.replace("-", "-x")):
        assert status(tag, job="Train") == 200
    assert "etag" not in server.http.get("/api/v1/report?job=Tra").headers, "another job may come to fit a prefix"
    compile_id = server.http.get("/api/v1/compiles?job=serve").json()[0]["id"]
    shown = tag_until(later_us, "show", id=compile_id)
    assert status(shown, "show", id=compile_id) == 304
    assert "etag" not in server.http.get("/api/v1/show?id=b").headers, "any job may compile a newer b"
    rank = Process("serve", 1)
    rank.mark("warm")
    server.send(spans=[rank.request()])
    assert (status(train, job="Train"), status(serve, job="serve"), status(both, **pair)) == (304, 200, 200)
    assert status(shown, "show", id=compile_id) == 200


def test_a_job_has_a_state_only_while_it_is_quiet(open_index, monkeypatch):
    """The spans go through another handle on the index, as they do through another collector."""
    writer, reader, now_us = open_index(), StoreReader(open_index(), None), clock.now_us()
    monkeypatch.setattr(clock, "now_us", lambda: now_us)
    job = Process("train")

    def state_after(seconds_ago):
        then_us = now_us - seconds_ago * 10**6
        writer.write(to_batch(job.request(), then_us, then_us, sanitized=True))
        return unchanged.state_of_jobs(reader, {"job": "train"})

    job.compile()
    first = state_after(30)
    job.mark("warm")
    assert first is not None and state_after(20) not in (first, None)
    job.mark("step")
    assert state_after(1) is None
    now_us += 10 * 10**6
    job.compile("slow", status="running", stage="ttgir")
    assert state_after(9) is None
    now_us += HOUR_US
    assert unchanged.state_of_jobs(reader, {"job": "train"}) is not None, "the compile is lost"
