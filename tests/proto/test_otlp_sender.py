"""What each answer of an OTLP backend means, over HTTP and gRPC, and that no message holds a credential."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.jobs import free_port, spans_of, wait_until
from tests.support.scripted_backend import ScriptedBackend
from triton_trace.base.settings import Settings
from triton_trace.sidecar.export.client import CollectorClient
from triton_trace.sidecar.export.grpc_client import GrpcClient
from triton_trace.spool.destination import Destination
from triton_trace_proto import endpoints
from triton_trace_proto.otlp.failures import Failure, SendError

SPANS = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{"name": "a"}]}]}])
HTML, JSON, TEXT = ({"content-type": kind} for kind in ("text/html", "application/json", "text/plain"))
PAGE = b"<html><title>400 The plain HTTP request was sent to HTTPS port</title></html>"


@pytest.fixture(scope="module")
def backend():
    with ScriptedBackend() as backend:
        yield backend


@contextlib.contextmanager
def grpc_backend(export):
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(service, {"Export": grpc.unary_unary_rpc_method_handler(export)})
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [handler], options=[("grpc.max_receive_message_length", 10_000)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.stop(0).wait()


def send(backend, answer, path="/v1/traces", **fields):
    backend.answer = answer if callable(answer) else lambda request: answer
    with contextlib.closing(CollectorClient(Destination(backend.url + path, **fields))) as client:
        return client.send_spans(SPANS)


def error_of(*arguments, **fields):
    with pytest.raises(SendError) as raised:
        send(*arguments, **fields)
    return raised.value


@pytest.mark.parametrize(
    ("answer", "failure", "says"),
    [
        ((400, {}, status_pb2.Status(code=3, message="bad span").SerializeToString()), Failure.REFUSED, ": bad span"),
        ((400, JSON, b'{"code": 3, "message": "bad span"}'), Failure.REFUSED, ": bad span"),
        (lambda request: (400, TEXT, b"too old") if request.spans else 200, Failure.REFUSED, ": too old"),
        ((400, TEXT, b"Client sent an HTTP request to an HTTPS server."), Failure.WRONG_ADDRESS, "HTTPS server"),
        ((400, HTML, PAGE), Failure.WRONG_ADDRESS, "not in OTLP (400 The plain HTTP request was sent to HTTPS port)"),
        ((200, HTML, b"\n<p>Welcome"), Failure.WRONG_ADDRESS, "not in OTLP"),
        ((200, {}, b"<p>Welcome"), Failure.WRONG_ADDRESS, "not in OTLP"),
        ((200, TEXT, b"hi"), Failure.WRONG_ADDRESS, "not in OTLP"),
        ((200, JSON, b"<p>Welcome"), Failure.WRONG_ADDRESS, "not in OTLP"),
        (401, Failure.DENIED, "OTEL_EXPORTER_OTLP_HEADERS"),
        ((403, TEXT, b"no such tenant"), Failure.DENIED, "no such tenant (see OTEL_EXPORTER_OTLP_HEADERS)"),
        (404, Failure.WRONG_ADDRESS, "OTEL_EXPORTER_OTLP_ENDPOINT gets /v1/traces added"),
        ((307, {"location": "/otlp/v1/traces?sig=1"}, b""), Failure.WRONG_ADDRESS, "/otlp/v1/traces, which is not"),
        ((413, HTML, PAGE), Failure.TOO_LARGE, "413"),
        (500, Failure.SERVER_ERROR, "500"),
        *((status, Failure.UNAVAILABLE, str(status)) for status in (408, 429, 502, 503, 504)),
    ],
)
def test_another_backends_answer_is_classified_and_gets_its_own_advice(backend, answer, failure, says):
    error = error_of(backend, answer)
    assert error.failure is failure
    assert says in str(error) and "TRITON_TRACE" not in str(error)


def test_our_collectors_answer_names_our_settings(backend):
    for status, setting in ((401, "TRITON_TRACE_TOKEN"), (404, "TRITON_TRACE_ENDPOINT")):
        assert setting in str(error_of(backend, status, "", is_collector=True))


@pytest.mark.parametrize(
    ("body", "rejected", "reason"),
    [
        ({"partialSuccess": {"rejectedSpans": "2", "errorMessage": "too old", "new": 1}}, 2, "too old"),
        ({"partialSuccess": {"rejectedSpans": 3}}, 3, ""),
        ({"partialSuccess": {}}, 0, ""),
        ("OK", 0, ""),
    ],
)
def test_a_partial_success_in_json_is_read(backend, body, rejected, reason):
    partial = send(backend, (200, JSON, json.dumps(body).encode())).partial_success
    assert (partial.rejected_spans, partial.error_message) == (rejected, reason)


def test_a_server_that_says_yes_to_everything_is_not_taken_to_have_the_ir(backend):
    backend.answer = lambda request: (200, TEXT, b"")
    with contextlib.closing(CollectorClient(Destination(backend.url, True))) as client, pytest.raises(SendError):
        client.find_missing(["a" * 64])


@pytest.mark.parametrize("status", [200, 307, 400, 403, 404, 500])
def test_a_server_that_repeats_the_request_gets_no_credential_printed(backend, status):
    def echo(request):
        said = f"{request.path} {request.headers['authorization']} {request.headers['api-key']} s3cret/1 s3cret2"
        return status, TEXT | {"location": f"http://me:s3cret2@127.0.0.1{request.path}"}, said.encode()

    headers = (("api-key", "s3cret3"), *endpoints.split_password("http://me:s3cret2@host")[1].items())
    message = str(error_of(backend, echo, "/v1/traces?key=s3cret%2F1", headers=headers))
    assert "s3cret" not in message and headers[1][1].split()[1] not in message and "/v1/traces" in message


def test_a_bad_address_or_header_is_not_repeated():
    for address in ("http://host:4318?key=s3cret", "me:s3cret@host", "ftp://host#s3cret"):
        with pytest.raises(ValueError, match="must look like") as raised:
            endpoints.base_url(address)
        assert "s3cret" not in str(raised.value)
    down = Destination(f"http://127.0.0.1:{free_port()}/v1/traces?key=s3cret")
    for destination in (down, down._replace(headers=(("key", "s3cret\n"),))):
        with pytest.raises(SendError) as raised:
            CollectorClient(destination).probe()
        assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("exporter", "sends"),
    [("none", False), (" None ", False), ("console,zipkin", False), ("", True), ("console, OTLP", True)],
)
def test_otel_traces_exporter_decides_whether_the_general_endpoint_gets_spans(monkeypatch, exporter, sends):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1/?key=a@b")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "key=for-metrics")
    assert Destination.of(Settings("dir")).url == ("http://127.0.0.1:1/v1/traces?key=a@b" if sends else None)
    assert Destination.of(Settings("dir", "http://127.0.0.1:2")) == Destination("http://127.0.0.1:2", True)


def test_a_jobs_spans_get_past_one_that_grpc_refuses_and_none_go_out_with_the_exporter_off(job):
    received = []

    def export(body, context):
        names = [span.name for _, span in spans_of(ExportTraceServiceRequest.FromString(body))]
        if "mark refused" in names:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "TRACE_TOO_LARGE")
        received.extend(names)
        return b""

    program = "import sys, triton_trace as t; [(t.mark(name), t.flush()) for name in sys.argv[1:]]"
    with grpc_backend(export) as url:
        otel = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        job.run(program, "local", OTEL_TRACES_EXPORTER="none", **otel)
        job.run(program, "refused", "next", **otel)
        wait_until(lambda: "mark next" in received, "the span after the refused one")
    assert "mark local" not in received and "mark local" in [span.name for _, span in job.outbox_spans()]


def test_grpc_codes_mean_what_the_otlp_specification_says():
    code = grpc.StatusCode
    retryable = [code.CANCELLED, code.DEADLINE_EXCEEDED, code.ABORTED, code.OUT_OF_RANGE, code.UNAVAILABLE]
    retryable.append(code.DATA_LOSS)
    retry_info, reply = Any(), {}
    retry_info.Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": 7, "nanos": 500_000_000}))

    def export(request, context):
        context.set_trailing_metadata(reply["metadata"])
        context.abort(reply["code"], f"no, {dict(context.invocation_metadata())['key']}")

    def error_for(code, metadata=(), request=SPANS):
        reply.update(code=code, metadata=metadata)
        with pytest.raises(SendError) as raised:
            client.send_spans(request)
        assert "s3cret" not in str(raised.value)
        return raised.value

    with grpc_backend(export) as url:
        client = GrpcClient(Destination(url, grpc=True, headers=(("key", "s3cret"),)))
        failures = {each: error_for(each).failure for each in code if each is not code.OK}
        assert {each for each, failure in failures.items() if failure is Failure.UNAVAILABLE} == set(retryable)
        assert failures[code.FAILED_PRECONDITION] is failures[code.RESOURCE_EXHAUSTED] is Failure.REFUSED
        details = [("grpc-status-details-bin", status_pb2.Status(details=[retry_info]).SerializeToString())]
        throttled = error_for(code.RESOURCE_EXHAUSTED, details)
        assert (throttled.failure, throttled.retry_after) == (Failure.UNAVAILABLE, 7.5)
        large = ExportTraceServiceRequest(resource_spans=[{"schema_url": bytes(range(256)).hex() * 100}])
        assert error_for(code.UNKNOWN, request=large).failure is Failure.TOO_LARGE
        client.close()
