"""Captures that a careless use of events would invalidate."""

import threading
import time

import torch
import triton
import triton.testing
from shared import report, spin, zeros

warm, fresh, beside, tuned_out = zeros(), zeros(), zeros(), zeros()
spin.warmup(fresh, 2, 2, grid=(1,))._init_handles()
other_stream = torch.cuda.Stream()


def launch_beside():
    with torch.cuda.stream(other_stream):
        for _ in range(30):
            spin[(1,)](beside, 2, 3)


spin.warmup(beside, 2, 3, grid=(1,))._init_handles()
for _ in range(3):
    spin[(1,)](warm, 2, 1)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):  # in the "global" mode, which forbids other threads' unsafe calls too
    for _ in range(20):
        spin[(1,)](warm, 2, 1)
    spin[(1,)](fresh, 2, 2)
    thread = threading.Thread(target=launch_beside)
    thread.start()
    thread.join()
    time.sleep(2.5)  # the tracer reads its events meanwhile
for _ in range(7):
    graph.replay()

configs = [triton.Config({"SCALE": scale}) for scale in (400, 4, 100)]
tuned = triton.autotune(configs, key=["rounds"], do_bench=triton.testing.do_bench_cudagraph)(spin)
for _ in range(2):
    tuned[(1,)](tuned_out, 2)
report(ran=[each[0].item() for each in (warm, fresh, beside)], winner=tuned.best_config.kwargs)
