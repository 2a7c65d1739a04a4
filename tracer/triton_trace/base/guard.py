"""Keeps the tracer's own errors away from the job."""

from __future__ import annotations

import contextlib
import functools
import itertools
import mmap
import os
import sys
import time

from triton_trace_proto import folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import ParamSpec, TypeVar

    P = ParamSpec("P")
    R = TypeVar("R")

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MAX_LOG_BYTES = 256 << 10


class _State:
    folder: str | None = None
    debug = False
    warned = mmap.mmap(-1, 1)  # shared with forked children: a pool of workers must not warn once each
    logged: frozenset[str] = frozenset()
    unsupported: tuple[str, ...] = ()
    incomplete = False


def configure(trace_folder: str | None, *, debugging: bool) -> None:
    _State.folder, _State.debug = trace_folder, debugging


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """Makes a function return None where it would raise. Ctrl-C, SystemExit and what signal handlers raise pass."""

    @functools.wraps(function)
    def guard(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            report_internal_error(place_of(function), error)
            return None

    return guard


def call(callback: Callable[..., object], *args: object) -> None:
    """Calls back under a guard of its own, so that the callbacks after it still run."""
    guarded(callback)(*args)


def place_of(function: Callable[..., object]) -> str:
    named = function.func if isinstance(function, functools.partial) else function
    return f"{named.__module__}.{named.__qualname__}"


def is_from_signal_handler(error: BaseException) -> bool:
    """A job's handler runs wherever its signal finds it. It is known by its arguments, a number and that frame."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        interrupted, entry = entry.tb_frame, entry.tb_next
        if not is_ours(entry.tb_frame.f_code.co_filename):
            values = list(entry.tb_frame.f_locals.values())
            values += [item for value in values if type(value) is tuple for item in value[:4]]  # *args
            if any(
                issubclass(type(number), int) and frame is interrupted for number, frame in itertools.pairwise(values)
            ):
                return True
    return False


def fault(place: str, error: BaseException) -> None:
    report_internal_error(place, error)


def report_internal_error(place: str, error: BaseException) -> None:
    """Reports an error that was kept from the job: one warning per process, and one entry per place in faults.log."""
    _State.incomplete = True
    with contextlib.suppress(Exception):
        if place in _State.logged:
            return
        _State.logged |= {place}
        import traceback

        details = "".join(traceback.format_exception(error))
        debug(f"internal error in {place}\n{details}")
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        warn(f"tracing is incomplete ({summary}). The job is not affected; `triton-trace doctor` says more.")
        _log(f"{time.strftime('%Y-%m-%d %H:%M:%S')} pid {os.getpid()} {place}: {summary}\n{details}\n")


def warn(message: str) -> None:
    """The first warning of a process and its forks is the only one."""
    if _State.warned[0]:
        debug(message)
    else:
        _State.warned[0] = 1
        _say(message)


def debug(message: str) -> None:
    if _State.debug:
        _say(f"[{os.getpid()}] {message}")


def unsupported(what: str) -> None:
    """Notes something that cannot be traced on this version of Triton or torch."""
    _State.unsupported += (what,)
    _State.incomplete = True


def is_incomplete() -> bool:
    """Whether a hook has failed or does not fit, so that something may have gone unseen."""
    return _State.incomplete


def warn_of_unsupported(versions: str) -> None:
    missing, _State.unsupported = _State.unsupported, ()
    if missing:
        warn(f"with {versions}, these are not traced: {', '.join(missing)}. The rest is; try a newer triton-trace.")


def hide_frames(error: BaseException) -> None:
    """Takes our frames out of a passing exception, so that the job prints the traceback that it would untraced."""
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if not is_ours(entry.tb_frame.f_code.co_filename):
            kept.append(entry)
        entry = entry.tb_next
    for outer, inner in zip(kept, [*kept[1:], None], strict=False):
        outer.tb_next = inner
    error.__traceback__ = kept[0] if kept else None
    if sys.version_info < (3, 11) and sys.exc_info()[1] is error:
        _set_handled(error)


def is_ours(filename: str) -> bool:
    return filename.startswith(PACKAGE_FOLDER)


def _set_handled(error: BaseException) -> None:
    """Python 3.10's bare `raise` takes the traceback from sys.exc_info(), not from the exception."""
    import ctypes

    parts = [ctypes.py_object(part) for part in (type(error), error, error.__traceback__)]
    for part in parts:
        ctypes.pythonapi["Py_IncRef"](part)  # the next call takes these references
    ctypes.pythonapi["PyErr_SetExcInfo"](*parts)


def _say(message: str) -> None:
    with contextlib.suppress(Exception):  # stderr may be closed, or None
        sys.stderr.write(f"triton_trace: {message}\n")
        sys.stderr.flush()


def _log(entry: str) -> None:
    if _State.folder is None:
        return
    folder.prepare(_State.folder)
    path = folder.fault_log(_State.folder)
    if os.path.exists(path) and os.path.getsize(path) > _MAX_LOG_BYTES:
        os.replace(path, path + ".old")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as log:
        log.write(entry.encode(errors="replace"))
