"""The queries that give the viewer one page of a list, and the names of variants."""

import json

import pytest

from tests.support.spans import Process
from triton_trace_collector import TraceError
from triton_trace_collector.analysis.compare import variant_names
from triton_trace_collector.client.traces import open_traces
from triton_trace_proto.names import compiles as names


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    job = Process("paged")
    for index in range(7):
        job.compile(f"k{index}", status="crashed" if index % 2 else "failed", stage="llir")
        job.compile("tuned", index, status="failed", stage="llir", attributes={names.AUTOTUNE_ID: "a" * 32})
    job.autotune("a" * 32, [job.compile("tuned", 7, attributes={names.AUTOTUNE_ID: "a" * 32})])
    for debug in ("True", "False"):
        known = {names.HASH: debug * 8, names.SOURCE_GLOBALS: json.dumps({"DEBUG": debug})}
        job.compile("reads_a_global", attributes=known)
    with open_traces(tmp_path_factory.mktemp("paged"), create=True) as traces:
        traces.take_in(spans=[job.request()], attachments=[job.attachments()])
        yield traces


def test_the_pages_of_failed_compiles_hold_just_what_the_job_counts(traces):
    pages = [traces.compile_page(job="paged", outcome="failed", page=page, size=3) for page in (1, 2, 3, 4)]
    assert [row.kernel for page in pages for row in page.rows] == [f"k{index}" for index in range(6, -1, -1)]
    assert [page.more for page in pages] == [True, True, False, False]
    assert traces.jobs()[0].failed == 7
    assert {row.kernel for row in traces.compile_page(job="paged", outcome="rejected").rows} == {"tuned"}


def test_a_variant_is_named_alike_on_any_page_and_alone(traces):
    page = traces.compile_page(job="paged", kernel="tuned", size=1)
    assert list(page.variants.values()) == ["BLOCK=71"]
    assert traces.variant_names(page.rows[0].id) == page.variants
    assert list(traces.compile_page(job="paged", kernel="k1").variants.values()) == [""]
    assert list(traces.compile_page(kernel="reads_a_global").variants.values()) == ["DEBUG=False", "DEBUG=True"]


def test_a_variant_is_named_where_the_newest_compiles_of_many_ranks_are_all_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr(variant_names, "_SIBLINGS", 4)
    ranks = [Process("wide", rank, with_ir=False) for rank in range(5)]
    for process in ranks:
        process.compile("k", 0)
        process.compile("k", 1)
    with open_traces(tmp_path, create=True) as traces:
        traces.take_in(spans=[process.request() for process in ranks])
        assert list(traces.compile_page(job="wide", size=1).variants.values()) == ["BLOCK=65"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"page": 0}, "counts from 1"), ({"sort": "time"}, "one job"), ({"job": "paged", "sort": "x"}, "columns are")],
)
def test_a_page_that_cannot_be_made_is_refused(traces, arguments, cause):
    with pytest.raises(TraceError, match=cause):
        traces.compile_page(**arguments)


def test_ls_points_from_failed_compiles_to_crashed_ones(job):
    process = Process("dying")
    process.compile(status="crashed", stage="llir")
    with open_traces(job.dir, create=True) as traces:
        traces.take_in(spans=[process.request()])
    assert "--status crashed" in job.cli("ls", "--status", "failed").stderr
