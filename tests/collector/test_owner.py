"""A collector without a token serves only the user who started it, and no other user can read a trace folder."""

import contextlib
import os
import re
import socket
import stat

import grpc
import pytest

from tests.support.collector import PROTOBUF, Collector
from tests.support.jobs import free_port, wait_until
from tests.support.stored import opened
from tests.support.users import OTHER_UID, as_another_user, statuses_for_another_user
from triton_trace_collector.client.remote import RemoteTransport
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.errors import UnavailableError
from triton_trace_collector.server.access import Access
from triton_trace_collector.server.http.application import Application
from triton_trace_collector.server.services import Services
from triton_trace_proto.jaeger import storage_v1_pb2, storage_v2_pb2
from triton_trace_proto.otlp import peers
from triton_trace_proto.v1 import attachments_pb2

GRPC_METHODS = ["/opentelemetry.proto.collector.trace.v1.TraceService/Export"] + [
    f"/{service.full_name}/{method.name}"
    for module in (attachments_pb2, storage_v1_pb2, storage_v2_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]
CALL_EACH = """
    def outcome(method):
        try:
            list(channel.unary_stream(method)(b"", timeout=60))
        except grpc.RpcError as error:
            return [error.code().name, error.details()]

    with grpc.insecure_channel(sys.argv[1]) as channel:
        print(json.dumps([outcome(method) for method in sys.argv[2:]]))
"""


@pytest.fixture(scope="module", params=["127.0.0.1", "::1"])
def server(request, tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector"), "--host", request.param) as collector:
        yield collector


def test_another_user_gets_only_the_health_check(server, tmp_path):
    with opened(tmp_path) as collector:
        routes = [(route.path, route.methods) for route in Application(Services(collector), Access()).routes]
    requests = {
        re.sub(r"\{.*?\}", "0", path): {} if "GET" in methods else PROTOBUF
        for path, methods in [*routes, ("/metrics", ["GET"])]
    }
    statuses = statuses_for_another_user(*((server.url + path, headers) for path, headers in requests.items()))
    assert dict(zip(requests, statuses, strict=True)) == dict.fromkeys(requests, 403) | {"/healthz": 200}
    for path, headers in requests.items():
        own = server.http.request("POST" if headers else "GET", path, headers=headers)
        assert own.status_code in (200, 303, 400, 404), path


def test_another_user_gets_no_grpc_method(server):
    for code, message in as_another_user("grpc._channel", CALL_EACH, server.grpc_address, *GRPC_METHODS):
        assert code == "PERMISSION_DENIED" and f"from uid {OTHER_UID}: to share it" in message
    with grpc.insecure_channel(server.grpc_address) as channel:
        assert list(channel.unary_stream(GRPC_METHODS[0])(b"", timeout=60)) == [b""]


def test_a_forwarding_header_does_not_name_the_user(server):
    own = server.http.get("/api/v1/jobs")
    host, port = own.extensions["network_stream"].get_extra_info("client_addr")[:2]
    named = {"x-forwarded-for": f"[{host}]:{port}" if ":" in host else f"{host}:{port}"}
    assert statuses_for_another_user((f"{server.url}/api/v1/jobs", named)) == [403]
    assert server.http.get("/api/v1/jobs", headers={"x-forwarded-for": "192.0.2.1"}).status_code == 200


def test_a_token_or_allow_open_lets_another_user_in(tmp_path):
    with Collector(tmp_path / "open", "--allow-open") as shared, Collector(tmp_path / "token", token="t") as guarded:
        requests = [(f"{each.url}/api/v1/jobs", {"authorization": "Bearer t"}) for each in (shared, guarded)]
        assert statuses_for_another_user(*requests) == [200, 200]


@pytest.mark.parametrize("without", ["_ask_sock_diag", "_search_proc"])
@pytest.mark.parametrize(
    ("listen", "connect"), [("127.0.0.1",) * 2, ("127.0.0.2",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")]
)
def test_only_an_open_connection_has_a_user(monkeypatch, without, listen, connect):
    """A closed socket is reported as root's, and a missing one as whichever socket listens on its port."""
    monkeypatch.setattr(peers, without, lambda *_: None)
    with socket.create_server((listen, 0), family=socket.AF_INET6 if ":" in listen else socket.AF_INET) as listener:
        address = listener.getsockname()[:2]
        with socket.create_connection((connect, address[1])) as client, listener.accept()[0] as accepted:
            peer = accepted.getpeername()[:2]
            assert peers.uid_of(peer, address) == os.geteuid()
            client.close()
            assert peers.uid_of(peer, address) is None
        assert peers.uid_of(address, peer) is None


@contextlib.contextmanager
def port_of_another_user(host):
    """A listening socket that another user has made, and that never accepts by itself."""
    if os.geteuid() != 0:
        pytest.skip("becoming another user needs root")
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        os.fchown(listener.fileno(), OTHER_UID, -1)
        yield listener


@pytest.mark.parametrize("without", ["_ask_sock_diag", "_search_proc_for_listener"])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_port_has_a_user_before_and_after_it_accepts(monkeypatch, without, host):
    monkeypatch.setattr(peers, without, lambda *_: None)
    with port_of_another_user(host) as listener, socket.create_connection(listener.getsockname()[:2]) as client:
        ends = client.getpeername()[:2], client.getsockname()[:2]
        assert peers.uid_of_server(*ends) == OTHER_UID
        with listener.accept()[0] as accepted:
            os.fchown(accepted.fileno(), OTHER_UID, -1)
            listener.close()
            assert peers.uid_of_server(*ends) == OTHER_UID


def test_without_a_token_nothing_is_sent_to_a_port_of_another_user(job):
    with port_of_another_user("127.0.0.1") as listener:
        url = f"http://localhost:{listener.getsockname()[1]}"
        job.run("from tests.support import kernels; kernels.compile_ahead('add')", TRITON_TRACE_ENDPOINT=url)
        for command in (["flush"], ["ls", "--endpoint", url]):
            result = job.cli(*command, check=False)
            assert result.returncode == 1 and f"belongs to another user (uid {OTHER_UID})" in result.stderr
        job.stop_sidecars()
        listener.setblocking(False)
        received = []
        with contextlib.suppress(BlockingIOError):
            while True:
                with listener.accept()[0] as accepted:
                    received.append(accepted.recv(100))
        assert set(received) == {b""}

        listener.setblocking(True)
        with pytest.raises(UnavailableError, match="said nothing"):
            Traces(RemoteTransport(url, "shared", timeout=0.1)).jobs()
        with listener.accept()[0] as accepted:
            assert accepted.recv(100).startswith(b"GET /api/v1/jobs")
    job.cli("flush", "--redirect", url)
    assert [row.kernel for row in job.compiles()] == ["add"]


@pytest.mark.replay
def test_whatever_the_umask_no_file_is_open_to_other_users(job):
    job.dir.mkdir(0o755)
    umask = os.umask(0)
    try:
        job.run("from tests.support import kernels; kernels.compile_ahead('add')", TRITON_TRACE_MAX_DISK="1GB")
        job.flush()
        flags = ["--dir", job.dir, "--forward", f"127.0.0.1:{free_port()}", "--max-size", "1GB"]
        with Collector(job.home / "collector", *flags) as collector, collector.traces() as traces:
            wait_until(lambda: traces.compiles() and any(job.dir.glob("forward/*")), "the spans to be taken in")
        job.stop_sidecars()
    finally:
        os.umask(umask)
    modes = {str(path.relative_to(job.dir)): stat.S_IMODE(path.lstat().st_mode) for path in job.dir.rglob("*")}
    assert {"store/index.db", "spool", "forward"} <= set(modes)
    assert {path: oct(mode) for path, mode in modes.items() if mode & 0o077} == {}
