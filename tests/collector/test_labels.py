"""Filtering compiles by label, on every engine and over HTTP."""

import contextlib

import pytest

from tests.support.collector import Collector as Server
from tests.support.spans import Process
from tests.support.stored import send
from tests.support.stores import *  # noqa: F403
from triton_trace_collector import TraceError
from triton_trace_collector import open as open_traces
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.queries import records
from triton_trace_collector.store import sqlite
from triton_trace_collector.store.clickhouse import compiles as clickhouse_compiles
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.sqlite import compiles as sqlite_compiles
from triton_trace_proto.names.context import LABEL_PREFIX

ODD = "a=b & 'c' %_\\ é"


def labelled_job():
    job = Process("served")
    for index in range(12):
        labels = {"model": "llama", "parity": str(index % 2), "request": ODD if index == 5 else f"r{index}"}
        job.compile(f"k{index}", attributes={LABEL_PREFIX + name: value for name, value in labels.items()})
    job.compile("k12")
    return job


@pytest.mark.parametrize("common", [3, 20_000])
def test_the_filter_on_every_engine(open_index, tmp_path, monkeypatch, common):
    monkeypatch.setattr(sqlite_compiles, "_COMMON_LABEL", common)
    monkeypatch.setattr(clickhouse_compiles, "_LONG_LIST", common)
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        collector = Collector(Store(open_index(), blobs))
        send(collector, labelled_job())

        def found(label, **filters):
            return [int(row.kernel[1:]) for row in records.compiles(collector.reader, label=label, **filters)]

        starts = [row.start_us for row in records.compiles(collector.reader)]
        assert found("model=llama") == found({"model": "llama"}, job="served") == list(range(12))
        assert found(" model = llama\r") == list(range(12))
        assert found({"model": "llama", "parity": 1}, limit=2) == found("parity=1", job="served", limit=2) == [9, 11]
        assert found(["parity=1", f"request={ODD}"]) == found("parity=1", kernel="k5") == [5]
        assert found("parity=0", since_us=starts[2], until_us=starts[6]) == [2, 4, 6]
        assert found(["parity=0", "parity=1"]) == found("model=lla") == found("parity=0", job="other") == []
        with pytest.raises(TraceError, match="NAME=VALUE"):
            found("llama")


def test_the_filter_over_http_and_as_a_jaeger_tag(tmp_path):
    job = labelled_job()
    with Server(tmp_path) as server, open_traces(server.url) as traces:
        server.send(spans=[job.request()], attachments=[job.attachments()])
        (row,) = traces.compiles(label={"parity": 1, "request": ODD})
        assert (row.kernel, row.labels["request"]) == ("k5", ODD)
        rows = server.http.get("/api/v1/compiles?label=request=r3&label=parity=1").json()
        assert [each["kernel"] for each in rows] == ["k3"]
        assert server.http.get("/api/v1/compiles?label=request=r3&label=parity=0").json() == []
        search = {"service": "triton", "tags": '{"triton.label.request": "r3"}', "start": 1}
        found = server.http.get("/api/traces", params=search).json()["data"]
        assert [trace["traceID"] for trace in found] == [rows[0]["id"]]
