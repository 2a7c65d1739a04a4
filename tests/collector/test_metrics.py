"""`GET /metrics`: what it counts, and that no sender can make it grow without bound."""

import contextlib
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request

from tests.support.programs import ROOT
from tests.support.spans import Process, singly
from triton_trace_collector.errors import UnavailableError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.server.metrics.kernels import MAX_KERNELS, OTHER, KernelFigures
from triton_trace_collector.server.metrics.observer import MAX_ROUTES, Metrics
from triton_trace_collector.store import sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_proto.names import compiles as names


@pytest.fixture
def collector(tmp_path):
    store = Store(sqlite.open_index(str(tmp_path)), sqlite.open_blobs(str(tmp_path)))
    with contextlib.closing(Collector(store)) as collector:
        collector.observers.append(Metrics(collector))
        yield collector


def scrape(collector):
    [route] = collector.observers[0].routes()
    text = route.endpoint(Request({"type": "http", "headers": []})).body.decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(each.name.removeprefix("triton_trace_"), *each.labels.values()): each.value for each in samples}


@pytest.mark.parametrize("order", ["together", "one by one", "backwards"])
def test_each_compile_counts_once_whatever_the_order_and_repeats(collector, order):
    job = Process()
    gemm = job.compile("gemm")
    job.replay(gemm, spill_store_bytes=1740)
    job.summary(gemm, 100, final=False, held=[50])
    job.summary(gemm, 300, sequence=1, held=[50, 50])
    job.summary(job.compile("idle"), 10, idle=[9], busy=[5])
    job.load(job.compile("big"), fails=True)
    job.compile("tuned", status="failed", stage="ttgir", attributes={names.AUTOTUNE_ID: job.new_id()})
    job.mark("warm")
    job.compile("gemm", 1, cache="hit")
    job.compile("abort", status="crashed", stage="llir")
    job.compile("stuck", status="running", stage="ptx")
    job.dropped("pass IR", "the disk is full", 3)
    request = job.request()
    requests = [request] if order == "together" else list(singly(request))[:: -1 if order == "backwards" else 1]
    for each in requests * 2:
        collector.export(each)
    figures = scrape(collector)
    assert {key: value for key, value in figures.items() if key[0] == "compile_failures_total" and value} == {
        ("compile_failures_total", "load", "failed"): 1,
        ("compile_failures_total", "llir", "crashed"): 1,
    }
    expected = {
        ("compile_seconds_count", "miss"): 5,
        ("compile_seconds_count", "hit"): 1,
        ("compiles_after_warm_total",): 2,
        ("compile_passes_total", "verified"): 1,
        ("kernel_compiles_total", "gemm"): 1,
        ("kernel_compile_seconds_total", "gemm"): pytest.approx(0.064),
        ("kernel_compiles_after_warm_total", "gemm"): 1,
        ("kernel_spill_store_bytes", "gemm"): 1740,
        ("kernel_launches_total", "gemm"): 300,
        ("kernel_gpu_seconds_total", "gemm"): pytest.approx(300 * 50e-6, rel=0.03),
        ("kernel_launches_total", "idle"): 10,
        ("kernel_gpu_seconds_total", "idle"): None,
        ("kernel_failures_total", "tuned"): None,
        ("open_compiles", "running"): 1,
        ("dropped", "pass IR"): 3,
        ("store_items", "compiles"): 7,
        ("pending_recipes",): 6,
        ("store_up",): 1,
    }
    assert {key: figures.get(key) for key in expected} == expected


def test_gpu_seconds_follow_a_kernel_that_slows_down(collector):
    job = Process()
    gemm = job.compile("gemm")
    for sequence, times_us in enumerate([[100] * 9, [100] * 9 + [1000]]):
        job.summary(gemm, 1000 * len(times_us), sequence=sequence, final=False, held=times_us)
        collector.export(job.request())
        assert scrape(collector)["kernel_gpu_seconds_total", "gemm"] == pytest.approx(sum(times_us) / 1000, rel=0.02)


def test_no_sender_can_add_series_without_bound(collector):
    def flood(wave):
        job = Process(job=f"job {wave}", rank=wave, with_ir=False)
        for index in range(MAX_KERNELS + 50):
            text = f'{wave} "{index}"\n\\' + "x" * 300
            failure = {names.STATUS: "failed", names.ERROR_STAGE: text, names.TARGET: text}
            job.compile(text, cache="hit", attributes=failure)
            job.dropped(text, text, 1)
        collector.export(job.request())
        for index in range(2 * MAX_ROUTES):
            collector.observers[0].request_answered("http", f"/{wave}/{index}", 200 + index, 0.01)
        return scrape(collector)

    first, second = flood(0), flood(1)
    assert first.keys() == second.keys() and max(len(part) for key in first for part in key) <= 120
    failures = {key[1]: value for key, value in second.items() if key[0] == "kernel_failures_total"}
    assert len(failures) == MAX_KERNELS + 1 and sum(failures.values()) == 2 * (MAX_KERNELS + 50)


def test_a_kernel_that_was_long_idle_gives_up_its_label():
    now = [0]
    figures = KernelFigures(clock=lambda: now[0])
    for name in [*map(str, range(MAX_KERNELS)), "early"]:
        figures.add(name, "compiles")
    now[0] = 3601
    for name in ("0", "late"):
        figures.add(name, "compiles")
    counts = {sample.labels["kernel"]: sample.value for sample in next(figures.collect()).samples}
    assert [counts.get(name) for name in ("0", "1", "early", "late", OTHER)] == [2, None, None, 1, 1]


def test_a_scrape_outlasts_a_store_that_is_down(collector, monkeypatch):
    def down(*_):
        raise UnavailableError("down")

    job = Process()
    job.mark("warm")
    job.compile()
    collector.export(job.request())
    with monkeypatch.context() as patch:
        patch.setattr(collector.store.index, "facts", down)
        figures = scrape(collector)
    assert (figures["store_up",], figures["compile_seconds_count", "miss"]) == (0, 1)
    assert scrape(collector)["compiles_after_warm_total",] == 1


def test_every_metric_and_alert_is_documented(collector):
    page = (ROOT / "docs/grafana.md").read_text()
    families = [each for each in collector.observers[0]._registry.collect() if each.name.startswith("triton_trace_")]
    metrics = [each.name.removeprefix("triton_trace_") + "_total" * (each.type == "counter") for each in families]
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert len(metrics) > 20 and [name for name in metrics + alerts if f"`{name}`" not in page] == []
