"""Every query of the dashboards, on real Prometheus scraping a collector that a real job sent to."""

import json
import re
import time
from urllib.parse import parse_qs, quote, urlsplit

import httpx
import pytest

from tests.support import dashboards, gpu_events, services
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.programs import program
from tests.support.scripted_backend import ScriptedBackend
from tests.support.spans import MS, Process
from triton_trace_proto.names import common

TOKEN = "secret"
JOB = """
    import triton
    import triton.language as tl

    import triton_trace
    from tests.support import kernels
    from triton_trace import nogpu

    @triton.jit
    def broken():
        tl.arange(0, 3)

    nogpu.install("cuda:90")
    kernels.launch("add")
    triton_trace.mark("warm")
    kernels.launch("softmax", BLOCK=8192, maxnreg=24)  # it spills
    try:
        broken[(1,)]()
    except triton.CompilationError:
        pass
"""


def what_needs_a_gpu_or_time():
    job = Process(job="other", start_ns=time.time_ns() - 700_000 * MS)
    job.summary(job.compile("gemm", cache="hit"), 1000, held=[120], slowed=True)
    job.compile("slow")
    job.spans[-1].end_time_unix_nano += 2000 * MS
    job.compile("stuck", status="running", stage="llir")
    job.spans[-1].end_time_unix_nano += 690_000 * MS
    big = job.compile("big")
    job.load(big, fails=True)
    job.summary(big, 0, sequence=1)
    raised = job.compile("raised")
    job.span("failed launch raised", common.KIND_LAUNCH_ERROR, raised.id, ("raised",), error="the grid is too large")
    gpu_events.fault(job)
    gpu_events.hang(job)
    job.dropped("pass IR", "the disk is full", 1)
    return job


@pytest.fixture(scope="module")
def stack(make_job, tmp_path_factory):
    program("prometheus")
    with (
        ScriptedBackend(lambda request: 503) as backend,
        Collector(tmp_path_factory.mktemp("collector"), "--forward", backend.url, token=TOKEN) as collector,
        services.prometheus(tmp_path_factory.mktemp("prometheus"), [urlsplit(collector.url).netloc], TOKEN) as url,
        httpx.Client(base_url=f"{url}/api/v1", timeout=120) as prometheus,
    ):
        wait_until(lambda: values(prometheus, "triton_trace_store_up"), "a scrape of the empty collector")
        job = make_job(replay=True, TRITON_TRACE_ENDPOINT=collector.url, TRITON_TRACE_TOKEN=TOKEN)
        job.run(JOB)
        job.flush()
        yield collector, prometheus


@pytest.fixture(scope="module")
def prometheus(stack):
    collector, prometheus = stack
    other = what_needs_a_gpu_or_time()
    request = other.request()
    collector.send(spans=[request], attachments=[other.attachments()])
    wait_until(lambda: values(prometheus, "count_over_time(triton_trace_kernel_gpu_seconds_total[1h]) > 1"), "scrapes")
    return prometheus


def values(prometheus, expression, **when):
    """By the value of the first label."""
    answer = prometheus.get("/query", params={"query": filled(expression), **when}).json()
    assert answer["status"] == "success", answer
    return {next(iter(each["metric"].values()), ""): float(each["value"][1]) for each in answer["data"]["result"]}


def filled(text, **variables):
    """As Grafana fills in its variables."""
    variables = {"__range": "6h", "__rate_interval": "1h", "service": "triton", **variables}
    text = re.sub(r"\$\{([\w.]+):percentencode\}", lambda match: quote(variables[match[1]], safe=""), text)
    return re.sub(r"\$\{([\w.]+)(?::raw)?\}|\$(\w+)", lambda match: variables[match[1] or match[2]], text)


def search(collector, query):
    """As Grafana's Jaeger data source asks."""
    tags = dict(pair.split("=") for pair in query.get("tags", "").split())
    parameters = {
        key: filled(str(query[key])) for key in ("service", "operation", "minDuration", "limit") if key in query
    }
    found = collector.http.get("/api/traces", params={**parameters, "tags": json.dumps(tags)}).json()["data"]
    return [trace["spans"][0]["operationName"] for trace in found]


def test_every_query_of_a_panel_has_data(prometheus):
    for title, target in dashboards.targets("prometheus"):
        found = wait_until(lambda: values(prometheus, target["expr"]), title)  # noqa: B023
        assert any(value >= 0 for value in found.values()), (title, found)


def test_the_panels_show_what_the_job_did(prometheus):
    # At a scrape's own instant, or increase() would extrapolate from there.
    [scraped] = wait_until(lambda: values(prometheus, "timestamp(triton_trace_store_up)"), "a scrape in time").values()
    shown = {
        title: values(prometheus, target["expr"], time=scraped) for title, target in dashboards.targets("prometheus")
    }
    assert (shown["Compiles"], shown["After warm-up"], shown["Failures"]) == ({"": 7}, {"": 2}, {"": 2})
    assert shown["Cache hits"] == {"": pytest.approx(1 / 7)}
    assert shown["Most compiles after warm-up"] == {"softmax": 1, "broken": 1}
    assert shown["GPU faults and hangs"] == {"fault": 1, "hang": 1}
    assert shown["Kernels that slowed down"] == {"gemm": 1}
    assert shown["Most failures"] == {"broken": 1, "big": 1}
    assert shown["Largest spills"].keys() == {"softmax"} and shown["Most compiles that spill"] == {"softmax": 1}
    assert shown["Most GPU time"] == {"gemm": pytest.approx(0.12, rel=0.03)}, "nothing was timed without a GPU"
    assert shown["Launches"]["gemm"] == pytest.approx(1000 / 3600), "they all came in the series' first value"
    # Prometheus looks back 5 minutes, so by then the series have ended, as when their collector is replaced.
    [failures] = [target["expr"] for title, target in dashboards.targets("prometheus") if title == "Most failures"]
    assert values(prometheus, failures, time=scraped + 3600) == shown["Most failures"]


def test_panels_and_links_lead_to_traces_and_ir(stack, prometheus):
    collector, _ = stack
    listed = {title: search(collector, target) for title, target in dashboards.targets("jaeger")}
    assert listed["Latest failed compiles"] == ["compile broken"] and "compile slow" in listed["Latest slow compiles"]
    assert (listed["Latest failed loads"], listed["Latest failed launches"]) == (["compile big"], ["compile raised"])
    assert (listed["Latest GPU faults"], listed["Latest GPU hangs"]) == (["GPU fault"], ["GPU hang"])
    query = {"query": 'triton_trace_compile_failures_total{stage="source"}', "start": 0, "end": time.time() + 60}
    [series] = prometheus.get("/query_exemplars", params=query).json()["data"]
    trace_id = series["exemplars"][0]["labels"]["trace_id"]
    assert (
        collector.http.get(f"/api/traces/{trace_id}").json()["data"][0]["spans"][0]["operationName"] == "compile broken"
    )
    # Of this kernel, only the load failed.
    row = {"__data.fields.kernel": "big", "__data.fields.traceID": trace_id, "__from": "1", "__to": "2"}
    for link in (filled(link, viewer=collector.url, **row) for link in dashboards.links()):
        if link.startswith("/explore"):
            [pane] = json.loads(parse_qs(urlsplit(link).query)["panes"][0]).values()
            assert set(search(collector, pane["queries"][0])) in ({"compile big"}, {"launches big"})
        else:
            assert collector.http.get(link, headers={"accept": "text/html"}).status_code == 200
            named = link.rpartition("/")[2]
            shown = collector.http.get("/api/v1/show", params={"id": named}).json()
            assert named in (shown["id"], shown["kernel"])
