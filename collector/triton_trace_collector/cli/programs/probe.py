"""The job that `triton-trace doctor` traces: one small compile, and a few launches."""

from triton_trace_collector.cli.programs.devices import Device
from triton_trace_collector.cli.programs.kernels import triton_trace_probe

if __name__ == "__main__":
    device = Device()
    out = device.tensor(128)
    for _ in range(3):
        triton_trace_probe[(1,)](out, BLOCK=128)
    device.wait()
    print(device.description)
