"""`serve --forward`, and spans that reach the collector through another's relay."""

import contextlib
import fcntl
import itertools
import os
import signal
import types

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support import services
from tests.support.collector import Collector
from tests.support.jobs import free_port, spans_of, wait_until
from tests.support.scripted_backend import ScriptedBackend
from tests.support.spans import Process, pairs
from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.errors import TraceError, UnavailableError
from triton_trace_collector.ingest import collector as core
from triton_trace_collector.server.forward import forwarder as forwarding
from triton_trace_collector.server.forward import pacing
from triton_trace_proto import ids
from triton_trace_proto.folder import Spool
from triton_trace_proto.names import compiles as names
from triton_trace_proto.outbox import Outbox

PUBLIC = "https://traces.example.com"
OWN_PORT = 1


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a forwarder with no server around it. Its `take` is what the collector calls."""
    monkeypatch.setattr(forwarding, "_FIRST_PAUSE", 0.001)
    owner = core.Collector.__new__(core.Collector)
    owner.public_url, owner.bound_url = PUBLIC, f"http://127.0.0.1:{OWN_PORT}"
    with contextlib.ExitStack() as stack:

        def start(url, **options):
            forwarder = stack.enter_context(contextlib.closing(forwarding.Forwarder(url, tmp_path, owner, **options)))
            forwarder.take = lambda request: forwarder.spans_stored(request, None, [])
            return forwarder

        yield start


def drained(forwarder):
    wait_until(lambda: not forwarder.waiting_bytes, "the outbox to empty")
    return {outcome: count for outcome, count in forwarder.spans.items() if count}


def a_compile(kernel="add"):
    job = Process(name=kernel)
    job.compile(kernel)
    return job.request()


def span_ids(spans):
    return sorted(span.span_id for _, span in spans)


def test_acknowledged_spans_survive_a_kill_while_the_backend_is_down(tmp_path):
    job, text = Process(), "module {}\n" * 20_000
    job.compile("gemm")
    job.span("stage big", "stage", job.new_id(), (), {names.IR_TEXT: text})
    request = job.request()
    with ScriptedBackend(lambda request: 503) as backend:
        flags = [
            "--forward",
            backend.url.removeprefix("http://") + "/",
            "--public-url",
            PUBLIC,
            "--forward-live-traces",
            100,
        ]
        with Collector(tmp_path, *flags, OTEL_EXPORTER_OTLP_HEADERS="X-Scope-OrgID=team%20a") as collector:
            collector.send(spans=[request])
            wait_until(lambda: "cannot forward to" in collector.log(), "the warning")
            assert "triton_trace_forward_up 0.0" in collector.http.get("/metrics").text
            collector.kill()
            backend.answer = lambda request: 200
            collector.start()
            wait_until(lambda: 'outcome="sent"} 8.0' in collector.http.get("/metrics").text, "the spans")
            big = Attributes.of(backend.accepted[-1][1].attributes)
            assert names.IR_TEXT not in big and big[names.IR_URL] == f"{PUBLIC}/ir/{ids.digest(text.encode())}"
            assert collector.http.get(big[names.IR_URL].removeprefix(PUBLIC)).text == text
    assert span_ids(backend.accepted) == span_ids(spans_of(request))
    assert (backend.requests[-1].path, backend.requests[-1].headers["x-scope-orgid"]) == ("/v1/traces", "team a")


def test_spans_that_a_reading_command_takes_in_first_are_still_forwarded(tmp_path):
    request = a_compile()
    with ScriptedBackend() as backend, Collector(tmp_path, "--forward", backend.url) as collector:
        outbox = Outbox(Spool.of_this_host(str(collector.folder)).outbox)
        wait_until((collector.folder / "store/reserve").exists, "the first round of retention, which writes")
        store = os.open(collector.folder / "store", os.O_RDONLY)
        fcntl.flock(store, fcntl.LOCK_EX)  # as a backup does, so that the collector is not stopped inside a prune
        collector.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, collector.process.pid, os.WSTOPPED)
        os.close(store)
        try:
            outbox.put_spans(request)
            with open_traces(collector.folder) as traces:
                assert [row.kernel for row in traces.compiles()] == ["add"]
        finally:
            collector.process.send_signal(signal.SIGCONT)
        wait_until(lambda: backend.accepted and not outbox.messages(), "the spans")
    assert span_ids(backend.accepted) == span_ids(spans_of(request))
    outbox.put_spans(a_compile("later"))
    with open_traces(collector.folder) as traces:
        assert (len(traces.compiles()), outbox.messages()) == (2, [])


def test_what_is_sent_is_inside_tempos_limits(start):
    job = Process(note="r" * 9000)
    inline = {names.IR_DIGEST: "d" * 64, names.IR_TEXT: "module", names.IR_URL: "http://inside/ir/d"}
    odd = {"text": "é" * 5000, "list": ["x" * 100] * 100, "bytes": b"\xff" * 5000, "short": [1, 2], "edge": "e" * 2048}
    job.span("odd", "stage", job.new_id(), (), inline | odd, error="m" * 9000).events.add(attributes=pairs(odd))
    job.span("wide", None, job.new_id(), (), {f"key{index}": "v" * 2000 for index in range(3000)})
    crowded = job.new_id()
    for index in range(3000):
        job.span("child", None, crowded, (index,), {"text": "c" * 2000})
    with ScriptedBackend() as backend:
        forwarder = start(backend.url + "/v1/traces")
        forwarder.take(request := job.request())
        job.span("root", None, crowded)
        forwarder.take(job.request())
        outcomes = drained(forwarder)
    assert Attributes.of(spans_of(request)[0][1].attributes)["text"] == odd["text"], "the original is left whole"
    assert outcomes["sent"] == len(backend.accepted) == 3003 - outcomes["trace_too_large"]
    assert all(sum(span.ByteSize() for _, span in each.spans) < 4 << 20 for each in backend.requests)
    assert 3_500_000 < sum(s.ByteSize() for _, s in backend.accepted if s.trace_id.hex() == crowded) < 5_000_000
    assert backend.names()[-1] == "root"
    (resource, first), (_, wide) = backend.accepted[:2]
    for holder in (resource, first, first.events[0]):
        assert all(len(pair.value.string_value.encode()) <= 2048 for pair in holder.attributes)
    sent = Attributes.of(first.attributes)
    assert sent["text"].endswith("é… [cut from 10,000 bytes]") and "cut from" in sent["list"]
    assert (sent["bytes"], sent["short"], sent["edge"]) == ("[5,000 bytes left out]", [1, 2], odd["edge"])
    assert names.IR_TEXT not in sent and sent[names.IR_URL] == f"{PUBLIC}/ir/{'d' * 64}"
    assert len(first.status.message.encode()) <= 2048
    assert len(wide.attributes) + wide.dropped_attributes_count == 3000 and wide.ByteSize() < 300_000


def test_a_backlog_is_drained_within_tempos_limit_on_live_traces(start, monkeypatch):
    """Tempo's defaults: 10,000 traces, each held until the first of its checks, 10 s apart, finds it idle for 10 s."""
    clock, last_seen, most_live = types.SimpleNamespace(now=0.0), {}, []

    def pause(forwarder, seconds):
        clock.now += seconds

    def tempo(request):
        last_seen.update((span.trace_id, clock.now) for _, span in request.spans)
        most_live.append(sum(clock.now - seen <= 20 for seen in last_seen.values()))
        return 200

    monkeypatch.setattr(pacing, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(forwarding.Forwarder, "_pause", pause)
    spans = [{"trace_id": index.to_bytes(16, "big"), "span_id": b"12345678"} for index in range(1, 12_001)]
    with ScriptedBackend(tempo) as backend:
        forwarder = start(backend.url)
        forwarder.take(ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]))
        assert drained(forwarder) == {"sent": 12_000}
    assert len(last_seen) == 12_000 and 2_500 <= max(most_live) <= 5_000


def test_more_spans_of_a_live_trace_need_no_room():
    live = pacing.LiveTraces(2)
    live.note_sent({b"a", b"b"})
    assert live.seconds_until_room({b"a", b"b"}) == 0 < live.seconds_until_room({b"a", b"c"})


def test_the_password_and_key_of_its_address_are_sent_and_not_logged(start, caplog):
    answers = iter([404, 400])
    with ScriptedBackend(lambda request: (next(answers), {}, request.path.encode())) as backend:
        forwarder = start(backend.url.replace("://", "://me:s3cret@") + "?key=s3cret")
        forwarder.take(a_compile())
        drained(forwarder)
    sent = backend.requests[0]
    assert (sent.path, sent.headers["authorization"]) == ("/v1/traces?key=s3cret", "Basic bWU6czNjcmV0")
    assert "answered 404" in caplog.text and "answered 400" in caplog.text and "s3cret" not in caplog.text


WEB_PAGES = [(status, {"content-type": "text/html"}, b"<title>Sign in</title>") for status in (200, 400)]


@pytest.mark.parametrize("answer", [307, 401, 404, 429, 500, 502, 503, 504, *WEB_PAGES])
def test_a_passing_or_mendable_refusal_loses_nothing(start, answer):
    answers = itertools.chain([answer] * 3, itertools.repeat(200))
    with ScriptedBackend(lambda request: next(answers)) as backend:
        forwarder = start(backend.url)
        forwarder.take(request := a_compile())
        assert drained(forwarder) == {"sent": 7} and forwarder.problem is None
    assert len(backend.requests) == 4 and span_ids(backend.requests[-1].spans) == span_ids(spans_of(request))


def test_retry_after_is_honoured(start):
    answers = iter([(429, {"retry-after": 1}, b""), 200])
    with ScriptedBackend(lambda request: next(answers)) as backend:
        forwarder = start(backend.url)
        forwarder.take(a_compile())
        drained(forwarder)
    assert backend.requests[1].time - backend.requests[0].time >= 1


def test_final_refusals_are_counted_and_hold_nothing_up(start):
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString()
    with ScriptedBackend() as backend:
        forwarder = start(backend.url)
        for answer, expected in [
            (lambda request: 400, {"refused": 7}),
            (lambda request: 500, {"refused": 14}),
            (lambda request: (200, {}, partial), {"refused": 16, "sent": 5}),
            (lambda request: 413 if len(request.spans) > 2 else 200, {"refused": 16, "sent": 12}),
            (lambda request: 413, {"refused": 23, "sent": 12}),
        ]:
            backend.answer = answer
            forwarder.take(a_compile())
            assert drained(forwarder) == expected


def test_a_full_outbox_makes_senders_wait_and_a_damaged_message_is_passed_over(start, tmp_path):
    stalled = start(f"127.0.0.1:{free_port()}", outbox_bytes=3000)
    with pytest.raises(UnavailableError, match="already wait"):
        for kernel in "abc":
            stalled.take(a_compile(kernel))
    stalled.close()
    first, _ = sorted((tmp_path / "forward").iterdir())
    first.write_bytes(b"damaged")
    with ScriptedBackend() as backend:
        assert drained(start(backend.url)) == {"sent": 7}
    assert "compile b" in backend.names() and not any((tmp_path / "forward").iterdir())


@pytest.mark.parametrize("url", ["grpc://tempo:4317", "http://", "http://tempo:port", "http://tempo:99999"])
def test_a_bad_address_is_one_line(start, url):
    with pytest.raises(TraceError, match="--forward must be the OTLP/HTTP address"):
        start(url)


@pytest.mark.parametrize("url", [f"localhost:{OWN_PORT}", f"{PUBLIC}/v1/traces"])
def test_a_collector_does_not_forward_to_itself(start, url):
    with pytest.raises(TraceError, match="this collector itself"):
        start(url)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_spans_through_a_relay_work_as_direct_ones_do(tmp_path, protocol):
    """rotel merges the ranks' requests into one."""
    requests, attachments = [], []
    for rank in range(3):
        job = Process(rank=rank)
        gemm = job.compile("gemm", cache="hit" if rank else "miss")
        job.launch(gemm, gpu_us=40)
        job.summary(gemm, 100, busy=[40])
        job.compile("add", status="failed", stage="llir")
        if not rank:
            job.replay(gemm, passes=[("ttgir", f"pass-{index}") for index in range(70)])
        requests.append(job.request())
        attachments.append(job.attachments())
    with Collector(tmp_path / "direct") as direct, Collector(tmp_path / "relayed", token="t") as relayed:
        destination = relayed.url if protocol == "http" else f"http://{relayed.grpc_address}"
        with services.rotel(tmp_path / "rotel", destination, protocol, {"authorization": "Bearer t"}) as relay:
            direct.send(spans=requests, attachments=attachments)
            relayed.send(attachments=attachments)
            for request in requests:
                headers = {"content-type": "application/x-protobuf"}
                direct.http.post(f"{relay}/v1/traces", content=request.SerializeToString(), headers=headers)
            with direct.traces() as expected, relayed.traces() as found:
                wait_until(lambda: found.compiles() == expected.compiles(), "the relayed spans")
                assert [row.passes_state for row in found.compiles(kernel="gemm")] == ["verified"] * 3
                for row in expected.compiles():
                    assert found.show(row.id) == expected.show(row.id)
                assert found.ir("gemm", pass_index=69) == expected.ir("gemm", pass_index=69)
