"""The variants of each kernel in a job, without those that a later run of the job replaced."""

from collections.abc import Hashable
from dataclasses import dataclass

from triton_trace_collector.analysis.compare.runs import Run
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.arguments import describe_argument
from triton_trace_collector.analysis.recompiles.variants import TUNING_OPTIONS, Variant, chosen_options, read_variants
from triton_trace_collector.model.compiles import Compile, is_alarm
from triton_trace_collector.model.reader import Reader


@dataclass(eq=False)
class JobVariant:
    """One variant of a kernel in a job, with all its compiles."""

    variant: Variant  # of the compile that stands for the others
    history: list[list[Compile]]  # its current compiles, then those of each stale run that made the same code
    run: Run  # the newest that compiled it; stale only if all of them are
    choices: dict[str, str]  # its arguments, tuning options and target, each in words
    label: str = ""


Kernels = dict[str, list[JobVariant]]


def variants_by_kernel(reader: Reader, runs: list[Run]) -> Kernels:
    """Group the compiles of a job's runs into variants, and label each."""
    run_of = {row.id: run for run in runs for row in run.rows}
    rows = sorted((row for run in runs for row in run.rows), key=lambda row: row.start_us)
    groups = grouped(rows, lambda row: row.hash or (row.kernel, row.stage)).values()
    histories = [_history(group, run_of) for group in groups]
    chosen = [min(history[0], key=_most_informative_first) for history in histories]
    variants = {variant.compile.id: variant for variant in read_variants(reader, chosen)}
    found = []
    for row, (current, *earlier) in zip(chosen, histories, strict=True):
        if variant := variants.get(row.id):
            same_code = [[each for each in rows if each.instructions == row.instructions] for rows in earlier]
            found.append(JobVariant(variant, [current, *same_code], run_of[current[-1].id], choices_of(variant)))
    kernels = grouped(found, lambda item: item.variant.compile.kernel)
    return labelled({name: _without_replaced(kernel) for name, kernel in kernels.items()})


def labelled(kernels: Kernels) -> Kernels:
    """Give each variant its label, and the options in which it differs from its siblings."""
    for kernel in kernels.values():
        _add_varied_options(kernel)
        for item, label in zip(kernel, distinguishing_labels([item.choices for item in kernel]), strict=True):
            item.label = label
    return kernels


def _history(rows: list[Compile], run_of: dict[str, Run]) -> list[list[Compile]]:
    """Group a variant's compiles: those of all current runs, then each stale run's, newest first."""
    current = [row for row in rows if not run_of[row.id].stale]
    stale = grouped((row for row in rows if run_of[row.id].stale), lambda row: run_of[row.id])
    return [*([current] if current else []), *reversed(stale.values())]


def _without_replaced(kernel: list[JobVariant]) -> list[JobVariant]:
    """Leave out the stale variants that a later run compiled again from edited source."""
    if not any(item.run.stale for item in kernel):
        return kernel
    newest = {key: item.run for item in sorted(kernel, key=lambda item: item.run.start_us) for key in _edit_keys(item)}
    return [
        item
        for item in kernel
        if not (item.run.stale and any(newest[key].follows(item.run) for key in _edit_keys(item)))
    ]


def _edit_keys(item: JobVariant) -> list[Hashable]:
    """Return keys of which one is equal for two versions of a variant, but none for two functions of one name."""
    functions = item.variant.inputs.functions
    if not functions:
        return []
    inputs = frozenset(
        (key, None if key[0] in ("function", "line") else value) for key, value in item.variant.key_parts.items()
    )
    return [(inputs, functions[0].file, functions[0].line), (inputs, functions[0].digest)]


def distinguishing_labels(variants: list[dict[str, str]]) -> list[str]:
    """Label each variant, given as its choices, with the fewest of them that distinguish it from the others."""
    distinguishing: list[str] = []
    for name in sorted(dict.fromkeys(name for choices in variants for name in choices), key="target".__ne__):
        if _count_distinct(variants, [*distinguishing, name]) > _count_distinct(variants, distinguishing):
            distinguishing.append(name)
    return [", ".join(choices[name] for name in distinguishing if name in choices) for choices in variants]


def _add_varied_options(kernel: list[JobVariant]) -> None:
    """Add the options that vary between variants to their choices. A constant one may just be a default."""
    accepted = (item for item in kernel if item.variant.compile.hash)
    for alike in grouped(accepted, lambda item: item.variant.compile.target).values():
        options = [chosen_options(item.variant.inputs) for item in alike]
        for name in sorted(options[0].keys() - TUNING_OPTIONS):
            words = [f"{name}={each.get(name)}" for each in options]
            if len(set(words)) > 1:
                for item, choice in zip(alike, words, strict=True):
                    item.choices[name] = choice


def _count_distinct(variants: list[dict[str, str]], names: list[str]) -> int:
    return len({tuple(map(choices.get, names)) for choices in variants})


def _most_informative_first(row: Compile) -> tuple[bool, ...]:
    """Sort a variant's compiles so that a failure comes first, and is not hidden by other ranks' success."""
    return not is_alarm(row), row.status == "ok", row.passes_state not in ("verified", "inline"), row.cache != "miss"


def choices_of(variant: Variant) -> dict[str, str]:
    """Return what the user chose for a variant: its arguments, tuning options and target."""
    options = variant.inputs.options
    return {
        **{f"argument {argument.name}": describe_argument(argument) for argument in variant.inputs.arguments},
        **{name: f"{name}={options[name]}" for name in sorted(TUNING_OPTIONS) if name in options},
        "target": str(variant.compile.target),
    }
