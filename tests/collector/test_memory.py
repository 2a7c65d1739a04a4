"""No request, and no number of them, takes the collector far past its usual size."""

import contextlib
import re
import resource
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import spans
from tests.support.collector import ATTACHMENTS, PROTOBUF, Collector
from tests.support.jobs import wait_until
from tests.support.protobuf import field
from triton_trace_collector.base import limits
from triton_trace_collector.errors import TooLargeError
from triton_trace_collector.server.concurrency import WeightedSemaphore
from triton_trace_collector.server.http.replies import StalledReaderError, send_body
from triton_trace_collector.server.memory_estimate import of_protobuf
from triton_trace_proto import attachments
from triton_trace_proto.v1.attachments_pb2 import PutRequest


def request_of(span):
    return field(1, field(2, field(2, field(1, b"t" * 16) + field(2, b"s" * 8) + span)))


def messages_in(message):
    found = 0
    for described, value in message.ListFields():
        if described.message_type:
            found += sum(1 + messages_in(each) for each in (value if hasattr(value, "append") else [value]))
    return found


def peak_bytes(server):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    collector = Collector(tmp_path_factory.mktemp("collector"))
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard - 1, hard))
    try:
        collector.start()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    yield collector
    collector.stop()


def test_the_densest_bodies_at_once_stay_under_500_mb(server):
    most = limits.OBJECTS_PER_REQUEST - 10
    scopes = field(1, field(1, field(1, field(1, b"k" * (1 << 20)))) + b"\x12\x00" * 1000)
    sent = [
        *[("/v1/traces", field(1, field(2, b"\x12\x00" * most)), (413, "100,000 spans"))] * 4,
        *[("/v1/traces", request_of(b"\x6a\x00" * most), (200, ""))] * 2,
        ("/v1/traces", request_of(b"\x4a\x00" * 8_000_000), (413, "1,000,000 objects")),
        ("/v1/traces", scopes, (413, "fewer scopes")),
        (ATTACHMENTS + "Put", b"\x0a\x00" * 16_000_000, (413, "1,000,000 objects")),
    ]
    with ThreadPoolExecutor(len(sent)) as pool:
        replies = pool.map(lambda each: server.http.post(each[0], content=each[1], headers=PROTOBUF), sent)
        for reply, (_, _, (status, cause)) in zip(replies, sent, strict=True):
            assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    assert peak_bytes(server) < 500e6


def test_readers_that_stall_hold_a_bounded_number_of_replies(tmp_path):
    text = b"%0 = arith.constant 0 : i32\n" * 1_700_000
    attachment = attachments.whole(text)
    with Collector(tmp_path) as server, contextlib.ExitStack() as readers:
        server.send(attachments=[PutRequest(attachments=[attachment])])
        address, statuses = server.http.base_url, []
        for _ in range(16):
            reader = readers.enter_context(socket.create_connection((address.host, address.port)))
            reader.sendall(f"GET /ir/{attachment.digest} HTTP/1.1\r\nHost: {address.host}\r\n\r\n".encode())
            statuses.append(int(reader.recv(12, socket.MSG_WAITALL).split()[1]))
        assert statuses == [200] * 5 + [429] * 11
        assert peak_bytes(server) < 500e6
        assert server.http.get("/api/v1/jobs").status_code == 200
        readers.close()
        wait_until(lambda: server.http.get(f"/ir/{attachment.digest}").content == text, "room for the reply")


def test_a_reader_that_takes_nothing_is_given_up(monkeypatch):
    monkeypatch.setattr(limits, "READER_SECONDS", 0.01)
    with pytest.raises(StalledReaderError):
        anyio.run(send_body, {"body": bytes(2 << 20)}, lambda _: anyio.sleep_forever())


def test_it_may_open_as_many_connections_as_the_system_allows(server):
    soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    assert soft == hard


def test_objects_are_counted_exactly(monkeypatch):
    real = spans.eventful_job("counted")[0].request().SerializeToString()
    long_tags, text_like_tags = b"\xca\x00\x00" * 50, field(5, b"JZjz\n" * 50)
    for body in (real, request_of(long_tags + text_like_tags), real + b"\x7b\x08\x01\x7c" + real):
        objects = messages_in(ExportTraceServiceRequest.FromString(body))
        monkeypatch.setattr(limits, "OBJECTS_PER_REQUEST", objects)
        assert of_protobuf(ExportTraceServiceRequest, body) > len(body)
        for cut in range(0, len(body), 997):
            of_protobuf(ExportTraceServiceRequest, body[:cut] + b"\xff" * 11)  # damage is for the parser to name
        monkeypatch.setattr(limits, "OBJECTS_PER_REQUEST", objects - 1)
        with pytest.raises(TooLargeError):
            of_protobuf(ExportTraceServiceRequest, body)


def test_small_work_shares_its_turn_and_large_work_runs_alone():
    semaphore, running, seen = WeightedSemaphore(10), Counter(), []

    def work(cost):
        with semaphore.acquire(cost):
            seen.append((cost, +running))

    with semaphore.acquire(4), semaphore.acquire(6):
        running["small"] = 2
        large = threading.Thread(target=work, args=[100])
        large.start()
        wait_until(semaphore._queue.locked, "the large work to wait")
        later = threading.Thread(target=work, args=[0])
        later.start()
        running.clear()
    large.join()
    later.join()
    assert seen == [(100, {}), (0, {})]
