import collections
import ctypes
import importlib.util
import json
from pathlib import Path

import pytest

from tests.support.jobs import Job

PROGRAMS = Path(__file__).parent / "programs"


def pytest_addoption(parser):
    parser.addoption(
        "--keep-traces", metavar="FOLDER", help="where the test of two ranks leaves its trace, as a .tar.gz"
    )


class GpuJob(Job):
    def program(self, name, *arguments, needs=(), **variables):
        """Runs one of `programs/`, and returns what it reported."""
        for module in needs:
            if importlib.util.find_spec(module) is None:
                pytest.skip(f"needs the Python package {module}")
        self.last = self.run(PROGRAMS / f"{name}.py", *arguments, **variables)
        assert "triton_trace" not in self.last.stderr
        return json.loads(self.last.stdout.splitlines()[-1])

    def launches_by_kernel(self, **filters):
        counts = collections.Counter()
        for compile in self.compiles(**filters):
            assert compile.launches_complete, compile
            counts[compile.kernel] += compile.launches
        return dict(+counts)

    def by_scale(self):
        """The compiles of the kernel `spin`."""
        return {int(detail.inputs.arguments[-1].value): detail for detail in self.details()}


def _has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


@pytest.fixture
def job(tmp_path):
    if not _has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    with GpuJob(tmp_path, TRITON_TRACE_PASSES="off", TORCHINDUCTOR_COMPILE_THREADS=4) as job:
        yield job
