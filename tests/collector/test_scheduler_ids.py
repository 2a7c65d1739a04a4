"""Slurm's and Ray's job ids find the jobs that the tracer named after them."""

import json

import pytest

from tests.support.collector import Collector
from tests.support.spans import MS, START_NS, Process

NAMES = ["71.0:old", "71.0:lab", "71.1:lab", "712.0:lab", "01000000:ray-aa", "01000000:ray-bb", "3.9", "3.9.1"]


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        for position, name in enumerate(NAMES):
            process = Process(job=name, start_ns=START_NS + position * 1000 * MS)
            process.compile("add")
            process.mark("warm")
            if name == "71.0:lab":
                process.compile("gemm", status="failed", stage="ttgir")
            collector.send(spans=[process.request()], attachments=[process.attachments()])
        with collector.traces() as traces:
            yield traces


@pytest.mark.parametrize(
    ("reference", "names"),
    [
        ("71", ["71.0:lab", "71.1:lab"]),
        ("71.1", ["71.1:lab"]),
        ("71.0:old", ["71.0:old"]),
        ("01000000", ["01000000:ray-bb"]),
        ("3.9", ["3.9"]),
    ],
)
def test_an_id_stands_for_its_jobs_on_the_newest_cluster(traces, reference, names):
    assert [row.job for row in traces.compiles(job=reference, kernel="add")] == names
    assert [row.job for row in traces.compiles(job=reference, limit=1)] == names[-1:]
    assert [mark.job for mark in traces.marks(reference)] == names
    assert traces.job_overview(reference).marks == len(names)
    assert json.loads(traces.perfetto_trace(reference))["traceEvents"]
    assert traces.search("tt.return", job=reference, kernel="add").matches


def test_a_slurm_jobs_report_has_every_steps_findings_and_none_across_steps(traces):
    report = traces.report("71")
    assert (report.job, report.compiles) == ("71", 3)
    assert {(each.kind, each.details[-1]) for each in report.findings} == {
        ("failure", "in 71.0:lab"),
        ("after_warm", "in 71.0:lab"),
    }
