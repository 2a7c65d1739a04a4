"""What a job of 1,024 ranks sends and stores, when each rank compiles from its own folder.

    python benchmarks/fleet_ranks.py [--ranks N] [--same-folder] [-- SERVE'S OPTIONS]

Ranks 0, 10, 100 and 1000 really run, from folders named `rank0` and so on. The journal of each is rewritten for the
ranks whose folder is as long, after a check that this turns rank 0's IR into that of a real rank 1, byte for byte.
From the journal on all is real: conversion, claims, replay, sender and collector.
"""

import argparse
import contextlib
import json
import os
import random
import re
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

import triton_trace_collector
from triton_trace.journal import format
from triton_trace.journal.reader import JournalReader
from triton_trace.replay.queue import ReplayQueue
from triton_trace.sidecar.convert.converter import Converter
from triton_trace.sidecar.convert.replay_output import ReplayOutput
from triton_trace.sidecar.export.sender import OutboxSender
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace.spool import locks
from triton_trace.spool.destination import Destination
from triton_trace_proto import folder, ids
from triton_trace_proto.names import common
from triton_trace_proto.outbox import Outbox

ROOT = Path(__file__).resolve().parents[1]
RANKS_PER_HOST = 8
JOB = """
from tests.support import kernels
from triton_trace import nogpu

nogpu.install("cuda:90")
for name in kernels.NAMES:
    for _ in range(100):
        kernels.launch(name)
"""


def rank_folder(rank):
    return f"/rank{rank}/"


def model_of(rank):
    return 10 ** (len(str(rank)) - 1) if rank >= 10 else 0


def run_rank(work, rank):
    """The journal records of a real run, from a folder that holds its own copy of the kernels."""
    home = work / rank_folder(rank).strip("/")
    shutil.copytree(ROOT / "tests/support/kernels", home / "tests/support/kernels")
    (home / "job.py").write_text(JOB)
    spool = folder.Spool.of_this_host(str(home / "trace"))
    folder.make_private(spool.path)
    variables = {"TRITON_TRACE_ENABLE": "1", "TRITON_TRACE_DIR": spool.folder, "TRITON_TRACE_JOB": "fleet"}
    variables |= {"TRITON_CACHE_DIR": str(home / "cache"), "TRITON_DEFAULT_FP_FUSION": "1", "RANK": str(rank)}
    # While the sidecar's lock is held, none starts and takes the journal away.
    with contextlib.closing(locks.try_lock(spool.lock_file)):
        subprocess.run([sys.executable, "job.py"], cwd=home, env=clean_environment() | variables, check=True)
    [journal] = Path(spool.journals).iterdir()
    return list(JournalReader(str(journal)).read(alive=False))


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("TRITON_TRACE_", "OTEL_"))}


def moved(blob, rank):
    """PTX's debug sections spell a path as one `.b8` a byte."""
    old, new = rank_folder(model_of(rank)).encode(), rank_folder(rank).encode()
    spelled = [b"".join(b".b8 %d\n" % byte for byte in name) for name in (old, new)]
    return blob.replace(old, new).replace(*spelled)


def rewritten(models, rank, folder_of_rank):
    """The journal of another rank: its own ids, folder, host and times."""
    records, chance = models[model_of(folder_of_rank)], random.Random(rank)
    start = min(record.fields["t"] for record in records if "t" in record.fields)
    shift, pace = chance.randrange(10**9), chance.uniform(0.9, 1.1)
    texts = [json.dumps(record.fields) for record in records]
    fresh = {old: ids.derived_trace_id(old, rank) for old in re.findall(r'"([0-9a-f]{32})"', "".join(texts))}
    fresh |= {ids.span_id(old): ids.span_id(new) for old, new in fresh.items()}

    def other_id(match):
        return f'"{fresh.get(match[1]) or ids.derived_trace_id(match[1], rank)[:16]}"'

    parts = []
    for record, text in zip(records, texts, strict=True):
        text = re.sub(r'"([0-9a-f]{32}|[0-9a-f]{16})"', other_id, text)
        text = re.sub(r"(?<=[ \[])\d{19}\b", lambda at: str(start + shift + int((int(at[0]) - start) * pace)), text)
        fields = json.loads(text.replace(rank_folder(model_of(folder_of_rank)), rank_folder(folder_of_rank)))
        if fields["type"] == "process":
            own = {common.RANK: rank, common.HOST_NAME: f"node-{rank // RANKS_PER_HOST}", common.PROCESS_PID: rank + 99}
            fields["resource"] |= own
        parts += format.encode(fields, [moved(blob, folder_of_rank) for blob in record.blobs])
    return b"".join(parts)


class Meter(socketserver.ThreadingTCPServer):
    """A proxy that counts the bytes sent to the collector, HTTP headers included."""

    daemon_threads = True
    sent = 0

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as collector, contextlib.suppress(OSError):
            for end in (client, collector):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, collector], [], [])[0][0]).recv(1 << 20):
                self.sent += len(data) * (source is client)
                (collector if source is client else client).sendall(data)


class Host:
    """The parts of one sidecar, driven step by step."""

    def __init__(self, path, destination, replayed):
        self._spool = destination.spool(str(path))
        outbox, drops = Outbox(self._spool.outbox), DropCounter(self._spool)
        outlet = OutboxWriter(outbox, drops=drops)
        self._output, self._replayed = ReplayOutput(outlet, destination.ir_url), replayed
        self._sender = OutboxSender(outbox, destination, drops)
        self.queue = ReplayQueue(self._spool, self, self._sender, max_processes=1)
        self.queue.hurry = True
        self._converter = Converter(self._spool, outlet, self.queue, ir_url=destination.ir_url)

    def publish(self, task, result, attachments):
        self._replayed[task.recipe_id] += 1
        return self._output.publish(task, result, attachments)

    def publish_trial(self, saved, result):
        self._output.publish_trial(saved, result)

    def take(self, journals):
        for number, journal in enumerate(journals):
            path = Path(self._spool.journals, str(number), format.segment_name(1))
            path.parent.mkdir(parents=True)
            path.write_bytes(journal)
        while not self._converter.convert():
            pass
        self.send()

    def send(self):
        self._sender.send_all()
        assert self._sender.status.problem is None, self._sender.status


@contextlib.contextmanager
def collector(work, options):
    command = [sys.executable, "-m", "triton_trace_collector", "serve", "--port=0", "--grpc-port=0"]
    environment = clean_environment() | {"TRITON_TRACE_DIR": str(work / "collector")}
    with subprocess.Popen([*command, *options], env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stderr.readline()
            assert greeting.startswith("Listening"), greeting
            yield int(re.search(r":(\d+)", greeting)[1]), psutil.Process(process.pid)
        finally:
            process.terminate()


def scrape(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", timeout=60).text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--same-folder", action="store_true", help="all ranks compile from one path, as in one image")
    parser.add_argument("serve", nargs="*", help="such as --index and --blobs")
    arguments = parser.parse_args()
    if arguments.ranks < 2 * RANKS_PER_HOST:
        parser.error(f"--ranks must be at least {2 * RANKS_PER_HOST}")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        models = {rank: run_rank(work, rank) for rank in {*map(model_of, range(arguments.ranks)), 1}}
        outputs = [[b for r in models[rank] if r.fields["type"] == "output" for b in r.blobs] for rank in (0, 1)]
        assert outputs[0] != outputs[1] == [moved(blob, 1) for blob in outputs[0]], "the rewriting is not faithful"
        with collector(work, arguments.serve) as (port, process), Meter(port) as meter:
            measure(work, models, arguments, meter, process)
            meter.shutdown()


def measure(work, models, arguments, meter, process):
    destination = Destination(f"http://127.0.0.1:{meter.server_address[1]}", is_collector=True)
    url, replayed = f"http://127.0.0.1:{meter.port}", Counter()

    def sent_by(action, *values):
        before = meter.sent
        action(*values)
        return meter.sent - before

    def start_host(ranks):
        host = Host(work / f"host-{ranks[0]}", destination, replayed)
        return host, sent_by(host.take, [rewritten(models, r, 0 if arguments.same_folder else r) for r in ranks])

    # The first ranks have a host each, and compete for the recipes. What replay sends counts as the first rank's.
    hosts, (first, *alone) = zip(*[start_host([rank]) for rank in range(RANKS_PER_HOST)], strict=True)
    claims_from, passes = meter.sent, 0
    while busy := [host for host in hosts if host.queue.pending()]:
        for host in busy:
            done = sum(replayed.values())
            host.queue.step()
            passes += sent_by(host.send) if sum(replayed.values()) > done else 0
        time.sleep(0.05)
    waiting = meter.sent - claims_from - passes
    for host in hosts:
        host.queue.close()

    sent_from, cpu_from = meter.sent, sum(process.cpu_times()[:2])
    for rank in range(RANKS_PER_HOST, arguments.ranks, RANKS_PER_HOST):
        host, _ = start_host(range(rank, min(rank + RANKS_PER_HOST, arguments.ranks)))
        while host.queue.pending():
            host.queue.step()
        host.queue.close()
    further = arguments.ranks - RANKS_PER_HOST
    shared, cpu = (meter.sent - sent_from) / further, (sum(process.cpu_times()[:2]) - cpu_from) / further

    figures = scrape(url)
    compiles = triton_trace_collector.open(url).compiles(job="fleet")
    each, first = len(compiles) // arguments.ranks, first + passes
    written, distinct = (
        figures["triton_trace_attachments_total", "stored"],
        figures["triton_trace_store_items", "attachments"],
    )
    sizes = [figures["triton_trace_store_bytes", part] / len(compiles) for part in ("index", "attachments")]
    lone = sum(alone) / len(alone)
    for label, value in {
        "ranks, and compiles in each": f"{len({row.rank for row in compiles}):,}, {each}",
        "compiles verified": f"{sum(row.passes_state == 'verified' for row in compiles):,} of {len(compiles):,}",
        "replays, of recipes": f"{sum(replayed.values())}, of {len({row.recipe for row in compiles})}",
        "attachments written, distinct": f"{written:,.0f}, {distinct:,.0f}",
        "sent by the first rank": f"{first:,} B, of which {passes:,} B by replay",
        "by a further rank, 8 to a host": f"{shared:,.0f} B, {shared / first:.1%} of the first",
        "by a further rank, alone on its host": f"{lone:,.0f} B, {lone / first:.1%} of the first",
        "by 8 hosts asking for recipes": f"{waiting:,} B",
        "spans a compile": f"{figures['triton_trace_spans_total', 'stored'] / len(compiles):.1f}",
        "stored a compile": f"{sizes[0]:,.0f} B of index, {sizes[1]:,.0f} B of attachments",
        "collector's CPU a compile": f"{cpu / each * 1000:.2f} ms",
        "collector's memory": f"{process.memory_info().rss / 1e6:.0f} MB",
    }.items():
        print(f"{label:<40}{value}")


if __name__ == "__main__":
    main()
