"""Runs tasks in worker processes, and outlives those that crash or hang."""

import contextlib
import os
import pickle
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import triton_trace
from triton_trace.base import interpreter
from triton_trace.base.settings import PREFIX, Settings
from triton_trace.recording import identity
from triton_trace.spool import starter
from triton_trace_collector.actions.other_python import package_folders
from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.bundle.script.settings import is_compiler_variable
from triton_trace_collector.errors import TraceError
from triton_trace_proto import skipped_passes
from triton_trace_proto.recompile_tasks import Answer, Probe, ProbeAnswer, Request

T = TypeVar("T")
_START_SECONDS = 120.0  # for Python and Triton to load, on a slow file system
_GRACE_SECONDS = 3.0
_PLACE_IN_COPY = re.compile(r'^loc\("[^"]*":(\d+):(\d+)\): error')  # MLIR names the worker's copy of the file of --ir


@dataclass
class Ending:
    """How a request ended. Without an answer, its worker died or was killed."""

    answer: Answer | None
    timed_out: bool = False
    last_output: str = ""


class _Worker:
    def __init__(self, python: str, environment: Mapping[str, str], variables: Mapping[str, str]) -> None:
        self.variables = variables
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._received = b""
        script = Path(triton_trace.__path__[0], "recompile", "start.py")
        try:
            self._process = subprocess.Popen(
                [python, script, str(os.getpid()), *package_folders()],
                env={**environment, **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
            )
        except OSError as error:
            self._log.close()
            raise TraceError(f"{python} cannot be started: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._requests, self.answers = self._process.stdin, self._process.stdout

    def send(self, request: Request | Probe) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` finds that it has ended
            self._requests.write(pickle.dumps(request, protocol=4))
            self._requests.flush()

    def receive(self, kind: type[T]) -> T | None:
        """Read what has arrived, and return the answer if it is whole. Raises EOFError if the worker has ended."""
        if not (more := os.read(self.answers.fileno(), 1 << 16)):
            raise EOFError
        *lines, self._received = (self._received + more).split(b"\n")
        # A wrapper script or a sitecustomize may print before the worker takes over stdout.
        return next(filter(None, (from_json(line, kind) for line in lines)), None)

    def last_output(self, *, first: bool = False) -> str:
        """Return the last line that it printed, or else how it ended."""
        size = os.fstat(self._log.fileno()).st_size
        lines = os.pread(self._log.fileno(), 4096, 0 if first else max(size - 4096, 0)).decode(errors="replace")
        return (lines.strip().splitlines() or [""])[0 if first else -1][:300]

    def finish(self) -> None:
        """Let it write its last records and exit."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def stop(self, wait_seconds: float = 0) -> None:
        if wait_seconds:
            self.finish()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(wait_seconds)
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):  # it has no group of its own yet
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()
        self.finish()
        self.answers.close()
        self._log.close()


class Workers:
    """Starts workers that record into the job of `settings`. Their caches lie in `scratch`."""

    def __init__(self, settings: Settings, python: str | None, scratch: str, passes: Sequence[str]) -> None:
        self._python = python or interpreter.executable()
        identity.share_job(os.environ)  # so that this process can wait for the job's replay
        # The record says which variables a compile had. Another Python must not be given this one's packages.
        foreign = (PREFIX, skipped_passes.PLAN_VARIABLE, *(("PYTHONPATH", "PYTHONHOME") if python else ()))
        kept = {name for name in os.environ if not (is_compiler_variable(name) or name.startswith(foreign))}
        self._environment = {name: os.environ[name] for name in kept} | settings.as_environment()
        self._environment |= starter.interpreter_variables() | {
            "TRITON_CACHE_DIR": scratch,
            "OPENBLAS_NUM_THREADS": "1",
        }
        if passes:
            self._environment |= skipped_passes.write_plan(os.path.join(scratch, "plan"), ",".join(passes), {})

    def probe(self, request: Probe) -> ProbeAnswer:
        worker = _Worker(self._python, self._environment | {"PYTHONWARNINGS": "ignore"}, {})
        try:
            worker.send(request)
            with selectors.DefaultSelector() as selector, contextlib.suppress(EOFError):
                selector.register(worker.answers, selectors.EVENT_READ)
                while selector.select(_START_SECONDS):
                    if answer := worker.receive(ProbeAnswer):
                        if answer.problem:
                            cause = _PLACE_IN_COPY.sub(r"line \1, column \2", worker.last_output(first=True))
                            raise TraceError(": ".join(filter(None, (answer.problem, cause))))
                        return answer
            cause = worker.last_output() or "it does not answer as a Python would"
            hint = "; name an environment that has Triton with --python" * (self._python == sys.executable)
            raise TraceError(f"{self._python} cannot compile: {cause}{hint}")
        finally:
            worker.stop()

    def run(self, requests: Sequence[Request], count: int) -> Generator[tuple[int, Ending], None, None]:
        """Yield each request's index and ending, as they come. Close the generator to end every worker."""
        # Triton reads some variables only at its import, so a worker serves one set of them.
        waiting = deque(sorted(enumerate(requests), key=lambda pair: sorted(pair[1].task.variables.items())))
        busy: dict[_Worker, tuple[int, float]] = {}
        idle: list[_Worker] = []
        retired: list[_Worker] = []
        try:
            with selectors.DefaultSelector() as selector:
                while waiting or busy:
                    while waiting and len(busy) < count:
                        index, request = waiting.popleft()
                        worker = self._free_worker(request.task.variables, idle, retired)
                        busy[worker] = index, time.monotonic() + request.timeout
                        selector.register(worker.answers, selectors.EVENT_READ, worker)
                        worker.send(request)
                    soonest = min(deadline for _, deadline in busy.values()) + _START_SECONDS
                    ready = {key.data for key, _ in selector.select(min(max(soonest - time.monotonic(), 0), 60))}
                    for worker, (index, deadline) in list(busy.items()):
                        if ending := _ending(worker, is_ready=worker in ready, deadline=deadline):
                            selector.unregister(worker.answers)
                            idle.append(worker) if ending.answer else worker.stop()
                            del busy[worker]
                            yield index, ending
        finally:
            for worker in busy:
                worker.stop()
            for worker in idle:
                worker.finish()
            for worker in (*idle, *retired):
                worker.stop(wait_seconds=_GRACE_SECONDS)

    def _free_worker(self, variables: Mapping[str, str], idle: list[_Worker], retired: list[_Worker]) -> _Worker:
        """Return a worker that has these variables, and retire the idle ones that have others."""
        while idle:
            if (worker := idle.pop()).variables == variables:
                return worker
            retired.append(worker)
            worker.finish()
        return _Worker(self._python, self._environment, variables)


def _ending(worker: _Worker, *, is_ready: bool, deadline: float) -> Ending | None:
    """Return how the worker's request has ended, or None if it goes on. A worker keeps the time limit itself."""
    try:
        if is_ready and (answer := worker.receive(Answer)):
            return Ending(answer, answer.timed_out)
    except EOFError:
        return Ending(None, time.monotonic() > deadline, worker.last_output())
    return Ending(None, timed_out=True) if time.monotonic() > deadline + _START_SECONDS else None
