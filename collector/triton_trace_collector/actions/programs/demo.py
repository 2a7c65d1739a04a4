"""The job that `triton-trace demo` traces."""

from collections.abc import Callable

from triton_trace_collector.actions.programs.devices import Device
from triton_trace_collector.actions.programs.kernels import add, matmul, softmax

_SIZE = 4096
_TURN = 20


def launch_all(device: Device, times: int) -> None:
    """Each kernel takes well over 100 µs on an H200."""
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
    for done in range(0, times, _TURN):
        for launch in launches:
            for _ in range(min(_TURN, times - done)):
                launch()
    device.wait()


if __name__ == "__main__":
    found = Device()
    launch_all(found, times=1000)
    print(found.description)
