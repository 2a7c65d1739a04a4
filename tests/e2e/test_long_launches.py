"""An hour of launches by a driven clock, on the fake GPU: what is sent when, and a kernel that slows down."""

import json
import re

import pytest

from tests.support import fake_gpu
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.launching import program
from tests.support.scripted_backend import ScriptedBackend
from triton_trace_proto.names import common, launches

MINUTE_US = 60 * 10**6
JOB = """
import random, types
from triton_trace.base import clock
from triton_trace.hooks.launches import events, schedule, stats, ticker

gpu, kernels, draw = fake_gpu.install(sys.argv[1]), int(sys.argv[2]), random.Random(1)
# Where the long windows end depends on the time of day and on the host's name.
override(schedule, zlib=types.SimpleNamespace(crc32=lambda _: 0))
now_ns, ticks, steps, factor = (clock.now_ns() // schedule._LONGEST_NS + 1) * schedule._LONGEST_NS, [], 0, 1
clock.now_ns = lambda: now_ns
events.time = stats.time = types.SimpleNamespace(monotonic=lambda: now_ns / 1e9, process_time=lambda: now_ns / 1e9)
override(ticker.Ticker, __init__=lambda _, tick: ticks.append(tick), start=lambda _: None, stop=lambda _: None)
triton_trace.enable()

def run(seconds, launching=True):
    global now_ns, steps
    for _ in range(seconds * 2):
        for id in range(kernels if launching else 0):
            for n, nanoseconds in [(5, 100_000), (7, 900_000)] if id == 1 else [(5, 100_000)]:
                outlier = 3 if draw.random() < 0.02 else 1
                gpu.kernel_ns = int(nanoseconds * draw.gauss(1, 0.03) * outlier * (factor if id == 0 else 1))
                touch[(1,)](x, n, id)
        gpu.finish()
        now_ns, steps = now_ns + 500_000_000, steps + launching
        ticks[-1]()
    print(json.dumps({"steps": steps, "now_us": now_ns // 1000}), flush=True)

for line in sys.stdin:
    exec(line)
"""


class Rank:
    def __init__(self, job, collector, rank, kernels):
        variables = {"TRITON_TRACE_ENDPOINT": collector.url, "TRITON_TRACE_JOB": "train", "RANK": rank}
        variables["TRITON_TRACE_GPU_FAULTS"] = "off"
        library = fake_gpu.build(job.home, "cuda") if rank == 0 else job.home / "libcuda.so.1"
        self.process = job.start(program(JOB), library, kernels, traced=False, **variables)
        self.collector, self.rank = collector, rank

    def do(self, line):
        print(line, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        self.steps, self.now_us = json.loads(answer).values()

    def rows(self):
        with self.collector.traces() as traces:
            return sorted(traces.compiles(job="train", rank=self.rank), key=lambda row: int(row.constexprs["ID"]))

    def windows(self):
        with self.collector.traces() as traces:
            return traces.launch_windows(self.rows()[0].id)


def metric(collector, name):
    return float(re.search(rf"^triton_trace_{re.escape(name)} (\S+)", collector.http.get("/metrics").text, re.M)[1])


@pytest.mark.parametrize("kernels", [3, pytest.param(100, marks=pytest.mark.long)])
def test_a_steady_job_reports_seldom_and_a_slowdown_within_two_minutes(job, tmp_path, kernels):
    with ScriptedBackend() as backend, Collector(tmp_path / "collector", "--forward", backend.url) as collector:
        healthy, rank = (Rank(job, collector, number, kernels) for number in (0, 1))
        healthy.do("run(100)")
        healthy.process.communicate()

        rank.do("run(40 * 60)")
        wait_until(
            lambda: len(rank.rows()) == kernels and rank.rows()[0].launches > rank.steps * 29 / 40,
            "the counts of 30 minutes",
        )
        minutes = [round((each.end_us - each.start_us) / MINUTE_US, 1) for each in rank.windows()]
        assert minutes == [0.1, 0.2, 0.7, 1, 2, 4, 22]
        assert metric(collector, "slowdowns_total") == 0  # neither outliers nor a kernel with two sizes are one

        began_us = rank.now_us
        rank.do("factor = 1.5; run(100)")  # which leaves 20 s for delivery and a scrape
        wait_until(lambda: (rank.windows()[-1].median_us or 0) > 135, "a window with the slow times")
        assert metric(collector, "slowdowns_total") == 1 == metric(collector, 'kernel_slowdowns_total{kernel="touch"}')
        slow, *others = rank.rows()
        assert not any(row.slowdown for row in others + healthy.rows())
        assert slow.slowdown.usual_us == pytest.approx(100, rel=0.05)
        assert slow.slowdown.slow_us == pytest.approx(150, rel=0.1)
        assert began_us <= slow.slowdown.start_us <= began_us + MINUTE_US and slow.slowdown.end_us is None
        shown = job.cli("show", slow.id, TRITON_TRACE_ENDPOINT=collector.url).stdout
        assert re.search(r"slowdown +[\d.]+ µs → [\d.]+ µs \(1\.[456] times\)", shown), shown
        with collector.traces() as traces:
            (finding,) = [each for each in traces.report("train").findings if each.kind == "slowdown"]
        assert (finding.severity, finding.name, finding.compiles) == ("warning", "rank 1", [slow.id])
        assert re.fullmatch(r"touch began to take 1\.[456] times as long on rank 1", finding.title)

        rank.do("factor = 1; run(10 * 60)")
        rank.do("run(65, launching=False)")
        wait_until(lambda: rank.rows()[0].launches == rank.steps, "an idle job's counts")
        with collector.traces() as traces:
            (finding,) = [each for each in traces.report("train").findings if each.kind == "slowdown"]
        assert finding.severity == "info" and finding.title.endswith("and recovered")
        # At most three each for the slowdown and the recovery, and one when the job fell idle.
        assert len(rank.windows()) <= len(minutes) + 7

        rank.do("run(6 * 60)")
        rank.process.kill()
        rank.process.communicate()
        wait_until(lambda: rank.rows()[0].launches >= rank.steps - 3, "the counts up to 2 s before the kill")
        row = rank.rows()[0]
        assert row.launches <= rank.steps and not row.launches_complete and row.slowdown.number == 1
        assert sum(window.count for window in rank.windows()) == row.launches

        def forwarded():
            known = ({pair.key: pair.value for pair in span.attributes} for _, span in backend.accepted)
            own = [each for each in known if launches.TOTAL in each and each[common.COMPILE_ID].string_value == row.id]
            return sum(each[launches.COUNT].int_value for each in own)

        wait_until(lambda: forwarded() == row.launches, "each window's summary at the other backend")
        assert not any(pair.key == launches.RECORD for _, span in backend.accepted for pair in span.attributes)
