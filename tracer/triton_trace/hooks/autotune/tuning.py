"""One autotuning, Triton's or Inductor's, and its trace."""

from __future__ import annotations

import math
from typing import Any

from triton_trace.base import clock
from triton_trace.hooks import facts, failures
from triton_trace.hooks.compiles import CompileRef
from triton_trace.journal import Attributes, Span
from triton_trace_proto import ids
from triton_trace_proto.names import common, compiles, launches

_LONGEST_FAILURE = 500


class Trial:
    def __init__(self, config: dict[str, Any], start_ns: int | None = None) -> None:
        self.config = config
        self.end_ns = clock.now_ns()
        self.start_ns = start_ns or self.end_ns
        self.time_ms: float | None = None
        self.failure: str | None = None
        self.compile: CompileRef | None = None

    def set_time(self, timing: Any) -> None:
        """A benchmark gives a time, or quantiles with the median first: infinite if it failed, NaN if nothing ran."""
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
        self.trials: list[Trial] = []
        self.cached = False

    def trial(self, config: dict[str, Any]) -> Trial:
        """The trial of `config`, which is added if it is new."""
        found = next((trial for trial in self.trials if trial.config == config), None)
        if found is None:
            self.trials.append(found := Trial(config))
        return found

    def spans(self, *, tuner: str, kernel: str, key: str, winner: Trial | None) -> list[Span]:
        root = ids.span_id(self.id)
        attributes: Attributes = {
            common.KIND: common.KIND_AUTOTUNE,
            common.KERNEL_NAME: kernel,
            launches.TUNER: tuner,
            launches.KEY: key,
            launches.CACHED: self.cached,
        }
        if winner is not None:
            attributes[launches.WINNER] = next(i for i, trial in enumerate(self.trials) if trial is winner)
            attributes[launches.MARGIN] = self._margin(winner)
        start_ns = min(trial.start_ns for trial in self.trials)
        end_ns = max(trial.end_ns for trial in self.trials)
        return [
            Span(f"autotune {kernel}", self.id, root, None, start_ns, end_ns, attributes),
            *(self._child(kernel, index, trial) for index, trial in enumerate(self.trials)),
        ]

    def _margin(self, winner: Trial) -> float | None:
        others = [trial.time_ms for trial in self.trials if trial is not winner and trial.time_ms is not None]
        return min(others) / winner.time_ms - 1 if others and winner.time_ms else None

    def _child(self, kernel: str, index: int, trial: Trial) -> Span:
        attributes: Attributes = {
            common.KIND: common.KIND_AUTOTUNE_CONFIG,
            common.KERNEL_NAME: kernel,
            common.COMPILE_ID: trial.compile.id if trial.compile else None,
            launches.CONFIG_INDEX: index,
            launches.CONFIG: facts.as_json(trial.config),
            launches.CONFIG_TIME_MS: trial.time_ms,
            launches.CONFIG_FAILURE: trial.failure,
        }
        links = [(trial.compile.id, ids.span_id(trial.compile.id))] if trial.compile else []
        span_id, end_ns = ids.span_id(self.id, index), max(trial.start_ns, trial.end_ns)
        return Span(
            f"config {index}", self.id, span_id, ids.span_id(self.id), trial.start_ns, end_ns, attributes, links
        )


def describe_config(config: Any) -> dict[str, Any]:
    """A triton.Config as the arguments that would make it again."""
    options = {name: value for name, value in config.all_kwargs().items() if name not in config.kwargs}
    return {"kwargs": {name: _plain(value) for name, value in config.kwargs.items()}, **options}


def _plain(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    is_json = value is None or isinstance(value, (int, str)) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else facts.text_of(value)
