"""For the tests of launches: a job's preamble with a tiny kernel, whose constexpr `ID` names each compile."""

import textwrap

PREAMBLE = """
import json, os, sys, threading, time
from unittest import mock
import triton
import triton.language as tl
import triton_trace
from tests.support import fake_gpu
from tests.support.constants import override
from tests.support.kernels import Tensor
from triton_trace import nogpu

@triton.jit
def touch(out, n, ID: tl.constexpr):
    tl.store(out, n + ID)

x = Tensor(4, 8)

def launch(id, times=1, grid=(1,)):
    for _ in range(times):
        kernel = touch[grid](x, 5, id)
    return kernel
"""


def program(body):
    return PREAMBLE + textwrap.dedent(body)


def by_id(job, /, **filters):
    found = {}
    for detail in job.details(**filters):
        id = int(next(argument.value for argument in detail.inputs.arguments if argument.name == "ID"))
        assert id not in found, f"two compiles with ID={id}"
        found[id] = detail
    return found
