"""The script of the traced job. Its arguments are `demo` or `probe`, and the file for its ProgramResult."""

import secrets
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from triton_trace.base import guard
from triton_trace_collector.actions.programs import PROBE_LAUNCHES, ProgramResult, toolchain
from triton_trace_collector.actions.programs.devices import Device
from triton_trace_collector.actions.programs.kernels import add, matmul, softmax, triton_trace_probe

_SIZE = 4096
_BATCH = 20


def demo(device: Device, times: int = 1000) -> None:
    """Launch the demo's kernels. Each takes well over 100 µs on an H200."""
    rows = 4 * _SIZE
    x, y, out = (device.tensor(rows, _SIZE) for _ in range(3))
    a, b, product = (device.tensor(_SIZE, _SIZE, dtype="float16") for _ in range(3))
    blocks = rows * _SIZE // 1024
    launches: list[Callable[[], object]] = [
        lambda: add[(blocks,)](x, y, out, rows * _SIZE, BLOCK=1024),
        lambda: add[(blocks,)](x, y, out, rows * _SIZE - 1, BLOCK=1024),  # no multiple of 16: it is compiled again
        lambda: softmax[(rows,)](x, out, WIDTH=_SIZE, num_warps=8),
        lambda: matmul[lambda config: (_SIZE // config["TILE"],) * 2](a, b, product, _SIZE),
    ]
    # In turns, so that each kernel is sampled throughout and none runs long enough to lower the GPU's clock.
    for done in range(0, times, _BATCH):
        for launch in launches:
            for _ in range(min(_BATCH, times - done)):
                launch()
    device.wait()


def probe(device: Device) -> None:
    """Compile one small kernel, and launch it a few times."""
    out = device.tensor(128)
    nonce = secrets.randbits(24)  # A recipe is replayed only once, so each probe must be a new kernel.
    for _ in range(PROBE_LAUNCHES):
        triton_trace_probe[(1,)](out, NONCE=nonce)
    device.wait()


if __name__ == "__main__":
    try:
        found = Device()
        toolchain.require_ptxas()
        (probe if sys.argv[1] == "probe" else demo)(found)
        if sys.argv[1] == "probe" and not found.real:
            toolchain.try_to_build()
        result = ProgramResult(found.description, guard.printed_warning())
    except Exception as error:
        result = ProgramResult(error=f"{type(error).__name__}: {error}".splitlines()[0])
    result.setup_error = toolchain.setup_error()
    Path(sys.argv[2]).write_bytes(msgspec.json.encode(result))
