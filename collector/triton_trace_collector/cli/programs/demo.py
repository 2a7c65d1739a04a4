"""The job that `triton-trace demo` traces."""

from triton_trace_collector.cli.programs.devices import Device
from triton_trace_collector.cli.programs.kernels import add, matmul, softmax

_SIZE = 4096


def launch_all(device: Device, times: int) -> None:
    """Each kernel takes well over 100 µs on an H200, so the host stays ahead and the stream stays busy."""
    rows = 4 * _SIZE
    x, y, out = (device.tensor(rows, _SIZE) for _ in range(3))
    a, b, product = (device.tensor(_SIZE, _SIZE, dtype="float16") for _ in range(3))
    # The second length is no multiple of 16, for which Triton compiles the kernel again.
    for n in (rows * _SIZE, rows * _SIZE - 1):
        for _ in range(times):
            add[(rows * _SIZE // 1024,)](x, y, out, n, BLOCK=1024)
    for _ in range(times):
        softmax[(rows,)](x, out, WIDTH=_SIZE, num_warps=8)
    for _ in range(times):
        matmul[lambda config: (_SIZE // config["TILE"],) * 2](a, b, product, _SIZE)
    device.wait()


if __name__ == "__main__":
    found = Device()
    launch_all(found, times=1000)
    print(found.description)
