"""Catches the tracer's internal errors, so that they never reach the job, and prints the tracer's warnings."""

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
    warning: str | None = None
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
    """Calls `callback(*args)` as a guarded function, so that its error does not stop the caller."""
    guarded(callback)(*args)


def place_of(function: Callable[..., object]) -> str:
    named = function.func if isinstance(function, functools.partial) else function
    return f"{named.__module__}.{named.__qualname__}"


def is_from_signal_handler(error: BaseException) -> bool:
    """Returns whether the job's own signal handler raised `error` while it was interrupting our code.

    A handler's frame is recognized by its arguments: a signal number, then the frame that it interrupted.
    """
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


def report_internal_error(place: str, error: BaseException) -> None:
    """Reports an error in the tracer: one warning per process, and one entry per place in faults.log."""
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
        _append_to_log(f"{time.strftime('%Y-%m-%d %H:%M:%S')} pid {os.getpid()} {place}: {summary}\n{details}\n")


def warn(message: str) -> None:
    """Prints a warning, unless this process or one of its forks has printed one already."""
    if _State.warned[0]:
        debug(message)
    else:
        _State.warned[0], _State.warning = 1, message
        print_line(message)


def printed_warning() -> str | None:
    """Returns the warning that this process has printed, if any."""
    return _State.warning


def debug(message: str) -> None:
    if _State.debug:
        print_line(f"[{os.getpid()}] {message}")


def unsupported(what: str) -> None:
    """Notes something that cannot be traced on this version of Triton or torch, for `warn_of_unsupported`."""
    _State.unsupported += (what,)
    _State.incomplete = True


def is_incomplete() -> bool:
    """Returns whether a hook has failed or is unsupported, so that something may not have been recorded."""
    return _State.incomplete


def warn_of_unsupported(package: str) -> None:
    """Warns of all that `unsupported` has noted, and names the installed version of the package that is the cause."""
    missing, _State.unsupported = _State.unsupported, ()
    if missing:
        version = getattr(sys.modules.get(package), "__version__", "of unknown version")
        installed = f"{'Triton' if package == 'triton' else package} {version}"
        warn(f"with {installed}, these are not traced: {', '.join(missing)}. The rest is; try a newer triton-trace.")


def transparent(wrapper: Callable[P, R]) -> Callable[P, R]:
    """Makes a wrapper of the job's code leave none of the tracer's frames in the tracebacks that pass through it."""

    def call_wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return wrapper(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise

    return call_wrapper


def hide_frames(error: BaseException) -> None:
    """Removes the tracer's frames from an exception's traceback. Only launch paths call this; see `transparent`."""
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if not is_ours(entry.tb_frame.f_code.co_filename):
            kept.append(entry)
        entry = entry.tb_next
    for outer, inner in zip(kept, [*kept[1:], None], strict=False):
        outer.tb_next = inner
    BaseException.with_traceback(error, kept[0] if kept else None)  # a frozen dataclass refuses an assignment
    if sys.version_info < (3, 11) and sys.exc_info()[1] is error:
        with contextlib.suppress(ImportError):  # Python is shutting down
            _set_exc_info(error)


def is_ours(filename: str) -> bool:
    return filename.startswith(PACKAGE_FOLDER)


def _set_exc_info(error: BaseException) -> None:
    """Updates sys.exc_info(), from which a bare `raise` takes the traceback in Python 3.10."""
    import ctypes

    parts = [ctypes.py_object(part) for part in (type(error), error, error.__traceback__)]
    for part in parts:
        ctypes.pythonapi["Py_IncRef"](part)  # the next call takes these references
    ctypes.pythonapi["PyErr_SetExcInfo"](*parts)


def print_line(message: str) -> None:
    with contextlib.suppress(Exception):  # stderr may be closed, or None
        sys.stderr.write(f"triton_trace: {message}\n")
        sys.stderr.flush()


def _append_to_log(entry: str) -> None:
    if _State.folder is None:
        return
    folder.prepare(_State.folder)
    path = folder.fault_log(_State.folder)
    if os.path.exists(path) and os.path.getsize(path) > _MAX_LOG_BYTES:
        os.replace(path, path + ".old")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as log:
        log.write(entry.encode(errors="replace"))
