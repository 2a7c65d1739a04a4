"""A run of `triton.autotune` in progress: what was declared, pruned, measured and chosen, and for which arguments."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from triton_trace.base import clock
from triton_trace.base.errors import AfterWarmError
from triton_trace.hooks.autotune import choices
from triton_trace.hooks.autotune.tuning import Candidate, Tuning, describe_config, record_tuning
from triton_trace.hooks.compiles import facts, failures
from triton_trace.hooks.launches.arguments import describe_arguments
from triton_trace.hooks.launches.history import Item
from triton_trace.journal import Attributes
from triton_trace.recording.tracer import Tracer
from triton_trace_proto.names import compiles, context
from triton_trace_proto.names import launches as names


class OpenTuning(Tuning):
    """`arguments` are those of Triton's `Autotuner.run`, by name. They are None if a subclass has replaced `run`."""

    def __init__(self, tuner: Any, arguments: dict[str, Any] | None) -> None:
        super().__init__()
        self.tuner = tuner
        self.until_recorded = contextlib.ExitStack()
        self.has_benchmarked = False
        self.is_admitted = False  # AFTER_WARM has let it begin
        self.is_reentered = False  # a hook or a benchmark launched the same kernel
        # It holds the job's tensors, and this object outlives a subclass's own `run`.
        self._nargs = None if arguments is None else getattr(tuner, "nargs", None)
        self._choices_at_start = len(self.choices)
        self.key = None if arguments is None else _key_of(tuner, arguments)
        self.key_parts = [] if arguments is None else _key_parts(tuner, arguments)
        self._arguments = describe_arguments(list(arguments or ()), list((arguments or {}).values()))
        self._by_config: dict[str, Candidate] = {}
        self._has_config_hook = False
        self._has_usual_run = arguments is not None
        self._after_pruning: list[Any] = []
        code = tuner.base_fn.__code__
        self._attributes: Attributes = {
            names.TUNED_FILE: code.co_filename,
            names.TUNED_LINE: code.co_firstlineno,
            names.KEY_NAMES: list(tuner.keys),
            names.TUNED_ARGUMENTS: None if arguments is None else facts.as_json(self._arguments),
            names.ALIASES: None if arguments is None else facts.as_json(_aliases(arguments)),
            names.RESET_TO_ZERO: list(tuner.reset_to_zero),
            names.RESTORE_VALUE: list(tuner.restore_value),
            names.CACHE_RESULTS: bool(tuner.cache_results),
        }

    @property
    def choices(self) -> dict[Any, Any]:
        """The autotuner's choices by key. It is empty for a subclass that keeps them elsewhere."""
        return self.tuner.cache if isinstance(self.tuner.cache, dict) else {}

    @property
    def has_outlived_its_run(self) -> bool:
        """Whether a subclass's own `run`, whose end is not seen, has made its choice."""
        return self.key is None and len(self.choices) > self._choices_at_start

    def candidate_for(self, config: Any) -> Candidate:
        """Returns the candidate for a triton.Config, and adds it if it is new."""
        description = describe_config(config)
        if (text := facts.as_json(description)) not in self._by_config:
            self._by_config[text] = Candidate(description)
            self.candidates.append(self._by_config[text])
        return self._by_config[text]

    def begin_benchmark(self, config: Any) -> Candidate:
        self.has_benchmarked = True
        self._has_config_hook |= config.pre_hook is not None
        candidate = self.candidate_for(config)
        candidate.pruned_by, candidate.start_ns = None, clock.now_ns()
        return candidate

    def set_pruned(self, declared: Iterable[Any], after_early_prune: Iterable[Any] | None, left: Iterable[Any]) -> None:
        """Adds every config, with what pruned it. `after_early_prune` is None if that step's result was not seen."""
        for config in declared:
            self.candidate_for(config).pruned_by = (
                "prune_configs" if after_early_prune is None else "early_config_prune"
            )
        for config in after_early_prune or ():
            self.candidate_for(config).pruned_by = "perf_model"
        self._after_pruning = list(left)
        for config in self._after_pruning:  # if these are not tried either, a subclass has pruned further
            self.candidate_for(config).pruned_by = "prune_configs"

    def set_looked_up(self, configs: Iterable[Any]) -> None:
        """Notes the configs with which the tuning cache is being asked. A subclass may have pruned further."""
        if isinstance(configs, (list, tuple)):
            self._has_usual_run, self._after_pruning = True, list(configs)

    def set_cached(self, timings: dict[Any, Any]) -> None:
        self.cached = True
        for config, timing in timings.items():
            candidate = self.candidate_for(config)
            candidate.pruned_by = None
            candidate.set_time(timing)

    def check_for_overlap(self) -> bool:
        """Returns whether another thread has replaced `nargs`, where the autotuner keeps the arguments of one call."""
        if (
            self.key is not None
            and not self.is_reentered
            and (self._nargs is None or self.tuner.nargs is not self._nargs)
        ):
            self._attributes[names.OVERLAPPED] = True
        return names.OVERLAPPED in self._attributes

    def conclude(self, error: BaseException | None) -> Candidate | None:
        """Returns the winner. `error` is what `run` raised, in the tuning or in the launch that followed it."""
        if self.has_outlived_its_run:
            self.key = next(reversed(self.choices))
        config = self.choices.get(self.key)
        winner = None if config is None else self.candidate_for(config)
        if winner:
            winner.pruned_by = None
        if error is None or isinstance(error, AfterWarmError):  # that is no fault of a config
            return winner
        is_overlap = isinstance(error, TypeError) and self.check_for_overlap()
        if winner and winner.ran and not winner.failure and not is_overlap:
            return winner
        for candidate in self.candidates:
            if winner is None and candidate.pruned_by == "prune_configs":  # the tuning ended before its turn
                candidate.pruned_by = None
        if not isinstance(error, Exception):  # Ctrl-C is no failure of the autotuner's
            return winner
        described = failures.error_attributes(error, "load")
        self._attributes |= {name: described[name] for name in (compiles.ERROR_TYPE, compiles.ERROR_MESSAGE)}
        if winner and not is_overlap:
            winner.set_error(error)
        return winner if is_overlap else None

    def set_grid(self, winner: Candidate, launches: list[Item]) -> None:
        """Takes the grid from the latest launch of the winner with the arguments that were tuned for."""
        values = {argument["name"]: argument.get("value") for argument in self._arguments}
        for launch in reversed(launches):
            if isinstance(launch, tuple) and launch[0].ref == winner.compile:
                integers = zip(launch[0].integer_names, launch[5:], strict=False)
                if all(values.get(name, value) == value for name, value in integers):
                    self._attributes[names.GRID] = list(launch[2:5])
                    return

    def record(self, tracer: Tracer, winner: Candidate | None) -> None:
        self._attributes |= {
            names.HOOKS: self._has_config_hook or _has_hooks(self.tuner),
            names.CACHE_MISS: self._cache_miss(),
            # Choosing the one config that pruning left takes no time.
            **({} if self.has_benchmarked or self.cached else {context.AFTER_WARM: None}),
        }
        if winner is not None:
            configs = self._after_pruning
            self._attributes |= choices.choice_attributes(self.tuner, self.key, configs, self._has_usual_run) or {}
        key = describe_key(self.tuner.keys, self.key or ())
        root, *children = self.spans(tuner="triton", kernel=self.tuner.base_fn.__name__, key=key, winner=winner)
        record_tuning(tracer, [root._replace(attributes={**root.attributes, **self._attributes}), *children])

    def _cache_miss(self) -> names.CacheMiss | None:
        """Returns why the choice was measured, and not read from disk. See `Autotuner.check_disk_cache`."""
        if not self.has_benchmarked or self._attributes[names.TUNED_ARGUMENTS] is None:
            return None
        if self._has_config_hook:
            return "pre_hook"
        if not self.key:
            return "empty_key"
        if not self.tuner.cache_results:
            return "off"
        return "no_gpu" if choices.is_without_gpu() else "absent"


def _key_of(tuner: Any, arguments: dict[str, Any]) -> tuple[Any, ...]:
    """Builds the key as `Autotuner.run` does. The newest key in its cache may be another thread's."""
    dtypes = [str(value.dtype) for value in arguments.values() if hasattr(value, "dtype")]
    return (*(arguments[name] for name in tuner.keys if name in arguments), *dtypes)


def _key_parts(tuner: Any, arguments: dict[str, Any]) -> list[str]:
    """Returns the name of the argument behind each part of the key."""
    return [name for name in tuner.keys if name in arguments] + [
        name for name, value in arguments.items() if hasattr(value, "dtype")
    ]


def describe_key(key_names: list[str], values: tuple[Any, ...]) -> str:
    """Formats an autotuning key: the values of the `key` arguments that were passed, then every tensor's dtype."""
    named = len(values) >= len(key_names) and not any(_is_dtype(value) for value in values[: len(key_names)])
    labels = [f"{name}=" for name in key_names] if named else []
    texts = [value if isinstance(value, str) else facts.text_of(value) for value in values]
    return ", ".join((labels[i] if i < len(labels) else "") + text for i, text in enumerate(texts))


def _is_dtype(value: object) -> bool:
    return isinstance(value, str) and value.startswith("torch.")


def _has_hooks(tuner: Any) -> bool:
    """Returns whether the job's own code runs around each benchmark launch, where it may reset an argument."""
    kernel = tuner.fn
    while not hasattr(kernel, "pre_run_hooks") and hasattr(kernel, "fn"):
        kernel = kernel.fn
    is_replaced = getattr(tuner.pre_hook, "__module__", None) != "triton.runtime.autotuner"
    return bool(is_replaced or tuner.user_defined_post_hook or getattr(kernel, "pre_run_hooks", None))


def _aliases(arguments: dict[str, Any]) -> list[list[str]]:
    """Returns the groups of arguments that are one tensor, or torch tensors that start at one address."""
    groups: dict[int, list[str]] = {}
    for name, tensor in _tensors(arguments.items()):
        with contextlib.suppress(RuntimeError):  # a tensor without storage
            # Other objects with `data_ptr` may be stand-ins that all give the same address.
            if identity := tensor.data_ptr() if hasattr(tensor, "untyped_storage") else id(tensor):
                groups.setdefault(identity, []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def _tensors(arguments: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments:
        if isinstance(value, tuple):
            yield from _tensors((f"{name}[{index}]", element) for index, element in enumerate(value))
        elif hasattr(value, "data_ptr"):
            yield name, value
        elif hasattr(value, "block_shape") and hasattr(value, "base"):
            yield name, value.base
