"""Explains the recompiles of a whole job at once, in time that is linear in the number of variants."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.jobs.configs import tuned_names
from triton_trace_collector.analysis.recompiles.differences import differences, identical_code, unrecorded_difference
from triton_trace_collector.analysis.recompiles.nearest import nearest
from triton_trace_collector.analysis.recompiles.variants import Variant, read_variants
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import Autotune
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.reasons import Reason

# Reading and comparing inputs is the costly part of a report. Variants past this many are counted, not explained.
_MAX_VARIANTS = 2000
_MIN_PER_KERNEL = 8
_RECENT_CANDIDATES = 8


@dataclass(frozen=True)
class Recompile:
    """A further variant of a kernel, and how it differs from the nearest earlier one."""

    variant: Variant
    earlier: Variant
    reasons: list[Reason]
    identical_code: bool | None


@dataclass
class JobRecompiles:
    """A job's explained variants by hash, and by kernel the cache misses that were too many to examine."""

    by_hash: dict[str | None, Recompile] = field(default_factory=dict)
    unexamined: dict[str, list[Compile]] = field(default_factory=dict)


def explain_recompiles(reader: Reader, by_kernel: dict[str, list[Compile]], autotunes: list[Autotune]) -> JobRecompiles:
    """Find the reasons for each variant after a kernel's first, starting with the kernels that lost the most time."""
    found = JobRecompiles()
    kernels = _recompiled_kernels(by_kernel.values())
    budget, quota = _MAX_VARIANTS, _variants_per_kernel([len(rows) for rows in kernels])
    examined: list[Compile] = []
    for rows in kernels:
        taken = min(quota, len(rows)) if budget > 0 else 1
        budget -= taken
        examined += rows[:taken] if taken > 1 else []
        if taken < len(rows):
            kernel, known = rows[0].kernel, {None, *(row.hash for row in rows[:taken])}
            found.unexamined[kernel] = [
                row for row in by_kernel[kernel] if row.cache == "miss" and row.hash not in known and not row.autotune
            ]
    tunings = grouped({(each.kernel, each.key): each for each in autotunes}.values(), lambda each: each.kernel)
    for kernel, variants in grouped(read_variants(reader, examined), lambda variant: variant.compile.kernel).items():
        tuned = tuned_names(tunings.get(kernel, []))
        for before, after in _pair_by_config(variants, tuned):
            # Trying configs, with all that heuristics derive from them, is the autotuner's job and reported as such.
            if after.compile.autotune and after.compile.autotune == before.compile.autotune:
                continue
            reasons = differences(before, after) or [unrecorded_difference(after)]
            if after.compile.autotune:
                reasons = [reason for reason in reasons if reason.name not in tuned]
            if reasons:
                found.by_hash[after.compile.hash] = Recompile(after, before, reasons, identical_code(before, after))
    return found


def _recompiled_kernels(kernels: Iterable[list[Compile]]) -> list[list[Compile]]:
    """Return the first compile of each variant, for each kernel that was recompiled. The costliest kernel is first."""
    recompiled = []
    for rows in kernels:
        firsts: dict[str, Compile] = {}
        first_hash, cost_ms = next((row.hash for row in rows if row.hash), None), 0.0
        for row in rows:
            if row.hash:
                firsts.setdefault(row.hash, row)
                if row.cache == "miss" and row.hash != first_hash:
                    cost_ms += row.duration_ms
        if cost_ms:
            recompiled.append((cost_ms, list(firsts.values())))
    return [variants for _, variants in sorted(recompiled, key=lambda kernel: kernel[0], reverse=True)]


def _variants_per_kernel(sizes: list[int]) -> int:
    """Return how many variants of each kernel can be examined, so that all kernels together stay within the limit."""
    budget = _MAX_VARIANTS
    for place, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - place) > budget:
            return max(budget // (len(sizes) - place), _MIN_PER_KERNEL)
        budget -= size
    return _MAX_VARIANTS


def _pair_by_config(variants: list[Variant], tuned: frozenset[str]) -> Iterable[tuple[Variant, Variant]]:
    """Pair each variant with the nearest earlier one of the same autotuner config, or else of any config."""

    def config(variant: Variant) -> Hashable:
        values = {argument.name: argument.value for argument in variant.inputs.arguments} | variant.inputs.options
        return tuple(str(values.get(name)) for name in tuned)

    groups = [variants, *grouped(variants, config).values()] if tuned else [variants]
    return {after.compile.id: (before, after) for group in groups for before, after in _pair_nearest(group)}.values()


def _pair_nearest(variants: list[Variant]) -> Iterator[tuple[Variant, Variant]]:
    """Yield (nearest earlier variant, variant), trying only a few candidates for each.

    The candidates are those that differ in a single part of the cache key, found by an index of each variant with one
    part left out. If there are none, they are the first variant and the last few.
    """
    first = variants[0].key_parts.items()
    varying = sorted({key for variant in variants for key, _ in variant.key_parts.items() ^ first})
    index: dict[Hashable, list[int]] = {}
    for place, variant in enumerate(variants):
        values = tuple(map(variant.key_parts.get, varying))
        near: set[int] = set()
        for skip in range(len(varying)):
            others = index.setdefault((skip, values[:skip], values[skip + 1 :]), [])
            near.update(others[:2], others[-2:])
            others.append(place)
        candidates = near or {*range(place)[:1], *range(place)[-_RECENT_CANDIDATES:]}
        if earlier := nearest(variant, (variants[other] for other in sorted(candidates, reverse=True)), varying):
            yield earlier, variant
