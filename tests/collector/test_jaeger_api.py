"""Jaeger's JSON and storage APIs. The reference is real Jaeger with the same spans in its own store."""

import json

import grpc
import httpx
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from tests.support import services
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.protobuf import field
from tests.support.spans import MS, START_NS, Process, pairs
from triton_trace_collector.server.jaeger.storage_v1 import span_messages
from triton_trace_proto import ids
from triton_trace_proto.jaeger import storage_v1_pb2 as v1

TOKEN = "secret"
START_US = START_NS // 1000
SHOP = "shop/front end"
ODD = "0" * 16 + "00000000000000ab"
HUGE = "f" * 32
SEARCHES = [
    {},
    {"operation": "compile gemm"},
    {"operation": "compile nothing"},
    {"operation": "pass tritongpu-coalesce"},
    {"operation": "stage llir", "tags": {"triton.job": "serve"}},
    {"tags": {"triton.kernel.name": "add"}},
    {"tags": {"triton.kernel.name": "gemm", "triton.cache": "hit"}},
    {"tags": {"triton.cache": "hit", "triton.stage": "ptx"}},
    {"tags": {"triton.rank": "1"}},
    {"tags": {"triton.pass.name": "inline"}},
    {"tags": {"triton.option.enable_fp_fusion": "true"}, "operation": "compile add"},
    {"tags": {"error": "true"}},
    {"tag": "triton.target:cuda:90"},
    {"minDuration": "50ms"},
    {"operation": "compile gemm", "maxDuration": "5000us"},
    {"minDuration": "0.009s", "maxDuration": "1m30s", "operation": "stage ttir"},
    {"start": START_US + 10**6, "operation": "compile gemm"},
    {"end": START_US + 10**6, "operation": "compile gemm"},
    {"operation": "compile gemm", "limit": 1},
    {"service": "nobody"},
    {"service": SHOP},
    {"service": SHOP, "tags": {"ratio": "0.25", "span.kind": "server"}},
    {"service": SHOP, "tags": {"event": "retry", "attempt": "2"}},
    {"service": SHOP, "tags": {"sizes": "[1,2]", "text": '<b>"é"</b>'}},
]


def requests():
    first, second = Process("train", 0), Process("serve", 1, start_ns=START_NS + 2000 * MS)
    gemm = first.compile("gemm")
    first.replay(gemm)
    first.compile("add")
    second.compile("gemm", cache="hit")
    second.compile("add", 1, status="failed", stage="llir")
    shop = Process(None, None, name="shop", **{"service.name": SHOP})
    values = {"ratio": 0.25, "nan": float("nan"), "sizes": [1, 2], "text": '<b>"é"</b>', "raw": b"\0\xff", "no": False}
    root = shop.span("GET /", None, ODD, (), values, ms=5, error="it broke")
    root.kind = Span.SPAN_KIND_SERVER
    root.events.add(name="retry", time_unix_nano=START_NS + MS, attributes=pairs({"z": 1.5, "attempt": 2}))
    root.links.add(trace_id=bytes.fromhex(gemm.id), span_id=bytes.fromhex(ids.span_id(gemm.id)))
    shop.span("query", None, ODD, ("child",), ms=1)
    return [first.request(), second.request(), shop.request()]


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector"), token=TOKEN, write_token="jobs") as collector:
        assert collector.http.get("/api/services").json()["data"] == ["triton"], "Grafana's test needs a service"
        collector.send(spans=requests())
        yield collector


@pytest.fixture(scope="module")
def channel(collector):
    with grpc.insecure_channel(collector.grpc_address) as channel:
        yield channel


@pytest.fixture(scope="module")
def jaeger(collector, channel, tmp_path_factory):
    trace_ids = {span.trace_id for each in requests() for span in each.resource_spans[0].scope_spans[0].spans}
    traces = [
        TracesData.FromString(each) for key in trace_ids for each in v2(channel, "GetTraces", field(1, field(1, key)))
    ]
    spans = [span for trace in traces for span in span_messages(trace)]
    with (
        services.jaeger_storing(tmp_path_factory.mktemp("jaeger"), COLLECTOR_NUM_WORKERS="1") as (url, intake),
        grpc.insecure_channel(intake) as writer,
        httpx.Client(base_url=url) as client,
    ):
        batch = field(1, v1.SpansResponseChunk(spans=spans).SerializeToString())
        writer.unary_unary("/jaeger.api_v2.CollectorService/PostSpans")(batch, wait_for_ready=True, timeout=120)

        def stored():
            found = client.get("/api/traces", params={"traceID": [key.hex() for key in trace_ids]}).json()["data"]
            return sum(len(trace["spans"]) for trace in found)

        wait_until(lambda: stored() == len(spans), "Jaeger to store the spans")
        yield client


def v2(channel, method, request, service="TraceReader", token=TOKEN):
    call = channel.unary_stream(f"/jaeger.storage.v2.{service}/{method}")
    return list(call(request, metadata=[("authorization", f"Bearer {token}")]))


def spans_in(chunks):
    traces = map(TracesData.FromString, chunks)
    return [[span for group in trace.resource_spans for span in group.scope_spans[0].spans] for trace in traces]


def ask_both(collector, jaeger, path, parameters=None):
    return [client.get(path, params=parameters) for client in (collector.http, jaeger)]


@pytest.mark.parametrize("search", SEARCHES, ids=str)
def test_a_search_finds_what_jaegers_own_store_finds(collector, jaeger, search):
    parameters = {key: json.dumps(value) if key == "tags" else value for key, value in search.items()}
    ours, theirs = ask_both(collector, jaeger, "/api/traces", {"service": "triton", **parameters})
    assert ours.status_code == theirs.status_code == 200
    assert services.comparable(ours.json()) == services.comparable(theirs.json())
    finds_none = "nothing" in str(search) or "nobody" in str(search) or "'ptx'" in str(search)
    assert bool(ours.json()["data"]) != finds_none


@pytest.mark.parametrize(
    "path",
    [
        "/api/services",
        "/api/services/triton/operations",
        "/api/services/shop%2Ffront%20end/operations",
        "/api/operations?service=shop/front+end",
        "/api/operations?service=shop/front+end&spanKind=server",
        "/api/traces/ab?start=1&end=2",
        "/api/traces/1234",
        "/api/traces?traceID=AB&traceID=1234",
        "/api/dependencies?endTs=1&lookback=1",
    ],
)
def test_other_replies_are_jaegers(collector, jaeger, path):
    ours, theirs = ask_both(collector, jaeger, path)
    assert ours.status_code == theirs.status_code
    assert services.comparable(ours.json()) == services.comparable(theirs.json())


@pytest.mark.parametrize(
    "query",
    [
        "",
        "start=yesterday",
        "limit=many",
        "minDuration=5",
        "minDuration=2s&maxDuration=1s",
        "tags=[1]",
        "tag=x",
        "traceID=z",
    ],
)
def test_a_bad_search_is_refused_as_jaeger_refuses_it(collector, jaeger, query):
    ours, theirs = ask_both(collector, jaeger, f"/api/traces?{query and 'service=triton&'}{query}")
    assert ours.status_code == theirs.status_code == 400
    [error] = ours.json()["errors"]
    assert {**theirs.json(), "errors": [error]} == ours.json() and error["code"] == 400 and "\n" not in error["msg"]


def test_otlp_is_mapped_to_jaegers_model(collector):
    [trace] = collector.http.get(f"/api/traces/{ODD}").json()["data"]
    root, child = trace["spans"]
    assert {tag["key"]: (tag["type"], tag["value"]) for tag in root["tags"]} == {
        "ratio": ("float64", 0.25),
        "nan": ("string", "nan"),
        "sizes": ("string", "[1,2]"),
        "text": ("string", '<b>"é"</b>'),
        "raw": ("binary", "AP8="),
        "no": ("bool", False),
        "span.kind": ("string", "server"),
        "otel.scope.name": ("string", "triton_trace"),
        "otel.status_code": ("string", "ERROR"),
        "otel.status_description": ("string", "it broke"),
        "error": ("bool", True),
    }
    assert (root["startTime"], root["duration"], child["logs"]) == (START_US, 5000, [])
    assert [(each["key"], each["value"]) for each in root["logs"][0]["fields"]][:2] == [
        ("event", "retry"),
        ("attempt", 2),
    ]
    assert [reference["refType"] for reference in root["references"]] == ["FOLLOWS_FROM"]
    assert child["references"] == [{"refType": "CHILD_OF", "traceID": ODD[16:], "spanID": root["spanID"]}]


def test_storage_v2_speaks_jaeger_idl(collector, channel):
    assert v2(channel, "GetServices", b"") == [field(1, SHOP) + field(1, "triton")]
    servers = v2(channel, "GetOperations", field(1, SHOP) + field(2, "server"))
    assert servers == [field(1, field(1, "GET /") + field(2, "server"))]
    assert v2(channel, "GetDependencies", field(1, field(1, 5)), "DependencyReader") == [b""]
    assert v2(channel, "GetTraces", field(1, field(1, b"\1" * 16))) == []

    def found(*fields):
        query = field(1, field(1, "triton") + field(2, "compile gemm") + b"".join(fields))
        traces = spans_in(v2(channel, "FindTraces", query))
        assert all(len({span.trace_id for span in spans}) == 1 for spans in traces)
        assert all(any(span.name == "pass inline" for span in spans) for spans in traces)
        assert v2(channel, "FindTraceIDs", query) == [b"".join(field(1, field(1, each[0].trace_id)) for each in traces)]
        return [spans[0].trace_id for spans in traces]

    year_one, between = field(1, -62135596800), field(1, START_US // 10**6 + 1)
    hit, miss = found(field(4, year_one), field(5, year_one))
    assert found(field(3, field(1, "triton.cache") + field(2, field(1, "miss")))) == [miss]
    assert found(field(3, field(1, "triton.rank") + field(2, field(3, 1)))) == [hit]
    assert found(field(4, between)) == found(field(7, field(2, 5 * MS))) == found(field(8, 1)) == [hit]
    assert found(field(5, between)) == found(field(6, field(2, 5 * MS))) == [miss]

    # Jaeger falls back to FindTraces on this code alone.
    for method, token, codes in [
        ("FindTraceSummaries", TOKEN, "UNIMPLEMENTED"),
        ("GetServices", "jobs", "PERMISSION_DENIED"),
    ]:
        with pytest.raises(grpc.RpcError) as refusal:
            v2(channel, method, b"", token=token)
        assert refusal.value.code().name == codes


def test_a_trace_past_grpcs_message_limit_still_reaches_jaeger(collector, channel, tmp_path):
    sender = Process(None, None, name="huge", **{"service.name": SHOP})
    sender.span("GET /", None, HUGE, (), {"dump": "x" * 5_000_000}, start_ns=1)
    for index in range(12):
        sender.span("query", None, HUGE, (index,), {"dump": "y" * 400_000}, start_ns=1)
    collector.send(spans=[sender.request()])
    chunks = spans_in(v2(channel, "GetTraces", field(1, field(1, bytes.fromhex(HUGE)))))
    assert len(chunks) > 1 and all(chunks) and sum(map(len, chunks)) == 13
    with services.jaeger_reading(collector.grpc_address, tmp_path, collector.url) as url:
        assert "triton" not in httpx.get(f"{url}/api/services").text
        with httpx.Client(base_url=url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=120) as client:
            assert client.get("/api/traces/1234").status_code == 404
            [trace] = client.get(f"/api/traces/{HUGE}").json()["data"]
    dumps = [span["tags"][0]["value"] for span in trace["spans"]]
    assert dumps[0].endswith("x… [cut from 5,000,000 bytes]") and dumps[1:] == ["y" * 400_000] * 12
