"""The job that `triton-trace doctor` traces: one small compile, and a few launches."""

import secrets

from triton_trace_collector.actions.programs import PROBE_LAUNCHES
from triton_trace_collector.actions.programs.devices import Device
from triton_trace_collector.actions.programs.kernels import triton_trace_probe

if __name__ == "__main__":
    device = Device()
    out = device.tensor(128)
    nonce = secrets.randbits(24)  # a recipe is replayed only once, and an old result would say nothing about today
    for _ in range(PROBE_LAUNCHES):
        triton_trace_probe[(1,)](out, NONCE=nonce)
    device.wait()
    print(device.description)
