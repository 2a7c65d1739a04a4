"""The process between `triton-trace run` and its command. It is run as a script, with the standard library alone.

It does two things that `run` cannot do for itself:

- It decides which signals to forward. One sent to the process group or the cgroup reaches this process as well as
  `run`, and the command has it already. One that reached only `run` is passed on.
- It kills the command and all its descendants when `run` is killed.

`run` sends the message `SIGNAL SENDER_PID` over their socket for each signal that it gets. The first message in the
other direction is `exit CODE`, where a negative code is a signal, or `errno NUMBER` if the command could not start.
"""

import contextlib
import ctypes
import errno
import fcntl
import math
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Collection
from typing import NoReturn

STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_REAL_TIME = range(signal.SIGRTMIN, signal.SIGRTMAX + 1)
FORWARDED = {*STOPPING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU, *_REAL_TIME}
MESSAGE_BYTES = 64
_SAME_SIGNAL_SECONDS = 0.1  # a scheduler signals one process after another
_FROM_KEYBOARD = ((signal.SIGINT, 0), (signal.SIGQUIT, 0))
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SIDECAR_ARGUMENT = b"\0triton-trace-sidecar\0"

_Signal = tuple[int, int]  # its number and its sender


def main(channel: int, job_mask: Collection[int], command: list[str]) -> NoReturn:
    """Start the command, forward signals to it, and report its exit code. `run` has blocked those signals."""
    awaited = FORWARDED | {signal.SIGCHLD, signal.SIGIO}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    os.set_inheritable(channel, False)
    fcntl.fcntl(channel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)  # SIGIO when `run` writes or dies
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    while signal.sigtimedwait(FORWARDED, 0):
        pass  # The command has missed these, so it must get them from `run`.
    if (job := os.fork()) == 0:
        _exec(command, job_mask, channel)

    seen_until: dict[_Signal, float] = {}  # signals that reached this process
    undecided = deque[tuple[_Signal, float]]()  # signals that reached `run`, each with the time to pass it on
    while (code := reap(job)) is None:
        with contextlib.suppress(BlockingIOError):
            while message := os.read(channel, MESSAGE_BYTES):
                number, sender = map(int, message.split())
                undecided.append(((number, sender), time.monotonic() + _SAME_SIGNAL_SECONDS))
            _kill_descendants()  # the socket is closed, so `run` is dead
            os._exit(0)
        now = time.monotonic()
        while info := signal.sigtimedwait(FORWARDED, 0):
            seen_until[info.si_signo, info.si_pid] = math.inf  # `run` may be slow to report it
        while undecided:
            sent, due = undecided[0]
            reached_group = seen_until.get(sent, 0) > now
            if reached_group:
                seen_until[sent] = min(seen_until[sent], due)
            elif now < due:
                break
            undecided.popleft()
            # A command that has left the process group misses the group's signals. Ctrl-C is not meant for it.
            if not reached_group or (os.getpgid(job) != os.getpgrp() and sent not in _FROM_KEYBOARD):
                with contextlib.suppress(PermissionError):  # it has become another user
                    os.kill(job, sent[0])
        info = signal.sigtimedwait(awaited, undecided[0][1] - now) if undecided else signal.sigwaitinfo(awaited)
        if info and info.si_signo in FORWARDED:
            seen_until[info.si_signo, info.si_pid] = math.inf
    try:
        os.write(channel, b"exit %d" % code)
    except OSError:  # `run` was killed just now
        _kill_descendants()
    os._exit(0)


def _exec(command: list[str], mask: Collection[int], channel: int) -> NoReturn:
    """Replace this process with the command, with the signal state that `run` was started with."""
    try:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            os.execvp(command[0], command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
        # A script without `#!`. A shell knows it from a binary for another machine.
        os.execv("/bin/sh", ["/bin/sh", "-c", 'exec "$@"', "sh", *command])
    except (OSError, ValueError) as error:  # ValueError for an empty name
        os.write(channel, b"errno %d" % getattr(error, "errno", errno.ENOENT))
    finally:
        os._exit(1)


def reap(child: int) -> int | None:
    """Return the child's exit code, or None while it runs. Also reaps the orphans that this process has adopted."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == child:
            return os.waitstatus_to_exitcode(status)


def _kill_descendants() -> None:
    """Kill all descendants, a generation at a time: this process adopts the children of a killed child."""
    while killed := [pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if _kill_if_child(pid)]:
        for pid in killed:
            os.waitpid(pid, 0)


def _kill_if_child(pid: int) -> bool:
    """Kill a process if it is our child, but not the sidecar, which still has records to deliver."""
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # raises unless it is our child
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            if file.read().endswith(_SIDECAR_ARGUMENT):
                return False
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return False
    return True


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


if __name__ == "__main__":
    main(int(sys.argv[1]), [int(number) for number in sys.argv[2].split()], sys.argv[3:])
