"""Tokens, the browser's sign-in, TLS and the Host check."""

import re
import ssl
import subprocess

import grpc
import httpx
import pytest

from tests.support.collector import ATTACHMENTS, PROTOBUF, Collector
from tests.support.scripted_backend import ScriptedBackend
from tests.support.spans import Process
from tests.support.stored import opened
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.errors import ForbiddenError, TraceError
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.server import run
from triton_trace_collector.server.access import Access
from triton_trace_collector.server.http.application import Application
from triton_trace_collector.server.listening import Tls
from triton_trace_collector.server.services import Services
from triton_trace_proto.jaeger import storage_v1_pb2, storage_v2_pb2
from triton_trace_proto.v1 import attachments_pb2

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
WRITES = {"/v1/traces", EXPORT, *(ATTACHMENTS + method for method in ("FindMissing", "Put", "ClaimRecipe"))}
PAGE = {"accept": "text/html"}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    home = tmp_path_factory.mktemp("tls")
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", home / "key.pem"]
    subprocess.run(
        ["openssl", "req", "-x509", *key, *subject, "-out", home / "cert.pem"], check=True, capture_output=True
    )
    return home / "cert.pem"


@pytest.fixture(scope="module")
def server(certificate):
    flags = ["--tls-cert", certificate, "--tls-key", certificate.with_name("key.pem")]
    flags += ["--public-url", "https://traces.example"]
    trusted = ssl.create_default_context(cafile=certificate)
    with Collector(certificate.parent, *flags, token="full", write_token="write", verify=trusted) as collector:
        yield collector


@pytest.fixture
def stranger(server, certificate):
    with httpx.Client(
        base_url=server.url, verify=ssl.create_default_context(cafile=certificate), trust_env=False
    ) as client:
        yield client


def test_every_route_but_the_health_check_needs_a_token(stranger, tmp_path):
    with opened(tmp_path) as collector:
        routes = [(route.path, route.methods) for route in Application(Services(collector), Access()).routes]
    assert len(routes) > 30
    for pattern, methods in [
        *routes,
        ("/metrics", ["GET"]),
        ("/unknown", ["GET"]),
        ("/assets/../api/v1/jobs", ["GET"]),
    ]:
        if pattern in ("/healthz", "/sign-in", "/sign-out", "/assets/{name}"):
            continue
        path, method = re.sub(r"\{.*?\}", "0", pattern), "GET" if "GET" in methods else "POST"
        none, wrong, write, full = (
            stranger.request(method, path, headers=PROTOBUF | {"authorization": token}).status_code
            for token in ("", "Bearer ful", "Bearer write", "bearer full")
        )
        assert (none, wrong, write) == (401, 401, full if path in WRITES else 403), path
        assert full in (200, 400, 404), path
    assert stranger.get("/healthz").status_code == stranger.get("/assets/viewer.css").status_code == 200


def test_every_grpc_method_needs_a_token(server, certificate):
    modules = (attachments_pb2, storage_v1_pb2, storage_v2_pb2)
    services = [service for module in modules for service in module.DESCRIPTOR.services_by_name.values()]
    methods = [EXPORT, *(f"/{service.full_name}/{method.name}" for service in services for method in service.methods)]
    with grpc.secure_channel(server.grpc_address, grpc.ssl_channel_credentials(certificate.read_bytes())) as channel:

        def outcome(method, *metadata):
            try:
                list(channel.unary_stream(method)(b"", metadata=metadata, timeout=60))
            except grpc.RpcError as error:
                return error.code().name
            return "OK"

        for method in methods:
            full = outcome(method, ("authorization", "Bearer full"))
            assert full in ("OK", "INVALID_ARGUMENT", "NOT_FOUND") and outcome(method, ("bearer.token", "full")) == full
            assert outcome(method) == outcome(method, ("authorization", "Bearer no")) == "UNAUTHENTICATED"
            assert outcome(method, ("authorization", "Bearer write")) == (
                full if method in WRITES else "PERMISSION_DENIED"
            )


def test_python_is_told_which_token_it_lacks(server, certificate, monkeypatch):
    with open_traces(server.url, token="full") as traces, pytest.raises(TraceError, match="CERTIFICATE_VERIFY_FAILED"):
        traces.jobs()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(certificate))
    process = Process()
    process.compile()
    with open_traces(server.url, token="write") as traces:
        traces.take_in(spans=[process.request()], attachments=[process.attachments()])
        with pytest.raises(ForbiddenError, match="may only write"):
            traces.jobs()
    with open_traces(server.url) as traces, pytest.raises(TraceError, match="needs a token: set TRITON_TRACE_TOKEN"):
        traces.jobs()
    monkeypatch.setenv("TRITON_TRACE_TOKEN", "full")
    with open_traces(server.url) as traces:
        assert [job.name for job in traces.jobs()] == ["train"]


def test_python_and_the_cli_present_the_client_certificate(certificate, monkeypatch):
    key = certificate.with_name("key.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(certificate))
    process = Process()
    process.compile()
    request = process.request()
    with ScriptedBackend(tls=context) as gateway:
        with open_traces(gateway.url) as traces, pytest.raises(TraceError, match="does not answer"):
            traces.take_in(spans=[request])
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", str(certificate))
        with pytest.raises(TraceError, match="_CLIENT_KEY must name"):
            open_traces(gateway.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_KEY", str(key))
        with open_traces(gateway.url) as traces:
            traces.take_in(spans=[request])
    assert len(gateway.requests) == 1


def test_a_browser_signs_in_and_can_then_read_but_not_write(stranger):
    form = stranger.get("/job?name=a%20b", headers=PAGE)
    assert form.status_code == 401 and 'value="/job?name=a%20b"' in form.text
    assert (form.headers["www-authenticate"], form.headers["x-content-type-options"]) == ("Bearer", "nosniff")
    for token in ("wrong", "write"):
        assert stranger.post("/sign-in", data={"token": token}).status_code == 401
    assert not stranger.cookies
    reply = stranger.post("/sign-in", data={"token": "full", "next": "/job?name=a%20b"})
    assert (reply.status_code, reply.next_request.url.raw_path) == (303, b"/job?name=a%20b")
    assert {"httponly", "secure", "samesite=lax"} <= set(reply.headers["set-cookie"].lower().split("; "))
    assert "full" not in reply.headers["set-cookie"]
    assert stranger.get("/api/v1/jobs").status_code == 200
    assert stranger.post("/v1/traces", headers=PROTOBUF).status_code == 401
    for elsewhere in ("//other.example", "https://other.example", "/\\other.example", "/\r\nx: y"):
        reply = stranger.get("/sign-in", params={"token": "full", "next": elsewhere})
        assert reply.headers["location"] == "./"
    assert stranger.post("/sign-out").status_code == 303
    assert stranger.get("/api/v1/jobs").status_code == 401
    assert "set-cookie" not in stranger.post("/sign-out").headers


def test_on_loopback_only_its_own_names_are_served(server):
    hosts = {
        "localhost:9": 200,
        "[::1]:4318": 200,
        "traces.example": 200,
        "other.example": 403,
        "localhost.example": 403,
    }
    assert {host: server.http.get("/api/v1/jobs", headers={"host": host}).status_code for host in hosts} == hosts


def test_no_secret_is_logged_or_stored(server):
    written = [server.log().encode(), *(file.read_bytes() for file in server.folder.rglob("*.json"))]
    assert not any(b"full" in text or b"write" in text for text in written)


def test_it_refuses_an_unsafe_start_before_it_listens(tmp_path, monkeypatch):
    monkeypatch.setattr(run.listening, "listen", lambda *_: pytest.fail("it tried to listen"))
    for options, message in [
        ({"host": "0.0.0.0"}, "set TRITON_TRACE_TOKEN, or pass --allow-open"),
        ({"host": "::"}, "--allow-open"),
        ({"host": ""}, "--allow-open"),
        ({"write_token": "a"}, "needs a full-access token"),
        ({"write_token": "a", "token": "a"}, "jobs could read"),
        ({"tls": Tls(__file__, __file__)}, "not a PEM certificate"),
    ]:
        with pytest.raises(TraceError, match=message):
            run.serve(TraceFolder(str(tmp_path)), run.Options(**options), print)
    for options in ({"token": "a"}, {"allow_open": True}):
        with pytest.raises(pytest.fail.Exception, match="it tried to listen"):
            run.serve(TraceFolder(str(tmp_path)), run.Options(host="0.0.0.0", **options), print)
