"""The variants of each kernel in a job, without those that a later run of the job replaced."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from triton_trace_collector.analysis.compare.runs import Run
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.arguments import argument_words
from triton_trace_collector.analysis.recompiles.differences import TUNING_OPTIONS, Facets, Variant, chosen_options
from triton_trace_collector.model.compiles import Compile, is_alarm
from triton_trace_collector.model.reader import Reader


@dataclass(eq=False)
class Side:
    """A variant in one job."""

    variant: Variant  # of the compile that stands for the others
    history: list[list[Compile]]  # its current compiles, then those of each stale run that made the same code
    run: Run  # the newest that compiled it; stale only if all of them are
    choices: dict[str, str]
    label: str = ""

    @cached_property
    def facets(self) -> Facets:
        return self.variant.facets()


Kernels = dict[str, list[Side]]


def sides(reader: Reader, runs: list[Run]) -> Kernels:
    run_of = {row.id: run for run in runs for row in run.rows}
    rows = sorted((row for run in runs for row in run.rows), key=lambda row: row.start_us)
    groups = grouped(rows, lambda row: row.hash or (row.kernel, row.stage)).values()
    histories = [_history(group, run_of) for group in groups]
    chosen = [min(history[0], key=_precedence) for history in histories]
    inputs = reader.inputs([row.id for row in chosen])
    found = []
    for row, (current, *earlier) in zip(chosen, histories, strict=True):
        if row.id in inputs:
            variant, run = Variant(row, inputs[row.id]), run_of[current[-1].id]
            same_code = [[each for each in rows if each.instructions == row.instructions] for rows in earlier]
            found.append(Side(variant, [current, *same_code], run, _choices(variant)))
    kernels = grouped(found, lambda side: side.variant.compile.kernel)
    kernels = {name: _without_replaced(kernel) for name, kernel in kernels.items()}
    for kernel in kernels.values():
        _add_varied_options(kernel)
        _label(kernel)
    return kernels


def _history(rows: list[Compile], run_of: dict[str, Run]) -> list[list[Compile]]:
    """The compiles of the runs that are not stale, if there are any, and then each stale run's, newest first."""
    current = [row for row in rows if not run_of[row.id].stale]
    stale = grouped((row for row in rows if run_of[row.id].stale), lambda row: run_of[row.id])
    return [*([current] if current else []), *reversed(stale.values())]


def _without_replaced(kernel: list[Side]) -> list[Side]:
    """Leaves out a stale variant that a later run compiled again, from edited source."""
    if not any(side.run.stale for side in kernel):
        return kernel
    newest = {key: side.run for side in sorted(kernel, key=lambda side: side.run.start_us) for key in _edit_keys(side)}
    return [
        side
        for side in kernel
        if not (side.run.stale and any(newest[key].follows(side.run) for key in _edit_keys(side)))
    ]


def _edit_keys(side: Side) -> list[Hashable]:
    """Two versions of a variant share one of these. A namesake in the same file has another line and another text."""
    functions = side.variant.inputs.functions
    if not functions:
        return []
    inputs = frozenset((key, None if key[0] in ("function", "line") else value) for key, value in side.facets.items())
    return [(inputs, functions[0].file, functions[0].line), (inputs, functions[0].digest)]


def _label(kernel: list[Side]) -> None:
    """Names each variant by the fewest choices that tell them apart: options often just follow from the target."""
    telling: list[str] = []
    for name in sorted(dict.fromkeys(name for side in kernel for name in side.choices), key="target".__ne__):
        if _distinct(kernel, [*telling, name]) > _distinct(kernel, telling):
            telling.append(name)
    for side in kernel:
        side.label = ", ".join(side.choices[name] for name in telling if name in side.choices)


def _add_varied_options(kernel: list[Side]) -> None:
    """An option that is the same in all variants may be a default, which another Triton has changed."""
    accepted = (side for side in kernel if side.variant.compile.hash)
    for alike in grouped(accepted, lambda side: side.variant.compile.target).values():
        options = [chosen_options(side.variant.inputs) for side in alike]
        for name in sorted(options[0].keys() - TUNING_OPTIONS):
            words = [f"{name}={each.get(name)}" for each in options]
            if len(set(words)) > 1:
                for side, choice in zip(alike, words, strict=True):
                    side.choices[name] = choice


def _distinct(kernel: list[Side], names: list[str]) -> int:
    return len({tuple(map(side.choices.get, names)) for side in kernel})


def _precedence(row: Compile) -> tuple[bool, ...]:
    """A failure on one rank must not hide behind the others' success."""
    return not is_alarm(row), row.status == "ok", row.passes_state not in ("verified", "inline"), row.cache != "miss"


def _choices(variant: Variant) -> dict[str, str]:
    options = variant.inputs.options
    return {
        **{f"argument {argument.name}": argument_words(argument) for argument in variant.inputs.arguments},
        **{name: f"{name}={options[name]}" for name in sorted(TUNING_OPTIONS) if name in options},
        "target": str(variant.compile.target),
    }
