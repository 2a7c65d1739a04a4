"""What tracing adds to a compile and to a cache hit on the job's thread, and what enable() takes.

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

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

ENABLE = """
import time, triton
start = time.perf_counter()
import triton_trace
triton_trace.enable()
print(time.perf_counter() - start)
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


def enable_ms(rounds):
    runs = (subprocess.run([sys.executable, "-c", ENABLE], capture_output=True, check=True) for _ in range(rounds))
    return [float(run.stdout) * 1e3 for run in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {"TRITON_TRACE_DIR": f"{scratch}/trace", "TRITON_CACHE_DIR": f"{scratch}/cache"}
        os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
        times = enable_ms(rounds + 2)
        print(f"enable() after import triton: median {statistics.median(times):.1f} ms, least {min(times):.1f} ms\n")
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
