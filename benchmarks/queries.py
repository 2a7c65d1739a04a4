"""Queries on a large store, through a collector's HTTP API.

    python benchmarks/queries.py [--compiles 100000] [--keep FOLDER] [--copies]

`--compiles 1000000` takes about half an hour and 11 GB to fill; `--keep` lets a later run use that store again.
With `--copies` it takes a few minutes and 2 GB: only three ranks of each job have spans, and Jaeger's API is left out.
"""

import argparse
import contextlib
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))
from copies import Copier, index_of

from tests.support import spans
from tests.support.collector import Collector
from triton_trace_collector.client.traces import open_traces
from triton_trace_proto import ids

KERNELS, VARIANTS, RANKS = 200, 2, 250  # a job has 100,000 compiles
PASSES = [(spans.STAGES[1 + index // 24], f"pass-{index}") for index in range(72)]
REPEATS = 20
INGESTED_RANKS = (0, 1, 10)  # with --copies


def fill(folder, count, ranks=range(RANKS)):
    """One rank in ten misses Triton's cache, and so has stage spans. One compile in a thousand fails."""
    processes = -(-count // (KERNELS * VARIANTS))
    with open_traces(folder, create=True) as traces:
        for number in range(processes):
            job, rank = divmod(number, RANKS)
            if rank not in ranks:
                continue
            start_ns = spans.START_NS - (processes // RANKS + 1 - job) * 3_600_000 * spans.MS + rank * spans.MS
            process = spans.Process(f"job-{job}", rank, start_ns=start_ns, with_ir=number == 0)
            for index in range(KERNELS * VARIANTS):
                is_failure = (number * 400 + index) % 1000 == 999 if len(ranks) == RANKS else (rank, index) == (1, 399)
                fails = {"status": "failed", "stage": "llir"} if is_failure else {}
                kernel, variant = f"kernel_{job % 3 * 100 + index // VARIANTS}", index % VARIANTS
                compiled = process.compile(kernel, variant, cache="hit" if rank % 10 else "miss", **fails)
                if not fails:
                    process.load(compiled)
                    process.launch(compiled, gpu_us=20)
                    process.summary(compiled, 1000, held=[20, 21])
                if rank == 0 and job < 3:
                    process.replay(compiled, passes=PASSES)
            traces.take_in(spans=[process.request()], attachments=[process.attachments()] if number == 0 else [])


def add_copies(folder, count):
    with index_of(folder) as index:
        for job in range(-(-count // (KERNELS * VARIANTS * RANKS))):
            hit, miss = Copier(index, f"job-{job}", 1), Copier(index, f"job-{job}", 10)
            for rank in (rank for rank in range(RANKS) if rank not in INGESTED_RANKS):
                copier, later_ms = (hit, rank - 1) if rank % 10 else (miss, rank - 10)
                copier.copy(rank, rank=rank, shift_us=later_ms * 1000, with_inputs=False)


def cases(count, draw, long_ago_us, ranks):
    def job():
        return f"job-{draw.randrange(-(-count // (KERNELS * VARIANTS * RANKS)))}"

    def compile_id():
        return ids.derived_trace_id(f"{job()}-{draw.choice(ranks[: count // 400])}", 1 + draw.randrange(400))

    def kernel():
        return f"kernel_{draw.randrange(KERNELS)}"

    of_large_jobs = {
        "list: a deep page": lambda: f"/api/v1/compiles?limit=100&job={job()}&offset={draw.randrange(90_000)}",
        "list: a job's kernel": lambda: f"/api/v1/compiles?limit=100&job=job-0&kernel={kernel()}",
        "list: the viewer's page": lambda: f"/api/v1/compile_page?job={job()}&page={draw.randrange(1, 900)}",
    }
    return of_large_jobs | paths_of(job, kernel, compile_id, long_ago_us, draw)


def paths_of(job, kernel, compile_id, long_ago_us, draw):
    """Each case makes a path, with the random names that the first three arguments give."""

    def search(**tags):
        return f"/api/traces?service=triton&limit=20&tags={json.dumps(tags)}"

    return {
        "list: newest 100": lambda: "/api/v1/compiles?limit=100",
        "list: of a job and rank": lambda: f"/api/v1/compiles?limit=100&job={job()}&rank={draw.randrange(RANKS)}",
        "list: of a kernel": lambda: f"/api/v1/compiles?limit=100&kernel={kernel()}",
        "list: of a glob": lambda: f"/api/v1/compiles?limit=100&kernel={kernel()}*",
        "list: failures": lambda: "/api/v1/compiles?limit=100&status=failed",
        "list: jobs": lambda: "/api/v1/jobs",
        "show": lambda: f"/api/v1/show?id={compile_id()[:12]}",
        "trace": lambda: f"/api/traces/{compile_id()}",
        "search: newest 20": search,
        "search: operation": lambda: f"{search()}&operation=compile {kernel()}",
        "search: kernel tag": lambda: search(**{"triton.kernel.name": kernel()}),
        "search: job tag": lambda: search(**{"triton.job": job()}),
        "search: errors": lambda: search(error="true"),
        "search: a pass": lambda: f"{search()}&operation=pass pass-{draw.randrange(72)}",
        "search: hours ago": lambda: f"{search()}&end={long_ago_us}",
        "a job's overview": lambda: f"/api/v1/job_overview?job={job()}",
        "a job's report": lambda: f"/api/v1/report?job={job()}",
        "a job's compiles": lambda: f"/api/v1/compiles?job={job()}",
    }


def time_queries(collector, paths, only):
    server = psutil.Process(collector.process.pid)
    print(f"{'query':<26}{'p50 ms':>9}{'p95 ms':>9}{'mean CPU ms':>13}")
    for name in [name for name in paths if only in name]:
        times, cpu = [], sum(server.cpu_times()[:2])
        for _ in range(3 if name.startswith("a job's") else REPEATS):
            began = time.perf_counter()
            reply = collector.http.get(paths[name]()).raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
            assert len(reply.content) > 100, f"{name} found nothing"
        cpu = (sum(server.cpu_times()[:2]) - cpu) * 1000 / len(times)
        p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
        print(f"{name:<26}{statistics.median(times):>9.1f}{p95:>9.1f}{cpu:>13.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=100_000)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--copies", action="store_true")
    arguments = parser.parse_args()
    with contextlib.nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as home:
        collector = Collector(home, "--max-age", "off", "--max-size", "off")
        ranks = INGESTED_RANKS if arguments.copies else range(RANKS)
        if not collector.folder.exists():
            fill(collector.folder, arguments.compiles, ranks)
            if arguments.copies:
                add_copies(collector.folder, arguments.compiles)
        size = sum(file.stat().st_size for file in collector.folder.rglob("*"))
        print(f"{arguments.compiles:,} compiles in {size / 1e6:,.0f} MB")
        with collector:
            long_ago_us = collector.http.get("/api/v1/jobs").json()[0]["end_us"]
            paths = cases(arguments.compiles, random.Random(1), long_ago_us, ranks)
            own = {name: path for name, path in paths.items() if path().startswith("/api/v1/")}
            time_queries(collector, own if arguments.copies else paths, arguments.only)


if __name__ == "__main__":
    main()
