"""Reads the events of a replay while it runs, and builds its result."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from triton_trace.replay import diagnostics, operations, proposals
from triton_trace.replay.child import protocol
from triton_trace.replay.passes import PassList
from triton_trace.replay.task import Task
from triton_trace_proto import attachments
from triton_trace_proto.backends import ASSEMBLY_STAGES, CUDA, HIP
from triton_trace_proto.code import figures
from triton_trace_proto.code.reader import read_figures
from triton_trace_proto.ir import locations, portable
from triton_trace_proto.recipe import Recipe, ReplayError, ReplayResult, StageResult
from triton_trace_proto.resources import Resources
from triton_trace_proto.trials.records import encode_trials
from triton_trace_proto.v1.attachments_pb2 import Attachment

_SLICE_SECONDS = 0.05
_MAX_LOG_BYTES = 4 << 20
_FILE_DIRECTIVE = re.compile(r'(?<=\.file)(\s+\d+\s+")(/@\d+)(?=[/"])')


class Finished(NamedTuple):
    result: ReplayResult
    attachments: list[Attachment]


class Report:
    """Builds one replay's result from its events, replacing the path table `paths` with the task's own."""

    def __init__(self, folder: Path, task: Task, recipe: Recipe, paths: Sequence[str]) -> None:
        self.ending: protocol.ReplayEnded | protocol.Unplayable | None = None
        self.stage: str | None = None  # the latest to have started
        self.task = task
        self._folder, self._recipe, self._paths = folder, recipe, paths
        self._offset = 0
        self._passes = PassList()
        self._stages: list[StageResult] = []
        self._open_pass: protocol.PassStarted | None = None  # it has started and not succeeded
        self._failed_pass_ns = 0
        self._log_start = 0  # where the messages of the current step begin
        self._assembler_log = ""
        self._shared_bytes: int | None = None

    def read_events(self) -> bool:
        """Read new events for a short while. Return True if none is left."""
        deadline = time.monotonic() + _SLICE_SECONDS
        try:
            file = (self._folder / protocol.EVENTS).open("rb")
        except FileNotFoundError:
            return True
        with file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n") or self.ending is not None:
                    break
                self._offset += len(line)
                log_size, _, event = line.partition(b" ")
                self._apply(protocol.decode(event), int(log_size))
                if time.monotonic() > deadline:
                    return False
        return True

    def _apply(self, event: protocol.Message, log_size: int) -> None:
        match event:
            case protocol.StageStarted(name):
                self.stage, self._log_start = name, log_size
            case protocol.PipelineStarted(str(ir_file)):
                self._passes.start_from(self._read_and_delete(ir_file))
            case protocol.PassStarted():
                self._open_pass, self._log_start = event, log_size
            case protocol.PassEnded(duration_ns, failed=True):
                self._failed_pass_ns = duration_ns
            case protocol.PassEnded() if self._open_pass is not None:
                text = self._read_and_delete(event.ir_file) if event.ir_file else None
                self._passes.add(self.stage or "", *self._open_pass, event.duration_ns, text)
                self._open_pass, self._log_start = None, log_size
            case protocol.AssemblerRan(log):
                self._assembler_log += log.replace(f"{self._folder}/", "")
            case protocol.SharedMemoryAllocated(size_bytes):
                self._shared_bytes = size_bytes
            case protocol.StageEnded(duration_ns):
                self._stages.append(StageResult(name=self.stage or "", duration_ms=round(duration_ns / 1e6, 3)))
            case protocol.ReplayEnded() | protocol.Unplayable():
                self.ending = event

    def _read_and_delete(self, name: str) -> bytes:
        path = self._folder / name
        text = portable.relocate(path.read_bytes(), self._paths, self.task.paths)
        path.unlink()
        return text

    def resources(self) -> Resources:
        """Return the registers, spills and shared memory, as far as the stages that ran show them."""
        if (amdgcn := self._stage_output(HIP.assembly)) is None:
            found = diagnostics.ptxas_resources(self._assembler_log)
        else:
            found = diagnostics.amdgcn_resources(amdgcn.decode(errors="replace"))
        return msgspec.structs.replace(found, shared_bytes=self._shared_bytes)

    def texts(self) -> dict[str, str]:
        """Return the source and the outputs that figures are read from, by stage, with the task's folders."""
        found = {self._recipe.source_stage: (self._folder / protocol.SOURCE).read_bytes()}
        found |= {stage: text for stage in ("ttir", "ttgir") if (text := self._stage_output(stage))}
        texts = {
            stage: portable.relocate(text, self._paths, self.task.paths).decode(errors="replace")
            for stage, text in found.items()
        }
        for stage in ASSEMBLY_STAGES:
            if assembly := self._stage_output(stage):
                texts[stage] = _with_folders(assembly.decode(errors="replace"), self._paths, self.task.paths)
        return texts

    def finish(self, ending: protocol.ReplayEnded, cpu_seconds: float = 0) -> Finished:
        """Build the result and its attachments from all that the replay has reported."""
        outcome, ptx, amdgcn = ending.outcome, self._stage_output(CUDA.assembly), self._stage_output(HIP.assembly)
        if amdgcn is None:
            fingerprint = None if ptx is None else portable.fingerprint(CUDA.assembly, ptx)
        else:
            fingerprint = portable.fingerprint(HIP.assembly, amdgcn)
        resources = self.resources()
        earlier = self._read_log(0, None if outcome == "ok" else self._log_start)
        error = None if outcome == "ok" else self._error(ending, ptx)
        extras = operations.extras(self._folder) if outcome == "ok" else {}
        proposed = ""
        if outcome == "ok":
            texts = self.texts()
            code, source = read_figures(texts), texts[self._recipe.source_stage]
            placeholders = portable.placeholders(len(self.task.paths))
            extras[figures.ROLE] = msgspec.json.encode(code.relocated(self.task.paths, placeholders))
            replayed = proposals.Replayed(self._recipe, source, texts.get("ttir"), texts.get("ttgir"), code, resources)
            proposed = encode_trials(proposals.propose(replayed))
        if log := self._read_log(0, None) + self._assembler_log:
            extras["log"] = log.encode(errors="replace")
        made = {role: attachments.whole(content) for role, content in extras.items()}
        pack = self._passes.pack()
        result = ReplayResult(
            outcome=outcome,
            compile_id=self.task.compile_id,
            paths=self.task.paths,
            input_ir=self._passes.input_ir,
            passes=self._passes.passes,
            stages=self._stages,
            pack=pack.digest if pack else None,
            code_fingerprint=fingerprint,
            error=error,
            may_retry=ending.may_retry,
            warnings=diagnostics.warnings(earlier, resources.warnings),
            extras={role: attachment.digest for role, attachment in made.items()},
            cpu_ms=round(cpu_seconds * 1000, 1),
            proposed_trials=proposed,
        )
        result = msgspec.structs.replace(result, **resources.figures())
        return Finished(result, [*([pack] if pack else []), *made.values()])

    def _error(self, ending: protocol.ReplayEnded, ptx: bytes | None) -> ReplayError:
        text = diagnostics.failure_text(self._read_log(self._log_start, None) + self._assembler_log)
        place = diagnostics.failure_place(text, None if ptx is None else self._with_task_paths(ptx))
        if self._open_pass is not None:
            self._passes.add_failed(self.stage or "", *self._open_pass, self._failed_pass_ns)
        message = (ending.outcome == "crashed" and diagnostics.crash_message(text)) or ending.message
        return ReplayError(
            type=ending.error_type,
            message=diagnostics.failure_text(message),
            stage=self.stage or ("source" if ending.outcome == "failed" else None),
            pass_name=self._open_pass.name if self._open_pass else None,
            diagnostics=text,
            file=place.file if place else None,
            line=place.line if place else None,
        )

    def _stage_output(self, stage: str) -> bytes | None:
        path = self._folder / stage
        return path.read_bytes() if any(done.name == stage for done in self._stages) and path.exists() else None

    def _read_log(self, start: int, end: int | None) -> str:
        try:
            with (self._folder / protocol.LOG).open("rb") as file:
                file.seek(start)
                return self._with_task_paths(
                    file.read(_MAX_LOG_BYTES if end is None else min(end - start, _MAX_LOG_BYTES))
                )
        except FileNotFoundError:
            return ""

    def _with_task_paths(self, text: bytes) -> str:
        return portable.relocate_message(text.decode(errors="replace"), self._paths, self.task.paths)


def _with_folders(assembly: str, old: Sequence[str], new: Sequence[str]) -> str:
    """Replace the placeholders in the `.file` directives of PTX or AMDGCN with the task's folders."""
    moves = {placeholder: _assembler_string(folder) for placeholder, folder in zip(old, new, strict=False)}
    return _FILE_DIRECTIVE.sub(lambda match: match[1] + moves.get(match[2], match[2]), assembly)


def _assembler_string(mlir_string: str) -> str:
    return locations.unescape(mlir_string).replace("\\", "\\\\").replace('"', '\\"')
