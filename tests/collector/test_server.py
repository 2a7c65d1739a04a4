"""OTLP, attachments, queries and limits, against a real collector process."""

import base64
import gzip
import json
import socket
import subprocess
import sys
import zlib

import grpc
import psutil
import pytest
import zstandard
from google.protobuf import json_format
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import triton_trace_collector
from tests.support import spans
from tests.support.collector import ATTACHMENTS, PROTOBUF, Collector
from tests.support.jobs import free_port, wait_until
from tests.support.scripted_backend import ScriptedBackend
from tests.support.spans import Process
from triton_trace_collector.base import limits
from triton_trace_collector.client import remote
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.errors import NotFoundError, TraceError, UnavailableError
from triton_trace_proto import attachments, ids
from triton_trace_proto.names import compiles as names
from triton_trace_proto.v1 import attachments_pb2 as wire

JSON = {"content-type": "application/json"}
GZIP = {"content-encoding": "gzip"}
ZSTD = {"content-encoding": "zstd"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        yield collector


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.grpc_address) as channel:
        yield channel


def as_json(request):
    document = json_format.MessageToDict(request, use_integers_for_enums=True)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: base64.b64decode(value).hex().upper() for key, value in span.items() if key.endswith("Id")}
        span["aFieldFromTheFuture"] = {"x": 1}
    return json.dumps(document).encode()


def test_every_encoding_stores_the_same(server, channel):
    def in_two_members(body):
        return gzip.compress(body[:100]) + gzip.compress(body[100:])

    serialized = ExportTraceServiceRequest.SerializeToString
    ways = {
        "protobuf": (serialized, PROTOBUF),
        "gzip": (lambda request: in_two_members(serialized(request)), PROTOBUF | GZIP),
        "json": (as_json, {"content-type": "application/json; charset=utf-8"}),
        "zstd": (lambda request: zstandard.compress(serialized(request)), PROTOBUF | ZSTD),
        "json gzip": (lambda request: gzip.compress(as_json(request)), JSON | GZIP),
        "grpc": None,
    }
    with server.traces() as traces:
        for job, way in ways.items():
            process = Process(job)
            compiled = process.compile("encoded")
            process.summary(compiled, 1 << 40)
            if way:
                reply = server.http.post("/v1/traces", content=way[0](process.request()), headers=way[1])
                assert (reply.status_code, reply.content) == (200, b"{}" if "json" in job else b"")
                assert way[1]["content-type"].startswith(reply.headers["content-type"])
            else:
                channel.unary_unary(EXPORT)(serialized(process.request()), compression=grpc.Compression.Gzip)
            detail = traces.show(compiled.id)
            assert (detail.job, detail.launches, detail.start_us) == (job, 1 << 40, compiled.start_ns // 1000)
            assert [stage.duration_ms for stage in detail.stages] == [10] * 6
            assert detail.inputs.options["allowed_dot_input_precisions"] == ["tf32", "tf32x3", "ieee"]


def test_it_stores_any_applications_traces(server):
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(GrpcExporter(server.grpc_address, insecure=True)))
    tracer = provider.get_tracer("cart")
    with tracer.start_as_current_span("checkout", attributes={"items": [1, 2]}), tracer.start_as_current_span("pay"):
        pass
    provider.shutdown()
    (trace,) = server.http.get("/api/traces", params={"service": "shop", "tags": '{"items":"[1,2]"}'}).json()["data"]
    assert [span["operationName"] for span in trace["spans"]] == ["checkout", "pay"]


def test_spans_without_valid_ids_are_counted_and_the_rest_kept(server):
    process = Process("partial")
    process.compile("partial")
    process.spans[0].trace_id, process.spans[1].span_id, process.spans[2].parent_span_id = b"short", bytes(8), b"x"
    reply = server.http.post("/v1/traces", content=process.request().SerializeToString(), headers=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 3
    assert server.http.get("/api/v1/show?id=partial").json()["status"] == "ok"


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_attachment_service(server, channel, protocol):
    def call(method, **fields):
        body = getattr(wire, f"{method}Request")(**fields).SerializeToString()
        if protocol == "grpc":
            answer = channel.unary_unary(ATTACHMENTS + method)(body)
        else:
            answer = server.http.post(ATTACHMENTS + method, content=body, headers=PROTOBUF).raise_for_status().content
        return getattr(wire, f"{method}Response").FromString(answer)

    process = Process(f"attachments over {protocol}", **{"triton.build": protocol})
    compiled, forged = process.compile(protocol), attachments.whole(b"one thing")
    forged.digest, text = ids.digest(b"another"), compiled.stages["ttgir"]
    digests = [ids.digest(text), forged.digest]
    assert call("FindMissing", digests=digests).digests == digests
    (refusal,) = call("Put", attachments=[forged, *process.attachments().attachments]).refused
    assert call("FindMissing", digests=digests).digests == [refusal.digest] == [forged.digest]
    assert call("Get", digest=digests[0]).content == text
    with pytest.raises(Exception, match=r"NOT_FOUND|404"):
        call("Get", digest=forged.digest)
    server.send(spans=[process.request()])
    (pending,) = call("ListPendingRecipes", triton_build=protocol).recipes
    assert (pending.recipe_id, pending.compile_id, pending.paths) == (compiled.recipe, compiled.id, [process.folder])
    claims = [call("ClaimRecipe", recipe_ids=[compiled.recipe], worker=worker).granted for worker in "ab"]
    assert claims == [compiled.recipe, ""]


def test_ir_is_text_for_curl_a_page_for_a_browser_and_a_binary_a_download(server):
    text, binary = attachments.whole(b"<script>alert(1)</script>"), attachments.whole(b"\x7fELF\0\0")
    server.send(attachments=[wire.PutRequest(attachments=[text, binary])])
    plain = server.http.get(f"/ir/{text.digest}")
    assert (plain.content, plain.headers["content-type"]) == (b"<script>alert(1)</script>", "text/plain; charset=utf-8")
    assert plain.headers["x-content-type-options"] == "nosniff"
    page = server.http.get(f"/ir/{text.digest}", headers={"accept": "text/html"})
    assert "viewer.js" in page.text and "alert" not in page.text
    download = server.http.get(f"/ir/{binary.digest}", headers={"accept": "text/html"})
    assert download.content == b"\x7fELF\0\0" and download.headers["content-disposition"].startswith("attachment")
    assert {server.http.get(f"/ir/{digest}").status_code for digest in ("0" * 64, "nonsense", "..%2f..")} == {404}


def test_large_inline_ir_becomes_an_attachment(server):
    process, text = Process("inline"), "%0 = arith.constant 1\n" * 250_000
    trace_id = process.new_id()
    process.span("large", None, trace_id, (), {names.IR_TEXT: text})
    process.span("small", None, trace_id, ("small",), {names.IR_TEXT: "tt.return"})
    server.send(spans=[process.request()])
    reply = server.http.get(f"/api/traces/{trace_id}")
    large, small = ({tag["key"]: tag["value"] for tag in span["tags"]} for span in reply.json()["data"][0]["spans"])
    assert len(reply.content) < 10_000 and small[names.IR_TEXT] == "tt.return"
    assert server.http.get(large[names.IR_URL]).text == text


def test_a_folder_and_a_collector_answer_alike(server, tmp_path):
    answers = []
    for traces in (server.traces(), open_traces(tmp_path, create=True)):
        with traces:
            job = spans.eventful_job("null")
            traces.take_in(spans=[one.request() for one in job], attachments=[one.attachments() for one in job])
            listed = traces.compiles(job="null")
            answers.append(
                [listed, traces.show("broken"), traces.ir("gemm", "ptx"), traces.ir("gemm", pass_index=0)]
                + [query("null") for query in (traces.marks, traces.drops, traces.autotunes)]
                + [traces.launch_windows("gemm"), traces.compiles(job="null", rank=1, limit=1)]
            )
            with pytest.raises(NotFoundError, match="no compile has the id or kernel name 'nothing'"):
                traces.show("nothing")
            for bad in ({"status": "fine"}, {"limit": -1}, {"rank": 1 << 70}, {"job": "\udc80"}):
                with pytest.raises(TraceError):
                    traces.compiles(**bad)
    assert answers[0] == answers[1] and all(answers[0])


def test_a_long_list_comes_in_pages(server, monkeypatch):
    ranks = [Process("paged", rank, with_ir=False) for rank in range(7)]  # all start at the same times
    made = sorted((one.start_ns, one.id) for process in ranks for one in (process.compile(), process.compile()))
    server.send(spans=[process.request() for process in ranks])
    monkeypatch.setattr(remote, "_PAGE_SIZE", 3)
    with server.traces() as traces:
        for limit in (None, 9):
            listed = traces.compiles(job="paged", limit=limit)
            assert [row.id for row in listed] == [id for _, id in made][-(limit or 14) :]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("show", 400, "show needs the parameter id"),
        ("compiles?rank=first", 400, "rank is 'first'"),
        ("compiles?kernal=add", 400, "has no parameter 'kernal'; it takes job, kernel"),
        ("nothing", 404, "nothing at '/api/v1/nothing'"),
        ("compiles?kernel=" + "x" * limits.QUERY_STRING_BYTES, 414, "longer than 16 KiB"),
    ],
    ids=["missing", "type", "unknown", "route", "long"],
)
def test_a_bad_query_is_told_why(server, path, status, message):
    reply = server.http.get(f"/api/v1/{path}")
    assert reply.status_code == status and message in reply.json()["error"]


def nested_json(depth):
    value = '{"arrayValue":{"values":[' * depth + "]}}" * depth
    return f'{{"resourceSpans":[{{"resource":{{"attributes":[{{"key":"k","value":{value}}}]}}}}]}}'.encode()


def nested_protobuf(depth):
    request = ExportTraceServiceRequest()
    value = request.resource_spans.add().resource.attributes.add(key="k").value
    for _ in range(depth):
        value = value.array_value.values.add()
    return request.SerializeToString()


def test_a_bad_body_is_refused_with_its_cause(server, channel):
    bomb, many = gzip.compress(bytes(64 << 20), 1) * 16, ExportTraceServiceRequest()
    many.resource_spans.add().scope_spans.add().MergeFromString(b"\x12\x00" * (limits.SPANS_PER_REQUEST + 1))
    for body, headers, status, message in [
        (b"\xff\xff", PROTOBUF, 400, "not a protobuf"),
        (nested_protobuf(200), PROTOBUF, 400, "nests deeper"),
        (nested_json(40), JSON, 400, "nests deeper"),
        (nested_json(100_000), JSON, 400, "nests deeper"),
        (b"[]", JSON, 400, "not OTLP JSON"),
        (b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"AAEC/w=="}]}]}]}', JSON, 400, "traceId must be hex"),
        (b"not gzip", PROTOBUF | GZIP, 400, "not valid gzip"),
        (gzip.compress(b"{}")[:-5], JSON | GZIP, 400, "cut short"),
        (b"{}", {"content-type": "text/plain"}, 415, "content type"),
        (zlib.compress(b"{}"), JSON | {"content-encoding": "br"}, 415, "content encoding"),
        (bomb, PROTOBUF | GZIP, 413, "16 MiB"),
        (b"not zstd", PROTOBUF | ZSTD, 400, "valid zstd"),
        (zstandard.compress(b"{}")[:-1], JSON | ZSTD, 400, "whole zstd"),
        (zstandard.compress(bytes(64 << 20)), PROTOBUF | ZSTD, 413, "16 MiB"),
        (iter([bytes(1 << 20)] * 17), PROTOBUF, 413, "16 MiB"),
        (b"\x0a\x00" * (limits.SPANS_PER_REQUEST + 1), PROTOBUF, 413, "100,000 spans"),
        (b'{"resourceSpans":[' + b"{}," * limits.OBJECTS_PER_REQUEST + b"{}]}", JSON, 413, "1,000,000 objects"),
        (many.SerializeToString(), PROTOBUF, 413, "100,000 spans"),
    ]:
        reply = server.http.post("/v1/traces", content=body, headers=headers)
        assert (reply.status_code, message in reply.text) == (status, True), reply.text
    assert psutil.Process(server.process.pid).memory_info().rss < 300 << 20
    for body, code in [(b"\xff\xff", "INVALID_ARGUMENT"), (bytes(17 << 20), "RESOURCE_EXHAUSTED")]:
        with pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary(EXPORT)(body, compression=grpc.Compression.Gzip)
        assert refused.value.code().name == code


def begin_upload(server, length, more=""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: {PROTOBUF['content-type']}\r\n"
    connection.sendall(f"{head}{more}Content-Length: {length}\r\n\r\n".encode())
    return connection


def test_a_stated_size_past_the_limit_is_refused_before_the_body(server):
    with begin_upload(server, 1 << 40) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_overload_gets_retry_after_and_passes(server, channel):
    def export():
        return server.http.post("/v1/traces", content=b"", headers=PROTOBUF)

    slots = limits.BODIES_BYTES // limits.BODY_MINIMUM_BYTES
    stalled = [begin_upload(server, 1000) for _ in range(slots)]
    try:
        while export().status_code != 429:  # our own request may have held the last place as those came
            assert len(stalled) < slots * 2
            stalled.append(begin_upload(server, 1000))
        assert export().headers["retry-after"] == "1"
        with pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary(EXPORT)(b"")
        assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
        assert server.http.get("/healthz").status_code == server.http.get("/api/v1/jobs").status_code == 200
    finally:
        for connection in stalled:
            connection.close()
    wait_until(lambda: export().status_code == 200, "the collector to recover")


def test_a_request_that_a_stop_cuts_off_is_told_to_come_back(tmp_path):
    with Collector(tmp_path) as server, begin_upload(server, 1000, "Expect: 100-continue\r\n") as connection:
        reply = connection.makefile("rb")
        assert reply.readline().startswith(b"HTTP/1.1 100")
        server.stop()
        assert b"HTTP/1.1 503" in reply.read()


def test_serve_says_in_one_line_why_it_cannot_start(server, tmp_path):
    for flags, message in [
        (["--port", server.port, "--grpc-port", 0], f"port {server.port} is in use on 127.0.0.1"),
        (["--port", 0, "--grpc-port", server.grpc_port], "choose another with --grpc-port"),
        (["--max-age", "30"], "--max-age is '30', but must be a time with its unit"),
    ]:
        command = [sys.executable, "-m", "triton_trace_collector", "serve", "--dir", tmp_path, *map(str, flags)]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert ended.returncode == 1 and message in ended.stderr and ended.stderr.count("\n") == 1, ended.stderr


def test_a_collector_that_is_down_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with triton_trace_collector.open(url) as traces, pytest.raises(UnavailableError, match=f"{url} does not answer"):
        traces.jobs()


def test_python_reads_the_endpoint_as_a_job_does(server, monkeypatch):
    monkeypatch.setenv("TRITON_TRACE_ENDPOINT", f" 127.0.0.1:{server.port}/v1/traces/ ")
    with triton_trace_collector.open() as traces:
        assert traces.compiles(job="absent") == []
    for wrong in ("grpc://127.0.0.1:4317", "127.0.0.1:port", "http://user:secret@127.0.0.1"):
        monkeypatch.setenv("TRITON_TRACE_ENDPOINT", wrong)
        with pytest.raises(TraceError, match="must look like http://host:4318") as refused:
            triton_trace_collector.open()
        assert "secret" not in str(refused.value)


def test_a_proxy_is_not_used_for_loopback_and_a_bad_one_is_named(server, monkeypatch):
    monkeypatch.setenv("http_proxy", "unknown://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    with server.traces() as traces:
        assert traces.compiles(job="absent") == []
    with pytest.raises(TraceError, match="HTTP_PROXY"):
        triton_trace_collector.open("http://collector.invalid")


def test_a_balancer_without_a_collector_is_a_passing_trouble():
    with (
        ScriptedBackend(lambda request: 502) as balancer,
        triton_trace_collector.open(balancer.url) as traces,
        pytest.raises(UnavailableError, match="HTTP status 502"),
    ):
        traces.take_in(spans=[ExportTraceServiceRequest()])
