"""The demo's kernels under torch.profiler."""

import statistics

from shared import profiled, report

from triton_trace_collector.actions.programs.devices import Device
from triton_trace_collector.actions.programs.main import demo

TIMES = 1000
device = Device()
demo(device, 1)
with profiled() as times:
    demo(device, TIMES)
compiles = [
    ("add", times["add"][:TIMES]),
    ("add", times["add"][TIMES:]),
    *((n, times[n]) for n in ("softmax", "matmul")),
]
report(medians=[(name, statistics.median(each)) for name, each in compiles])
