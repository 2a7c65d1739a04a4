"""Every alert fires on real Prometheus when a real collector meets its cause. Only the rules' waits are shortened."""

import contextlib
import re
import shutil
import sqlite3
import time
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support import gpu_events, services
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.programs import program
from tests.support.scripted_backend import ScriptedBackend
from tests.support.spans import MS, Process

RULES = (services.DEPLOY / "prometheus" / "alerts.yml").read_text()
pytestmark = pytest.mark.integration

TOKEN = "secret"


@pytest.fixture
def stack(tmp_path, monkeypatch):
    program("prometheus")
    shutil.copytree(services.DEPLOY / "prometheus", tmp_path / "prometheus")
    hurried = re.sub(r"for: \w+", "for: 1s", RULES).replace("[1h:1m]", "[3s:1s]")
    (tmp_path / "prometheus" / "alerts.yml").write_text(hurried)
    monkeypatch.setattr(services, "DEPLOY", tmp_path)
    with (
        ScriptedBackend(lambda request: 503) as backend,
        Collector(tmp_path / "collector", "--forward", backend.url, token=TOKEN) as collector,
        services.prometheus(tmp_path, [urlsplit(collector.url).netloc], TOKEN) as url,
        httpx.Client(base_url=f"{url}/api/v1", timeout=120, trust_env=False) as prometheus,
    ):
        yield collector, prometheus


def troubled_job():
    """Another process each time. Under the same ids, a later mark could replace the one that its compiles follow."""
    now_ns = time.time_ns()
    job = Process(name=f"train-{now_ns}", start_ns=now_ns - 700_000 * MS)
    job.mark("warm")
    late = job.compile("late")
    job.summary(late, 100, slowed=True)
    gpu_events.fault(job, late)
    gpu_events.hang(job, late)
    job.compile("broken", status="failed", stage="ttgir")
    job.compile("stuck", status="running", stage="llir")
    job.spans[-1].end_time_unix_nano += 690_000 * MS
    job.dropped("pass IR", "the disk is full", 1)
    return job


def test_each_alert_fires_on_its_cause_and_none_without(stack):
    collector, prometheus = stack
    fired = set()

    def firing():
        alerts = prometheus.get("/alerts").json()["data"]["alerts"]
        assert not re.search("error expanding|<no value>", str(alerts))
        return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}

    def expect(cause, *names):
        def have_fired():
            cause()
            time.sleep(0.25)
            fired.update(firing() & set(names))
            return fired.issuperset(names)

        try:
            wait_until(have_fired, "alerts")
        except AssertionError as error:
            raise AssertionError(f"these did not fire: {sorted(set(names) - fired)}") from error

    def job_meets_trouble():
        job = troubled_job()  # anew each time, or its running compile would come to count as lost
        collector.send(spans=[job.request()], attachments=[job.attachments()])

    scraped = {"query": "count_over_time(triton_trace_store_up[1h]) > 3"}
    wait_until(lambda: prometheus.get("/query", params=scraped).json()["data"]["result"], "some scrapes")
    wait_until(lambda: not firing(), "a sound collector to raise no alert")
    of_jobs = ["TritonCompileFailed", "TritonCompileStuck", "TritonCompilesAfterWarmUp", "TritonTraceRecordsDropped"]
    expect(
        job_meets_trouble,
        *of_jobs,
        "TritonKernelSlowedDown",
        "TritonGpuFault",
        "TritonGpuHang",
        "TritonTraceReplayBehind",
        "TritonTraceForwardStalled",
    )
    wrong = {"authorization": "Bearer wrong"}
    expect(lambda: [collector.http.get("/metrics", headers=wrong) for _ in range(5)], "TritonTraceTokenRefused")
    with contextlib.closing(sqlite3.connect(collector.folder / "store" / "index.db", timeout=120)) as index:
        tables = index.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        index.executescript("".join(f"DROP TABLE {name};" for (name,) in tables.fetchall()))
    expect(lambda: collector.http.get("/api/v1/jobs"), "TritonTraceStoreDown", "TritonTraceRequestsFailing")
    expect(collector.stop, "TritonTraceCollectorDown")
    assert fired == set(re.findall(r"alert: (\w+)", RULES))
