"""Collects one autotuning, by Triton, Inductor or Helion, and turns it into spans."""

import math
from typing import Any

from triton_trace.base import clock
from triton_trace.hooks.compiles import facts, failures
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.journal import Attributes, Span
from triton_trace.recording import callers, requests
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common, compiles, launches

_LONGEST_FAILURE = 500


class Candidate:
    """One of an autotuner's configs, with its time, its failure or what pruned it."""

    def __init__(self, config: dict[str, Any], start_ns: int | None = None) -> None:
        self.config = config
        self.end_ns = clock.now_ns()
        self.start_ns = start_ns or self.end_ns
        self.time_ms: float | None = None
        self.failure: str | None = None
        self.compile: CompileRef | None = None
        self.pruned_by: launches.Pruner | None = None
        self.ran = False  # Triton's autotuner launched it in a benchmark

    def set_time(self, timing: Any) -> None:
        """Sets the time from a benchmark's result: a time, or quantiles with the median first."""
        value = timing[0] if isinstance(timing, (list, tuple)) and timing else timing
        if isinstance(value, (int, float)) and math.isfinite(value):
            self.time_ms = float(value)
        elif value == math.inf:
            self.failure = self.failure or "its benchmark gave no time"

    def set_error(self, error: BaseException) -> None:
        message = failures.error_attributes(error, "load")[compiles.ERROR_MESSAGE]
        self.failure = f"{type(error).__name__}: {message}"[:_LONGEST_FAILURE]


class Tuning:
    def __init__(self) -> None:
        self.id = ids.new_trace_id()
        self.compile_attributes: Attributes = {compiles.AUTOTUNE_ID: self.id}  # for the compiles that it asks for
        self.candidates: list[Candidate] = []
        self.cached = False
        self.caller = callers.caller()

    def candidate(self, config: dict[str, Any]) -> Candidate:
        """Returns the candidate for `config`, and adds it if it is new."""
        found = next((candidate for candidate in self.candidates if candidate.config == config), None)
        if found is None:
            self.candidates.append(found := Candidate(config))
        return found

    def spans(self, *, tuner: str, kernel: str, key: str, winner: Candidate | None) -> list[Span]:
        root = ids.span_id(self.id)
        attributes: Attributes = {
            **self.caller.attributes,
            common.KIND: common.KIND_AUTOTUNE,
            common.KERNEL_NAME: kernel,
            launches.TUNER: tuner,
            launches.KEY: key,
            launches.CACHED: self.cached,
        }
        if winner is not None:
            attributes[launches.WINNER] = next(i for i, candidate in enumerate(self.candidates) if candidate is winner)
            attributes[launches.MARGIN] = self._margin(winner)
        start_ns = min(candidate.start_ns for candidate in self.candidates)
        end_ns = max(candidate.end_ns for candidate in self.candidates)
        return [
            Span(f"autotune {kernel}", self.id, root, None, start_ns, end_ns, attributes, self.caller.links),
            *(self._candidate_span(kernel, index, candidate) for index, candidate in enumerate(self.candidates)),
        ]

    def _margin(self, winner: Candidate) -> float | None:
        """Returns by what fraction the best other candidate is slower than the winner."""
        others = [
            candidate.time_ms
            for candidate in self.candidates
            if candidate is not winner and candidate.time_ms is not None
        ]
        return min(others) / winner.time_ms - 1 if others and winner.time_ms else None

    def _candidate_span(self, kernel: str, index: int, candidate: Candidate) -> Span:
        attributes: Attributes = {
            common.KIND: common.KIND_AUTOTUNE_CONFIG,
            common.KERNEL_NAME: kernel,
            common.COMPILE_ID: candidate.compile.id if candidate.compile else None,
            launches.CONFIG_INDEX: index,
            launches.CONFIG: facts.as_json(candidate.config),
            launches.CONFIG_TIME_MS: candidate.time_ms,
            launches.CONFIG_FAILURE: candidate.failure,
            launches.CONFIG_PRUNED_BY: candidate.pruned_by,
            launches.CONFIG_RAN: candidate.ran or None,
        }
        links = [(candidate.compile.id, ids.span_id(candidate.compile.id))] if candidate.compile else []
        span_id, end_ns = ids.span_id(self.id, index), max(candidate.start_ns, candidate.end_ns)
        return Span(
            f"config {index}", self.id, span_id, ids.span_id(self.id), candidate.start_ns, end_ns, attributes, links
        )


def record_tuning(tracer: Tracer, spans: list[Span]) -> None:
    """Writes an autotuning's spans, of which the first is its root."""
    tracer.record_spans(spans)
    requests.record_wait(tracer, spans[0])


def describe_config(config: Any) -> dict[str, Any]:
    """Returns the arguments that would construct a triton.Config again."""
    options = {name: value for name, value in config.all_kwargs().items() if name not in config.kwargs}
    return {"kwargs": {name: _json_value(value) for name, value in config.kwargs.items()}, **options}


def _json_value(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [_json_value(each) for each in value]
    is_json = value is None or isinstance(value, (int, str)) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else facts.text_of(value)
