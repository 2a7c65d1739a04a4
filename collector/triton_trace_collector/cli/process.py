"""Starts a command traced, and stands in for it until it has died."""

import contextlib
import errno
import os
import signal
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import triton_trace
import triton_trace_proto
from triton_trace import identity
from triton_trace.settings import Settings
from triton_trace.sidecar import starter
from triton_trace_collector.cli.witness import Witness

STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
FORWARDED = STOPPING | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU}
_FROM_TERMINAL = 0x80  # SI_KERNEL
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Ending:
    code: int  # as a shell reports it: 128 plus the number of the signal that killed it
    stopped: bool  # someone asked it to stop
    interrupted: bool  # it died of a SIGINT that we got too


def traced_environment(settings: Settings, target: str | None = None) -> dict[str, str]:
    environment = {**os.environ, **settings.as_environment(), "TRITON_TRACE_ENABLE": "1"}
    if target:
        environment["TRITON_TRACE_TARGET"] = target
    identity.share_job(environment)
    startup = str(Path(__file__).with_name("startup"))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (startup, os.environ.get("PYTHONPATH"))))
    roots = (os.path.dirname(package.__path__[0]) for package in (triton_trace, triton_trace_proto))
    environment["_TRITON_TRACE_PACKAGES"] = os.pathsep.join(roots)
    return environment | starter.interpreter_variables()


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> Ending:
    """Raises OSError if the command cannot start. It shares our terminal, process group and open files."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if our parent ignored it, the exit code would be thrown away
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED | {signal.SIGCHLD})
    try:
        child = _spawn(command, environment, mask)
        with contextlib.closing(Witness(FORWARDED)) as witness:
            return _stand_in(child, witness)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_as(ending: Ending) -> None:
    """A shell goes on with its script after Ctrl-C, unless the command that it waits for dies of it."""
    if ending.interrupted:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)  # which does nothing to the first process of a container


def _spawn(command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int]) -> int:
    python_ignores = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(command[0], list(command), environment, setsigmask=mask, setsigdef=python_ignores)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script without `#!`. A shell knows it from a binary for another machine.
    return _spawn(["/bin/sh", "-c", 'exec "$@"', "sh", *command], environment, mask)


def _stand_in(child: int, witness: Witness) -> Ending:
    """A signal that has reached the command already is not passed on: a second would cut its clean-up short."""
    waited, heard, undecided = FORWARDED | {signal.SIGCHLD}, set[int](), deque[tuple[int, float]]()
    while (code := _reap(child, witness)) is None:
        while undecided and (was_for_all := witness.has_seen(*undecided[0])) is not None:
            number, _ = undecided.popleft()
            if not (was_for_all and os.getpgid(child) == os.getpgrp()):
                os.kill(child, number)
        received = signal.sigtimedwait(waited, _POLL_SECONDS) if undecided else signal.sigwaitinfo(waited)
        if received and received.si_signo != signal.SIGCHLD:
            heard.add(received.si_signo)
            if not (received.si_code == _FROM_TERMINAL and received.si_signo in (signal.SIGINT, signal.SIGQUIT)):
                undecided.append((received.si_signo, time.monotonic()))
    while late := signal.sigtimedwait(FORWARDED, 0):
        heard.add(late.si_signo)
    interrupted = code == -signal.SIGINT and signal.SIGINT in heard
    return Ending(code if code >= 0 else 128 - code, not heard.isdisjoint(STOPPING), interrupted)


def _reap(child: int, witness: Witness) -> int | None:
    """Also buries the orphans that fall to the first process of a container."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        witness.buried(pid, status)
