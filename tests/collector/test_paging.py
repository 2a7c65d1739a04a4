"""Every list that grows with a job or a fleet can be read a page at a time, from a folder and from a collector."""

import pytest

from tests.support.collector import Collector
from tests.support.spans import MS, START_NS, Process
from triton_trace_collector import TraceError
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.queries.registry import QUERIES
from triton_trace_proto.names.compiles import AUTOTUNE_ID


def rank_of(job, rank, start_ms):
    process = Process(job, rank, start_ns=START_NS + start_ms * MS)
    for index, kernel in enumerate(["b", "c", "a"]):
        asked = {AUTOTUNE_ID: process.new_id()}
        tried = [process.compile(kernel, variant, attributes=asked) for variant in range(index + 1)]
        process.autotune(asked[AUTOTUNE_ID], tried)
        process.mark(f"step {index}")
        process.dropped("pass IR", f"reason {index}", 1)
    for sequence in range(3):
        process.now_ns += 100 * MS
        process.summary(tried[-1], sequence + 1, sequence=sequence, count=1)
    return process


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The Slurm job 7 has two steps that overlap in time."""
    processes = [rank_of("7.0", 0, 0), rank_of("7.1", 0, 7), rank_of("train", 0, 900), rank_of("train", 1, 900)]
    with Collector(tmp_path_factory.mktemp("paging")) as collector:
        collector.send(spans=[each.request() for each in processes], attachments=[p.attachments() for p in processes])
        yield collector


@pytest.fixture(scope="module", params=["folder", "collector"])
def traces(request, server):
    with open_traces(server.folder) if request.param == "folder" else server.traces() as opened:
        yield opened


@pytest.mark.parametrize(
    ("query", "arguments"),
    [
        *((query, {"job": job}) for query in ("compiles", "autotunes", "marks", "drops") for job in ("train", "7")),
        ("compiles", {}),
        ("jobs", {}),
        ("launch_windows", {"id": "a"}),
    ],
)
def test_pages_go_back_from_the_newest_and_add_up_to_the_list(traces, query, arguments):
    def read(**page):
        return getattr(traces, query)(**arguments, **page)

    whole = read()
    assert len(whole) > 2
    pages = [read(limit=2, offset=offset) for offset in range(0, len(whole) + 2, 2)]
    assert (pages[0], pages[-1]) == (whole[-2:], [])
    assert [item for page in reversed(pages) for item in page] == whole
    assert (read(offset=1), read(limit=0), read(limit=2**63 - 1, offset=2**63 - 1)) == (whole[:-1], [], [])
    for name in ("limit", "offset"):
        with pytest.raises(TraceError, match=f"{name} is -1, but must not be negative"):
            read(**{name: -1})


def test_each_query_that_returns_a_list_has_a_limit():
    lists = [query for query in QUERIES.values() if getattr(query.types["return"], "__origin__", None) is list]
    of_one_compile = {"index_overflows", "lines"}
    assert {query.name for query in lists if "limit" not in query.types} == of_one_compile


def test_autotunings_of_one_rank_and_kernel(traces):
    assert [(each.rank, each.kernel) for each in traces.autotunes("train", rank=1, kernel="c")] == [(1, "c")]


def test_kernels_are_sorted_before_they_are_paged(traces):
    def names(**page):
        found = traces.job_overview("train", **page)
        assert found.kernel_count == 3
        return "".join(row.kernel for row in found.kernels)

    assert (names(), names(limit=1, offset=1), names(sort="kernel", limit=2)) == ("bca", "c", "ab")
    assert (names(sort="compiles", offset=1), names(sort="launches", limit=1)) == ("cb", "a")


def test_a_report_is_paged_within_each_kind(traces):
    whole, second = traces.report("train"), traces.report("train", limit=1, offset=1)
    tunings = [each for each in whole.findings if each.kind == "autotuning"]
    assert len(tunings) == 3
    assert (second.findings, second.omitted) == (tunings[1:2], {"autotuning": 1})


def test_a_search_goes_on_after_the_compiles_that_it_skips(traces):
    whole = traces.search("tt.return", "train", stage="ttir").matches
    pages = [traces.search("tt.return", "train", stage="ttir", limit=4, offset=offset) for offset in (0, 4)]
    assert [(page.matches, page.complete) for page in pages] == [(whole[:4], False), (whole[4:], True)]
    assert len(whole) == 6


def test_a_page_of_a_comparison_counts_the_rest(traces):
    whole, page = traces.compare("7.0", "train"), traces.compare("7.0", "train", limit=2, offset=1)
    assert (page.kernels, page.omitted, whole.omitted) == (whole.kernels[1:3], 4, 0)


@pytest.mark.parametrize(("query", "lists"), [("warm_plan", ["entries", "not_warmed"]), ("job_summary", ["variants"])])
def test_the_lists_of_a_plan_and_of_a_summary_are_paged(traces, query, lists):
    whole, page = getattr(traces, query)("train"), getattr(traces, query)("train", limit=1, offset=1)
    for name in lists:
        assert len(getattr(whole, name)) > 2
        assert getattr(page, name) == getattr(whole, name)[1:2]
