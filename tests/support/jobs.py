"""Runs real programs under the tracer, each in its own folders, and reads what they left."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from unittest import mock

import psutil

import triton_trace_collector
from tests.support.programs import ROOT, triton_path
from tests.support.terminal import Cli
from triton_trace.base.settings import Settings
from triton_trace.sidecar import control
from triton_trace.spool import starter
from triton_trace_proto import folder
from triton_trace_proto.outbox import Outbox

# `make test-triton VERSION=3.6` sets this, for the tests that are marked `versions`.
DEFAULT_VERSION = os.environ.get("TEST_TRITON_VERSION")
_FOREIGN = ("TRITON_", "_TRITON_", "OTEL_", "TORCHELASTIC_", "SLURM_", "PYTEST_", "RANK", "TRACEPARENT", "PYTHONPATH")
# These need a process of their own: they start a job or a server, handle signals, or must see the real clock.
_SPAWNED_COMMANDS = {"run", "bisect", "demo", "doctor", "serve", "ui", "replay", "prune"}


class Job:
    """A scratch home for traced programs.

        job.run("import triton ...", TRITON_TRACE_JOB="train")    # a script's text, traced by the variable alone
        job.flush()
        with job.traces() as traces: ...
        job.json("ls")                                            # the CLI, with --json

    Variables given to the constructor hold for every program; a value of None unsets one. `close()` fails if the
    tracer swallowed an error or left a sidecar behind. Replay is slow, so programs run with TRITON_TRACE_PASSES=off
    unless `replay` is true. The fixtures set it for a test or module that is marked `replay`. On Triton 3.6,
    programs can import torch only if `hide_torch` is false.
    """

    def __init__(self, home, *, triton=DEFAULT_VERSION, replay=False, hide_torch=True, **variables):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.dir = self.home / "trace"
        self.cache = self.home / "cache"
        self.expects_faults = False
        self._scripts = 0
        self._started = []
        hiding = str(ROOT / "tests/support/without_torch") if hide_torch and triton == "3.6" else None
        self.variables = {
            "TRITON_TRACE_DIR": self.dir,
            "TRITON_TRACE_PASSES": None if replay else "off",
            "TRITON_TRACE_REPLAY_PROCESSES": "1",  # tests run side by side already
            "TRITON_CACHE_DIR": self.cache,
            "TORCHINDUCTOR_CACHE_DIR": self.home / "inductor",
            "TRITON_DEFAULT_FP_FUSION": "1",  # Triton 3.9 warns on stderr without it
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads spin at each import
            "PYTHONPATH": os.pathsep.join(filter(None, [triton_path(triton), hiding, str(ROOT)])),
            **variables,
        }

    def environment(self, *, traced=True, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
        merged = {**inherited, "TRITON_TRACE_ENABLE": "1" if traced else None, **self.variables, **variables}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def script(self, text, name=None):
        self._scripts += 1
        path = self.home / (name or f"script{self._scripts}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def start(self, program, *arguments, traced=True, **variables):
        """`program` is a script's text, a script's Path, or a list of arguments for Python."""
        if not isinstance(program, list):
            program = [self.script(program) if isinstance(program, str) else program]
        return self._start([*program, *arguments], self.environment(traced=traced, **variables), text=True)

    def run(self, program, *arguments, traced=True, check=True, **variables):
        return _finish(self.start(program, *arguments, traced=traced, **variables), check)

    def cli(self, *arguments, check=True, text=True, **variables):
        """Runs `triton-trace`. Most commands run in the test's own process, which saves most of their time."""
        if arguments[0] not in _SPAWNED_COMMANDS:
            return Cli(self)(*arguments, code=0 if check else None, text=text, **variables)
        environment = self.environment(traced=False, **variables)
        return _finish(self._start(["-m", "triton_trace_collector", *arguments], environment, text=text), check)

    def json(self, *arguments, **variables):
        return json.loads(self.cli(*arguments, "--json", **variables).stdout)

    def flush(self, **variables):
        """Finishes all pending work, replay included."""
        with mock.patch.dict(os.environ, self.environment(traced=False, **variables), clear=True):
            result = control.drain(Settings.from_environment())
        assert result.done, result

    @contextlib.contextmanager
    def traces(self):
        """The folder's traces, with all that was journaled so far."""
        assert control.catch_up(str(self.dir)) is None
        traces = triton_trace_collector.open(self.dir)
        try:
            yield traces
        finally:
            traces.transport.close()

    def compiles(self, **filters):
        with self.traces() as traces:
            return traces.compiles(**filters)

    def details(self, **filters):
        with self.traces() as traces:
            return [traces.show(compile.id) for compile in traces.compiles(**filters)]

    def outbox_spans(self):
        """The OTLP spans that wait in the folder's outboxes, each with its resource. Reading the folder takes them."""
        messages = [each for spool in folder.spools(str(self.dir)) for each in Outbox(spool.outbox).messages()]
        return [pair for message in messages if message.kind == "spans" for pair in spans_of(message.spans())]

    def files(self):
        """The content of each file in the folder, by path. A sidecar may rename or remove any of them meanwhile."""
        found = {}
        for parent, _, names in os.walk(self.dir):
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    found[path] = path.read_bytes()
        return found

    def faults(self):
        path = Path(folder.fault_log(str(self.dir)))
        return path.read_text() if path.exists() else ""

    def sidecars(self):
        """The sidecars of this job's folder, found by the lock that each holds."""
        held = {spool.lock_file for spool in folder.spools(str(self.dir))}
        parents = {}
        for pid in psutil.pids() if held else ():
            with contextlib.suppress(OSError, psutil.Error):
                holds_lock = os.readlink(f"/proc/{pid}/fd/{starter.LOCK_FD}") in held
                if holds_lock and "triton-trace-sidecar" in (process := psutil.Process(pid)).cmdline():
                    parents[process] = process.ppid()
        # A replay process looks like its sidecar between its fork and its exec.
        pids = {process.pid for process in parents}
        return [process for process, parent in parents.items() if parent not in pids]

    def stop_sidecars(self, *, kill=False):
        sidecars = self.sidecars()
        for sidecar in sidecars:
            with contextlib.suppress(psutil.NoSuchProcess):
                sidecar.kill() if kill else sidecar.terminate()
        pids = {sidecar.pid for sidecar in sidecars}
        wait_until(lambda: not pids & {sidecar.pid for sidecar in self.sidecars()}, "the sidecar to stop")

    def wait_for_sidecars(self):
        """Waits until the sidecars have left by themselves, after which nothing changes the folder."""
        wait_until(lambda: not any(each.sidecar_runs for each in control.status(str(self.dir))), "the sidecar to leave")

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.communicate()
        try:
            wait_until(self._is_at_rest, "the sidecar to leave")
        finally:
            self.stop_sidecars(kill=True)
        assert self.expects_faults or not self.faults(), self.faults()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _is_at_rest(self):
        spools = control.status(str(self.dir))
        # One that still has work is right to stay, so it is told to stop. An idle one must leave by itself.
        if any(each.sidecar_runs and (each.recipes or (each.url and each.messages)) for each in spools):
            self.stop_sidecars()
        return not any(each.sidecar_runs for each in spools)

    def _start(self, arguments, environment, *, text):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, *map(str, arguments)]
        self._started.append(subprocess.Popen(command, env=environment, cwd=self.home, text=text, **pipes))
        return self._started[-1]


def spans_of(request):
    groups = request.resource_spans
    return [(group.resource, span) for group in groups for scope in group.scope_spans for span in scope.spans]


def free_port():
    """A port for a server that starts later. A closed connection lingers on it for a minute, so Linux gives it to no
    other socket meanwhile, while a server that asks for it with SO_REUSEADDR still gets it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def wait_until(condition, what, seconds=120):
    """Returns the first true value of `condition()`. The limit is generous: it is no test of speed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


def _finish(process, check):
    stdout, stderr = process.communicate()
    assert not check or process.returncode == 0, f"exit code {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
