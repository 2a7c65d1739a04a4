"""Checks the user's choices against this Triton, with tracing off."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import triton
import triton.language as tl

from triton_trace.nogpu import TargetError
from triton_trace.passes import skipping
from triton_trace.recompile.compiling import activate, default_options
from triton_trace_proto import backends
from triton_trace_proto.recompile_tasks import IrFile, Probe, ProbeAnswer
from triton_trace_proto.skipped_passes import Selection

_OLDEST = (3, 4)
_OPTIONAL_INTEGERS = ("maxnreg", "ptx_version", "min_shared_mem")  # their default, None, does not tell their type


class _ProblemError(Exception):
    pass


class _PassNames(Selection):
    def __init__(self) -> None:
        super().__init__("")
        self.seen: list[str] = []

    def skips_next(self, name: str) -> bool:
        self.seen.append(name)
        return False


def probe(request: Probe) -> ProbeAnswer:
    answer, passes = ProbeAnswer(triton_version=triton.__version__), _PassNames()
    if request.lists_passes:
        skipping.install(sys.modules["triton._C.libtriton"], lambda: passes)
    try:
        if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST:
            raise _ProblemError(f"Triton {triton.__version__} is too old: recompile needs 3.4 or later")
        for name in request.targets:
            target = activate(name)
            answer.options += _checked_options(target, request.options)
            if request.ir and request.ir.stage in backends.MLIR_STAGES:
                _parse(request.ir, target)
            if request.lists_passes:
                triton.compile(triton.compiler.ASTSource(triton.jit(_small_kernel), {"out": "*i32"}), target=target)
    except (_ProblemError, TargetError) as error:
        answer.problem = str(error)
    answer.passes = list(dict.fromkeys(passes.seen))
    return answer


def _small_kernel(out):  # type: ignore[no-untyped-def]
    tl.store(out, 1)


def _checked_options(target: Any, options: dict[str, Any]) -> list[str]:
    """Returns the names of the target's options, after checking the values that are meant for some of them."""
    defaults = default_options(target)
    for name in options.keys() & defaults.keys():
        value, kind = options[name], int if name in _OPTIONAL_INTEGERS else type(defaults[name])
        if kind in (int, bool) and not (isinstance(value, int) and value >= 0) and value is not None:
            raise _ProblemError(
                f"--set {name} is {value!r}, but must be {'True or False' if kind is bool else 'a count'}"
            )
        try:
            triton.compiler.make_backend(target).parse_options({name: value})
        except Exception as error:
            raise _ProblemError(f"Triton refuses --set {name}={value!r}: {error}") from None
    return list(defaults)


def _parse(file: IrFile, target: Any) -> None:
    ir = sys.modules["triton._C.libtriton"].ir
    context = ir.context()
    ir.load_dialects(context)
    triton.compiler.make_backend(target).load_dialects(context)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"edited.{file.stage}")
        path.write_text(file.text, encoding="utf-8")
        try:
            ir.parse_mlir_module(str(path), context)
        except RuntimeError:  # MLIR has printed why
            raise _ProblemError(f"Triton {triton.__version__} cannot parse the file of --ir") from None
