"""How long `report` takes on large jobs, and how that grows.

    python benchmarks/report.py [--shape storm|ranks|tuning] [--compiles 100000] [--keep FOLDER]

A job is stored in the embedded store at a tenth of its size and at its full size, and reported three times. Filling
the store takes most of the two minutes; `--keep` lets a later run use it again.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.spans import Process
from triton_trace_collector.client.traces import open_traces
from triton_trace_proto.names.compiles import AUTOTUNE_ID

PER_PROCESS = 500


def ranks(compiles: int) -> Iterator[Process]:
    """Every rank compiles the same 100 kernels in 5 variants, the last after warm-up."""
    for rank in range(compiles // PER_PROCESS):
        process = Process("job", rank, with_ir=False)
        for index in range(PER_PROCESS):
            if index == 400:
                process.mark("warm")
            compiled = process.compile(f"kernel{index % 100}", index // 100)
            if rank == 0:
                process.replay(compiled, spill_store_bytes=64 * (index % 50 == 0))
        yield process


def storm(compiles: int) -> Iterator[Process]:
    """One process compiles 100 kernels again and again, and no two compiles are alike."""
    process = Process("job", None, with_ir=False)
    for index in range(compiles):
        process.compile(f"kernel{index % 100}", index // 100)
        if (index + 1) % PER_PROCESS == 0:
            yield process


def tuning(compiles: int) -> Iterator[Process]:
    """Every rank tunes the same 50 kernels over 10 configs, and every third rank chooses another."""
    for rank in range(compiles // PER_PROCESS):
        process = Process("job", rank, with_ir=False)
        for kernel in range(PER_PROCESS // 10):
            asked = {AUTOTUNE_ID: process.new_id()}
            tried = [process.compile(f"kernel{kernel}", variant, attributes=asked) for variant in range(10)]
            process.autotune(asked[AUTOTUNE_ID], tried, winner=int(rank % 3 == 0))
        yield process


def fill(folder: Path, processes: Iterator[Process]) -> None:
    with open_traces(folder, create=True) as traces:
        for process in processes:
            process.spans = [
                span for span in process.spans if not span.name.startswith("stage")
            ]  # no report reads them
            traces.take_in(spans=[process.request()], attachments=[])


def measure(folder: Path, compiles: int) -> tuple[float, ...]:
    """The CPU and wall seconds of the query, and of the whole command."""
    with open_traces(folder) as traces:
        cpu, wall = time.process_time(), time.perf_counter()
        report = traces.report("job")
        query = time.process_time() - cpu, time.perf_counter() - wall
    assert report.compiles == compiles and report.findings
    cpu, wall = sum(os.times()[2:4]), time.perf_counter()
    command = [sys.executable, "-m", "triton_trace_collector", "report", "job", "--dir", str(folder)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return *query, sum(os.times()[2:4]) - cpu, time.perf_counter() - wall


def main() -> None:
    shapes = {"storm": storm, "ranks": ranks, "tuning": tuning}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=shapes, default="storm")
    parser.add_argument("--compiles", type=int, default=100_000)
    parser.add_argument("--keep")
    arguments = parser.parse_args()
    tenth = max(arguments.compiles // (10 * PER_PROCESS), 1) * PER_PROCESS
    print(f"{'compiles':>10}{'query CPU':>14}{'query wall':>14}{'command CPU':>14}{'command wall':>14}")
    with contextlib.nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as home:
        for compiles in (tenth, tenth * 10):
            folder = Path(home, f"{arguments.shape}-{compiles}")
            if not folder.exists():
                fill(folder, shapes[arguments.shape](compiles))
            best = map(min, *(measure(folder, compiles) for _ in range(3)))
            print(f"{compiles:>10,}" + "".join(f"{seconds:12.2f} s" for seconds in best), flush=True)


if __name__ == "__main__":
    main()
