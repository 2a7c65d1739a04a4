"""How much sooner a backlog of recipes is replayed on idle cores than by one process.

    python benchmarks/parallel_replay.py [--recipes 24]

Variants of the corpus's add, softmax and gemm are compiled for cuda:90, which needs no GPU. A new queue then replays
them all, as after a job: once with one process, and once with the default. The times include starting the processes.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support import kernels
from tests.support.replays import compiling_in, fingerprint, order, replaying


def variant(number):
    size, warps = number // 3 % 4, 2 << number // 12 % 3
    name, tiles = [
        ("add", {"BLOCK": 256 << size}),
        ("softmax", {"BLOCK": 256 << size}),
        ("gemm", {"BLOCK_M": 32 << size % 2, "BLOCK_K": 32 << size // 2}),
    ][number % 3]
    return kernels.compile_ahead(name, num_warps=warps, num_stages=2 + number // 36, **tiles)


def replay(scratch, compiled, max_processes):
    """The seconds until the queue is empty, the most replays at once, and the most memory that they held."""
    orders, most, most_bytes = [order(kernel) for kernel in compiled], 0, 0
    with replaying(scratch, max_processes=max_processes) as replays:
        queue, start, measured_at = replays.queue, time.monotonic(), 0
        for each in orders:
            queue.add(*each)
        while queue.pending():
            if not queue.step():
                queue.wait(0.05)
            most = max(most, len(queue.pool.busy()))
            if time.monotonic() - measured_at > 0.5:
                measured_at = time.monotonic()
                most_bytes = max(most_bytes, sum(slot.replayer.memory_bytes() for slot in queue.pool.slots))
        seconds = time.monotonic() - start
    assert [replays.results[task.recipe_id].code_fingerprint for task, *_ in orders] == [*map(fingerprint, compiled)]
    return seconds, most, most_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recipes", type=int, default=24)
    count = parser.parse_args().recipes
    with tempfile.TemporaryDirectory() as scratch, compiling_in(f"{scratch}/cache"):
        compiled = [variant(number) for number in range(count)]
        print(f"{count} recipes, {len(os.sched_getaffinity(0))} CPUs")
        times = []
        for name, max_processes in (("default", None), ("one process", 1)):
            seconds, most, most_bytes = replay(f"{scratch}/{len(times)}", compiled, max_processes)
            times.append(seconds)
            print(f"{name:12}{seconds:6.1f} s, at most {most} at once and {most_bytes >> 20:,} MiB", flush=True)
        print(f"{times[1] / times[0]:.1f} times as fast")


if __name__ == "__main__":
    main()
