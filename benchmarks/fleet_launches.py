"""What a day of launches costs a collector, and so a fleet of 16,000 GPUs.

    python benchmarks/fleet_launches.py [--days 1] [--ranks 8] [--store sqlite clickhouse]

The job's launch log, schedule and slowdown detector run for a day by a driven clock, on made-up GPU times. Each such
day is copied for `--ranks` ranks with other ids and times. The sidecar's code packs the windows, and a collector
process takes them in over HTTP. With ClickHouse, its engine (chdb) runs inside the collector, and its CPU time counts.
"""

import argparse
import math
import random
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

import psutil
import zstandard
from fleet_index import connected, until_merged

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import spans
from tests.support.collector import PROTOBUF, Collector
from triton_trace.base import clock
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.launches.log import LaunchLog
from triton_trace.hooks.launches.schedule import _LONGEST_NS
from triton_trace.hooks.launches.summaries import SummaryWindow
from triton_trace.sidecar.convert.launch_records import packed
from triton_trace.sidecar.outbox.encoding import encode
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.store.clickhouse import schema
from triton_trace_proto import ids
from triton_trace_proto.names import common, launches

GPUS, KERNELS, DAY_SECONDS = 16_000, 100, 86_400
STEP_SECONDS = 2  # between checkpoints
SAMPLES_PER_STEP, SAVED_SAMPLES = 5.7, 28  # the event timer's budget
SLOW_SECONDS = range(40_000, 41_200)
START_NS = spans.START_NS - DAY_SECONDS * 10**9


class Kernel:
    """Of ten kernels, seven vary by 3%, two by 15%, and one has four sizes. One reading in 100 is an outlier."""

    def __init__(self, number, log, draw):
        name = f"triton_per_fused_add_mul_native_layer_norm_{number}"
        self.stats, self.draw = log.stats_of(CompileRef(f"{number:032x}", name, None), name), draw
        self.stats.integer_names, self.stats.largest = ("xnumel", "rnumel"), [(4096, 1, 1, 8192 + number, 768)]
        self.stats.first_launch_ns = START_NS
        self.nanoseconds, self.per_step = 5000 * 400 ** draw.random(), draw.randrange(10, 200)
        self.spread, self.sizes = 0.15 if number % 10 in (7, 8) else 0.03, 4 if number % 10 == 9 else 1
        self.is_slowed, self.due_second = number == 0, 0

    def timing(self, second):
        size, draw = self.draw.randrange(self.sizes) + 1, self.draw
        drift = 1 + 0.03 * math.sin(second / 3000)
        outlier = draw.uniform(1.5, 5) if draw.random() < 0.01 else 1
        slowed = 1.5 if self.is_slowed and second in SLOW_SECONDS else 1
        nanoseconds = self.nanoseconds * size * draw.lognormvariate(0, self.spread) * drift * outlier * slowed
        return self.stats, None, "held", int(nanoseconds), {"grid": [size, 1, 1], "arguments": []}


def one_day(seed):
    """The windows that one process closes in a day, in which one kernel is slow for 20 minutes."""
    draw, windows, second, budget = random.Random(seed), [], 0, SAVED_SAMPLES
    tracer = types.SimpleNamespace(destination=types.SimpleNamespace(url="http://collector"))
    tracer.record_spans = lambda made, draft=False: made and windows.append(made)
    closing = SummaryWindow.spans
    with (
        mock.patch.object(clock, "now_ns", lambda: START_NS + second * 10**9),
        # Drafts never leave the host, and would take most of this script's time.
        mock.patch.object(SummaryWindow, "spans", lambda *given, **final: closing(*given, **final) if final else []),
    ):
        log = LaunchLog(tracer)
        kernels = [Kernel(number, log, draw) for number in range(KERNELS)]
        for second in range(0, DAY_SECONDS, STEP_SECONDS):
            budget = min(budget + SAMPLES_PER_STEP, SAVED_SAMPLES)
            for kernel in kernels:
                kernel.stats.count(kernel.per_step)
                if second >= kernel.due_second or not kernel.stats.next_sample:
                    log.mark_changed(kernel.stats)
                    kernel.stats.next_sample, kernel.due_second = 1, second + KERNELS / 2 * draw.uniform(0.5, 1.5)
                    count = 8 if second == 0 else int(budget >= 0)
                    budget -= count if second else 0
                    log.add_timings([kernel.timing(second) for _ in range(count)])
            log.checkpoint()
    latest = [kernel.stats.slowdowns.latest for kernel in kernels]
    delay = (latest[0].start_ns - START_NS) / 1e9 - SLOW_SECONDS[0]
    reported = next(each for each in windows if _has_slowdown(each))
    print(
        f"day {seed}: {len(windows)} windows; the slowdown was first read after {delay:.0f} s and sent after"
        f" {(reported[0].end_ns - START_NS) / 1e9 - SLOW_SECONDS[0]:.0f} s;"
        f" {sum(each.number for each in latest if each) - 1} false ones",
        flush=True,
    )
    return windows


def _has_slowdown(window):
    return any(launches.SLOWDOWN in span.attributes for span in window if span.name.endswith("_norm_0"))


def copied(window, process, compile_ids):
    """A window as another rank would have it. Its times differ too, or ranks would compress too well together."""
    trace_id, made = ids.derived_trace_id(process.name, window[0].trace_id), []
    for span in window:
        known = dict(span.attributes)
        if compile_id := compile_ids.get(known.get(common.COMPILE_ID)):
            shift, key = int(compile_id[0], 16), launches.HISTOGRAM_PREFIX + "held"
            known[common.COMPILE_ID] = compile_id
            known[key] = [number + int(compile_id[at % 32], 16) % 2 if at % 2 else number + shift
                          for at, number in enumerate(known[key])]  # fmt: skip
        made.append(span._replace(trace_id=trace_id, span_id=ids.span_id(trace_id), attributes=known))
    return [(process.resource, span) for span in packed(made)]


def requests_of(days, ranks):
    """The compiles, and then the windows in order of time. Only the longest windows end together on several ranks."""
    compiles, timed = [], []
    for day, windows in enumerate(days):
        known = []
        for rank in range(day * ranks, (day + 1) * ranks):
            process = spans.Process("bench", rank, start_ns=START_NS, with_ir=False)
            names = [
                (span.attributes[common.COMPILE_ID], span.attributes[common.KERNEL_NAME]) for span in windows[0][1:]
            ]
            known.append((process, {old: process.compile(name, cache="hit").id for old, name in names}))
            compiles.append(process.request())
        for window in windows:
            copies = [copied(window, *each) for each in known]
            is_long = window[0].end_ns - window[0].start_ns > _LONGEST_NS - 10 * 10**9
            for group in [copies] if is_long else ([each] for each in copies):
                timed.append((window[0].end_ns, encode(pair for each in group for pair in each)))
    return compiles, [request for _, request in sorted(timed, key=lambda pair: pair[0])]


def stored_bytes(collector, url):
    if url is None:
        store = TraceFolder(str(collector.folder)).open_store()
        size = store.index.usage().index_bytes
        store.close()
        return size
    with connected(url) as database:
        for table in schema.TABLES:
            database.run(f"OPTIMIZE TABLE {table.name} FINAL")
        return database.number(
            "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()"
        )


def measure(home, store, compiles, bodies, ranks):
    url = f"chdb://{home}/chdb" if store == "clickhouse" else None
    collector = Collector(home, "--max-age=off", *(["--index", url] if url else []))
    with collector:
        collector.send(spans=compiles)
    before = stored_bytes(collector, url)
    with collector:
        until_merged(collector)
        server = psutil.Process(collector.process.pid)
        began = sum(server.cpu_times()[:2])
        for body in bodies:
            collector.http.post(
                "/v1/traces", content=body, headers=PROTOBUF | {"content-encoding": "zstd"}
            ).raise_for_status()
        until_merged(collector)
        cpu = sum(server.cpu_times()[:2]) - began
        with collector.traces() as traces:
            row = traces.compiles(limit=1)[0]
            assert (
                row.launches > DAY_SECONDS and sum(each.count for each in traces.launch_windows(row.id)) == row.launches
            )
    size = stored_bytes(collector, url) - before
    print(
        f"{store}: for a rank and day, {cpu / ranks:.2f} CPU-seconds and {size / ranks / 1e3:,.0f} kB;"
        f" for {GPUS:,}, {cpu / ranks * GPUS / DAY_SECONDS:.2f} cores and {size / ranks * GPUS / 1e9:.1f} GB a day"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--days", type=int, default=1)
    parser.add_argument("--ranks", type=int, default=8, help="that share a request")
    parser.add_argument("--store", nargs="*", choices=["sqlite", "clickhouse"], default=["sqlite", "clickhouse"])
    arguments = parser.parse_args()
    ranks = arguments.days * arguments.ranks
    compiles, requests = requests_of([one_day(seed) for seed in range(arguments.days)], arguments.ranks)
    bodies = [zstandard.compress(request.SerializeToString(), 15) for request in requests]
    print(f"{len(bodies)} requests; sent for a rank and day: {sum(map(len, bodies)) / ranks / 1e3:,.0f} kB", flush=True)
    for store in arguments.store:
        with tempfile.TemporaryDirectory() as home:
            measure(home, store, compiles, bodies, ranks)


if __name__ == "__main__":
    main()
