"""Checks the tools that Triton runs, for the same causes that `report` names."""

import contextlib
import os

import triton
from triton.runtime.build import compile_module_from_src

from triton_trace.hooks import setup_errors
from triton_trace.hooks.compat.ptxas import ptxas_for
from triton_trace_collector.analysis.failures import ptxas_advice, setup_advice
from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.failures import Ptxas
from triton_trace_collector.model.jobs import SetupError
from triton_trace_proto.backends import CUDA

_EMPTY_MODULE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "triton_trace_probe"};
PyMODINIT_FUNC PyInit_triton_trace_probe(void) { return PyModule_Create(&module); }
"""


def require_ptxas() -> None:
    """Raise if the target's ptxas is too old for it, since a compile may then end the process."""
    target = triton.runtime.driver.active.get_current_target()
    if target.backend == CUDA.name and (
        advice := ptxas_advice(Ptxas(**ptxas_for(target.arch)), f"sm{target.arch}", os.environ)
    ):
        raise TraceError(advice.text)


def try_to_build() -> None:
    """Build a module as a GPU's driver does. The no-GPU driver builds none. `setup_error` has the outcome."""
    with contextlib.suppress(Exception):
        compile_module_from_src(_EMPTY_MODULE, "triton_trace_probe")


def setup_error() -> str | None:
    """Describe the first setup error that the tracer has recorded in this process, with its advice."""
    for attributes in setup_errors.recorded.values():
        error = SetupError(**Attributes(attributes).fields_of(SetupError))
        advice = setup_advice(error)
        return " ".join(f"{error.type}: {error.message} {error.diagnostics} {advice.text if advice else ''}".split())
    return None
