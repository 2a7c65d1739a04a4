"""Starts the sidecar of a spool if it is not running."""

import contextlib
import json
import os
import posix
import signal
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple

from triton_trace.base import guard
from triton_trace.base.guard import guarded
from triton_trace.base.interpreter import WITHOUT_GPUS, executable, startup_variables
from triton_trace.base.settings import PREFIX, Settings
from triton_trace.spool import locks
from triton_trace.spool.destination import Destination
from triton_trace_proto import folder, ids

LOCK_FD = 3
CONFIGURATION = "_TRITON_TRACE_SIDECAR"  # in the environment, which unlike a command line is private
_INTERPRETER = "_TRITON_TRACE_INTERPRETER"
_CHECK_SECONDS = 2.0
_MAX_CHECK_SECONDS = 300.0
_BOOTSTRAP = (
    "import sys; sys.path[:] = filter(None, sys.path); import json, os; "
    f"os.closerange({LOCK_FD + 1}, 1 << 20); "
    f"c = json.loads(os.environ.pop({CONFIGURATION!r})); sys.path[:] = c['path']; "
    "from triton_trace.sidecar.main import main; main(c)"
)
# These would have the sidecar trace, debug, profile or measure itself as it does the job.
_DROPPED_VARIABLES = (PREFIX, "OTEL_", "COV_CORE_", "COVERAGE_", "DEBUGPY_", "PYDEVD_", "CUDA_INJECTION", "NSYS_")
_KEPT_PYTHON_VARIABLES = ("PYTHONNOUSERSITE", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")


class Interpreter(NamedTuple):
    """Describes a Python that can run the sidecar: its executable, import path and variables."""

    python: str
    path: list[str]
    variables: Mapping[str, str] = {}  # those that it needs to start

    @classmethod
    def current(cls) -> "Interpreter":
        return cls(executable(), _import_path(), startup_variables())

    def command(self) -> list[str]:
        return [self.python, "-c", _BOOTSTRAP, "triton-trace-sidecar"]

    def environment(self, configuration: dict[str, object]) -> dict[str, str]:
        return {
            **_inherited_environment(),
            **self.variables,
            CONFIGURATION: json.dumps({**configuration, "path": self.path}),
        }


def interpreter_variables() -> dict[str, str]:
    """Return the variable that makes a job start its sidecar with this Python, which has the sidecar's libraries."""
    return {_INTERPRETER: json.dumps(Interpreter.current())}


class SidecarStarter:
    def __init__(self, spool: folder.Spool, destination: Destination, settings: Settings) -> None:
        self.spool = spool
        self._destination = destination
        self._settings = settings
        self._check_at = 0.0
        self._interval = _CHECK_SECONDS
        self._has_offered = False

    def keep_running(self) -> None:
        """Restart the sidecar if it has died, with backoff. This is cheap enough to call for every record."""
        now = time.monotonic()
        if now >= self._check_at:
            self._check_at = now + self._interval
            self._interval = _CHECK_SECONDS if self.start() is False else min(self._interval * 2, _MAX_CHECK_SECONDS)

    @guarded
    def start(self) -> bool:
        """Start the sidecar unless it runs, and return whether it was started. It inherits the lock taken here."""
        folder.make_private(self.spool.path)
        lock = locks.try_lock(self.spool.lock_file)
        if lock is None:
            if not self._has_offered:
                self.offer_interpreter()
            return False
        try:
            self._spawn(lock.fd)
        finally:
            lock.close()
        guard.debug(f"started the sidecar of {self.spool.path}; its log is {self.spool.log_file}")
        return True

    def offer_interpreter(self) -> None:
        """Record our Python in the spool, so that the sidecar can move to it if its own is deleted."""
        self._has_offered = True
        with contextlib.suppress(OSError):
            interpreter = _sidecar_interpreter()
            name = ids.digest(os.fsencode(f"{interpreter.python} {__file__}"))[:32]
            folder.make_private(self.spool.interpreters)
            path = os.path.join(self.spool.interpreters, name)
            with contextlib.closing(locks.OwnedFile(path, os.O_WRONLY | os.O_TRUNC)) as file:
                os.write(file.fd, json.dumps(interpreter).encode())

    def _spawn(self, lock_fd: int) -> None:
        interpreter = _sidecar_interpreter()
        configuration: dict[str, object] = {
            "spool": self.spool.path,
            "destination": self._destination._asdict(),
            "max_disk": self._settings.max_disk,
            "replay_processes": self._settings.replay_processes,
            "debug": self._settings.debug,
        }
        command = interpreter.command()
        # Through a shell that exits at once, so that the sidecar is no child of the job, and sends it no SIGCHLD.
        detached = os.access("/bin/sh", os.X_OK)
        if detached:
            command = ["/bin/sh", "-c", '"$@" &', "sh", *command]
        via_fd = LOCK_FD + (lock_fd == LOCK_FD)  # copied onto itself, the lock might not be inherited
        # Not those of `os`: gevent replaces them, and would wait for ever for a child that has ended at once.
        pid = posix.posix_spawn(
            command[0],
            command,
            interpreter.environment(configuration),
            file_actions=[
                (os.POSIX_SPAWN_DUP2, lock_fd, via_fd),
                (os.POSIX_SPAWN_DUP2, via_fd, LOCK_FD),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, self.spool.log_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            # A group of its own, but no session: Linux would give a new session its own share of the CPU.
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGTERM, signal.SIGCHLD),
        )
        if detached:
            with contextlib.suppress(ChildProcessError):  # the job may reap children itself
                posix.waitpid(pid, 0)


def _sidecar_interpreter() -> Interpreter:
    inherited = os.environ.get(_INTERPRETER)
    return Interpreter(*json.loads(inherited)) if inherited else Interpreter.current()


def _inherited_environment() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_PYTHON_VARIABLES or not name.startswith(("PYTHON", *_DROPPED_VARIABLES))
    }
    return kept | WITHOUT_GPUS


def _import_path() -> list[str]:
    """Return the job's sys.path for the sidecar, without the script's folder, whose files could shadow libraries."""
    main_file = getattr(sys.modules.get("__main__"), "__file__", None)
    own = {os.path.dirname(os.path.realpath(main_file))} if main_file else set()
    with contextlib.suppress(OSError):
        own.add(os.getcwd())
    ours = [os.path.dirname(os.path.dirname(path)) for path in (guard.PACKAGE_FOLDER, folder.__file__)]
    entries = [os.path.abspath(entry) for entry in sys.path if entry and isinstance(entry, str)]
    return list(dict.fromkeys([entry for entry in entries if entry not in own or entry in ours] + ours))
