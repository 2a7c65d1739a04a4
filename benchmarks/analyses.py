"""The CPU time and memory of each analysis of a job, at one size and at ten times that.

    python benchmarks/analyses.py [--compiles 10000] [--shape storm] [--only report] [--keep FOLDER]

The first 2,000 compiles of a job go through ingest. The others are copies without spans: see copies.py.
"""

import argparse
import contextlib
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import report
from copies import Copier, index_of

from tests.support.spans import Process
from triton_trace_collector.actions.recompile.originals import find_originals
from triton_trace_collector.client.traces import open_traces

INGESTED = 2000
MINUTE_US = 60_000_000


def one_kernel(compiles):
    """One process compiles one kernel again and again, and no two compiles are alike."""
    process = Process("job", None, with_ir=False)
    for index in range(compiles):
        process.compile("kernel0", index)
    yield process


SHAPES = {"ranks": report.ranks, "tuning": report.tuning, "storm": report.storm, "one kernel": one_kernel}
ANALYSES = {
    "report": lambda traces: traces.report("job"),
    "job_overview": lambda traces: traces.job_overview("job"),
    "compare": lambda traces: traces.compare("job", "job"),
    "baseline": lambda traces: traces.baseline("job"),
    "why": lambda traces: traces.why("kernel0"),
    "search": lambda traces: traces.search("tt.dot", "job"),
    "export": lambda traces: traces.perfetto_trace("job"),
    "warm's plan": lambda traces: traces.warm_plan("job"),
    "recompile's variants": lambda traces: find_originals(traces, "job"),
}


def fill(folder, shape, compiles):
    report.fill(folder, SHAPES[shape](INGESTED))
    has_ranks = shape in ("ranks", "tuning")
    with index_of(folder) as index:
        copiers = [Copier(index, "job", rank) for rank in ((1, 2, 3) if has_ranks else [None])]
        each = len(copiers[0].rows)
        for number in range(INGESTED // each, compiles // each):
            copier = copiers[(number - 1) % len(copiers)]
            if has_ranks:
                copier.copy(number, rank=number, shift_us=number)
            else:
                copier.copy(number, rank=None, shift_us=number * 3 * MINUTE_US, new_variants=True)


def measure(folder, analysis):
    """Return the CPU seconds of an analysis, and the MB by which it raised the peak memory of this process."""
    with open_traces(folder) as traces:
        before, cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        ANALYSES[analysis](traces)
        return time.process_time() - cpu, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=10_000)
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--only", choices=ANALYSES, action="append")
    parser.add_argument("--keep")
    arguments = parser.parse_args()
    with contextlib.nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as home:
        for shape in arguments.shape or SHAPES:
            folders = {size: Path(home, f"{shape}-{size}") for size in (arguments.compiles, arguments.compiles * 10)}
            for size, folder in folders.items():
                if not folder.exists():
                    in_own_process(fill, folder, shape, size)
            for analysis in arguments.only or ANALYSES:
                (seconds, mb), (more_seconds, more_mb) = (
                    in_own_process(measure, folder, analysis) for folder in folders.values()
                )
                print(
                    f"{shape:12}{analysis:22}{seconds:6.2f} to {more_seconds:6.2f} s  ×{more_seconds / seconds:4.1f}"
                    f"{mb:7.0f} to {more_mb:4.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
