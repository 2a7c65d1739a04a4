"""Finds the variant of a kernel that is most similar to a given one. `why`, `report` and `compare` all use it."""

from collections.abc import Iterable, Sequence

from triton_trace_collector.analysis.recompiles.differences import differences
from triton_trace_collector.analysis.recompiles.variants import KeyPart, Variant


def nearest(this: Variant, candidates: Iterable[Variant], varying: Sequence[KeyPart] = ()) -> Variant | None:
    """Return the candidate of the same kernel from which `this` differs for the fewest reasons.

    A candidate with the same hash always wins. Of candidates that are equally near, the first is returned. A caller
    that knows which parts of the cache key vary can name them, to save time.
    """
    same_kernel = list(filter(this.is_same_kernel, candidates))
    same_hash = [other for other in same_kernel if this.compile.hash and other.compile.hash == this.compile.hash]
    preferred = same_hash or list(filter(this.is_same_copy, same_kernel)) or same_kernel

    def tie_break(other: Variant) -> tuple[bool, bool, tuple[int, int]]:
        # The same config for other arguments explains more than the config that the autotuner tried just before.
        same_tuning = this.compile.autotune is not None and other.compile.autotune == this.compile.autotune
        return same_tuning, not other.compile.hash, distance(other, this, varying)

    ranked = sorted(preferred, key=tie_break)
    # Listing reasons is slow, and no candidate is nearer than one that differs in a single part of the key.
    if len(ranked) == 1 or (ranked and distance(ranked[0], this, varying)[0] <= 1):
        return ranked[0]
    return min(ranked, key=lambda other: len(differences(other, this)), default=None)


def distance(a: Variant, b: Variant, varying: Sequence[KeyPart] = ()) -> tuple[int, int]:
    """Return how many parts of the cache key differ, and how many details of those parts.

    An `n` that turns from i32 to i64 differs in fewer details than one that turns into the constant 1.
    """
    old, new = a.key_parts, b.key_parts
    parts = details = 0
    for key in varying or {key for key, _ in old.items() ^ new.items()}:
        first, second = old.get(key), new.get(key)
        if first != second:
            parts += 1
            details += len(set(first) ^ set(second)) if isinstance(first, tuple) and isinstance(second, tuple) else 2
    return parts, details
