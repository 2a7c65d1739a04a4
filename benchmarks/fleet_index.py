"""Ingest and queries on ClickHouse's engine, beside SQLite on the same spans.

    python benchmarks/fleet_index.py [--compiles 20000] [--index clickhouse://HOST/SCRATCH_DATABASE]

By default the engine (chdb) runs inside the collector, so the CPU time is that of both, merges included.
"""

import argparse
import gzip
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from ingest import KERNELS, further_ranks, measure, span_count, summaries

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.collector import PROTOBUF, Collector
from triton_trace_proto import ids

SPANS_PER_COMPILE = 13
REQUESTS_JOINED = 8  # as from a host of 8 ranks
REPEATS = 11


def joined(requests):
    wire = [request.SerializeToString() for request in requests]
    return [gzip.compress(b"".join(wire[at : at + REQUESTS_JOINED]), 1) for at in range(0, len(wire), REQUESTS_JOINED)]


def queries(ranks, draw):
    def compile_id():
        return ids.derived_trace_id(f"bench-{draw.randrange(ranks)}", 1 + draw.randrange(KERNELS))

    def search():
        return json.dumps({"triton.kernel.name": f"kernel_{draw.randrange(KERNELS)}"})

    return {
        "list, newest 100": lambda: "/api/v1/compiles?limit=100",
        "list, of a kernel": lambda: f"/api/v1/compiles?limit=100&kernel=kernel_{draw.randrange(KERNELS)}",
        "jobs": lambda: "/api/v1/jobs",
        "show": lambda: f"/api/v1/show?id={compile_id()}",
        "trace": lambda: f"/api/traces/{compile_id()}",
        "search, 20 of a kernel": lambda: f"/api/traces?service=triton&limit=20&tags={search()}",
    }


def run(home, flags, workloads, ranks):
    figures = {}
    with Collector(home, "--max-age=off", *flags) as collector:
        process = psutil.Process(collector.process.pid)

        def send(body):
            headers = PROTOBUF | {"content-encoding": "gzip"}
            collector.http.post("/v1/traces", content=body, headers=headers).raise_for_status()

        def until_merged():
            while process.cpu_percent(1.0) > 5:
                pass

        for name, (count, bodies) in workloads.items():
            cpu, _, peak = measure(process, send, bodies, until_merged)
            figures[f"{name}, spans per CPU-second"] = count / cpu
        figures["peak memory, MB"] = peak
        for name, path in queries(ranks, random.Random(1)).items():
            times, cpu = [], sum(process.cpu_times()[:2])
            for _ in range(REPEATS):
                began = time.perf_counter()
                assert len(collector.http.get(path()).raise_for_status().content) > 100, f"{name} found nothing"
                times.append(time.perf_counter() - began)
            figures[f"{name}, median ms"] = statistics.median(times) * 1000
            figures[f"{name}, CPU ms"] = (sum(process.cpu_times()[:2]) - cpu) / REPEATS * 1000
        size = collector.http.get("/metrics").text.partition('triton_trace_store_bytes{part="index"} ')[2].split()[0]
        figures["index, bytes a compile"] = float(size) / (ranks * KERNELS)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--compiles", type=int, default=20_000)
    parser.add_argument("--index", help="an empty database on a real server, in the place of chdb")
    arguments = parser.parse_args()
    ranks = max(arguments.compiles // KERNELS, 1)
    requests = {
        "compiles": list(further_ranks(ranks * KERNELS * SPANS_PER_COMPILE + KERNELS)),
        "launch summaries": list(summaries(ranks * KERNELS, ranks)),
    }
    workloads = {name: (span_count(each), joined(each)) for name, each in requests.items()}
    with tempfile.TemporaryDirectory() as scratch:
        embedded = run(Path(scratch, "sqlite"), [], workloads, ranks)
        fleet = run(Path(scratch, "fleet"), ["--index", arguments.index or f"chdb://{scratch}/chdb"], workloads, ranks)
    print(f"{f'{ranks * KERNELS:,} compiles':<42}{'SQLite':>10}{'ClickHouse':>12}")
    for name in embedded:
        print(f"{name:<42}{embedded[name]:>10,.0f}{fleet[name]:>12,.0f}")


if __name__ == "__main__":
    main()
