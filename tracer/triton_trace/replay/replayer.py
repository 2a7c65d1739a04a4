"""Replays one recipe or trial at a time, in a process that it keeps between them."""

import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import msgspec

from triton_trace.base import guard
from triton_trace.replay import recipes
from triton_trace.replay.child import inputs, protocol
from triton_trace.replay.child.protocol import Build, Exited, LimitExceeded, ReplayEnded, Unplayable
from triton_trace.replay.process import Installation, ProcessEndedError, ReplayProcess
from triton_trace.replay.report import Finished, Report
from triton_trace.replay.task import Origin, Task
from triton_trace.replay.trial_report import trial_result
from triton_trace_proto.backends import BACKENDS, HIP
from triton_trace_proto.folder import make_private
from triton_trace_proto.ir import portable
from triton_trace_proto.recipe import Recipe
from triton_trace_proto.trials.changes import NotApplicableError
from triton_trace_proto.trials.records import TrialResult, Until

_CRASH_SIGNALS = {signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP}
_OWN_TOOLS = ("TRITON_LIBDEVICE_PATH", *(name for tools in inputs.TOOLS.values() for name in tools))
# For the process itself, which watches its replays more closely. An import from a network file system can be slow.
_PROCESS_STILL_SECONDS = 120
_TRIAL_CPU_SECONDS = 30


@dataclass(frozen=True)
class Limits:
    """Bounds the time and memory that one replay may use."""

    cpu_seconds: float = 300  # or four times what the job's compile took, if that is more
    still_seconds: float = 20  # without using the CPU or waiting for it
    memory_bytes: int = 8 << 30
    starved_seconds: float = 120  # then its lease is left to end, and a host with CPU to spare can take the recipe


@dataclass
class _Run:
    """Holds the state of the replay in progress."""

    task: Task
    recipe: Recipe
    source: bytes
    cubin: bytes
    limits: Limits
    origins_tried: int = 0
    report: Report | None = None  # once the request is sent
    reply: protocol.Message | None = None
    has_unread_events: bool = False

    @property
    def origin(self) -> Origin | None:
        """The job whose installation is being tried. None after the last: the recipe then counts as foreign."""
        return next(iter(self.task.origins[self.origins_tried :]), None)


class Replayer:
    def __init__(self, scratch: Path) -> None:
        self.hurry = False  # Someone waits: run at normal priority.
        self._scratch = scratch.absolute()
        self._folder = self._scratch / os.urandom(4).hex()  # The replay of a killed sidecar may still be writing.
        self._process: ReplayProcess | None = None
        self._run: _Run | None = None
        # The build that an installation had in place of the wanted one. Kept per job, since it may be reinstalled.
        self._wrong_builds: dict[tuple[Installation, Build, str], Build | str] = {}
        self._installation_files: set[Path] = set()  # that the installation had when its process started

    def start(self, task: Task, recipe: Recipe, source: bytes, cubin: bytes, limits: Limits) -> None:
        self._run = _Run(task, recipe, source, cubin, limits)
        if self._process is not None and self._process.idle and self.hurry:
            self.stop_process()

    def poll(self) -> Finished | TrialResult | Unplayable | None:
        """Advance the replay without blocking. Return its result, or None while it runs."""
        run = self._run
        assert run is not None
        if self.hurry and self.is_starved():
            # An unprivileged process cannot leave idle priority, so it starts afresh.
            self.stop_process()
            run.report, run.reply = None, None
        try:
            ended = self._send_when_ready(run) if run.report is None else self._watch(run, run.report)
        except ProcessEndedError:
            self.stop_process()
            if run.report is not None:
                run.reply = Exited(-signal.SIGKILL)
                return None
            ended = self._give_up(run, "the replay process could not start", may_retry=True)
        except NotApplicableError as error:
            ended = self._result(run, self._empty_report(run), ReplayEnded("failed", str(error)))
        except OSError:
            raise
        except Exception as error:  # Otherwise this recipe would crash every later sidecar too.
            guard.report_internal_error("replay.replayer", error)
            self.stop_process()
            shutil.rmtree(self._folder, ignore_errors=True)
            ended = self._give_up(run, f"triton-trace failed on it: {error!a}", may_retry=False)
        if ended is not None and not all(map(os.path.exists, self._installation_files)):
            # The installation was deleted under the replay, so this ending says nothing about the recipe.
            self.stop_process()
            self._installation_files, run.report, run.reply = set(), None, None
            return None
        if ended is not None:
            self._run = None
            shutil.rmtree(self._folder, ignore_errors=True)
        return ended

    def is_starved(self) -> bool:
        return self._process is not None and self._process.idle and self._process.starved()

    def memory_bytes(self) -> int:
        return 0 if self._process is None else self._process.memory_bytes()

    def awaited_descriptor(self) -> int | None:
        """Return a descriptor that becomes readable when `poll` has work to do, or None if it has work now."""
        run = self._run
        if self._process is None or run is None or run.reply or run.has_unread_events:
            return None
        return self._process.fileno()

    def own_build(self) -> Build | str:
        """Return the build of this environment's Triton, or why there is none. Blocks until Triton is imported."""
        installation = Installation.of(None)
        try:
            while (build := self._build_of(installation)) is None:
                assert self._process is not None
                self._process.wait(0.5)
        except ProcessEndedError:
            self.stop_process()
            return "the replay process could not start"
        return build

    def stop_process(self) -> None:
        """End the replay process to free its memory, a few hundred megabytes. The next replay starts a new one."""
        if self._process is not None:
            self._process.close()
            self._process = None

    def close(self) -> None:
        self.stop_process()
        self._run = None
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _build_of(self, installation: Installation) -> Build | str | None:
        """Start a process for the installation. Return its Triton's build, or why it has none, or None until ready."""
        if self._process is not None and self._process.installation != installation:
            self.stop_process()
        if self._process is None:
            self._installation_files = installation.files()
            try:
                self._process = ReplayProcess(installation, self._scratch, idle=not self.hurry)
            except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
                return f"{installation.python} cannot be run: {error.strerror}"
        if self._process.build is None:
            if (reply := self._process.receive()) is None:
                if self._process.still_seconds() > _PROCESS_STILL_SECONDS:
                    raise ProcessEndedError
                return None
            if isinstance(reply, protocol.ImportFailed):
                self.stop_process()
                return f"Triton cannot be imported ({reply.error})"
            assert isinstance(reply, Build)
            self._process.build = reply
        return self._process.build

    def _send_when_ready(self, run: _Run) -> Unplayable | None:
        """Find an installation with the recipe's build of Triton, and send it the request once it is ready."""
        wanted = Build(run.recipe.triton_version, run.recipe.triton_build)
        installation = Installation.of(run.origin)
        attempt = (installation, wanted, run.origin.owner if run.origin else "")
        if (build := self._wrong_builds.get(attempt)) is None:
            if (build := self._build_of(installation)) is None:
                return None
            if isinstance(build, Build) and build.digest == wanted.digest:
                self._send_request(run)
                return None
            if self._process is not None and self._process.used:
                self.stop_process()  # Triton may have been upgraded since the process imported it.
                return None
            self._wrong_builds[attempt] = build
        if run.origin is not None:
            run.origins_tried += 1  # The job's installation is gone or has changed. Another job's or ours may fit.
        else:
            return Unplayable(wanted.describe_mismatch(build))
        return None

    def _send_request(self, run: _Run) -> None:
        assert self._process is not None
        task, origin, files = run.task, run.origin, None
        recipe, source = task.trial.derive(run.recipe, run.source) if task.trial else (run.recipe, run.source)
        if origin is not None:
            files = origin.tools | {inputs.LIBRARY + name: path for name, path in origin.libraries.items()}
        placeholders = portable.placeholders(len(task.paths))
        # With the job's paths the compiler quotes the user's lines. A foreign recipe must not have files read.
        paths = task.paths if origin is not None or recipes.depends_on_folders(run.recipe) else placeholders
        shutil.rmtree(self._folder, ignore_errors=True)
        make_private(str(self._folder))
        (self._folder / protocol.SOURCE).write_bytes(portable.relocate(source, placeholders, paths))
        if code := portable.machine_code(run.cubin):
            (self._folder / protocol.JOB_CUBIN).write_bytes(run.cubin)
            (self._folder / protocol.JOB_MACHINE_CODE).write_bytes(code)
        run.report = Report(self._folder, task, recipe, paths)
        request = protocol.Request(
            folder=str(self._folder),
            recipe=msgspec.to_builtins(recipe),
            files=files,
            tools={name: os.path.abspath(os.environ[name]) for name in _OWN_TOOLS if os.environ.get(name)},
            idle=not self.hurry,
            cpu_seconds=_cpu_limit(run),
            still_seconds=run.limits.still_seconds,
            memory_bytes=run.limits.memory_bytes,
            last_step=_last_step(recipe, task.trial.until) if task.trial else None,
            ttir_edits=[(each.edit, each.site) for each in task.trial.ttir_edits] if task.trial else (),
        )
        self._process.send(request)
        self._process.idle = self._process.idle or not self.hurry

    def _watch(self, run: _Run, report: Report) -> Finished | TrialResult | Unplayable | None:
        """Read the replay's new events, and return its result once the process has replied."""
        if run.reply is None:
            assert self._process is not None
            run.reply = self._process.receive()
            if isinstance(run.reply, LimitExceeded):
                self.stop_process()
            elif not run.reply and self._process.still_seconds() > _PROCESS_STILL_SECONDS + run.limits.still_seconds:
                raise ProcessEndedError
        run.has_unread_events = not report.read_events()
        if run.has_unread_events or run.reply is None:
            return None
        ending = report.ending or _explain_early_end(run, report)
        return ending if isinstance(ending, Unplayable) else self._result(run, report, ending)

    def _give_up(self, run: _Run, message: str, *, may_retry: bool) -> Finished | TrialResult:
        return self._result(run, self._empty_report(run), ReplayEnded("gave_up", message, may_retry=may_retry))

    def _empty_report(self, run: _Run) -> Report:
        return Report(self._folder, run.task, run.recipe, ())

    def _result(self, run: _Run, report: Report, ending: ReplayEnded) -> Finished | TrialResult:
        cpu_seconds = run.reply.cpu_seconds if isinstance(run.reply, Exited) else 0
        if run.reply == LimitExceeded("time"):
            cpu_seconds = _cpu_limit(run)
        if run.task.trial is None:
            return report.finish(ending, cpu_seconds)
        return trial_result(report, run.task.trial, ending, cpu_seconds)


def _last_step(recipe: Recipe, until: Until) -> str:
    """Return the earliest step of a compile that gives what a trial asks for."""
    backend = BACKENDS[recipe.backend]
    if until is Until.SHARED_MEMORY:
        # Passes for clusters and for instrumentation can take more shared memory after the allocation.
        is_plain = recipe.options.get("num_ctas", 1) == 1 and not recipe.options.get("instrumentation_mode")
        return protocol.ALLOCATION if is_plain else "llir"
    return backend.binary if until is Until.REGISTERS and backend is not HIP else backend.assembly


def _explain_early_end(run: _Run, report: Report) -> ReplayEnded:
    """Work out the outcome of a replay that ended without reporting one: it hit a limit, crashed or was killed."""
    if isinstance(run.reply, LimitExceeded):
        why = {
            "time": f"it had used {_cpu_limit(run):.0f} s of CPU time",
            "memory": f"it needed more than {run.limits.memory_bytes >> 20} MiB of memory",
            "hang": f"it had hung for {run.limits.still_seconds:.0f} s",
        }[run.reply.limit]
        return ReplayEnded("gave_up", f"replay was stopped when {why}", may_retry=run.reply.limit != "time")
    assert isinstance(run.reply, Exited)
    code = run.reply.code
    name = next((each.name for each in signal.Signals if each == -code), f"exit {code}")
    # LLVM ends some fatal errors with exit(1). Any other signal came from outside.
    if report.stage is not None and (code > 0 or -code in _CRASH_SIGNALS):
        return ReplayEnded("crashed", f"the compiler ended the process ({name})", name)
    return ReplayEnded("gave_up", f"the replay process ended early ({name})", may_retry=True)


def _cpu_limit(run: _Run) -> float:
    start, end = run.task.window
    if run.task.trial is not None:  # A change can make a compile far slower, and a job may be waiting for it.
        return min(max(_TRIAL_CPU_SECONDS, 4 * (end - start) / 1e9), run.limits.cpu_seconds)
    return max(run.limits.cpu_seconds, min(4 * (end - start) / 1e9, 12 * run.limits.cpu_seconds))
