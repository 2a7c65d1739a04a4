"""What the sidecar puts on the wire."""

import contextlib
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from tests.support.collector import Collector
from tests.support.scripted_backend import ScriptedBackend
from triton_trace.destination import Destination
from triton_trace.journal import Span
from triton_trace.sidecar.client import CollectorClient
from triton_trace.sidecar.drops import Drops
from triton_trace.sidecar.outlet import Outlet
from triton_trace.sidecar.sender import Sender
from triton_trace_proto import ids
from triton_trace_proto.attachments import whole
from triton_trace_proto.outbox import Outbox

BASES = [f"the text of stage {stage}, compiled in ".encode() * 20 for stage in range(6)]


@pytest.fixture(scope="module")
def destination(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        yield Destination(collector.url, is_collector=True)


def outlet_with_a_span(outbox):
    outlet, trace = Outlet(outbox, drops=Drops()), ids.new_trace_id()
    outlet.add_span({}, Span("a", trace, ids.span_id(trace), None, 1, 2, {}))
    return outlet


def test_zstd_is_sent_only_to_a_destination_that_has_offered_it(destination, monkeypatch):
    encodings = []

    def request(pool, *arguments, real=urllib3.PoolManager.request, **named):
        encodings.append(named["headers"]["content-encoding"])
        return real(pool, *arguments, **named)

    monkeypatch.setattr(urllib3.PoolManager, "request", request)
    with ScriptedBackend() as backend:
        for each in (destination, Destination(backend.url, is_collector=True)):
            with contextlib.closing(CollectorClient(each)) as client:
                for _ in range(2):
                    client.send_spans(trace_service_pb2.ExportTraceServiceRequest())
    assert encodings == ["gzip", "zstd", "gzip", "gzip"]


def test_a_rank_asks_little_about_a_new_folder_and_sends_nothing_of_a_known_one(destination, tmp_path):
    def send(texts):
        """How many digests were asked about, and how many attachments sent."""
        outbox, asked, sent = Outbox(tmp_path), [], []
        outlet, sender = outlet_with_a_span(outbox), Sender(outbox, destination, Drops())
        digests = [outlet.add_content(text, base) for text, base in zip(texts, BASES, strict=True)]
        outlet.commit()
        with contextlib.closing(sender._collector) as client:
            client.find_missing = lambda digests, real=client.find_missing: asked.extend(digests) or real(digests)
            client.put = lambda attachments, real=client.put: sent.extend(attachments) or real(attachments)
            sender.send_all()
            assert ([client.get(digest) for digest in digests], outbox.messages()) == (texts, [])
        return len(asked), len(sent)

    first, second = ([base + folder for base in BASES] for folder in (b"/rank0", b"/rank1"))
    assert [send(first), send(second), send(second)] == [(8, 12), (8, 6), (12, 0)]
    assert send([*second[:3], BASES[3] + b"/rank2", *second[4:]]) == (12, 1)


def test_a_large_request_goes_in_pieces_since_the_timeout_holds_for_each_write(destination, monkeypatch):
    writes, attachment = [], whole(os.urandom(2 << 20))

    def sendall(connection, data, real=socket.socket.sendall):
        writes.append(len(data))
        real(connection, data)

    monkeypatch.setattr(socket.socket, "sendall", sendall)
    with contextlib.closing(CollectorClient(destination)) as client:
        assert (client.put([attachment]), client.find_missing([attachment.digest])) == ([], [])
    assert max(writes) <= 64 << 10


def test_a_proxy_gets_its_password_and_no_proxy_may_name_a_port(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    behind = Destination("http://collector.invalid:4318", is_collector=True)
    with ScriptedBackend() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("://", "://me:s%40fe@"))
        with contextlib.closing(CollectorClient(behind)) as client:
            assert isinstance(client._pool, urllib3.ProxyManager)
            client.probe()
    [request] = proxy.requests
    assert (request.path, request.headers["proxy-authorization"]) == (f"{behind.url}/v1/traces", "Basic bWU6c0BmZQ==")
    monkeypatch.setenv("NO_PROXY", "collector.invalid:4318")
    assert not isinstance(CollectorClient(behind)._pool, urllib3.ProxyManager)


PARTLY = trace_service_pb2.ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()


@pytest.mark.parametrize("answer", [400, (200, {}, PARTLY)], ids=["refused", "partly refused"])
def test_a_message_is_never_seen_gone_before_its_drops_are_counted(tmp_path, monkeypatch, answer):
    outbox, drops, looks = Outbox(tmp_path), Drops(), []
    outlet_with_a_span(outbox).commit()

    def unlink(path, real=type(tmp_path).unlink, **named):
        real(path, **named)
        looks.append(other_thread.submit(lambda: drops.unreported))
        with contextlib.suppress(Exception):  # it is held up until the count is made
            looks[0].result(0.2)

    with ScriptedBackend(lambda request: answer) as backend, ThreadPoolExecutor(1) as other_thread:
        monkeypatch.setattr(type(tmp_path), "unlink", unlink)
        Sender(outbox, Destination(backend.url + "/v1/traces"), drops).send_all()
    assert [look.result() for look in looks] == [True]
