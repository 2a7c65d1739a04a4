"""How small the corpus's pass IR is when stored, how fast one text comes back, and what replay costs.

    python benchmarks/pass_ir.py

The corpus's four kernels are compiled for three targets with tiles of a usual size, replayed, and stored in a folder.
Each text is then read through a newly opened store, so that no cache of ours helps.
"""

import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil
import zstandard

from tests.support import kernels
from tests.support.replays import compiling_in, fingerprint, order, replaying
from triton_trace_collector.client.traces import open_traces
from triton_trace_proto.v1.attachments_pb2 import PutRequest

TILES = {
    "add": {"BLOCK": 1024},
    "softmax": {"BLOCK": 2048},
    "gemm": {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64},
    "attention": {"BLOCK": 128, "HEAD": 64},
}


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def replay(scratch, compiled):
    """The results, their attachments, and the CPU seconds of the replay process and of this one."""
    made = []
    with replaying(scratch) as replays:
        replays.publish = lambda task, result, attachments: made.append((result, attachments))
        replays.queue.replayer.hurry = True
        replays.queue.replayer.own_build()
        [child] = psutil.Process().children()
        orders = [order(kernel) for kernel in compiled]
        child_before, own_before = sum(child.cpu_times()[:4]), time.process_time()
        for each in orders:
            replays.queue.add(*each)
        replays.finish()
        return made, sum(child.cpu_times()[:4]) - child_before, time.process_time() - own_before


def main():
    with tempfile.TemporaryDirectory() as scratch, compiling_in(f"{scratch}/cache"):
        kernels.compile_ahead("add", "hip:gfx942", BLOCK=64)  # the first compile hashes Triton
        before = cpu_seconds()
        compiled = [kernels.compile_ahead(name, on, **TILES[name]) for on in kernels.TARGETS for name in TILES]
        compiling = cpu_seconds() - before
        made, child, sidecar = replay(scratch, compiled)
        assert [result.code_fingerprint for result, _ in made] == [*map(fingerprint, compiled)]

        store = os.path.join(scratch, "store")
        packs = [each for result, attachments in made for each in attachments if each.digest == result.pack]
        with open_traces(store, create=True) as traces:
            traces.take_in(attachments=[PutRequest(attachments=[pack]) for pack in packs])
        sizes = {step.ir: step.size for result, _ in made for step in result.passes}
        times, alone = [], 0
        for digest in sizes:
            with open_traces(store) as traces:
                traces.jobs()
                start = time.perf_counter()
                text = traces.attachment(digest)
                times.append((time.perf_counter() - start) * 1e3)
            alone += len(zstandard.compress(text))

    total = sum(step.size for result, _ in made for step in result.passes)
    print(f"{len(made)} compiles, {sum(len(result.passes) for result, _ in made)} passes, {len(sizes)} distinct texts")
    for name, size in (
        ("the text after every pass", total),
        ("distinct texts", sum(sizes.values())),
        ("distinct texts, each with zstd-3", alone),
        ("packs, as stored", sum(len(pack.data) for pack in packs)),
    ):
        print(f"{name:34}{size / 1e6:8.2f} MB {total / size:7.1f}x")
    largest = max(sizes.values()) / 1e6
    print(f"one text (largest {largest:.1f} MB): median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms")
    for name, seconds in (("the compiles", compiling), ("replay process", child), ("sidecar, for replay", sidecar)):
        print(f"CPU time: {name:24}{seconds:8.2f} s  {seconds / compiling:7.2f}x")


if __name__ == "__main__":
    main()
