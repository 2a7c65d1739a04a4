"""Runs the user's command with passes left out, in caches of its own."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from triton_trace.base.settings import Settings
from triton_trace_collector.actions import delivery
from triton_trace_collector.actions.bisect.steps import Plan
from triton_trace_collector.actions.run.process import traced_environment
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.bisection import BisectRun, RunResult
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_proto import skipped_passes

_OUTPUT_BYTES = 2000
_SILENCE_TIMEOUT_SECONDS = 30
_VARIABLES = {
    "TRITON_CACHE_AUTOTUNING": "1",  # so that every run uses the configs that the first one chose
    # PyTorch keeps kernels in these caches too, under keys that know nothing of the passes.
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE": "0",
}
# The first names a cache that may be shared. Under the others, passes cannot be run one at a time.
_UNSET = ("TRITON_CACHE_MANAGER", "TRITON_REPRODUCER_PATH", "MLIR_ENABLE_TIMING")


@dataclass
class Runner:
    """Runs the command, and keeps the history of its runs. Only the first is recorded where `settings` say."""

    command: Sequence[str]
    settings: Settings
    scratch: Path
    target: str | None
    timeout: float | None
    on_run: Callable[[BisectRun], object]
    history: list[BisectRun] = field(default_factory=list)
    output: str = ""  # of the first run
    not_compiled: list[CompileDetail] = field(default_factory=list)  # of the latest run that had any

    def run_first(self) -> RunResult:
        """Run the command with all passes, and record the IR after each."""
        started = time.monotonic()
        # The command may choose a cache of its own, and a cache hit has no passes.
        code = self._run(self.settings._replace(passes="inline"), Plan("", {}), {"TRITON_ALWAYS_COMPILE": "1"})
        self.output = (self.scratch / "output").read_bytes()[-_OUTPUT_BYTES:].decode(errors="replace")
        return self._add_to_history("none", "passed" if code == 0 else "failed", code, started)

    def run(self, plan: Plan, left_out: str, first: Mapping[str, CompileDetail]) -> RunResult:
        """Run the command with passes left out. `first` holds the first run's compiles, by variant key."""
        started, job = time.monotonic(), f"run-{len(self.history)}"
        settings = self.settings._replace(dir=str(self.scratch / "traces"), endpoint=None, job=job, passes="off")
        code = self._run(settings, plan, {"OTEL_TRACES_EXPORTER": "none"})
        with open_traces(settings.dir, create=True) as traces:
            failed = (traces.show(row.id) for row in traces.compiles(job=job) if row.status != "ok")
            broken = [each for each in failed if _fails_because_of_plan(each, first)]
        self.not_compiled = broken or self.not_compiled
        return self._add_to_history(
            left_out, "not_compiled" if broken else "passed" if code == 0 else "failed", code, started
        )

    def _add_to_history(self, left_out: str, result: RunResult, code: int | None, started: float) -> RunResult:
        self.history.append(
            BisectRun(left_out=left_out, result=result, exit_code=code, seconds=time.monotonic() - started)
        )
        self.on_run(self.history[-1])
        return result

    def _run(self, settings: Settings, plan: Plan, variables: Mapping[str, str]) -> int | None:
        """Run the command and deliver its records. Return its exit code, or None if it ran out of time."""
        environment = {
            **{name: value for name, value in traced_environment(settings, self.target).items() if name not in _UNSET},
            **_VARIABLES,
            **variables,
            **skipped_passes.write_plan(str(self.scratch / "plan.json"), *plan),
            "TRITON_CACHE_DIR": str(self.scratch / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.scratch / "inductor"),
        }
        with open(self.scratch / "output", "wb") as output:
            try:
                process = subprocess.Popen(
                    self.command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise TraceError(f"cannot run {self.command[0]!r}: {getattr(error, 'strerror', error)}") from None
        try:
            code = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if settings.endpoint:
            delivered = delivery.finish(settings, replay=False, silence_timeout=_SILENCE_TIMEOUT_SECONDS)
            if not delivered.done:
                raise TraceError(f"the first run's records did not arrive: {delivery.unfinished(delivered)}")
        return code


def _fails_because_of_plan(compile: CompileDetail, first: Mapping[str, CompileDetail]) -> bool:
    """Return whether a compile that did not succeed left out passes, and did not fail like that in the first run."""
    if skipped_passes.VARIABLE not in compile.inputs.environment or compile.stage == "source":
        return False
    before = first.get(compile.variant_key or "")
    if before is None:
        return not compile.rejected
    return (before.status, before.stage) != (compile.status, compile.stage)
