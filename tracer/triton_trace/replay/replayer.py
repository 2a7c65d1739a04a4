"""Replays one recipe at a time, in a process that it keeps between them."""

import os
import shutil
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from triton_trace.base import guard
from triton_trace.replay import recipes
from triton_trace.replay.child import events, inputs
from triton_trace.replay.process import Build, Installation, ProcessEndedError, ReplayProcess
from triton_trace.replay.report import Report, signal_name
from triton_trace.replay.task import Origin, Task
from triton_trace_proto.folder import make_private
from triton_trace_proto.ir import portable
from triton_trace_proto.recipe import Recipe, ReplayResult
from triton_trace_proto.v1.attachments_pb2 import Attachment

_CRASH_SIGNALS = {signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP}
_OWN_TOOLS = ("TRITON_LIBDEVICE_PATH", *(name for tools in inputs.TOOLS.values() for name in tools))
# For the process itself, which watches its replays more closely. An import from a network file system can be slow.
_PROCESS_STILL_SECONDS = 120


@dataclass(frozen=True)
class Limits:
    cpu_seconds: float = 300  # or four times what the job's compile took, if that is more
    still_seconds: float = 20  # without using the CPU or waiting for it
    memory_bytes: int = 8 << 30
    starved_seconds: float = 120  # then its lease is left to end, and a host with CPU to spare can take the recipe


@dataclass(frozen=True)
class Finished:
    result: ReplayResult
    attachments: list[Attachment]
    may_retry: bool = False  # It gave up for a reason that may pass.


@dataclass(frozen=True)
class Unplayable:
    """The recipe is left for another machine, or for the job's own sidecar."""

    reason: str  # continues "the recipe ..."


@dataclass
class _Run:
    task: Task
    recipe: Recipe
    source: bytes
    cubin: bytes
    limits: Limits
    origins_tried: int = 0
    report: Report | None = None  # once the request is sent
    reply: dict[str, Any] = field(default_factory=dict)
    is_behind: bool = False  # events wait to be read

    @property
    def origin(self) -> Origin | None:
        """The job whose installation is being tried. After the last, the recipe is replayed as a foreign one."""
        return next(iter(self.task.origins[self.origins_tried :]), None)


class Replayer:
    def __init__(self, scratch: Path) -> None:
        self.hurry = False  # Someone waits: run at normal priority.
        self._scratch = scratch.absolute()
        self._folder = self._scratch / os.urandom(4).hex()  # The replay of a killed sidecar may still be writing.
        self._process: ReplayProcess | None = None
        self._run: _Run | None = None
        # What was there instead. Each job gets a new look, since its installation may have been made anew.
        self._misfits: dict[tuple[Installation, Build, str], Build | str] = {}
        self._files: set[Path] = set()  # that the installation had when its process started

    def start(self, task: Task, recipe: Recipe, source: bytes, cubin: bytes, limits: Limits) -> None:
        self._run = _Run(task, recipe, source, cubin, limits)
        if self._process is not None and self._process.idle and self.hurry:
            self.rest()

    def poll(self) -> Finished | Unplayable | None:
        """Moves the replay on without blocking, and returns how it ended once it has."""
        run = self._run
        assert run is not None
        if self.hurry and self.is_starved():
            # An unprivileged process cannot leave idle priority, so it starts afresh.
            self.rest()
            run.report, run.reply = None, {}
        try:
            ended = self._prepare(run) if run.report is None else self._watch(run, run.report)
        except ProcessEndedError:
            self.rest()
            if run.report is not None:
                run.reply = {"exit": -signal.SIGKILL}
                return None
            ended = self._give_up(Report(self._folder, run.task, ()), "the replay process could not start")
        except OSError:
            raise
        except Exception as error:  # Or every later sidecar would die of this recipe too.
            guard.fault("replay.replayer", error)
            self.rest()
            shutil.rmtree(self._folder, ignore_errors=True)
            message = f"triton-trace failed on it: {error!a}"
            ended = self._give_up(Report(self._folder, run.task, ()), message, may_retry=False)
        if ended is not None and not all(map(os.path.exists, self._files)):
            # The installation was deleted under the replay, so this ending says nothing about the recipe.
            self.rest()
            self._files, run.report, run.reply = set(), None, {}
            return None
        if ended is not None:
            self._run = None
            shutil.rmtree(self._folder, ignore_errors=True)
        return ended

    def is_starved(self) -> bool:
        return self._process is not None and self._process.idle and self._process.starved()

    def wait(self, seconds: float) -> bool:
        """Sleeps, but no longer than until `poll` has something to do, and says whether it has."""
        run = self._run
        return self._process is None or run is None or bool(run.reply) or self._process.wait(seconds) or run.is_behind

    def own_build(self) -> Build | str:
        """The Triton that replays foreign recipes, or why there is none. This waits for its import."""
        installation = Installation.of(None)
        try:
            while (build := self._build_of(installation)) is None:
                assert self._process is not None
                self._process.wait(0.5)
        except ProcessEndedError:
            self.rest()
            return "the replay process could not start"
        return build

    def rest(self) -> None:
        """Ends the process, which holds a few hundred megabytes."""
        if self._process is not None:
            self._process.close()
            self._process = None

    def close(self) -> None:
        self.rest()
        self._run = None
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _build_of(self, installation: Installation) -> Build | str | None:
        """Starts a process for the installation. None until it is ready."""
        if self._process is not None and self._process.installation != installation:
            self.rest()
        if self._process is None:
            self._files = installation.files()
            try:
                self._process = ReplayProcess(installation, self._scratch, idle=not self.hurry)
            except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
                return f"{installation.python} cannot be run: {error.strerror}"
        if self._process.build is None:
            if (reply := self._process.receive()) is None:
                if self._process.still_seconds() > _PROCESS_STILL_SECONDS:
                    raise ProcessEndedError
                return None
            if "error" in reply:
                self.rest()
                return f"Triton cannot be imported ({reply['error']})"
            self._process.build = Build(reply["version"], reply["build"])
        return self._process.build

    def _prepare(self, run: _Run) -> Unplayable | None:
        wanted = Build(run.recipe.triton_version, run.recipe.triton_build)
        installation = Installation.of(run.origin)
        attempt = (installation, wanted, run.origin.owner if run.origin else "")
        if (build := self._misfits.get(attempt)) is None:
            if (build := self._build_of(installation)) is None:
                return None
            if isinstance(build, Build) and build.digest == wanted.digest:
                self._send(run)
                return None
            if self._process is not None and self._process.used:
                self.rest()  # Triton may have been upgraded since the process imported it.
                return None
            self._misfits[attempt] = build
        if run.origin is not None:
            run.origins_tried += 1  # The job's installation is gone or has changed. Another job's or ours may fit.
        else:
            return Unplayable(wanted.needed_instead_of(build))
        return None

    def _send(self, run: _Run) -> None:
        assert self._process is not None
        task, origin, files = run.task, run.origin, None
        if origin is not None:
            files = origin.tools | {inputs.LIBRARY + name: path for name, path in origin.libraries.items()}
        placeholders = portable.placeholders(len(task.paths))
        # With the job's paths the compiler quotes the user's lines. A foreign recipe must not have files read.
        paths = task.paths if origin is not None or recipes.depends_on_folders(run.recipe) else placeholders
        shutil.rmtree(self._folder, ignore_errors=True)
        make_private(str(self._folder))
        (self._folder / events.SOURCE).write_bytes(portable.relocate(run.source, placeholders, paths))
        if code := portable.machine_code(run.cubin):
            (self._folder / events.JOBS_CUBIN).write_bytes(run.cubin)
            (self._folder / events.JOBS_CODE).write_bytes(code)
        run.report = Report(self._folder, task, paths)
        self._process.send(
            {
                "folder": str(self._folder),
                "recipe": msgspec.to_builtins(run.recipe),
                "files": files,
                "tools": {name: os.path.abspath(os.environ[name]) for name in _OWN_TOOLS if os.environ.get(name)},
                "idle": not self.hurry,
                "cpu_seconds": _cpu_limit(run),
                "still_seconds": run.limits.still_seconds,
                "memory_bytes": run.limits.memory_bytes,
            }
        )
        self._process.idle = self._process.idle or not self.hurry

    def _watch(self, run: _Run, report: Report) -> Finished | Unplayable | None:
        if not run.reply:
            assert self._process is not None
            run.reply = self._process.receive() or {}
            if "stopped" in run.reply:
                self.rest()
            elif not run.reply and self._process.still_seconds() > _PROCESS_STILL_SECONDS + run.limits.still_seconds:
                raise ProcessEndedError
        run.is_behind = not report.read()
        if run.is_behind or not run.reply:
            return None
        ending = report.ending or {"event": None}
        if ending["event"] == "done":
            return Finished(*report.result("ok"))
        if ending["event"] == "failed":
            return Finished(*report.result("failed", ending["type"], ending["message"]))
        if ending["event"] == "unplayable":
            return Unplayable(ending["message"])
        if ending["event"] is not None:
            return self._give_up(report, ending["message"], may_retry=ending["event"] == "broken")
        if stopped := run.reply.get("stopped"):
            why = {
                "time": f"it had used {_cpu_limit(run):.0f} s of CPU time",
                "memory": f"it needed more than {run.limits.memory_bytes >> 20} MiB of memory",
                "hang": f"it had hung for {run.limits.still_seconds:.0f} s",
            }[stopped]
            return self._give_up(report, f"replay was stopped when {why}", may_retry=stopped != "time")
        code, name = run.reply["exit"], signal_name(run.reply["exit"])
        # LLVM ends some fatal errors with exit(1). Any other signal came from outside.
        if report.compiling and (code > 0 or -code in _CRASH_SIGNALS):
            return Finished(*report.result("crashed", name, f"the compiler ended the process ({name})"))
        return self._give_up(report, f"the replay process ended early ({name})")

    @staticmethod
    def _give_up(report: Report, message: str, *, may_retry: bool = True) -> Finished:
        return Finished(*report.result("gave_up", "ReplayStopped", message), may_retry)


def _cpu_limit(run: _Run) -> float:
    start, end = run.task.window
    return max(run.limits.cpu_seconds, min(4 * (end - start) / 1e9, 12 * run.limits.cpu_seconds))
