"""Finds the cause of an exception from Triton's driver, and records it. driver.py imports this at the first one."""

from __future__ import annotations

import os
import subprocess
import sys
import traceback
from types import CodeType, FrameType

from triton_trace.base import clock, guard
from triton_trace.hooks.compiles import failures
from triton_trace.journal import Attributes, Span
from triton_trace.recording import callers
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

_BUILD_TIMEOUT_SECONDS = 30
_MAX_OUTPUT_CHARACTERS = 16_000
_NEED_A_DRIVER = ("triton.runtime.jit", "triton.runtime.autotuner", "triton.compiler.compiler")
_LIBRARY_SEARCHES = {"libcuda_dirs": "no_libcuda", "_get_path_to_hip_runtime_dylib": "no_libhip"}

recorded: dict[tuple[str, type, CodeType, int], Attributes] = {}
"""The errors so far, by process id, type and the place that raised them. `doctor`'s probe reads them."""


def record(tracer: Tracer, error: Exception) -> None:
    """Writes a `setup_error` span, once for each error: it passes several hooks, and a job may try again."""
    steps = list(traceback.walk_tb(error.__traceback__))
    frames, (innermost, line) = [frame for frame, _ in steps], steps[-1]
    key = tracer.process_id, type(error), innermost.f_code, line
    if key in recorded or guard.is_from_signal_handler(error):
        return
    if innermost.f_code.co_name == "_create_driver" and not _driver_is_needed():
        return  # many libraries only ask whether there is a GPU, and catch this
    command = _build_command(frames)
    output = _compiler_output(command) if command and isinstance(error, subprocess.CalledProcessError) else ""
    site, now, id = callers.call_site(), clock.now_ns(), ids.new_trace_id()
    message = failures.message_of(error)
    attributes: Attributes = {
        common.KIND: common.KIND_SETUP_ERROR,
        names.ERROR_TYPE: type(error).__name__,
        names.ERROR_MESSAGE: message,
        names.ERROR_CAUSE: _cause(error, frames, output),
        names.ERROR_DIAGNOSTICS: output or None,
        names.ERROR_FILE: site.file if site else None,
        names.ERROR_LINE: site.line if site else None,
    }
    recorded[key] = attributes
    tracer.record_spans([Span("setup error", id, ids.span_id(id), None, now, now, attributes, (), message)])


def _driver_is_needed() -> bool:
    return any(_module(frame) in _NEED_A_DRIVER for frame, _ in traceback.walk_stack(sys._getframe()))


def _module(frame: FrameType) -> object:
    return frame.f_globals.get("__name__")


def _build_command(frames: list[FrameType]) -> list[str]:
    """Returns the C compiler's command line, or an empty list if Triton did not get as far as running it."""
    return next((frame.f_locals.get("cc_cmd", []) for frame in frames if frame.f_code.co_name == "_build"), [])


def _compiler_output(command: list[str]) -> str:
    """Runs a failed build again to read its messages. Triton lets them go straight to the job's stderr."""
    try:
        again = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_BUILD_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return again.stderr.decode(errors="replace").strip()[:_MAX_OUTPUT_CHARACTERS]


def _cause(error: Exception, frames: list[FrameType], output: str) -> str | None:
    """Returns one of the words in the collector's `SetupCause`, or None if the cause is not known."""
    command, innermost = _build_command(frames), frames[-1]
    if command and isinstance(error, subprocess.CalledProcessError):
        if "Python.h" in output and not _is_in_folders(command, "-I", "Python.h"):
            return "no_python_headers"
        for flag, file in (("-lcuda", "libcuda.so"), ("-l:libcuda.so.1", "libcuda.so.1")):
            if flag in output and not _is_in_folders(command, "-L", file):
                return "no_libcuda"
        return "build_failed"
    if isinstance(error, OSError):
        if command and error.filename == command[0]:
            return "no_compiler"
        if any(_module(frame) == "triton.runtime.cache" for frame in frames):
            return "cache"
    if isinstance(error, RuntimeError) and innermost.f_code.co_name in ("_build", "_find_compiler"):
        return "no_compiler"
    if innermost.f_code.co_name == "_create_driver" and innermost.f_locals.get("active_drivers") == []:
        return "no_gpu"
    return next(filter(None, (_LIBRARY_SEARCHES.get(frame.f_code.co_name) for frame in frames)), None)


def _is_in_folders(command: list[str], flag: str, file: str) -> bool:
    folders = [word.removeprefix(flag) for word in command if word.startswith(flag)]
    return any(os.path.exists(os.path.join(folder, file)) for folder in folders)
