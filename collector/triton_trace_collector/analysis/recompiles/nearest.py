"""Finds the variant of a kernel that is most similar to a given one. `why`, `report` and `compare` all use it."""

from collections.abc import Iterable

from triton_trace_collector.analysis.recompiles.differences import differences
from triton_trace_collector.analysis.recompiles.variants import Variant


def nearest(this: Variant, candidates: Iterable[Variant]) -> Variant | None:
    """Return the candidate of the same kernel from which `this` differs for the fewest reasons.

    A candidate with the same hash always wins. Of candidates that are equally near, the first is returned.
    """
    same_kernel = list(filter(this.is_same_kernel, candidates))
    same_hash = [other for other in same_kernel if this.compile.hash and other.compile.hash == this.compile.hash]
    preferred = same_hash or list(filter(this.is_same_copy, same_kernel)) or same_kernel
    if len(preferred) < 2:
        return next(iter(preferred), None)

    def tie_break(other: Variant) -> tuple[bool, bool, tuple[int, int]]:
        # The same config for other arguments explains more than the config that the autotuner tried just before.
        same_tuning = this.compile.autotune is not None and other.compile.autotune == this.compile.autotune
        return same_tuning, not other.compile.hash, distance(other, this)

    counted = []
    for other in sorted(preferred, key=tie_break):
        reasons = len(differences(other, this))
        if reasons <= 1:  # listing differences is the slow part, and one reason is as good as it gets
            return other
        counted.append((reasons, other))
    return min(counted, key=lambda pair: pair[0])[1]


def distance(a: Variant, b: Variant) -> tuple[int, int]:
    """Return how many parts of the cache key differ, and how many details of those parts.

    An `n` that turns from i32 to i64 differs in fewer details than one that turns into the constant 1.
    """
    differing = {key for key, _ in a.key_parts.items() ^ b.key_parts.items()}
    details = 0
    for key in differing:
        first, second = a.key_parts.get(key), b.key_parts.get(key)
        details += len(set(first) ^ set(second)) if isinstance(first, tuple) and isinstance(second, tuple) else 2
    return len(differing), details
