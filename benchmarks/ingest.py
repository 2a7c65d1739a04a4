"""Durable ingest over OTLP/HTTP, beside Jaeger with its Badger store on the same spans.

    python benchmarks/ingest.py [--spans 30000] [--no-jaeger]

The rate is spans per CPU-second of the server's process, user and system, so other load does not change it much.
"""

import argparse
import collections
import gzip
import itertools
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import services, spans
from tests.support.collector import PROTOBUF, Collector
from tests.support.protobuf import field
from triton_trace_collector.base import limits
from triton_trace_collector.server.jaeger import storage_v1
from triton_trace_proto import ids, timeline
from triton_trace_proto.jaeger.storage_v1_pb2 import SpansResponseChunk

BATCH = 500
SENDERS = 4
FLOODERS = 64
KERNELS = 200


def further_ranks(count):
    """Ranks that each compile the same kernels: 6 stages, a load, 4 launches and a summary for each compile."""
    for rank in range(sys.maxsize):
        process = spans.Process("bench", rank, with_ir=False)
        for number in range(KERNELS):
            compiled = process.compile(f"kernel_{number}")
            process.load(compiled)
            for index in range(4):
                process.launch(compiled, index, gpu_us=20 + index)
            process.summary(compiled, 100, final=False, held=[20, 21, 22, 23])
            if rank == 0:
                process.replay(compiled)
            if len(process.spans) >= BATCH or number == KERNELS - 1:
                count -= len(process.spans)
                yield process.request()
                if count <= 0:
                    return


def first_rank(count):
    """The rank whose compiles are replayed also sends a span for each of 72 passes, and the replay's result."""
    process = spans.Process("first", 0, with_ir=False)
    passes = [(spans.STAGES[1 + index // 24], f"pass-{index}") for index in range(72)]
    while count > 0:
        compiled = process.compile(f"kernel_{count}")
        process.load(compiled)
        process.launch(compiled, gpu_us=20)
        result = process.replay(compiled, passes=passes)
        for placed in timeline.place_passes(compiled.id, (compiled.start_ns, process.now_ns), {}, result):
            process.span(placed.name, None, compiled.id, (placed.span_id,), placed.attributes, ms=0.1)
        if len(process.spans) >= BATCH:
            count -= len(process.spans)
            yield process.request()


def summaries(count, ranks):
    """What those ranks send once they are warm. Each span changes the row of another compile."""
    known = []
    for rank in range(ranks):
        process = spans.Process("bench", rank, with_ir=False)
        known.append((process, [process.compile(f"kernel_{number}") for number in range(KERNELS)]))
        process.spans.clear()
    for minute in range(1, sys.maxsize):
        for process, compiled in known:
            for one in compiled:
                process.summary(one, 100 * minute, sequence=minute, final=False, count=100, held=range(20, 28))
            yield process.request()
            count -= KERNELS
            if count <= 0:
                return


def plain(count):
    """Another application's spans: 10 to a trace, with 6 attributes each."""
    process = spans.Process("web", 0, with_ir=False, **{"service.name": "web"})
    for number in range(count):
        attributes = {"http.method": "GET", "http.route": f"/items/{number % 50}", "http.status": 200, "user": number}
        trace_id, label = ids.derived_trace_id("web", number // 10), (number,) if number % 10 else ()
        process.span(f"step {number % 10}", None, trace_id, label, attributes | {"peer": "db", "cached": True}, ms=3)
        process.now_ns += 1000
        if len(process.spans) == BATCH:
            yield process.request()


def span_count(requests):
    return sum(len(request.resource_spans[0].scope_spans[0].spans) for request in requests)


def measure(process, send, bodies, settle=lambda: None):
    before, began = sum(process.cpu_times()[:2]), time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(send, bodies))
    settle()
    seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - before
    return cpu, seconds, peak_mb(process.pid)


def post_zipped(collector, body):
    return collector.http.post("/v1/traces", content=body, headers=PROTOBUF | {"content-encoding": "gzip"})


def measure_ours(collector, bodies, settle=lambda: None):
    def send(body):
        post_zipped(collector, body).raise_for_status()

    return measure(psutil.Process(collector.process.pid), send, [gzip.compress(body, 1) for body in bodies], settle)


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def flood(home, requests):
    """Many senders at once, each with the largest body allowed, and none of which waits when it is told to."""
    body = b""
    for request in itertools.cycle(requests):  # messages that follow each other are merged
        if len(body) + request.ByteSize() > limits.SPANS_BODY_BYTES:
            break
        body += request.SerializeToString()
    zipped = gzip.compress(body, 1)
    with Collector(home) as collector, ThreadPoolExecutor(FLOODERS) as pool:
        answers = collections.Counter(
            pool.map(lambda _: post_zipped(collector, zipped).status_code, range(FLOODERS * 5))
        )
        shown = ", ".join(f"{count} × {status}" for status, count in sorted(answers.items()))
        peak = peak_mb(collector.process.pid)
    print(f"{FLOODERS} senders of {len(body) / 2**20:.1f} MiB at once: {shown}; peak {peak:.0f} MB")


def ours(home, workloads):
    with Collector(home) as collector:
        collector.http.get("/healthz")
        for name, requests in workloads.items():
            yield name, *measure_ours(collector, [one.SerializeToString() for one in requests])


def jaeger(home, workloads):
    """Jaeger 1.31 has no OTLP input, so it gets its own gRPC format. It answers before it stores; we wait for that."""
    badger = {"BADGER_DIRECTORY_KEY": str(home / "keys"), "BADGER_DIRECTORY_VALUE": str(home / "values")}
    settings = {"BADGER_EPHEMERAL": "false", "BADGER_CONSISTENCY": "true", "COLLECTOR_QUEUE_SIZE": "10000000"}
    home.mkdir()
    with (
        services.jaeger_storing(home, SPAN_STORAGE_TYPE="badger", **badger, **settings) as (_, address),
        grpc.insecure_channel(address) as channel,
    ):
        process = next(child for child in psutil.Process().children() if "jaeger" in child.name())
        post = channel.unary_unary("/jaeger.api_v2.CollectorService/PostSpans")

        def until_idle():
            while process.cpu_percent(1.0) > 3:
                pass

        for name, requests in workloads.items():
            yield name, *measure(process, post, [jaeger_request(one) for one in requests], until_idle)


def jaeger_request(request):
    converted = storage_v1.span_messages(TracesData(resource_spans=request.resource_spans))
    batch = SpansResponseChunk(spans=converted).SerializeToString()
    # A batch and a chunk both hold spans as field 1, and a request holds its batch as field 1 too.
    return field(1, batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=30_000)
    parser.add_argument("--no-jaeger", action="store_true")
    arguments = parser.parse_args()
    workloads = {
        "first rank": list(first_rank(arguments.spans // 2)),
        "further ranks": list(further_ranks(arguments.spans)),
        "launch summaries": list(summaries(arguments.spans // 4, ranks=max(arguments.spans // (13 * KERNELS), 1))),
        "plain spans": list(plain(arguments.spans // 2)),
    }
    print(f"{'server':<16}{'spans':<18}{'count':>9}{'per CPU-s':>11}{'per s':>9}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as scratch:
        for server, run in {
            "triton-trace": ours,
            **({} if arguments.no_jaeger else {"Jaeger, Badger": jaeger}),
        }.items():
            for name, cpu, seconds, peak in run(Path(scratch, run.__name__), workloads):
                count = span_count(workloads[name])
                print(f"{server:<16}{name:<18}{count:>9,}{count / cpu:>11,.0f}{count / seconds:>9,.0f}{peak:>9.0f}")
        flood(Path(scratch, "flood"), workloads["further ranks"])


if __name__ == "__main__":
    main()
