"""Selects one compile for each entry of Triton's cache, and none whose code is not that of its source."""

from collections.abc import Iterator

from triton_trace_collector.analysis.cache import read_builders
from triton_trace_collector.analysis.cache.stale import stale_problems
from triton_trace_collector.analysis.jobs import configs, grouped
from triton_trace_collector.analysis.recompiles.variants import Variant, gave_code, read_variants
from triton_trace_collector.model.cache import OverrideEvent
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import Autotune
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.warm import Cause, NotWarmed, PlannedEntry, WarmPlan
from triton_trace_proto import skipped_passes

Flaw = tuple[Cause, str]
_INPUTS_AT_ONCE = 500


def add_entries(plan: WarmPlan, reader: Reader, rows: list[Compile], autotunes: list[Autotune]) -> set[str | None]:
    """Add the entries to the plan. Return the hashes whose code was altered, and so says nothing about a config."""
    overridden = {event.hash for event in reader.events(OverrideEvent, None)}
    losers = configs.losing_compiles(autotunes)
    altered: set[str | None] = set()
    for hash, alike in _variants_by_hash(reader, rows):
        source, flaw = _select(reader, alike, may_be_overridden=hash in overridden)
        row = source.compile
        used = [each for each in alike if each.compile.status == "ok" and _was_used(each, losers)]
        if flaw is None:
            by_key = {each.inputs.specialization_id: each.compile.id for each in used}
            if len(by_key) > 1:
                by_key.pop(None, None)
            plan.entries.append(PlannedEntry(id=row.id, used_ids=list(by_key.values())))
            plan.unproven += row.cache == "hit" and _is_unproven(reader, source)
        elif not all(each.compile.rejected for each in alike):  # an autotuner that has its choice tries no config
            plan.not_warmed.append(
                NotWarmed(item="compile", id=row.id, kernel=row.kernel, cause=flaw[0], reason=flaw[1])
            )
            if flaw[0] in ("overridden", "skipped_passes"):
                altered.add(hash)
    return altered


def _variants_by_hash(reader: Reader, rows: list[Compile]) -> Iterator[tuple[str, list[Variant]]]:
    """Yield each hash with its compiles. Their inputs are read a batch at a time, since all would fill the memory."""
    groups, batch = list(grouped(rows, _hash_of).values()), []
    for alike in groups:
        batch += alike
        if len(batch) >= _INPUTS_AT_ONCE or alike is groups[-1]:
            yield from grouped(read_variants(reader, batch), lambda each: _hash_of(each.compile)).items()
            batch = []


def _hash_of(row: Compile) -> str:
    return row.hash or row.id


def _was_used(variant: Variant, losers: set[str]) -> bool:
    return bool(variant.compile.launches) or variant.compile.id not in losers


def _select(reader: Reader, alike: list[Variant], *, may_be_overridden: bool) -> tuple[Variant, Flaw | None]:
    """Return the compile to take an entry from, among those of one hash, or one of them and why none will do."""
    built = [each for each in alike if gave_code(each.compile)]
    if not built:
        row = alike[-1].compile
        if row.status in ("running", "lost"):
            return alike[-1], ("failed", "It has not ended.")
        return alike[-1], ("failed", "It failed to compile, and Triton does not cache failures.")
    if len(built) == 1:
        return built[0], _flaw_of(reader, built[0], may_be_overridden=may_be_overridden)
    described = [each for each in built if each.inputs.cache_entry]  # the others have no values recorded
    for other in described[1:]:
        first = described[0]
        if other.inputs.unkeyed != first.inputs.unkeyed:
            names = sorted({name for (_, name), _ in first.unkeyed.items() ^ other.unkeyed.items()})
            return other, (
                "stale",
                f"The job used several values of {', '.join(names)}, which Triton's key leaves out, so one entry "
                "cannot serve them all. Pass that as a tl.constexpr argument.",
            )
    # A miss shows how its code was made. Among equals the newest comes first, and one of each kind is examined.
    ordered = sorted(
        built, key=lambda each: (each.compile.cache != "miss", not each.inputs.cache_entry, -each.compile.start_us)
    )
    kinds = grouped(
        ordered, lambda each: (each.compile.instructions, repr((each.inputs.cache_entry, each.inputs.override)))
    )
    flaws = []
    for variant, *_ in kinds.values():
        if (flaw := _flaw_of(reader, variant, may_be_overridden=may_be_overridden)) is None:
            return variant, None
        flaws.append((variant, flaw))
    return flaws[0]


def _flaw_of(reader: Reader, variant: Variant, *, may_be_overridden: bool) -> Flaw | None:
    row, inputs = variant.compile, variant.inputs
    if row.frontend == "jax":
        return "no_cache", "jax-triton does not use Triton's cache."
    if skipped_passes.VARIABLE in inputs.environment:
        return "skipped_passes", "It was compiled with passes left out."
    override = inputs.override
    if inputs.options.get("ir_override") or (override and (override.state == "applied" or override.is_cached)):
        return "overridden", "Its code came from an override file, not from its source."
    if row.cache != "hit":
        return None
    if (entry := inputs.cache_entry) and entry.state == "damaged":
        return "damaged", f"The job read it from a cache entry with a file that was {entry.damage}."
    if row.passes_state == "diverged":
        return "diverged", "The job read it from a cache, and replaying its source gave other code."
    builders = read_builders(reader, variant) if may_be_overridden or variant.unkeyed else []
    if builders and all(each.inputs.override and each.inputs.override.state == "applied" for each in builders):
        return "overridden", "The job read it from a cache into which an earlier run had put overridden code."
    for problem in stale_problems(reader, variant, builders):
        return "stale", f"The job read it from a cache, and {problem.reason.summary}."
    return None


def _is_unproven(reader: Reader, hit: Variant) -> bool:
    return hit.reads_own_values and not read_builders(reader, hit)
