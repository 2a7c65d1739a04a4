"""What tracing adds to a compile and to a cache hit on the job's thread, and what it costs a process once.

    python benchmarks/compile_overhead.py

One process switches tracing on and off between blocks of compiles, so both sides see the same machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

ENABLE = """
import time, triton
start = time.perf_counter()
import triton_trace
triton_trace.enable()
print(time.perf_counter() - start)
"""
# Prints the CPU time that the first traced cache hit, and the first launch with its load, take beyond the second.
FIRST_USE = """
import time, triton, triton_trace
from tests.support.kernels import case

def steps(num_warps):
    kernel, grid, args, meta = case("add")
    start = time.thread_time()
    kernel.warmup(*args, **meta, num_warps=num_warps, grid=grid)
    compiled = time.thread_time()
    kernel[grid](*args, **meta, num_warps=num_warps)
    return compiled - start, time.thread_time() - compiled

triton_trace.nogpu.install("cuda:90")
steps(1)  # what Triton itself does only once
triton_trace.enable(passes="off")
print(*(first - second for first, second in zip(steps(2), steps(4))))
triton_trace.flush()
"""


def timed_ms(function):
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1e3


def compare(name, *, hit, rounds, block):
    """The untraced time, and the median of what tracing added from round to round."""
    import triton

    import triton_trace
    from tests.support import kernels

    untraced, added = [], []
    for round in range(rounds):
        best = {}
        for traced in (round % 2 == 0, round % 2 != 0):
            if traced:
                triton_trace.enable()
            triton.knobs.compilation.always_compile = False
            kernels.compile_ahead(name)  # opens the journal, which a process does once
            triton.knobs.compilation.always_compile = not hit
            times = [timed_ms(lambda: kernels.compile_ahead(name)) for _ in range(block)]
            best[traced] = statistics.median(times) if hit else min(times)
            triton_trace.flush()  # the sidecar must not work into the untraced block
            triton_trace.disable()
        untraced.append(best[False])
        added.append(best[True] - best[False])
    return statistics.median(untraced), added


def process_ms(program, rounds):
    """Runs a program in new processes, and returns the median of each time that it prints."""
    command = [sys.executable, "-c", program]
    runs = [subprocess.run(command, capture_output=True, check=True, cwd=ROOT) for _ in range(rounds + 1)]
    rows = [map(float, run.stdout.split()) for run in runs[1:]]  # the first run fills the caches
    return [statistics.median(column) * 1e3 for column in zip(*rows, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {"TRITON_TRACE_DIR": f"{scratch}/trace", "TRITON_CACHE_DIR": f"{scratch}/cache"}
        os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
        once = [*process_ms(ENABLE, 3 * rounds), *process_ms(FIRST_USE, 3 * rounds)]
        print("once per process: enable() {:.1f} ms, first compile {:.1f} ms, first launch {:.1f} ms\n".format(*once))
        print(f"{'':22}{'untraced':>11}{'added':>10}{'range':>18}{'ratio':>8}{'allowed':>10}")
        for hit, names in ((True, ("add", "softmax", "gemm", "attention")), (False, ("add", "softmax", "gemm"))):
            for name in names:
                base, added = compare(name, hit=hit, rounds=rounds, block=20 if hit else 3)
                middle, spread = statistics.median(added), f"{min(added):+.2f} to {max(added):+.2f}"
                label = f"{'cache hit' if hit else 'compile'}, {name}"
                ratio, allowed = 1 + middle / base, base / 100 + 2
                print(f"{label:22}{base:8.2f} ms{middle:7.2f} ms{spread:>18}{ratio:8.3f}{allowed:7.2f} ms")


if __name__ == "__main__":
    main()
