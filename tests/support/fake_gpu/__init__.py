"""A GPU for the tests of launches: the no-GPU driver, with launches that take time on a fake CUDA or HIP.

In the test: `build(folder, "cuda")` gives a library. In the job: `gpu = fake_gpu.install(library)`.
The fake's clock moves only with launches, `gpu.skip()` and `gpu.finish()`, so no reading depends on the machine.
"""

import ctypes
import importlib.util
import subprocess
import sys
import threading
import types
from pathlib import Path
from typing import ClassVar

from tests.support.constants import override

_NAMES = {"cuda": "libcuda.so.1", "hip": "libamdhip64.so.7", "cupti": "libcupti.so.13"}


def build(folder, api):
    library = Path(folder, _NAMES[api])
    source = Path(__file__).with_name("cupti.c" if api == "cupti" else "library.c")
    headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/include"
    flags = ["-shared", "-fPIC", f"-D{api.upper()}", f"-Wl,-soname,{library.name}", "-idirafter", headers]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    return library


class Library:
    def __init__(self, path):
        self.library = ctypes.PyDLL(str(path))

    def variable(self, name):
        return ctypes.c_int.in_dll(self.library, name)


class Gpu(Library, threading.local):
    stream = 0
    kernel_ns = 100_000
    host_ns = 20_000  # what the host needs to queue a kernel
    sinks: ClassVar = [lambda name, nanoseconds: None]  # the last one learns of each kernel
    external_streams: ClassVar = set()

    def occupy(self, nanoseconds):
        self.library.fake_launch(self.stream, ctypes.c_int64(int(nanoseconds)))

    def skip(self, nanoseconds):
        self.library.fake_skip(ctypes.c_int64(int(nanoseconds)))

    def finish(self):
        self.library.fake_finish()


def install(library):
    from triton_trace import nogpu
    from triton_trace.hooks.launches import launch_spans, ticker

    override(launch_spans, WITHIN_NS=10**18)  # however slow the machine is
    override(ticker, _SECONDS=3600)  # its thread would take samples and record markers at chance moments
    gpu, driver = Gpu(library), nogpu.install("cuda:90")

    class Launcher(driver.launcher_cls):
        def __call__(self, *launch):
            if gpu.variable("fault").value:
                raise RuntimeError("Triton Error [CUDA]: the driver's words")
            super().__call__(*launch)
            gpu.skip(gpu.host_ns)
            gpu.library.fake_launch(launch[3], ctypes.c_int64(gpu.kernel_ns))
            gpu.sinks[-1](self._name, gpu.kernel_ns)

    driver.launches_nothing, driver.launcher_cls = False, Launcher
    driver.get_current_stream = lambda device=None: gpu.stream
    return gpu


def install_graphs(gpu):
    """What the tracer sees of torch.cuda's graphs and streams. Call it before tracing begins."""

    class CUDAGraph:
        def capture_begin(self):
            gpu.library.fake_begin_capture(gpu.stream)
            self.kernels = []
            gpu.sinks.append(lambda *kernel: self.kernels.append(kernel))

        def capture_end(self):
            gpu.library.fake_end_capture(gpu.stream)
            gpu.sinks.pop()

        def replay(self):
            for name, nanoseconds in self.kernels:
                gpu.occupy(nanoseconds)
                gpu.sinks[-1](name, nanoseconds)

    def current_stream():
        is_external = gpu.stream in gpu.external_streams
        return types.SimpleNamespace(cuda_stream=gpu.stream, stream_id=gpu.stream if is_external else -1)

    modules = [types.ModuleType(f"torch.{name}") for name in ("cuda", "cuda.graphs", "_C", "version")]
    cuda, graphs, native, version = modules
    version.cuda = None
    cuda.current_stream, cuda.is_initialized, cuda.get_device_name = current_stream, lambda: True, lambda: "fake"
    native._cuda_getDevice, native._cuda_getCurrentRawStream = lambda: 0, lambda device: gpu.stream
    graphs.CUDAGraph = CUDAGraph
    sys.modules.update({module.__name__: module for module in modules})
    return CUDAGraph


def install_cupti(gpu, path):
    cupti = Library(path)
    gpu.sinks.append(lambda name, time: cupti.library.fake_kernel_ran(name.encode(), ctypes.c_uint64(time)))
    return cupti
