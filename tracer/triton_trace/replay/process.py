"""Starts the replay process, and exchanges messages with it."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import triton_trace_proto
from triton_trace.base import guard
from triton_trace.base.interpreter import WITHOUT_GPUS, startup_variables
from triton_trace.replay.child import inputs, limits, protocol
from triton_trace.replay.task import Origin
from triton_trace_proto.folder import make_private

# Loads our two packages from their folders. Their parent folder must stay off sys.path: it may hold another Triton.
_BOOTSTRAP = """\
import sys, types
sys.path = [entry for entry in sys.path if entry]
for name in [name for name in sys.modules if name.startswith("triton_trace")]:
    del sys.modules[name]
for name, folder in zip(("triton_trace", "triton_trace_proto"), sys.argv[1:]):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [folder]
from triton_trace.replay.child.main import main
main(*sys.argv[3:])
"""
# What an interpreter needs to start. Nothing else is passed on: no debugging variable, folder or secret.
_INHERITED = ("PATH", "PYTHONPYCACHEPREFIX", "HOME", "LANG")


class Installation(NamedTuple):
    """Names a Python interpreter and the Triton that it imports."""

    python: str
    triton_path: str
    variables: tuple[tuple[str, str], ...] = ()  # those that start it, and name its plugins

    @classmethod
    def of(cls, origin: Origin | None) -> "Installation":
        """Return the installation of a job, or for None that of this process."""
        if origin is None:
            holders = (entry for entry in sys.path if os.path.isfile(os.path.join(entry, "triton", "__init__.py")))
            return cls(sys.executable, next(map(os.path.abspath, holders), ""), tuple(startup_variables().items()))
        variables = startup_variables() if origin.variables is None else origin.variables
        plugins = {name: origin.tools[name] for name in inputs.PLUGIN_VARIABLES if name in origin.tools}
        return cls(origin.python, origin.triton_path, tuple((variables | plugins).items()))

    def files(self) -> set[Path]:
        """Return its programs and libraries that exist now. A replay opens some long after it has started."""
        triton = Path(self.triton_path, "triton")
        found = [Path(self.python), triton / "__init__.py", *triton.glob("backends/*/bin/*")]
        found += triton.glob("backends/*/lib/*")
        return {path for path in found if os.path.exists(path)}


class ProcessEndedError(Exception):
    """The replay process has died, or hangs."""


class ReplayProcess:
    def __init__(self, installation: Installation, scratch: Path, *, idle: bool) -> None:
        self.installation = installation
        self.idle = idle
        self.build: protocol.Build | None = None  # known once it has imported Triton
        self.used = False
        self._received = b""
        self._sample = (time.monotonic(), 0.0)
        self._moved_at = time.monotonic()
        self._starved = False
        # Relative names in the IR are looked up in the working folder, so that stays empty.
        make_private(str(scratch / "empty"))
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= WITHOUT_GPUS | dict(installation.variables)
        env |= dict.fromkeys(("TRITON_HOME", "TRITON_CACHE_DIR", "TRITON_DUMP_DIR", "TMPDIR"), str(scratch))
        env |= {"OPENBLAS_NUM_THREADS": "1", "PYTHONUTF8": "1", "PYTHONWARNINGS": "ignore"}
        arguments = [
            guard.PACKAGE_FOLDER,
            *triton_trace_proto.__path__,
            installation.triton_path,
            "idle" if idle else "normal",
        ]
        self._process = subprocess.Popen(
            [installation.python, "-c", _BOOTSTRAP, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=scratch / "empty",
            env=env,
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def send(self, request: protocol.Request) -> None:
        self.used = True
        try:
            self._requests.write(protocol.encode(request))
        except OSError:
            raise ProcessEndedError from None

    def receive(self) -> protocol.Message | None:
        """Return the next reply, or None if it has not arrived yet."""
        while True:
            line, whole, rest = self._received.partition(b"\n")
            if whole:
                self._received = rest
                with contextlib.suppress(ValueError, TypeError, KeyError):  # A sitecustomize may print anything.
                    return protocol.decode(line)
            elif not self.wait(0):
                return None
            elif chunk := self._replies.read(1 << 16):
                self._received += chunk
            else:
                raise ProcessEndedError

    def wait(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._replies, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def fileno(self) -> int:
        """Return the descriptor that becomes readable when a reply arrives."""
        return self._replies.fileno()

    def memory_bytes(self) -> int:
        return limits.usage(self._process.pid).memory_bytes

    def starved(self) -> bool:
        """Whether the process has recently waited for the CPU much longer than it ran."""
        self._sample_cpu_usage()
        return self._starved

    def still_seconds(self) -> float:
        """Return how long the process has neither used the CPU nor waited for it."""
        self._sample_cpu_usage()
        return time.monotonic() - self._moved_at

    def _sample_cpu_usage(self) -> None:
        now, (then, before) = time.monotonic(), self._sample
        if now - then >= 0.5:
            used = limits.usage(self._process.pid)
            self._sample = (now, used.cpu_seconds)
            self._starved = used.runnable and used.cpu_seconds - before < (now - then) / 3
            if used.runnable or used.cpu_seconds != before:
                self._moved_at = now

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()  # It may not lead its group yet.
        self._requests.close()
        self._replies.close()
        # At idle priority on a busy machine, even dying takes a while.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
