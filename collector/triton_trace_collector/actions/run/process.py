"""Starts a command with tracing on, forwards signals to it, and waits for it to end."""

import contextlib
import os
import signal
import socket
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from triton_trace.base import interpreter
from triton_trace.base.settings import Settings
from triton_trace.recording import identity
from triton_trace.spool import starter
from triton_trace_collector.actions.other_python import package_folders
from triton_trace_collector.actions.run import job_parent
from triton_trace_collector.actions.run.job_parent import FORWARDED, STOPPING

_PARENT_SCRIPT = "_TRITON_TRACE_JOB_PARENT"
_RUN_PARENT = (
    "import sys; sys.path[:] = filter(None, sys.path); import os; "
    f"exec(open(os.environ.pop({_PARENT_SCRIPT!r}), 'rb').read())"
)


@dataclass(frozen=True)
class Outcome:
    """How the command ended."""

    code: int  # as a shell reports it: 128 plus the number of the signal that killed it
    stopped: bool  # someone asked it to stop
    interrupted: bool  # it died of a SIGINT that we got too


def traced_environment(settings: Settings, target: str | None = None) -> dict[str, str]:
    """Return the environment in which every Python process is traced with these settings, as one job."""
    identity.share_job(os.environ)  # ours too, so that we can wait for this job's replay
    environment = {**os.environ, **settings.as_environment(), "TRITON_TRACE_ENABLE": "1"}
    if target:
        environment["TRITON_TRACE_TARGET"] = target
    startup = str(Path(__file__).with_name("startup"))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (startup, os.environ.get("PYTHONPATH"))))
    environment["_TRITON_TRACE_PACKAGES"] = os.pathsep.join(package_folders())
    return environment | starter.interpreter_variables()


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> Outcome:
    """Run a command with our terminal, process group and files until it ends. Raises OSError if it cannot start."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if our parent ignored it, the exit code would be thrown away
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED | {signal.SIGCHLD})
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    try:
        with theirs:
            parent = _start_parent(command, environment, mask, theirs.fileno())
        parents_code, numbers = _report_signals(parent, ours)
        code = _read_outcome(ours)
    finally:
        ours.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    code = parents_code if code is None else code
    interrupted = code == -signal.SIGINT and signal.SIGINT in numbers
    return Outcome(code if code >= 0 else 128 - code, not numbers.isdisjoint(STOPPING), interrupted)


def _start_parent(command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int], channel: int) -> int:
    """Start job_parent.py. Its command line avoids our name, so that `pkill -f` matches it with the job, not `run`."""
    python = os.path.realpath(interpreter.executable())
    arguments = [python, "-S", "-c", _RUN_PARENT, str(channel), " ".join(str(int(each)) for each in mask), *command]
    os.set_inheritable(channel, True)
    return os.spawnve(os.P_NOWAIT, python, arguments, {**environment, _PARENT_SCRIPT: job_parent.__file__})


def _report_signals(parent: int, channel: socket.socket) -> tuple[int, set[int]]:
    """Reports each signal to the job's parent until it ends. Returns its exit code, and the signals."""
    numbers: set[int] = set()
    while (code := job_parent.reap(parent)) is None:
        received = signal.sigwaitinfo(FORWARDED | {signal.SIGCHLD})
        if received.si_signo != signal.SIGCHLD:
            numbers.add(received.si_signo)
            with contextlib.suppress(ConnectionError):  # it has just ended
                channel.send(b"%d %d" % (received.si_signo, received.si_pid))
    while late := signal.sigtimedwait(FORWARDED, 0):
        numbers.add(late.si_signo)
    return code, numbers


def _read_outcome(channel: socket.socket) -> int | None:
    """The command's exit code, or None if its parent was killed. Raises OSError if it could not start."""
    try:
        message = channel.recv(job_parent.MESSAGE_BYTES)
    except ConnectionResetError:  # Linux says once that the parent left a message unread, and then gives us its own
        message = channel.recv(job_parent.MESSAGE_BYTES)
    kind, _, number = message.partition(b" ")
    if kind == b"errno":
        raise OSError(int(number), os.strerror(int(number)))
    return int(number) if message else None
