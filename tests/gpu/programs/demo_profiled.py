"""The demo's kernels under torch.profiler."""

import statistics

from shared import profiled, report

from triton_trace_collector.actions.programs.demo import launch_all
from triton_trace_collector.actions.programs.devices import Device

TIMES = 1000
device = Device()
launch_all(device, 1)
with profiled() as times:
    launch_all(device, TIMES)
compiles = [
    ("add", times["add"][:TIMES]),
    ("add", times["add"][TIMES:]),
    *((n, times[n]) for n in ("softmax", "matmul")),
]
report(medians=[(name, statistics.median(each)) for name, each in compiles])
