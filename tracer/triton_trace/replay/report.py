"""Reads what a replay reports while it runs, and makes its result."""

import json
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from triton_trace.replay import diagnostics, operations
from triton_trace.replay.child import events
from triton_trace.replay.passes import PassList
from triton_trace.replay.task import Task
from triton_trace_proto import attachments, portable
from triton_trace_proto.recipe import ReplayError, ReplayResult, StageResult
from triton_trace_proto.v1.attachments_pb2 import Attachment

_SLICE_SECONDS = 0.05
_MAX_LOG_BYTES = 4 << 20
Outcome = Literal["ok", "failed", "crashed", "gave_up"]


class Report:
    """`paths` is the path table that the replay was given. The result has the task's in its place."""

    def __init__(self, folder: Path, task: Task, paths: Sequence[str]) -> None:
        self.ending: dict[str, Any] | None = None  # the event that ended the compile
        self._folder, self._task, self._paths = folder, task, paths
        self._offset = 0
        self._passes = PassList()
        self._stages: list[StageResult] = []
        self._stage: str | None = None
        self._pass: dict[str, Any] | None = None  # the pass that has started and not succeeded
        self._log_start = 0  # where the messages of the current step begin
        self._assembler_log = ""

    def read(self) -> bool:
        """Takes in new events for a short while. True when none is left."""
        deadline = time.monotonic() + _SLICE_SECONDS
        try:
            file = (self._folder / events.EVENTS).open("rb")
        except FileNotFoundError:
            return True
        with file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if self.ending is None:
                    self._take(json.loads(line))
                if time.monotonic() > deadline:
                    return False
        return True

    def _take(self, event: dict[str, Any]) -> None:
        kind, stage = event["event"], self._stage or ""
        if kind == "stage":
            self._stage, self._log_start = event["name"], event["log_size"]
        elif kind == "pipeline":
            if event["text"]:
                self._passes.start_from(self._take_text(event["text"]))
        elif kind == "pass":
            self._pass, self._log_start = event, event["log_size"]
        elif kind == "pass_ended" and self._pass is not None:
            if event["failed"]:
                self._pass["duration_ns"] = event["duration_ns"]
            else:
                text = self._take_text(event["text"]) if event["text"] else None
                self._passes.add(stage, self._pass["name"], self._pass["options"], event["duration_ns"], text)
                self._pass, self._log_start = None, event["log_size"]
        elif kind == "assembler":
            self._assembler_log += event["message"].replace(f"{self._folder}/", "")
        elif kind in ("stage_ended", "failed"):
            self._stages.append(StageResult(name=stage, duration_ms=round(event["duration_ns"] / 1e6, 3)))
        if kind in ("done", "failed", "unplayable", "unreadable", "broken"):
            self.ending = event

    def _take_text(self, name: str) -> bytes:
        path = self._folder / name
        text = portable.relocate(path.read_bytes(), self._paths, self._task.paths)
        path.unlink()
        return text

    @property
    def compiling(self) -> bool:
        return self._stage is not None

    def result(self, outcome: Outcome, kind: str = "", message: str = "") -> tuple[ReplayResult, list[Attachment]]:
        """`kind` and `message` describe the error of any outcome but ok."""
        ptx, amdgcn = self._output("ptx"), self._output("amdgcn")
        code = ("ptx", ptx) if ptx is not None else ("amdgcn", amdgcn) if amdgcn is not None else None
        if amdgcn is None:
            resources = diagnostics.ptxas_resources(self._assembler_log)
        else:
            resources = diagnostics.amdgcn_resources(amdgcn.decode(errors="replace"))
        earlier = self._log(0, None if outcome == "ok" else self._log_start)
        error = None if outcome == "ok" else self._error(outcome, kind, message, ptx)
        extras = operations.extras(self._folder) if outcome == "ok" else {}
        if log := self._log(0, None) + self._assembler_log:
            extras["log"] = log.encode(errors="replace")
        made = {role: attachments.whole(content) for role, content in extras.items()}
        pack = self._passes.pack()
        result = ReplayResult(
            outcome=outcome,
            compile_id=self._task.compile_id,
            paths=self._task.paths,
            input_ir=self._passes.input_ir,
            passes=self._passes.passes,
            stages=self._stages,
            pack=pack.digest if pack else None,
            code_fingerprint=portable.fingerprint(*code) if code else None,
            error=error,
            **resources.figures(),
            warnings=diagnostics.warnings(earlier, resources.warnings),
            extras={role: attachment.digest for role, attachment in made.items()},
        )
        return result, [*([pack] if pack else []), *made.values()]

    def _error(self, outcome: Outcome, kind: str, message: str, ptx: bytes | None) -> ReplayError:
        text = diagnostics.failure_text(self._log(self._log_start, None) + self._assembler_log)
        place = diagnostics.failure_place(text, None if ptx is None else self._moved(ptx))
        if self._pass is not None:
            duration_ns = self._pass.get("duration_ns", 0)
            self._passes.add_failed(self._stage or "", self._pass["name"], self._pass["options"], duration_ns)
        if outcome == "crashed":
            message = diagnostics.last_words(text) or message
        return ReplayError(
            type=kind,
            message=diagnostics.failure_text(message),
            stage=self._stage,
            pass_name=self._pass["name"] if self._pass else None,
            diagnostics=text,
            file=place.file if place else None,
            line=place.line if place else None,
        )

    def _output(self, stage: str) -> bytes | None:
        path = self._folder / stage
        return path.read_bytes() if any(done.name == stage for done in self._stages) and path.exists() else None

    def _log(self, start: int, end: int | None) -> str:
        try:
            with (self._folder / events.LOG).open("rb") as file:
                file.seek(start)
                return self._moved(file.read(_MAX_LOG_BYTES if end is None else min(end - start, _MAX_LOG_BYTES)))
        except FileNotFoundError:
            return ""

    def _moved(self, text: bytes) -> str:
        return portable.relocate_message(text.decode(errors="replace"), self._paths, self._task.paths)


def signal_name(exit_code: int) -> str:
    try:
        return signal.Signals(-exit_code).name
    except ValueError:
        return f"exit {exit_code}"
