"""Compiles one recipe, in a fork of the replay process, and reports each pass."""

import dataclasses
import os
import re
import resource
import subprocess
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from triton_trace.passes import skipping, splitter
from triton_trace.replay.child import foreign, inputs, protocol, source
from triton_trace.replay.child.line_lowering import LineLowering
from triton_trace.replay.child.protocol import EventWriter, ReplayEnded, Request, Unplayable
from triton_trace_proto import skipped_passes
from triton_trace_proto.backends import MLIR_STAGES, STAGES
from triton_trace_proto.trials import ttir_edits

if TYPE_CHECKING:
    from triton_trace_proto.recipe import Recipe

_ALLOCATING_PASS = re.compile(r"allocate-(\w+-)?shared-memory")
_TEXTS_FOR_FIGURES = ("ttir", "ttgir")


class _Allocated(BaseException):
    """Ends a trial that asks only for the size of shared memory."""


class _StopAfterAllocation:
    """Watches the passes of a trial, and raises `_Allocated` before the one that follows the allocation."""

    clock_ns = staticmethod(time.process_time_ns)
    _is_allocated = False

    def pipeline_starts(self, text: splitter.Text) -> None:
        pass

    def pass_starts(self, name: str, options: str) -> None:
        if self._is_allocated:
            raise _Allocated

    def pass_ended(self, name: str, options: str, duration_ns: int, text: splitter.Text | None) -> None:
        self._is_allocated = _ALLOCATING_PASS.match(name) is not None


class _PassReporter:
    """Sends an event for each pass, and writes the IR after it to a file if it has changed."""

    clock_ns = staticmethod(time.process_time_ns)

    def __init__(self, events: EventWriter) -> None:
        self._events = events
        self._text = ""
        self._count = 0
        self.printing_ns = 0

    def pipeline_starts(self, text: splitter.Text) -> None:
        self._events.send(protocol.PipelineStarted(self._write_if_changed(text)))

    def pass_starts(self, name: str, options: str) -> None:
        self._events.send(protocol.PassStarted(name, options))

    def pass_ended(self, name: str, options: str, duration_ns: int, text: splitter.Text | None) -> None:
        self._events.send(protocol.PassEnded(duration_ns, text is None, self._write_if_changed(text) if text else None))

    def _write_if_changed(self, text: splitter.Text) -> str | None:
        start, before, self._text = self.clock_ns(), self._text, text()
        self._count += 1
        name = None if self._text == before else self._events.write_file(f"pass-{self._count}", self._text)
        self.printing_ns += self.clock_ns() - start
        return name


def replay(request: Request) -> None:
    """Compile the request's recipe, and report each step and the outcome as events."""
    events = EventWriter(request.folder)
    try:
        _replay(request, events)
    except foreign.MissingError as error:
        events.send(Unplayable(f"needs {error}"))
    except foreign.RefusedError as error:
        events.send(Unplayable(f"can be replayed only by its own job's sidecar, since {error}"))
    except (OSError, MemoryError) as error:
        events.send(ReplayEnded("gave_up", f"{type(error).__name__}: {error}", may_retry=True))
    except Exception as error:
        events.send(ReplayEnded("gave_up", f"this Triton cannot read the recipe: {type(error).__name__}: {error}"))


def _replay(request: Request, events: EventWriter) -> None:
    import triton
    from triton._C import libtriton
    from triton.backends.compiler import GPUTarget, Language
    from triton.compiler.compiler import make_backend

    recipe = cast("Recipe", SimpleNamespace(**request.recipe))  # msgspec may not be installed here.
    trusted, files = request.files is not None, request.files or {}
    if not trusted:
        foreign.check_settings(recipe.options, recipe.env)
        backends = os.path.join(os.path.dirname(triton.__file__), "backends")
        files = foreign.find_local_files(backends, recipe.backend, recipe.files, request.tools)
    os.environ.update(inputs.deciding_variables(recipe.env))
    os.environ.update({name: files[name] for name in inputs.TOOLS.get(recipe.backend, ()) if name in files})

    target = GPUTarget(recipe.backend, recipe.arch, recipe.warp_size)
    backend = make_backend(target)
    options = _recorded_options(backend, recipe.options, files)
    stages: dict[str, Callable[[Any, dict[str, Any]], Any]] = {}
    backend.add_stages(stages, options, Language[recipe.language.upper()])
    first = recipe.source_stage
    if first not in MLIR_STAGES:
        raise ValueError("its source is not MLIR")
    names = list(stages)[0 if first == "source" else list(stages).index(first) + 1 :]
    try:
        module = source.parse(libtriton.ir, backend, events.path(protocol.SOURCE), from_front_end=first == "source")
    except RuntimeError:
        if not source.failed_verification(events.path(protocol.SOURCE), events.path(protocol.LOG)):
            raise
        events.send(ReplayEnded("failed", "the IR from the front end is not valid", "RuntimeError"))
        return
    if not trusted:
        foreign.check_locations(str(module))

    passes = _PassReporter(events)
    observers: list[splitter.Observer] = [] if request.last_step else [passes]
    splitter.install(libtriton, lambda: next(iter(observers), None))
    if skipped := recipe.env.get(skipped_passes.VARIABLE):
        selection = skipped_passes.Selection(skipped)
        skipping.install(libtriton, lambda: selection)
    _capture_assembler_log(events)
    metadata = {"hash": recipe.source, "target": target, **vars(options)}

    def lower(stage: str, previous: Any) -> Any:
        if not trusted:
            foreign.check_stage_input(stage, previous)
        return stages[stage](previous, metadata)

    if request.ttir_edits:  # The stage runs again on the edited text, to simplify it as it would the user's edit.
        edits = [(ttir_edits.Edit(edit), ttir_edits.Site(*site)) for edit, site in request.ttir_edits]
        events.write_file(protocol.EDITED_TTIR, ttir_edits.edited(str(lower("ttir", module)), edits))
        module = source.parse(libtriton.ir, backend, events.path(protocol.EDITED_TTIR), from_front_end=False)
    line_lowering, snapshot_stage = None, os.environ.get("USE_IR_LOC")
    if snapshot_stage and first != "source":
        module.create_location_snapshot(events.path(f"snapshot.{first}"))
    for stage in names:
        if stage == "llir" and request.last_step == protocol.ALLOCATION:
            observers.append(_StopAfterAllocation())
        elif stage == "llir" and request.last_step is None:
            line_lowering = LineLowering(module, names[names.index(stage) :], lower, events, observers.clear)
        events.send(protocol.StageStarted(stage))
        start, failure = _cpu_ns() - passes.printing_ns, None
        try:
            module = lower(stage, module)
        except _Allocated:
            events.send(protocol.SharedMemoryAllocated(module.get_int_attr("ttg.shared")))
            break
        except (OSError, MemoryError, foreign.RefusedError):
            raise
        except Exception as error:
            failure = error
        events.send(protocol.StageEnded(_cpu_ns() - passes.printing_ns - start))
        if failure is not None:
            events.send(ReplayEnded("failed", str(failure), type(failure).__name__))
            return
        if stage in STAGES and stage not in MLIR_STAGES:
            events.write_file(stage, module)
        elif stage in _TEXTS_FOR_FIGURES:
            events.write_file(stage, str(module))
        if stage == "llir" and request.last_step and "shared" in metadata:
            events.send(protocol.SharedMemoryAllocated(metadata["shared"]))
        if request.last_step == stage or (request.last_step == protocol.ALLOCATION and stage == "llir"):
            break
        if stage == snapshot_stage and stage in MLIR_STAGES:
            module.create_location_snapshot(events.path(f"snapshot.{stage}"))
    events.send(ReplayEnded("ok"))
    if line_lowering is not None:
        line_lowering.finish()


def _recorded_options(backend: Any, recorded: dict[str, Any], files: dict[str, str]) -> Any:
    """Build the backend's options as the job had them. `parse_options` would choose some anew, or ask the GPU."""
    kind = type(backend.parse_options({"enable_fp_fusion": True}))
    known = {field.name for field in dataclasses.fields(kind)}.difference(inputs.FILE_OPTIONS)
    libraries = {name: files[inputs.LIBRARY + name] for name in recorded.get("extern_libs", ())}
    return kind(
        **{name: _lists_to_tuples(value) for name, value in recorded.items() if name in known}, extern_libs=libraries
    )


def _lists_to_tuples(value: Any) -> Any:
    return tuple(map(_lists_to_tuples, value)) if isinstance(value, list) else value


def _capture_assembler_log(events: EventWriter) -> None:
    """Patch `subprocess.run` to report the log of ptxas, which Triton writes to a file and deletes."""
    run = subprocess.run

    def run_and_report(*arguments: Any, **named: Any) -> Any:
        try:
            return run(*arguments, **named)
        except subprocess.CalledProcessError as error:
            if error.returncode == -9:
                raise OSError("the assembler was killed") from None
            raise
        finally:
            if isinstance(path := getattr(named.get("stderr"), "name", None), str):
                with open(path, errors="replace") as log:
                    events.send(protocol.AssemblerRan(log.read(1 << 20)))

    subprocess.run = run_and_report


def _cpu_ns() -> int:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time_ns() + int((children.ru_utime + children.ru_stime) * 1e9)
