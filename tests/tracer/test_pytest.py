"""A traced pytest run: each compile has its test's id, and the summary lists the run's findings."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import examples

TESTS = """
import os, sys, threading
from unittest import mock
import pytest, triton
from tests.support.kernels import Tensor, add

def run(n, block=64):
    add[(1,)](Tensor(), Tensor(), Tensor(), n, BLOCK=block)

@pytest.mark.parametrize("n", [1024, 1023])
def test_add(n):
    (thread := threading.Thread(target=run, args=[n])).start()
    thread.join()

def test_bad_block():
    with pytest.raises(triton.CompilationError), mock.patch.dict(os.environ):
        os.environ.pop("PYTEST_CURRENT_TEST")
        run(1024, 63)
"""
LABELS = {f"test_kernels.py::{name}" for name in ("test_add[1024]", "test_add[1023]", "test_bad_block")}
QUICK = ["-W", "error", "-p", "no:cacheprovider"]


@pytest.fixture
def suite(job):
    job.variables |= {"TRITON_TRACE_TARGET": "cuda:90", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    job.script(TESTS, "test_kernels.py")
    return job


def test_the_manuals_commands_and_a_second_run_under_the_same_name(suite):
    run, ls = (shlex.split(line)[1:] for line in examples.blocks("labels.md", "sh")[1].splitlines())
    result = suite.cli(*run, *QUICK, TRITON_TRACE_JOB="ci", PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    examples.assert_shows(result.stdout, "labels.md")
    assert {row.labels["test"] for row in suite.compiles()} == LABELS
    assert [row["labels"] for row in suite.json(*ls)] == [{"test": "test_kernels.py::test_add[1023]"}]
    again = suite.run(["-m", "pytest", *QUICK, "-k", "1024"], TRITON_TRACE_JOB="ci").stdout
    assert "No errors or warnings in 1 compile" in again and "test_bad_block" not in again


def test_an_untraced_run_imports_nothing_and_a_run_without_kernels_has_no_summary(job):
    job.variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    job.script("import sys\ndef test(): assert not [name for name in sys.modules if 'triton' in name]", "test_it.py")
    job.run(["-m", "pytest", *QUICK], traced=False)
    assert "triton-trace" not in job.run(["-m", "pytest", *QUICK], check=False).stdout


@pytest.mark.long
@pytest.mark.parametrize("how", ["variable", "conftest", "fixture"])
def test_other_ways_to_start_and_xdist(suite, how):
    enabling = {
        "variable": "",
        "conftest": "import triton_trace; triton_trace.enable()",
        "fixture": "import pytest, triton_trace\n@pytest.fixture(autouse=True)\ndef traced(): triton_trace.enable()",
    }
    suite.script(enabling[how], "conftest.py")
    suite.script("def test_fails(): assert False", "test_other.py")
    workers = [] if how == "fixture" else ["-p", "xdist.plugin", "-n", "2"]
    result = suite.run(["-m", "pytest", *QUICK, *workers], traced=how == "variable", check=False)
    assert result.returncode == 1 and "1 failed, 3 passed" in result.stdout
    examples.assert_shows(result.stdout, "labels.md")
    assert {row.labels["test"] for row in suite.compiles()} == LABELS
