"""Which argument, option or variable made each further variant of a kernel."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from triton_trace_collector.analysis.configs import tuned_names
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.advice import advised, sentences
from triton_trace_collector.analysis.recompiles.differences import Variant, differences, distance, identical_code
from triton_trace_collector.analysis.recompiles.why import unknown_reason
from triton_trace_collector.analysis.report.view import JobView, examples, few, seconds
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.compiles import Compile, Reason
from triton_trace_collector.model.report import Finding

# Reading and comparing inputs is the costly part of a report. Variants past this many are counted, not explained.
_MAX_VARIANTS = 2000
_MIN_PER_KERNEL = 8
_RECENT = 8


@dataclass(frozen=True)
class Cause:
    variant: Variant
    reasons: list[Reason]
    identical: bool | None


@dataclass
class Causes:
    by_hash: dict[str | None, Cause] = field(default_factory=dict)
    unexamined: dict[str, list[Compile]] = field(default_factory=dict)  # by kernel, the cache misses


def causes(view: JobView) -> Causes:
    found = Causes()
    tuned: dict[str, frozenset[str]] = {}
    for autotune in {(each.kernel, each.key): each for each in view.autotunes}.values():
        tuned[autotune.kernel] = tuned.get(autotune.kernel, frozenset()) | tuned_names(autotune)
    kernels = _variants(view)
    budget, quota = _MAX_VARIANTS, _quota([len(rows) for rows in kernels])
    examined = []
    for rows in kernels:
        taken = min(quota, len(rows)) if budget > 0 else 1
        budget -= taken
        examined += [rows[:taken]] if taken > 1 else []
        if taken < len(rows):
            known = {None, *(row.hash for row in rows[:taken])}
            found.unexamined[rows[0].kernel] = [
                row
                for row in view.by_kernel[rows[0].kernel]
                if row.cache == "miss" and row.hash not in known and not row.autotune
            ]
    inputs = view.reader.inputs([row.id for rows in examined for row in rows])
    for rows in examined:
        names = tuned.get(rows[0].kernel, frozenset())
        for before, after in _pairs([Variant(row, inputs[row.id]) for row in rows if row.id in inputs], names):
            # Trying configs, with all that heuristics derive from them, is the autotuner's job and reported as such.
            if after.compile.autotune and after.compile.autotune == before.compile.autotune:
                continue
            reasons = differences(before, after) or [unknown_reason(after)]
            if after.compile.autotune:
                reasons = [reason for reason in reasons if reason.name not in names]
            if reasons:
                found.by_hash[after.compile.hash] = Cause(after, reasons, identical_code(before, after))
    return found


def recompiles(view: JobView, found: Causes) -> list[Finding]:
    missed = (cause for key, cause in found.by_hash.items() if key in view.misses_by_hash)
    by_names = grouped(missed, lambda cause: (cause.variant.compile.kernel, _names(cause)))
    findings = [_finding(view, kernel, names, group) for (kernel, names), group in by_names.items()]
    by_kernel = grouped(findings, lambda finding: finding.kernel)
    rest = [_unexamined(kernel, rows, by_kernel.get(kernel, [])) for kernel, rows in found.unexamined.items() if rows]
    return findings + rest


def _finding(view: JobView, kernel: str, names: str, group: list[Cause]) -> Finding:
    rows = [row for cause in group for row in view.misses_by_hash[cause.variant.compile.hash]]
    identical = [cause.identical for cause in group]
    same = None if None in identical else all(identical)
    kinds = {(reason.kind, reason.name): reason for cause in group for reason in cause.reasons}
    cures = (reason.advice for reason in advised(list(kinds.values()), group[-1].variant, same))
    return Finding(
        kind="recompile",
        title=f"{kernel}: {names} caused {counted(len(rows), 'compile')}{' of identical code' * bool(same)}",
        kernel=kernel,
        name=names,
        seconds_lost=seconds(rows),
        count=len(rows),
        details=few(list(dict.fromkeys(sentences(cause.reasons) for cause in group))),
        advice=" ".join(dict.fromkeys(filter(None, cures))) or None,
        compiles=examples(rows),
    )


def _unexamined(kernel: str, rows: list[Compile], examined: list[Finding]) -> Finding:
    likely = max(examined, key=lambda finding: finding.count, default=None)
    details = ["There are too many variants to examine each; `why` explains any one."]
    if likely:
        details.append(
            f"Of the {sum(each.count for each in examined):,} before them, {likely.name} caused {likely.count:,}."
        )
    return Finding(
        kind="recompile",
        title=f"{kernel}: {counted(len(rows), 'further compile')}"
        + (f", probably for {likely.name}" if likely else ""),
        kernel=kernel,
        name=likely.name if likely else None,
        seconds_lost=seconds(rows),
        count=len(rows),
        details=details,
        advice=likely.advice if likely else None,
        compiles=examples(rows),
    )


def _names(cause: Cause) -> str:
    names = (
        f"the source of {reason.name}" if reason.kind == "source" else str(reason.name) for reason in cause.reasons
    )
    return ", ".join(dict.fromkeys(names))


def _variants(view: JobView) -> list[list[Compile]]:
    """For each kernel that was compiled again, the first compile of each variant. The costliest kernel comes first."""
    kernels = []
    for rows in view.by_kernel.values():
        firsts: dict[str, Compile] = {}
        for row in rows:
            if row.hash and row.hash not in firsts:
                firsts[row.hash] = row
        first_hash = next(iter(firsts), None)
        if cost := sum(row.duration_ms for row in rows if row.cache == "miss" and row.hash not in (first_hash, None)):
            kernels.append((cost, list(firsts.values())))
    return [variants for _, variants in sorted(kernels, key=lambda kernel: kernel[0], reverse=True)]


def _quota(sizes: list[int]) -> int:
    """The most variants per kernel that fit in the budget."""
    budget = _MAX_VARIANTS
    for place, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - place) > budget:
            return max(budget // (len(sizes) - place), _MIN_PER_KERNEL)
        budget -= size
    return _MAX_VARIANTS


def _pairs(variants: list[Variant], tuned: frozenset[str]) -> Iterable[tuple[Variant, Variant]]:
    """A config that an autotuner compiles again goes with its own earlier compile, not with another config's."""
    pairs = {after.compile.id: (before, after) for before, after in _nearest_pairs(variants)}
    for alike in grouped(variants, lambda variant: _config(variant, tuned)).values() if tuned else ():
        pairs |= {after.compile.id: (before, after) for before, after in _nearest_pairs(alike)}
    return pairs.values()


def _config(variant: Variant, tuned: frozenset[str]) -> Hashable:
    values = {argument.name: argument.value for argument in variant.inputs.arguments} | variant.inputs.options
    return tuple(str(values.get(name)) for name in tuned)


def _nearest_pairs(variants: list[Variant]) -> Iterator[tuple[Variant, Variant]]:
    """Each variant after the earlier one that differs least, in linear time.

    One that differs in a single input is found by an index of each variant with one input left out. Failing that,
    the first and the last few are tried.
    """
    if len(variants) < 2:
        return
    whole = [variant.facets() for variant in variants]
    constant = set(whole[0].items()).intersection(*(facets.items() for facets in whole[1:]))
    varying = [dict(facets.items() - constant) for facets in whole]
    keys = sorted({key for facets in varying for key in facets})
    index: dict[Hashable, list[int]] = {}
    for place, (variant, facets) in enumerate(zip(variants, varying, strict=True)):
        values = tuple(map(facets.get, keys))
        near: set[int] = set()
        for skip in range(len(keys)):
            others = index.setdefault((skip, values[:skip], values[skip + 1 :]), [])
            near.update(others[:2], others[-2:])
            others.append(place)
        candidates = near or {*range(place)[:1], *range(place)[-_RECENT:]}
        ranked = [
            (distance(varying[other], facets), -other)
            for other in candidates
            if variant.is_same_kernel(variants[other])
        ]
        if ranked:
            yield variants[-min(ranked)[1]], variant
