"""A GPU for the tests of launch timing: the no-GPU driver, with launches that take time on a fake CUDA or HIP.

In the test: `build(folder, "cuda")` gives a library. In the job: `gpu = fake_gpu.install(library)`.
"""

import ctypes
import itertools
import subprocess
import sys
import threading
import time
import types
from pathlib import Path
from typing import ClassVar

from tests.support.constants import override

_NAMES = {"cuda": "libcuda.so.1", "hip": "libamdhip64.so.7"}


def build(folder, api):
    library = Path(folder, _NAMES[api])
    source = Path(__file__).with_name("library.c")
    flags = ["-shared", "-fPIC", f"-D{api.upper()}", f"-Wl,-soname,{library.name}"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    return library


class Gpu(threading.local):
    stream = 0
    kernel_ns = 100_000
    sinks: ClassVar = [lambda name, nanoseconds: None]  # the last one learns of each kernel

    def __init__(self, library):
        self.library = ctypes.PyDLL(str(library))

    def occupy(self, nanoseconds):
        self.library.fake_launch(self.stream, ctypes.c_int64(int(nanoseconds)))

    def skip(self, nanoseconds):
        self.library.fake_skip(ctypes.c_int64(int(nanoseconds)))

    def variable(self, name):
        return ctypes.c_int.in_dll(self.library, name)


def install(library):
    from triton_trace import nogpu
    from triton_trace.hooks.launches import launch_spans

    override(launch_spans, WITHIN_NS=10**18)  # however slow the machine is
    gpu, driver = Gpu(library), nogpu.install("cuda:90")

    class Launcher(driver.launcher_cls):
        def __call__(self, *launch):
            super().__call__(*launch)
            gpu.library.fake_launch(launch[3], ctypes.c_int64(gpu.kernel_ns))
            gpu.sinks[-1](self._name, gpu.kernel_ns)

    driver.launches_nothing, driver.launcher_cls = False, Launcher
    driver.get_current_stream = lambda device=None: gpu.stream
    return gpu


def install_graphs(gpu):
    """What the tracer sees of torch.cuda's graphs. Call it before tracing begins."""

    class CUDAGraph:
        def capture_begin(self):
            gpu.library.fake_begin_capture(gpu.stream)
            self.kernels = []
            gpu.sinks.append(lambda *kernel: self.kernels.append(kernel))

        def capture_end(self):
            gpu.library.fake_end_capture(gpu.stream)
            gpu.sinks.pop()

        def replay(self):
            for kernel in self.kernels:
                gpu.sinks[-1](*kernel)

    cuda, graphs = types.ModuleType("torch.cuda"), types.ModuleType("torch.cuda.graphs")
    cuda.current_stream = lambda: types.SimpleNamespace(cuda_stream=gpu.stream)
    cuda.is_initialized = lambda: False
    graphs.CUDAGraph = CUDAGraph
    sys.modules.update({"torch.cuda": cuda, "torch.cuda.graphs": graphs})
    return CUDAGraph


class Cupti(types.ModuleType):
    """What the tracer uses of cupti-python. Like CUPTI, it hands over records in no useful order."""

    ActivityKind = types.SimpleNamespace(CONCURRENT_KERNEL=10)
    get_timestamp = staticmethod(time.time_ns)

    def __init__(self, gpu):
        super().__init__("cupti.cupti")
        self.enabled, self.windows, self.records, self._ids = False, 0, [], itertools.count()
        gpu.sinks.append(self._ran)
        sys.modules.update({"cupti": types.ModuleType("cupti"), "cupti.cupti": self})

    def _ran(self, name, nanoseconds):
        if self.enabled:
            fields = {"kind": 10, "name": name, "start": 1, "end": 1 + nanoseconds, "graph_node_id": 0}
            self.records.insert(0, types.SimpleNamespace(correlation_id=next(self._ids), **fields))

    def activity_register_callbacks(self, requested, completed):
        self._completed = completed

    def activity_enable(self, kind):
        self.enabled, self.windows = True, self.windows + 1

    def activity_disable(self, kind):
        self.enabled = False

    def activity_flush_all(self, flags):
        records, self.records = self.records, []
        self._completed(records)
