"""Build a `CompileDetail` from a compile's row, its trace and its replay's result."""

import functools
from collections.abc import Callable, Collection, Container, Mapping
from typing import Any

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.model.compiles import CodeLine, Compile, CompileDetail, Error, Pass, Stage, TorchOrigin
from triton_trace_collector.model.failures import LaunchError
from triton_trace_collector.model.jobs import GraphRecompile
from triton_trace_collector.model.labels import read_labels
from triton_trace_collector.model.launches import Launch
from triton_trace_collector.store.facts.fold import has_own_figures
from triton_trace_collector.store.facts.launch_times import reading_of
from triton_trace_collector.store.otlp.spans import duration_ms, each_span, is_id, kind_of
from triton_trace_proto.backends import BINARY_STAGES
from triton_trace_proto.ir import portable
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import launches as launch_names
from triton_trace_proto.recipe import ReplayResult
from triton_trace_proto.resources import ATTRIBUTE_PREFIX, FIGURE_NAMES, Resources

_VERSIONS = {
    "triton": common.TRITON_VERSION,
    "torch": common.TORCH_VERSION,
    "python": common.PYTHON_VERSION,
    "triton-trace": common.TRACER_VERSION,
}


class CompileTrace:
    """The spans of a compile's trace, grouped by their `triton.kind`."""

    def __init__(self, trace: TracesData) -> None:
        self._kinds: dict[str, list[Span]] = {}
        self._resources = {}
        for resource, _, span in each_span(trace):
            self._kinds.setdefault(kind_of(span), []).append(span)
            self._resources[span.span_id] = resource
        ended = self.of(common.KIND_COMPILE) + self.of(common.KIND_INTERPRETED)
        self.is_open = not ended
        self.root = ended[0] if ended else max(self.of(common.KIND_PROGRESS), key=duration_ms, default=Span())

    @functools.cached_property
    def attributes(self) -> Attributes:
        return Attributes.of(self.root.attributes)

    def of(self, kind: str) -> list[Span]:
        return self._kinds.get(kind, [])

    def resource(self) -> Attributes:
        resource = self._resources.get(self.root.span_id)
        merged = Attributes.of(resource.attributes if resource else ())
        # A process learns its GPU only when it first uses it.
        for span in self.of(common.KIND_LOAD) + self.of(common.KIND_LAUNCH):
            if merged.text(common.GPU) is None:
                later = Attributes.of(self._resources[span.span_id].attributes)
                merged.update({key: later[key] for key in common.GPU_FACTS if key in later})
        return merged


def describe(row: Compile, trace: CompileTrace, results: Mapping[str, ReplayResult]) -> CompileDetail:
    """Build the detail. `results` has the inline passes under the compile's id, and the replay under its recipe's."""
    inline, replayed = results.get(row.id), results.get(row.recipe or "")
    result = inline or replayed
    known, process = trace.attributes, trace.resource()
    verified = replayed if has_own_figures(row) else None
    detail = CompileDetail(
        **msgspec.structs.asdict(row),
        **Attributes(known | process).fields_of(CompileDetail),
        stages=_stages(trace),
        resources=_resources(row, trace, verified),
        versions={name: version for name, key in _VERSIONS.items() if (version := process.text(key))},
        first_launches=sorted(map(_launch, trace.of(common.KIND_LAUNCH)), key=lambda one: (one.start_us, one.index)),
        launch_errors=_launch_errors(trace),
        torch=_torch_origin(trace),
    )
    if (file := known.text(names.CALL_FILE)) and (line := known.count(names.CALL_LINE)) is not None:
        detail.call_site = CodeLine(file=file, line=line, function=known.text(names.CALL_FUNCTION))
    if row.status in ("failed", "crashed"):
        detail.error = _error(row, trace, detail.stages)
    if result is not None and result.passes:
        detail.passes = [Pass(index=index, **msgspec.structs.asdict(step)) for index, step in enumerate(result.passes)]
        detail.passes_input, detail.passes_timing = result.input_ir, result.timing
    if inline is not None:
        _add_cause(detail, inline)
    if verified is not None:
        _add_cause(detail, verified)
    detail.passes_note = _passes_note(detail, known, result)
    return detail


def missing_ir(detail: CompileDetail, stored: Callable[[Collection[str]], Container[str]]) -> list[str]:
    """Return the stages, and "passes", whose IR is not stored: the disk cap dropped it, or it was never sent."""
    digests = {stage.name: stage.ir for stage in detail.stages}
    digests["passes"] = next((step.ir for step in reversed(detail.passes) if step.ir), None)  # all are in one pack
    held = stored([digest for digest in digests.values() if digest and is_id(digest, 64)])
    return [name for name, digest in digests.items() if digest and digest not in held]


def _stages(trace: CompileTrace) -> list[Stage]:
    known = trace.attributes
    stages: dict[str, Stage] = {}
    sizes = dict(enumerate(known.array(names.IR_SIZES, int)))
    listed = zip(known.array(names.IR_STAGES, str), known.array(names.IR_DIGESTS, str), strict=False)
    for place, (name, digest) in enumerate(listed):
        stages[name] = Stage(name=name, duration_ms=None, ir=digest or None, size=sizes.get(place))
    for span in trace.of(common.KIND_STAGE):
        own = Attributes.of(span.attributes)
        if stage := own.text(names.STAGE):
            ran = Stage(name=stage, duration_ms=None, ir=own.text(names.IR_DIGEST), size=own.count(names.IR_SIZE))
            # Nobody saw the end of the stage in which the process died.
            is_cut_off = known.text(names.STATUS) == "crashed" and ran.ir is None
            stages.setdefault(stage, ran).duration_ms = None if is_cut_off else duration_ms(span)
    return list(stages.values())


def _error(row: Compile, trace: CompileTrace, stages: list[Stage]) -> Error:
    span = trace.root
    if row.stage == "load":
        span = next(filter(_is_error, trace.of(common.KIND_LOAD)), span)
    known = Attributes.of(span.attributes)
    return Error(
        type=known.text(names.ERROR_TYPE) or "unknown",
        message=known.text(names.ERROR_MESSAGE) or span.status.message,
        stage=row.stage,
        last_ir=next((s.ir for s in reversed(stages) if s.ir and s.name not in (*BINARY_STAGES, row.stage)), None),
        **known.fields_of(Error),
    )


def _is_error(span: Span) -> bool:
    return span.status.code == Status.STATUS_CODE_ERROR or names.ERROR_TYPE in Attributes.of(span.attributes)


def _resources(row: Compile, trace: CompileTrace, replayed: ReplayResult | None) -> Resources:
    """Merge the figures from replay with those that the job recorded on its spans, which take precedence."""
    figures: dict[str, Any] = replayed.figures() if replayed else {}
    for known in (*(Attributes.of(span.attributes) for span in trace.of(common.KIND_LOAD)), trace.attributes):
        figures |= {name: value for name in FIGURE_NAMES if (value := known.count(ATTRIBUTE_PREFIX + name)) is not None}
    figures |= {name: getattr(row, name) for name in FIGURE_NAMES if hasattr(row, name)}  # `show` must agree with `ls`
    if replayed is None:
        return Resources(**figures)
    paths = trace.attributes.array(names.PATHS, str)
    warnings = [portable.relocate_message(warning, replayed.paths, paths) for warning in replayed.warnings]
    return Resources(**figures, warnings=warnings)


def _add_cause(detail: CompileDetail, result: ReplayResult) -> None:
    """Add to the compile's error what replay found: the failed pass, diagnostics, source line and last good IR."""

    def here(text: str) -> str:
        return portable.relocate_message(text, result.paths, detail.paths)

    error, found = detail.error, result.error
    if error is None or found is None or error.stage == "load":
        return
    error.pass_name = error.pass_name or found.pass_name
    if detail.status == "crashed":  # the job could say nothing of its own end
        error.type, error.message = found.type, here(found.message)
    if found.diagnostics and here(found.diagnostics).strip() not in (error.diagnostics or ""):
        error.diagnostics = "\n\n".join(filter(None, [here(found.diagnostics).rstrip(), error.diagnostics]))
    if found.file:
        error.file, error.line = here(found.file), found.line
    good = [step for step in detail.passes if step.ir]
    if found.pass_name or (good and good[-1].stage == error.stage):
        error.last_ir = good[-1].ir if good else result.input_ir or error.last_ir


def _passes_note(detail: CompileDetail, known: Attributes, result: ReplayResult | None) -> str | None:
    """Return a sentence that says why the passes are not verified, or None if they are."""
    state = detail.passes_state
    ending = f"{result.error.type}: {result.error.message}".splitlines()[0] if result and result.error else None
    if state == "off":
        if detail.frontend == "interpreter":
            return "an interpreted launch compiles nothing"
        if known.get(names.PASSES_MODE) == "off":
            return "the job ran with TRITON_TRACE_PASSES=off"
        return "there is no IR to replay"
    if state == "pending":
        return "not replayed yet: `triton-trace flush` or `triton-trace replay` does it"
    if state == "failed":
        return f"replay gave up ({ending})" if ending else "replay gave up"
    if state == "unverified":
        if detail.status == "ok":
            return "the job left no PTX or AMDGCN to compare the replay with"
        return "the job's compile did not reach an end of its own to compare the replay with"
    if state == "diverged":
        if detail.overridden:
            return f"the job replaced its {' and '.join(detail.overridden)} with a file"
        if ending and detail.error and result and result.error and result.error.type == detail.error.type:
            how = f"also ended with {detail.error.type}, but in another stage or on other code"
        elif ending:
            how = f"ended otherwise than the job, with {ending}"
        else:
            same_end = detail.status == "ok" or detail.stage == "load"
            how = "made other code than the job" if same_end else "did not fail as the job did"
        return (
            f"the replay {how}; to see why, record the job's own passes with TRITON_TRACE_PASSES=inline"
            " and TRITON_ALWAYS_COMPILE=1"
        )
    return None


def _launch(span: Span) -> Launch:
    known = Attributes.of(span.attributes)
    time_ns = known.count(launch_names.GPU_TIME_NS)
    return Launch(
        start_us=span.start_time_unix_nano // 1000,
        gpu_time_us=None if time_ns is None else time_ns / 1000,
        reading=None if time_ns is None else reading_of(known),
        **known.fields_of(Launch),
    )


def _launch_errors(trace: CompileTrace) -> list[LaunchError]:
    """Sum the counts of the spans that report the same error. The earliest error is first."""
    errors: dict[tuple[object, ...], LaunchError] = {}
    for span in sorted(trace.of(common.KIND_LAUNCH_ERROR), key=lambda span: span.start_time_unix_nano):
        known = Attributes.of(span.attributes)
        new = LaunchError(**known.fields_of(LaunchError), labels=read_labels(known))
        key = new.type, new.message, new.cause, new.file, new.line, frozenset(new.labels.items())
        if (first := errors.setdefault(key, new)) is not new:
            first.count += new.count
    return list(errors.values())


def _torch_origin(trace: CompileTrace) -> TorchOrigin | None:
    known = Attributes.of(pair for span in [trace.root, *trace.of(common.KIND_ORIGIN)] for pair in span.attributes)
    origin = TorchOrigin(**known.fields_of(TorchOrigin))
    for span in trace.of(common.KIND_GRAPH_RECOMPILE)[:1]:
        origin.recompile = GraphRecompile(**Attributes.of(span.attributes).fields_of(GraphRecompile))
    return None if origin == TorchOrigin() else origin
