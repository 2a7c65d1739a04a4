"""How long `triton-trace warm` takes for a thousand recorded compiles, beside the time in which they compiled.

    python benchmarks/warm_cache.py

The kernels are the smallest that a job has, which is the hardest case: `warm` costs about the same for any kernel.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import triton
import triton.language as tl

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

TARGET_SHARE = 1 / 20


@triton.jit
def softmax(X, Y, n, BLOCK: tl.constexpr, VARIANT: tl.constexpr):
    i = tl.program_id(0) * n + tl.arange(0, BLOCK)
    mask = tl.arange(0, BLOCK) < n
    x = tl.load(X + i, mask, -float("inf")) * VARIANT
    e = tl.exp(x - tl.max(x, 0))
    tl.store(Y + i, e / tl.sum(e, 0), mask)


def work(count):
    from tests.support.kernels import Tensor
    from triton_trace import nogpu

    nogpu.install("cuda:90")
    for variant in range(count):
        softmax.warmup(Tensor(), Tensor(), 1000, 1024, variant + 2, grid=(1,))


def timed(*arguments, **variables):
    """Returns the wall and CPU seconds of a Python program, with those of its children."""

    def clocks():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = clocks()
    subprocess.run([sys.executable, *arguments], env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return [after - start for start, after in zip(before, clocks(), strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=1000)
    parser.add_argument("--folder", help="keep the trace here, or use the one that is here")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return work(arguments.compiles)
    import triton_trace_collector

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or f"{scratch}/trace"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {"TRITON_TRACE_DIR": folder, "TRITON_TRACE_PASSES": "off", "TRITON_DEFAULT_FP_FUSION": "1"}
        if not os.path.exists(folder):
            variables = {"TRITON_TRACE_ENABLE": "1", "TRITON_TRACE_JOB": "job", "TRITON_CACHE_DIR": f"{scratch}/cold"}
            wall, cpu = timed(__file__, "--worker", "--compiles", str(arguments.compiles), **variables)
            print(f"the job took {wall:.1f} s, and {cpu:.1f} s of CPU")
        # The first run also moves the trace into the folder's store, as any first command does.
        runs = [timed("-m", "triton_trace_collector", "warm", "job", "--cache", f"{scratch}/{n}") for n in (0, 1, 1)]
        with triton_trace_collector.open(folder) as traces:
            rows = traces.compiles(job="job")
        written = sum(name.endswith(".cubin") for _, _, names in os.walk(f"{scratch}/1") for name in names)
    seconds = sum(row.duration_ms for row in rows) / 1000
    print(f"{len(rows)} compiles took {seconds:.1f} s, and {written} were written")
    for name, (wall, cpu) in zip(("first read of the folder", "empty cache", "full cache"), runs, strict=True):
        print(f"warm, {name:26}{wall:6.2f} s, {cpu:.2f} s of CPU: 1/{seconds / wall:.0f} of the compile time")
    return 0 if written == len(rows) and runs[0][0] <= seconds * TARGET_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
