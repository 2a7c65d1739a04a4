"""Pairs each variant of a kernel in one job with its counterpart in another.

Triton's hash changes with its version, so variants are matched by what the user chose: the kernel's name, its
arguments, its tuning options and any other option in which its variants differ.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from triton_trace_collector.analysis.arguments import argument_words
from triton_trace_collector.analysis.differences import TUNING_OPTIONS, Variant, chosen_options, differences, distance
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.reader import Reader

# What is left after exact matches is paired by trying all pairs, so only when few are left.
_MAX_PAIRS_TRIED = 400


@dataclass
class Side:
    """A variant in one job."""

    variant: Variant  # of the compile that stands for the others
    rows: list[Compile]
    choices: dict[str, str]
    label: str = ""


Kernels = dict[str, list[Side]]


def sides(reader: Reader, rows: list[Compile]) -> Kernels:
    compiled = (row for row in rows if row.frontend != "interpreter")
    groups = grouped(compiled, lambda row: row.hash or (row.kernel, row.stage)).values()
    chosen = [(min(group, key=_precedence), group) for group in groups]
    inputs = reader.inputs([row.id for row, _ in chosen])
    variants = [(Variant(row, inputs[row.id]), group) for row, group in chosen if row.id in inputs]
    kernels = grouped((Side(v, group, _choices(v)) for v, group in variants), lambda side: side.variant.compile.kernel)
    for kernel in kernels.values():
        _add_varied_options(kernel)
        # The fewest choices that tell the variants apart: options often just follow from the target.
        telling: list[str] = []
        for name in sorted(dict.fromkeys(name for side in kernel for name in side.choices), key="target".__ne__):
            if _distinct(kernel, [*telling, name]) > _distinct(kernel, telling):
                telling.append(name)
        for side in kernel:
            side.label = ", ".join(side.choices[name] for name in telling if name in side.choices)
    return kernels


def match(before: Kernels, after: Kernels) -> tuple[list[tuple[Side, Side]], list[Side], list[Side]]:
    """The pairs, what only `before` has, and what only `after` has."""
    pairs: list[tuple[Side, Side]] = []
    removed, added = [], []
    for kernel in {**before, **after}:
        old, new = before.get(kernel, []), after.get(kernel, [])
        for key in (_hash, _choices_and_source, _choices_alone):
            old, new = _pair_equal(old, new, key, pairs)
        old, new = _pair_nearest(old, new, pairs)
        removed += old
        added += new
    return pairs, removed, added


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


def _precedence(row: Compile) -> tuple[bool, bool, bool]:
    """A failure on one rank must not hide behind the others' success."""
    return row.status == "ok", row.passes_state not in ("verified", "inline"), row.cache != "miss"


def _choices(variant: Variant) -> dict[str, str]:
    options = variant.inputs.options
    return {
        **{f"argument {argument.name}": argument_words(argument) for argument in variant.inputs.arguments},
        **{name: f"{name}={options[name]}" for name in sorted(TUNING_OPTIONS) if name in options},
        "target": str(variant.compile.target),
    }


def _hash(side: Side) -> Hashable:
    return side.variant.compile.hash or id(side)


def _choices_alone(side: Side) -> Hashable:
    return tuple(side.choices.values())


def _choices_and_source(side: Side) -> Hashable:
    return _choices_alone(side), *(function.digest for function in side.variant.inputs.functions[:1])


def _pair_equal(
    old: list[Side], new: list[Side], key: Callable[[Side], Hashable], pairs: list[tuple[Side, Side]]
) -> tuple[list[Side], list[Side]]:
    waiting = grouped(reversed(old), key)
    left = []
    for side in new:
        if others := waiting.get(key(side)):
            pairs.append((others.pop(), side))
        else:
            left.append(side)
    return [side for others in waiting.values() for side in others], left


def _pair_nearest(old: list[Side], new: list[Side], pairs: list[tuple[Side, Side]]) -> tuple[list[Side], list[Side]]:
    """A variant whose block size or target changed still has a counterpart; the result says what differs."""
    if len(old) * len(new) > _MAX_PAIRS_TRIED:
        return old, new
    ranked = sorted(
        (len(differences(a.variant, b.variant)), distance(a.variant.facets(), b.variant.facets()), i, j)
        for i, a in enumerate(old)
        for j, b in enumerate(new)
        if b.variant.is_same_kernel(a.variant)
    )
    free_old, free_new = dict(enumerate(old)), dict(enumerate(new))
    for _, _, i, j in ranked:
        if i in free_old and j in free_new:
            pairs.append((free_old.pop(i), free_new.pop(j)))
    return list(free_old.values()), list(free_new.values())
