"""Two compiles of one name, launched directly and from a graph."""

import statistics
import time

import torch
from shared import profiled, report, spin, zeros

out = zeros()
for _ in range(10):
    spin[(1,)](out, 10, 10)
    spin[(1,)](out, 10, 100)
graph = torch.cuda.CUDAGraph()
for scale in (20, 200):
    spin.warmup(out, 10, scale, grid=(1,))._init_handles()
with torch.cuda.graph(graph):
    for scale in (20, 200, 200):
        spin[(1,)](out, 10, scale)
for _ in range(10):
    graph.replay()
torch.cuda.synchronize()
time.sleep(0.1)

medians = {}
for scale in (10, 100, 20, 200):
    with profiled() as times:
        for _ in range(5):
            spin[(1,)](out, 10, scale)
    medians[scale] = statistics.median(times["spin"])
report(medians=medians)
