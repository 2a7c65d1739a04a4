"""Pairs each variant of a kernel in one job with its counterpart in another.

Triton's hash changes with its version, so variants are matched by what the user chose: the kernel's name, its
arguments, its tuning options and any other option in which its variants differ. What changed in all of them, such as
the target or an argument's divisibility, is left out. A variant that `recompile` made names its counterpart.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from triton_trace_collector.analysis.compare.variants import JobVariant, Kernels
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.differences import differences
from triton_trace_collector.analysis.recompiles.nearest import distance, nearest

# What is left after exact matches is paired by trying all pairs, so only when few are left.
_MAX_PAIRS_TRIED = 400

Pairs = list[tuple[JobVariant, JobVariant]]
# What makes two variants the same, the strongest first: the hash, the choices and the source, the choices alone.
_KEYS: list[Callable[[JobVariant], Hashable]] = [
    lambda item: item.variant.compile.hash or id(item),
    lambda item: (tuple(item.choices.values()), *(function.digest for function in item.variant.inputs.functions[:1])),
    lambda item: tuple(item.choices.values()),
]


@dataclass
class Matching:
    """The paired, removed and added variants. One whose counterpart is only in a stale run is in two lists."""

    pairs: Pairs = field(default_factory=list)
    removed: list[JobVariant] = field(default_factory=list)
    added: list[JobVariant] = field(default_factory=list)


def match(before: Kernels, after: Kernels) -> Matching:
    """Pair the variants of each kernel in two jobs."""
    found = Matching()
    for kernel in {**before, **after}:
        _match_kernel(*_pair_recompiled(before.get(kernel, []), after.get(kernel, []), found.pairs), found)
    return found


def baseline(item: JobVariant, before: Kernels) -> JobVariant | None:
    """Return the nearest variant in the earlier job that compiled, which an added variant is measured against."""
    newest = before.get(item.variant.compile.kernel, [])[-_MAX_PAIRS_TRIED:][::-1]
    compiled = {other.variant.compile.id: other for other in newest if other.variant.compile.status == "ok"}
    for stale in (False, True):
        if found := nearest(item.variant, (other.variant for other in compiled.values() if other.run.stale == stale)):
            return compiled[found.compile.id]
    return None


def _pair_recompiled(
    old: list[JobVariant], new: list[JobVariant], pairs: Pairs
) -> tuple[list[JobVariant], list[JobVariant]]:
    """Pair what `recompile` made with its original, or with another recompile of it. Return the unpaired rest."""
    if not any(item.variant.compile.recompiled_from for item in (*old, *new)):
        return old, new

    def ids(item: JobVariant) -> list[str]:
        rows = (item.variant.compile, *(row for run in item.history for row in run))
        return [id for row in rows for id in (row.id, row.recompiled_from) if id]

    by_id, free, left = {id: item for item in old for id in ids(item)}, dict.fromkeys(old), []
    for item in new:
        if other := next((by_id[id] for id in ids(item) if by_id.get(id) in free), None):
            pairs.append((other, item))
            del free[other]
        else:
            left.append(item)
    return list(free), left


def _match_kernel(old: list[JobVariant], new: list[JobVariant], found: Matching) -> None:
    """Pair one kernel's variants: current ones first, so that a stale one never takes a newer one's counterpart.

    Stale variants are still compared, since they may come from the same command with other arguments.
    """
    current_old, stale_old = ([item for item in old if item.run.stale == stale] for stale in (False, True))
    current_new, stale_new = ([item for item in new if item.run.stale == stale] for stale in (False, True))
    pairs: Pairs = []
    removed, added = _pair_same(current_old, current_new, pairs)
    has_one_compiler = not set(map(_compiler, old)).isdisjoint(map(_compiler, new))
    if not has_one_compiler or len(removed) * len(added) > _MAX_PAIRS_TRIED:
        removed, added = _pair_alike(removed, added, pairs)
    removed, added = _pair_nearest(removed, added, pairs)
    counterparts = dict(pairs)
    left_old, left_new = _pair_same([*stale_old, *removed], [*stale_new, *added], pairs)
    # A stale variant that `before` still has shares its counterpart with the variant that came in its place.
    shared: Pairs = []
    _pair_same(list(counterparts), [item for item in left_new if item.run.stale], shared)
    paired = {item for _, item in shared}
    left_new = [item for item in left_new if item not in paired]
    added += [counterparts[item] for item, _ in shared]
    left_old, left_new = _pair_nearest(left_old, left_new, pairs)
    found.pairs += [*pairs, *shared]
    found.removed += dict.fromkeys([*removed, *left_old])
    found.added += dict.fromkeys([*added, *left_new])


def _compiler(item: JobVariant) -> Hashable:
    return item.variant.compile.target, item.variant.inputs.triton_build


def _pair_same(old: list[JobVariant], new: list[JobVariant], pairs: Pairs) -> tuple[list[JobVariant], list[JobVariant]]:
    """Pair variants with the same hash, or else the same choices. Return the unpaired rest of each list."""
    for key in _KEYS:
        waiting, left = grouped(reversed(old), key), []
        for item in new:
            if others := waiting.get(key(item)):
                pairs.append((others.pop(), item))
            else:
                left.append(item)
        old, new = [item for others in waiting.values() for item in others], left
    return old, new


def _pair_alike(
    old: list[JobVariant], new: list[JobVariant], pairs: Pairs
) -> tuple[list[JobVariant], list[JobVariant]]:
    """Pair variants that agree in each choice of which the two lists share a value. Return the unpaired rest."""
    parts = {item: _parts(item) for item in (*old, *new)}
    before, after = ({part for item in items for part in parts[item].items()} for items in (old, new))
    names = sorted({name for name, _ in before & after})
    waiting = grouped(reversed(old), lambda item: tuple(map(parts[item].get, names)))
    left = []
    for item in new:
        others = waiting.get(tuple(map(parts[item].get, names)))
        if others and item.variant.is_same_kernel(others[-1].variant):
            pairs.append((others.pop(), item))
        else:
            left.append(item)
    return [item for others in waiting.values() for item in others], left


def _parts(item: JobVariant) -> dict[str, str]:
    """Return a variant's choices, with each argument split into its type and its divisibility."""
    parts = dict(item.choices)
    for argument in item.variant.inputs.arguments:
        parts[f"argument {argument.name}"] = f"{argument.type} {argument.value}"
        parts[f"divisibility {argument.name}"] = str(argument.attributes.get("tt.divisibility"))
    return parts


def _pair_nearest(
    old: list[JobVariant], new: list[JobVariant], pairs: Pairs
) -> tuple[list[JobVariant], list[JobVariant]]:
    """Pair the most similar variants first, such as two that differ in a block size. Return the unpaired rest."""
    if len(old) * len(new) > _MAX_PAIRS_TRIED:
        return old, new
    ranked = sorted(
        (len(differences(a.variant, b.variant)), distance(a.variant, b.variant), i, j)
        for i, a in enumerate(old)
        for j, b in enumerate(new)
        if b.variant.is_same_kernel(a.variant)
    )
    free_old, free_new = dict(enumerate(old)), dict(enumerate(new))
    for _, _, i, j in ranked:
        if i in free_old and j in free_new:
            pairs.append((free_old.pop(i), free_new.pop(j)))
    return list(free_old.values()), list(free_new.values())
