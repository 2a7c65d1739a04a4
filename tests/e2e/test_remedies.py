"""Advice works: each remedy has a test that follows it and sees the finding go. Most stand beside their findings."""

import ast
from typing import get_args

import pytest

from tests.support.programs import ROOT
from triton_trace_collector.model.remedies import Remedy

PROGRAM = """
import triton, triton.language as tl
import triton_trace
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install("cuda:90")

def bench(launch, quantiles):
    launch()
    return [1.0] * len(quantiles)

@triton.autotune([triton.Config({{"BLOCK": size}}) for size in {blocks}], key=[], do_bench=bench)
@triton.jit
def clear(x_ptr, BLOCK: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, BLOCK), 0)

for dtype in {warmed}:
    clear[(1,)](Tensor(dtype=dtype))
triton_trace.mark("warm")
clear[(1,)](Tensor(dtype="float16"))
"""


def test_every_remedy_has_a_test_that_applies_it():
    tested = {
        word.value
        for path in (ROOT / "tests").rglob("test_*.py")
        if "mark.remedy" in (text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.remedy"
        for word in ast.walk(node)
        if isinstance(word, ast.Constant)
    }
    assert tested == set(get_args(Remedy))


@pytest.mark.remedy("warm_up", "fewer_configs")
def test_a_fuller_warm_up_and_fewer_configs(job):
    def remedies(name, **program):
        job.run(
            job.script(PROGRAM.format(**program), "job.py"), TRITON_TRACE_JOB=name, TRITON_CACHE_DIR=job.home / name
        )
        with job.traces() as traces:
            reasons = [reason for row in traces.compiles(job=name) for reason in traces.why(row.id).reasons]
            advice = [*traces.report(name).findings, *reasons]
        return {each.remedy for each in advice} & {"warm_up", "fewer_configs"}

    assert remedies("before", blocks=[32, 64], warmed=["float32"]) == {"warm_up", "fewer_configs"}
    assert remedies("after", blocks=[64], warmed=["float32", "float16"]) == set()
