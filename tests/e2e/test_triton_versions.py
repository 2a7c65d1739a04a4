"""A short run from the job to the store on every supported Triton, and on one that we do not know."""

import pytest

from tests.support.jobs import Job
from tests.support.programs import DEFAULT_TRITON, TRITON_VERSIONS

PROGRAM = """
import contextlib
from tests.support import kernels
from triton_trace import nogpu

nogpu.install("cuda:90")
for _ in range(3):
    kernels.launch("softmax")
kernels.softmax.device_caches.clear()
kernels.launch("softmax")
with contextlib.suppress(AssertionError):
    kernels.launch("softmax", num_warps=3)
"""


QUICK_VERSIONS = (TRITON_VERSIONS[0], "3.6", DEFAULT_TRITON)


@pytest.mark.parametrize(
    "version",
    [each if each in QUICK_VERSIONS else pytest.param(each, marks=pytest.mark.long) for each in TRITON_VERSIONS],
)
def test_a_miss_a_hit_and_a_failure(tmp_path, version):
    with Job(tmp_path, triton=version, replay=True) as job:
        assert job.run(PROGRAM).stderr == ""
        job.flush()
        miss, hit, failure = job.details()
    assert miss.triton_version.startswith(version)
    assert [(each.cache, each.launches, each.launches_complete, each.passes_state) for each in (miss, hit)] == [
        ("miss", 3, True, "verified"),
        ("hit", 1, True, "verified"),
    ]
    assert len(hit.passes) > 40
    assert hit.resources.registers > 0
    assert len(miss.inputs.functions) == 2
    assert (failure.status, failure.error.stage, "power of 2" in failure.error.message) == ("failed", "options", True)


def test_on_an_unknown_triton_what_fits_works_and_one_warning_names_the_rest(job):
    result = job.run(
        """
        import triton, triton_trace
        from tests.support import kernels
        triton.__version__ = "4.2.0"
        del triton.compiler.CompiledKernel._init_handles, triton.runtime._async_compile.AsyncCompileMode.submit
        triton_trace.enable()
        kernels.compile_ahead("add")
        """,
        traced=False,
        TRITON_TRACE_PASSES="off",
    )
    (warning,) = result.stderr.splitlines()
    assert all(word in warning for word in ("Triton 4.2.0", "loads", "async compile"))
    assert [(each.status, len(each.stages)) for each in job.details()] == [("ok", 6)]
