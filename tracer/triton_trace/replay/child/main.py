"""The replay process: imports Triton once, then forks for each request on its standard input.

It replies once when it is ready, and once for each request. It leads a process group, and kills that group when its
input closes, so that it dies with its parent whatever it is doing.
"""

import contextlib
import os
import select
import signal
import sys
import tempfile
import traceback
from typing import NoReturn

from triton_trace.passes import triton_versions
from triton_trace.replay.child import limits, lowering, protocol
from triton_trace.replay.child.protocol import Exited, LimitExceeded, Request

_TICK_SECONDS = 0.1


def main(triton_path: str, priority: str) -> NoReturn:
    os.setpgid(0, 0)
    replies = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        limits.set_resource_limits()
        if priority == "idle":
            limits.use_idle_priority()
        if triton_path:
            sys.path.insert(0, triton_path)
        try:
            import triton

            os.write(replies, protocol.encode(protocol.Build(triton.__version__, triton_versions.triton_build())))
        except Exception as error:
            os.write(replies, protocol.encode(protocol.ImportFailed(f"{type(error).__name__}: {error}"[:500])))
            _kill_process_group()
        for request in map(protocol.decode, sys.stdin.buffer):
            assert isinstance(request, Request)
            reply = _supervise(request, replies)
            os.write(replies, protocol.encode(reply))
            if isinstance(reply, LimitExceeded):
                break
    finally:
        _kill_process_group()


def _supervise(request: Request, replies: int) -> Exited | LimitExceeded:
    """Replay a request in a fork, and wait until the fork exits or exceeds a limit."""
    ended, alive = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(replies)
        _replay_in_fork(request)
    os.close(alive)
    still_ticks, cpu_seconds = 0, 0.0
    while True:
        ready, _, _ = select.select([ended, 0], [], [], _TICK_SECONDS)
        if 0 in ready:
            _kill_process_group()
        reaped, status, total = os.wait4(pid, 0 if ready else os.WNOHANG)
        if reaped:
            os.close(ended)
            return Exited(os.waitstatus_to_exitcode(status), total.ru_utime + total.ru_stime)
        used = limits.usage(pid)
        # Counted in ticks and not while runnable, so that neither a busy machine nor a suspended job looks like a hang.
        still_ticks = 0 if used.runnable or used.cpu_seconds != cpu_seconds else still_ticks + 1
        cpu_seconds = used.cpu_seconds
        if used.memory_bytes > request.memory_bytes:
            return LimitExceeded("memory")
        if cpu_seconds > request.cpu_seconds:
            return LimitExceeded("time")
        if still_ticks * _TICK_SECONDS > request.still_seconds:
            return LimitExceeded("hang")


def _replay_in_fork(request: Request) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(os.path.join(request.folder, protocol.LOG), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        tempfile.tempdir = os.environ["TMPDIR"] = request.folder
        if request.idle:
            limits.use_idle_priority()
        _die_with_parent()
        lowering.replay(request)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _die_with_parent() -> None:
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, int(signal.SIGKILL))


def _kill_process_group() -> NoReturn:
    os.killpg(0, signal.SIGKILL)
    raise SystemExit
