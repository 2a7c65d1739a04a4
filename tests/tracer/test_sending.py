"""What the sidecar puts on the wire."""

import contextlib
import os
import socket
import sys
from pathlib import Path

import pytest
import urllib3
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from tests.support.collector import Collector
from tests.support.scripted_backend import ScriptedBackend
from triton_trace.journal import Span
from triton_trace.sidecar.export.client import CollectorClient
from triton_trace.sidecar.export.sender import OutboxSender
from triton_trace.sidecar.outbox.drops import DropCounter, read_drop_totals
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace.spool.destination import Destination
from triton_trace_proto import ids
from triton_trace_proto.attachments import whole
from triton_trace_proto.folder import Spool
from triton_trace_proto.otlp.failures import Failure, SendError
from triton_trace_proto.outbox import Outbox

BASES = [f"the text of stage {stage}, compiled in ".encode() * 20 for stage in range(6)]


@pytest.fixture(scope="module")
def destination(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        yield Destination(collector.url, is_collector=True)


def outlet_with_spans(outbox, names="a"):
    outlet, trace = OutboxWriter(outbox, drops=DropCounter()), ids.new_trace_id()
    for name in names:
        outlet.add_span({}, Span(name, trace, ids.span_id(trace, name), None, 1, 2, {}))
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
        outlet, sender = outlet_with_spans(outbox), OutboxSender(outbox, destination, DropCounter())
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
            assert isinstance(client._sender._connection._pool, urllib3.ProxyManager)
            client.probe()
    [request] = proxy.requests
    assert (request.path, request.headers["proxy-authorization"]) == (f"{behind.url}/v1/traces", "Basic bWU6c0BmZQ==")
    monkeypatch.setenv("NO_PROXY", "collector.invalid:4318")
    assert not isinstance(CollectorClient(behind)._sender._connection._pool, urllib3.ProxyManager)


PARTLY = trace_service_pb2.ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()


def test_drops_are_counted_once_though_the_sidecar_dies_before_it_removes_their_message(tmp_path, monkeypatch):
    spool = Spool.of_this_host(str(tmp_path))
    outlet_with_spans(outbox := Outbox(spool.outbox)).commit()
    with ScriptedBackend(lambda request: (200, {}, PARTLY)) as backend:
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Path, "unlink", lambda path, **_: sys.exit())
            OutboxSender(outbox, Destination(backend.url + "/v1/traces"), DropCounter(spool)).send_all()
        assert len(outbox.messages()) == 1
        OutboxSender(outbox, Destination(backend.url + "/v1/traces"), DropCounter(spool)).send_all()
    assert (backend.names(), [count for _, _, count in read_drop_totals(spool)], outbox.messages()) == (["a"], [1], [])


@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_refused_message_is_kept_and_holds_up_no_other(tmp_path, status):
    outbox = Outbox(tmp_path)
    for name in "axb":
        outlet_with_spans(outbox, name).commit()
    with ScriptedBackend(lambda request: status if "x" in [span.name for _, span in request.spans] else 200) as backend:
        sender = OutboxSender(outbox, Destination(backend.url + "/v1/traces"), DropCounter())
        sender.send_all()
        asked = len(backend.requests)
        outlet_with_spans(outbox, "c").commit()
        sender.send_all(retry=False)
    assert (backend.names(), len(backend.requests)) == (list("abc"), asked + 1)
    [refused] = outbox.messages()
    assert (sender.status.kept, f"answered {status}" in sender.status.problem) == ({refused}, True)


@pytest.mark.parametrize("failure", [Failure.UNAVAILABLE, Failure.REFUSED])
def test_attachments_stay_until_the_spans_that_name_them_are_taken(destination, tmp_path, failure):
    def fail(request):
        raise SendError("no", failure)

    outbox, text = Outbox(tmp_path / "outbox"), os.urandom(20)
    outlet, sender = outlet_with_spans(outbox), OutboxSender(outbox, destination, DropCounter())
    digest = outlet.add_content(text)
    outlet.commit()
    with contextlib.closing(sender._collector) as client:
        client.probe, client.send_spans = lambda: None, fail
        sender.send_all()
        assert (client.get(digest), [each.kind for each in outbox.messages()]) == (text, ["attachments", "spans"])
    with Collector(tmp_path / "empty") as empty:  # as if the first came back without its store
        sender._client = sender._collector = CollectorClient(Destination(empty.url, is_collector=True))
        with contextlib.closing(sender._collector) as client:
            sender.send_all()
            assert (client.get(digest), outbox.messages()) == (text, [])


def test_a_replays_result_waits_for_its_refused_pass_ir(tmp_path):
    outbox, span = Outbox(tmp_path), Span("replay", "1" * 32, "1" * 16, None, 1, 2, {})
    OutboxWriter(outbox, drops=DropCounter()).commit_replay("a" * 64, [({}, span)], [whole(b"pass IR")])
    with ScriptedBackend(lambda request: 200 if request.path.endswith("/traces") else 413) as backend:
        sender = OutboxSender(outbox, Destination(backend.url, is_collector=True), DropCounter())
        sender.send_all()
    assert (backend.names(), len(sender.status.kept)) == ([], 2)


def test_a_message_on_the_wire_is_not_evicted(tmp_path):
    outbox, drops, evicted = Outbox(tmp_path), DropCounter(), []
    outlet_with_spans(outbox).commit()

    def answer(request):
        if request.spans:
            evicted.extend(drops.evict(outbox.messages(), "the cap"))
        return 200

    with ScriptedBackend(answer) as backend:
        OutboxSender(outbox, Destination(backend.url + "/v1/traces"), drops).send_all()
    assert (evicted, backend.names(), drops.total) == ([], ["a"], 0)


@pytest.mark.parametrize(("status", "asks"), [(500, True), (503, False)])
def test_one_message_that_always_fails_does_not_stop_replay(tmp_path, status, asks):
    outlet_with_spans(outbox := Outbox(tmp_path)).commit()
    with ScriptedBackend(lambda request: status if request.spans else 200) as backend:
        sender = OutboxSender(outbox, Destination(backend.url, is_collector=True), DropCounter())
        sender.send_all()
        assert (sender.claim({"a" * 64: 0}, 30) is not None, len(outbox.messages())) == (asks, 1)


def test_a_later_sidecar_sends_only_the_rest_of_a_message_that_was_too_large(tmp_path):
    spool = Spool.of_this_host(str(tmp_path))
    outbox, answers = Outbox(spool.outbox), iter([200, 413, 200, 503])
    outlet_with_spans(outbox, "abcde").commit()
    with ScriptedBackend(lambda request: next(answers, 200)) as backend:
        for waiting in (1, 0):
            OutboxSender(outbox, Destination(backend.url + "/v1/traces"), DropCounter(spool)).send_all()
            assert len(outbox.messages()) == waiting
    assert backend.names() == list("abcde")
