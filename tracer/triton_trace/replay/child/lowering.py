"""Compiles one recipe, in a fork of the replay process, and reports each pass."""

import dataclasses
import os
import resource
import subprocess
import time
from collections.abc import Callable
from typing import Any

from triton_trace.passes import splitter
from triton_trace.replay.child import events, foreign, inputs, source
from triton_trace.replay.child.events import Events
from triton_trace.replay.child.located import LocatedLowering

_MLIR_STAGES = ("source", "ttir", "glir", "ttgir")
_KEPT_STAGES = ("llir", "ptx", "amdgcn", "cubin", "hsaco")


class _Passes:
    """Reports each pass, with the text after it when that is new."""

    def __init__(self, report: Events) -> None:
        self._report = report
        self._text = ""
        self._count = 0
        self.printing_ns = 0

    clock_ns = staticmethod(time.process_time_ns)

    def pipeline_starts(self, text: splitter.Text) -> None:
        self._report.send("pipeline", text=self._print(text))

    def pass_starts(self, name: str, options: str) -> None:
        self._report.send("pass", name=name, options=options)

    def pass_ended(self, name: str, options: str, duration_ns: int, text: splitter.Text | None) -> None:
        self._report.send("pass_ended", duration_ns=duration_ns, failed=text is None, text=text and self._print(text))

    def _print(self, text: splitter.Text) -> str | None:
        start, before, self._text = self.clock_ns(), self._text, text()
        self._count += 1
        name = None if self._text == before else self._report.keep(f"pass-{self._count}", self._text)
        self.printing_ns += self.clock_ns() - start
        return name


def replay(request: dict[str, Any]) -> None:
    report = Events(request["folder"])
    try:
        _replay(request, report)
    except foreign.MissingError as error:
        report.send("unplayable", message=f"needs {error}")
    except foreign.RefusedError as error:
        report.send("unplayable", message=f"can be replayed only by its own job's sidecar, since {error}")
    except (OSError, MemoryError) as error:
        report.send("broken", message=f"{type(error).__name__}: {error}")
    except Exception as error:
        report.send("unreadable", message=f"this Triton cannot read the recipe: {type(error).__name__}: {error}")


def _replay(request: dict[str, Any], report: Events) -> None:
    import triton
    from triton._C import libtriton
    from triton.backends.compiler import GPUTarget, Language
    from triton.compiler.compiler import make_backend

    recipe, trusted = request["recipe"], request["files"] is not None
    files = request["files"]
    if not trusted:
        foreign.check_settings(recipe["options"], recipe["env"])
        backends = os.path.join(os.path.dirname(triton.__file__), "backends")
        files = foreign.own_files(backends, recipe["backend"], recipe["files"], request["tools"])
    os.environ.update(inputs.deciding_variables(recipe["env"]))
    os.environ.update({name: files[name] for name in inputs.tool_variables(recipe["backend"]) if name in files})

    target = GPUTarget(recipe["backend"], recipe["arch"], recipe["warp_size"])
    backend = make_backend(target)
    options = _options(backend, recipe["options"], files)
    stages: dict[str, Callable[[Any, dict[str, Any]], Any]] = {}
    backend.add_stages(stages, options, Language[recipe["language"].upper()])
    first = recipe["source_stage"]
    if first not in _MLIR_STAGES:
        raise ValueError("its source is not MLIR")
    names = list(stages)[0 if first == "source" else list(stages).index(first) + 1 :]
    module = source.parse(libtriton.ir, backend, report.path(events.SOURCE), from_front_end=first == "source")
    if not trusted:
        foreign.check_locations(str(module))

    passes = _Passes(report)
    observers = [passes]
    splitter.install(libtriton, lambda: next(iter(observers), None))
    _keep_assembler_log(report)
    metadata = {"hash": recipe["source"], "target": target, **vars(options)}

    def lower(stage: str, previous: Any) -> Any:
        if not trusted:
            foreign.check_stage_input(stage, previous)
        return stages[stage](previous, metadata)

    located, snapshot_stage = None, os.environ.get("USE_IR_LOC")
    if snapshot_stage and first != "source":
        module.create_location_snapshot(report.path(f"snapshot.{first}"))
    for stage in names:
        if stage == "llir":
            located = LocatedLowering(module, names[names.index(stage) :], lower, report, observers.clear)
        report.send("stage", name=stage)
        start, failure = _cpu_ns() - passes.printing_ns, None
        try:
            module = lower(stage, module)
        except (OSError, MemoryError, foreign.RefusedError):
            raise
        except Exception as error:
            failure = error
        duration_ns = _cpu_ns() - passes.printing_ns - start
        if failure is not None:
            report.send("failed", type=type(failure).__name__, message=str(failure), duration_ns=duration_ns)
            return
        kept = report.keep(stage, module) if stage in _KEPT_STAGES else None
        report.send("stage_ended", duration_ns=duration_ns, text=kept)
        if stage == snapshot_stage and stage in _MLIR_STAGES:
            module.create_location_snapshot(report.path(f"snapshot.{stage}"))
    report.send("done")
    if located is not None:
        located.finish()


def _options(backend: Any, recorded: dict[str, Any], files: dict[str, str]) -> Any:
    """The job's own options. `parse_options` would decide some of them again, and asks the GPU about others."""
    kind = type(backend.parse_options({"enable_fp_fusion": True}))
    known = {field.name for field in dataclasses.fields(kind)}.difference(inputs.FILE_OPTIONS)
    libraries = {name: files[inputs.LIBRARY + name] for name in recorded.get("extern_libs", ())}
    return kind(**{name: _frozen(value) for name, value in recorded.items() if name in known}, extern_libs=libraries)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _keep_assembler_log(report: Events) -> None:
    """Triton sends ptxas's log to a file and deletes it."""
    run = subprocess.run

    def run_and_keep(*arguments: Any, **named: Any) -> Any:
        try:
            return run(*arguments, **named)
        except subprocess.CalledProcessError as error:
            if error.returncode == -9:
                raise OSError("the assembler was killed") from None
            raise
        finally:
            if isinstance(path := getattr(named.get("stderr"), "name", None), str):
                with open(path, errors="replace") as log:
                    report.send("assembler", message=log.read(1 << 20))

    subprocess.run = run_and_keep


def _cpu_ns() -> int:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time_ns() + int((children.ru_utime + children.ru_stime) * 1e9)
