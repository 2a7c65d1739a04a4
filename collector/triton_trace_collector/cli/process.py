"""Starts a command traced, and stands in for it until it has died."""

import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import triton_trace
import triton_trace_proto
from triton_trace import identity
from triton_trace.settings import Settings
from triton_trace.sidecar import starter

STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
FORWARDED = STOPPING | {signal.SIGUSR1, signal.SIGUSR2}
_FROM_TERMINAL = 0x80  # SI_KERNEL


@dataclass(frozen=True)
class Ending:
    code: int  # as a shell reports it: 128 plus the number of the signal that killed it
    stopped: bool  # someone asked it to stop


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
    waited = FORWARDED | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if our parent ignored it, the exit code would be thrown away
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, waited)
    try:
        python_ignores = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(command[0], list(command), environment, setsigmask=mask, setsigdef=python_ignores)
        stopped = False
        while (code := _reap(child)) is None:
            received = signal.sigwaitinfo(waited)
            stopped |= received.si_signo in STOPPING
            # Ctrl-C has reached the whole process group already, and a second one would cut the job's clean-up short.
            typed = received.si_code == _FROM_TERMINAL and received.si_signo in (signal.SIGINT, signal.SIGQUIT)
            if received.si_signo != signal.SIGCHLD and not typed:
                os.kill(child, received.si_signo)
        while late := signal.sigtimedwait(FORWARDED, 0):
            stopped |= late.si_signo in STOPPING
        return Ending(code, stopped)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _reap(child: int) -> int | None:
    """Also buries the orphans that fall to the first process of a container."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
