"""Queries and ingest on a large ClickHouse index, through a collector's HTTP API, and retention.

    python benchmarks/fleet_index.py [--compiles 1000000] [--keep FOLDER] [--index clickhouse://HOST/SCRATCH_DATABASE]
    python benchmarks/fleet_index.py --prune 0.1

10,000 compiles are really ingested. The engine then copies their rows in every table, with other ids, times, jobs,
kernels and hashes, also inside the stored spans. The copies share the first ones' recipes and process ids.

By default the engine (chdb) runs inside the collector, so the CPU time is that of both, merges included.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil
from ingest import further_ranks, measure_ours, span_count, summaries
from queries import PASSES, RANKS, paths_of, time_queries

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import spans
from tests.support.collector import Collector
from triton_trace_collector.base import clock
from triton_trace_collector.ingest.batches import to_batch
from triton_trace_collector.store import clickhouse
from triton_trace_collector.store.clickhouse import schema
from triton_trace_collector.store.clickhouse.database import literal
from triton_trace_proto import ids
from triton_trace_proto.names import compiles as names

KERNELS, VARIANTS = 20, 2
SEED = RANKS * KERNELS * VARIANTS
COPIES_PER_JOB = 10  # so a job has 100,000 compiles
# Between copies. A seed that starts at a multiple of it, and lasts under 4 s, has one value in its times' high bytes.
STEP_US = 1 << 29
COPIED = (schema.TRACES, schema.CHUNKS, schema.FACTS, schema.JOB_COMPILES, schema.LISTS, schema.JOBS, schema.COMPILES)
REQUESTS_JOINED = 8  # as from a host of 8 ranks
INGESTED_RANKS = 16
ATTACHMENT_PARTS = 4  # a deletion runs its subqueries once for each part


def labels(copy):
    """What the names of a copy's job, kernels and hashes start with."""
    job, part = divmod(copy, COPIES_PER_JOB)
    group = job % 3 * 5 + part
    return f"job-{job:03}", f"kernel_{group:02}_", f"abcdef{group:02}"


def seed(start_us):
    """One rank in ten misses Triton's cache, and so has stage spans. One compile in a thousand fails."""
    job, kernels, hashes = labels(0)
    for rank in range(RANKS):
        process = spans.Process(job, rank, start_ns=start_us * 1000 + rank * spans.MS, with_ir=False)
        for index in range(KERNELS * VARIANTS):
            fails = {"status": "failed", "stage": "llir"} if (rank * KERNELS * VARIANTS + index) % 1000 == 999 else {}
            kernel, variant = divmod(index, VARIANTS)
            hashed = {names.HASH: hashes + ids.digest(bytes([index]))[len(hashes) :]}
            cache = "hit" if rank % 10 else "miss"
            compiled = process.compile(f"{kernels}{kernel:02}", variant, cache=cache, attributes=hashed, **fails)
            if not fails:
                process.load(compiled)
                process.launch(compiled, gpu_us=20)
                process.summary(compiled, 1000, held=[20, 21])
            if rank == 0:
                process.replay(compiled, passes=PASSES)
        yield process.request()


def copied_columns(table, copy, start_us):
    shift_us = copy * STEP_US

    def marks(copy, time_us):
        in_protobuf, in_msgpack = (time_us * 1000).to_bytes(8, "little")[4:], b"\xcf" + time_us.to_bytes(8, "big")[:5]
        return *labels(copy), labels(copy)[0].encode().hex(), in_protobuf, in_msgpack

    def renamed(text):
        for old, new in zip(marks(0, start_us), marks(copy, start_us + shift_us), strict=True):
            text = f"replaceAll({text}, {literal(old)}, {literal(new)})"
        return text

    def new_id(column):
        return f"lower(hex(sipHash128({column}, {copy})))"

    own = "id" if "id" in table.columns else "trace_id"
    data = f"replaceAll(replaceAll({renamed('data')}, {own}, {new_id(own)}), unhex({own}), unhex({new_id(own)}))"
    subject = "right(topic, 32)"
    changed = {
        **{name: new_id(name) for name in ("id", "trace_id")},
        **{name: f"if({name} = 0, 0, {name} + {shift_us})" for name in ("first_start_us", "last_start_us")},
        **{name: renamed(name) for name in ("job", "kernel", "list", "envelope")},
        "received_us": f"received_us + {shift_us}",
        "digests": f"arrayMap(digest -> lower(hex(SHA256(digest || '{copy}'))), digests)",
        "topic": f"if(endsWith(topic, '/' || {subject}), left(topic, -32) || {new_id(subject)}, topic)",
        "slot": f"if(startsWith(topic, 'user/'), {new_id('slot')}, slot)",
        "minus_start_us": f"minus_start_us - {shift_us}",
        "terms": f"arrayMap(term -> {renamed('term')}, terms)",
        "data": data,
    }
    return ", ".join(changed.get(name, name) for name in table.columns)


def fill(url, copies):
    now_us = clock.now_us()
    start_us = (now_us // STEP_US - copies) * STEP_US
    with contextlib.closing(clickhouse.open_index(url)) as index:
        requests = list(seed(start_us))
        for at in range(0, RANKS, 25):
            groups = [group for request in requests[at : at + 25] for group in request.resource_spans]
            index.write(to_batch(type(requests[0])(resource_spans=groups), start_us, now_us, sanitized=True))
        with connected(url) as database:
            for table in COPIED:
                of_recipes = "trace_id IN (SELECT trace_id FROM facts WHERE startsWith(topic, 'result/'))"
                rows = f"{table.name} FINAL" + (f" WHERE NOT {of_recipes}" if "trace_id" in table.columns else "")
                database.run(f"CREATE TABLE seed ENGINE = Memory AS SELECT * FROM {rows}")
                selects = [f"SELECT {copied_columns(table, copy, start_us)} FROM seed" for copy in range(1, copies)]
                for at in range(0, len(selects), COPIES_PER_JOB):
                    database.run(f"INSERT INTO {table.name} {' UNION ALL '.join(selects[at : at + COPIES_PER_JOB])}")
                database.run("DROP TABLE seed")


@contextlib.contextmanager
def connected(url):
    with contextlib.closing(clickhouse.Database(clickhouse.parse_address(url))) as database:
        database.use()
        yield database


def cases(copies, compile_ids, first_end_us, draw):
    def job():
        return labels(draw.randrange(copies))[0]

    def kernel():
        return f"{labels(draw.randrange(copies))[1]}{draw.randrange(KERNELS):02}"

    return paths_of(job, kernel, lambda: draw.choice(compile_ids), first_end_us, draw)


def until_merged(collector):
    server = psutil.Process(collector.process.pid)
    while server.cpu_percent(1.0) > 5:
        pass


def time_ingest(collector, store):
    workloads = {
        "compiles": further_ranks(INGESTED_RANKS * 2600),
        "launch summaries": summaries(INGESTED_RANKS * 400, INGESTED_RANKS),
    }
    for name, made in workloads.items():
        requests = list(made)
        wire = [request.SerializeToString() for request in requests]
        joined = [b"".join(wire[at : at + REQUESTS_JOINED]) for at in range(0, len(wire), REQUESTS_JOINED)]
        cpu, _, peak = measure_ours(collector, joined, lambda: until_merged(collector))
        print(f"ingest of {name} into {store}: {span_count(requests) / cpu:,.0f} spans per CPU-second, {peak:.0f} MB")


def add_attachments(database):
    """A row, but no blob, for each digest that spans name. Most are deltas on one of 256 bases."""
    digests = "SELECT DISTINCT arrayJoin(digests) AS digest FROM chunks"
    for part in range(ATTACHMENT_PARTS):
        some = f"{digests} WHERE sipHash64(left(digest, 2)) % {ATTACHMENT_PARTS} = {part}"
        database.run(
            "INSERT INTO attachments SELECT digest, digest || '-0', if(digest = base, '', base), 300, 0"
            f" FROM (SELECT digest, min(digest) OVER (PARTITION BY left(digest, 2)) AS base FROM ({some}))"
        )


def time_prune(home, url, before_us):
    command = [sys.executable, "-m", "triton_trace_collector", "prune", "--dir", home, "--index", url]
    pruner, peak = psutil.Popen([*command, "--max-age", f"{(clock.now_us() - before_us) // 10**6}s"]), 0
    while pruner.status() != psutil.STATUS_ZOMBIE:
        peak = max(peak, pruner.memory_info().rss)
        time.sleep(0.02)
    cpu = sum(pruner.cpu_times()[:2])
    assert pruner.wait() == 0
    print(f"prune: {cpu:.1f} CPU-seconds, {peak / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--compiles", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="lets a later run use the store again; ingest is then left out")
    parser.add_argument("--index", help="an empty database on a real server, in the place of chdb")
    parser.add_argument("--only", default="")
    parser.add_argument("--prune", type=float, metavar="FRACTION", help="only removes the oldest compiles")
    arguments = parser.parse_args()
    copies = max(arguments.compiles // SEED, 1)
    with contextlib.nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as home:
        url = arguments.index or f"chdb://{Path(home).absolute()}/chdb"
        if not Path(home, "serve.log").exists():
            fill(url, copies)
        with connected(url) as database:
            if arguments.prune is not None and not database.number("SELECT count() FROM attachments"):
                add_attachments(database)
            count = database.number("SELECT count() FROM compiles FINAL")
            own = "active AND database = currentDatabase()"
            size = database.number(f"SELECT sum(bytes_on_disk) FROM system.parts WHERE {own}")
            compile_ids = database.column("SELECT id FROM compiles ORDER BY sipHash64(id) LIMIT 1000")
            first_end_us = database.number(f"SELECT min(first_start_us) + {STEP_US // 2} FROM chunks")
            first_us = database.number("SELECT min(received_us) FROM traces")
        print(f"{count:,} compiles in {size / 1e6:,.0f} MB", flush=True)
        paths = cases(copies, compile_ids, first_end_us, random.Random(1))
        with Collector(home, "--max-age=off", "--index", url) as collector:
            until_merged(collector)
            if arguments.prune is None:
                time_queries(collector, paths, arguments.only)
                if not arguments.keep:
                    time_ingest(collector, "that store")
        if arguments.prune is not None:
            time_prune(home, url, first_us + round(copies * arguments.prune) * STEP_US - STEP_US // 2)
        elif not (arguments.keep or arguments.index):
            with Collector(Path(home, "empty"), "--max-age=off", "--index", f"chdb://{home}/empty/chdb") as collector:
                time_ingest(collector, "an empty store")


if __name__ == "__main__":
    main()
