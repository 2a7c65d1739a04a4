"""What changed between two jobs, kernel by kernel.

sides.py and summaries.py read the two sides, matching.py pairs their variants, kernel_change.py compares each pair, and
gate.py checks the rules. last_good.py compares one compile with the one before it.
"""

from dataclasses import dataclass

from triton_trace_collector.analysis.compare import gate, sides
from triton_trace_collector.analysis.compare.kernel_change import kernel_change
from triton_trace_collector.analysis.compare.matching import baseline, match
from triton_trace_collector.analysis.compare.measures import measured
from triton_trace_collector.analysis.compare.sides import Side
from triton_trace_collector.analysis.compare.variants import JobVariant
from triton_trace_collector.analysis.diff.parting import parting_of
from triton_trace_collector.analysis.recompiles.differences import identical_code
from triton_trace_collector.base.paging import first_page
from triton_trace_collector.base.units import counted
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compare import Comparison, KernelChange, Measure, Unmatched
from triton_trace_collector.model.compiles import is_alarm
from triton_trace_collector.model.reader import Reader, attachment_or_none

# Finding where two compiles first differ reads their pass IR, which is megabytes.
_MAX_PARTINGS = 50
# Reading a compile's code parses its PTX. A rule about the code has all of them read.
_MAX_CODE_READ = 200


def compare(
    reader: Reader, before: str, after: str, fail_on: str | None = None, *, limit: int | None = None, offset: int = 0
) -> Comparison:
    """How each kernel changed from one job to another. `fail_on` holds rules, such as `spills,compile-time=20%`."""
    rules = gate.parse(fail_on)
    old, new = sides.read_sides(sides.stored_job(reader, before), sides.stored_job(reader, after))
    return keep_page(compare_sides(old, new, rules), limit, offset)


def keep_page(result: Comparison, limit: int | None, offset: int) -> Comparison:
    """Cut each list of variants to one page. The rules have been checked on all of them."""
    total = len(result.kernels) + len(result.added) + len(result.removed)
    result.kernels = first_page(result.kernels, limit, offset)
    result.added, result.removed = (first_page(each, limit, offset) for each in (result.added, result.removed))
    result.omitted = total - len(result.kernels) - len(result.added) - len(result.removed)
    return result


def compare_sides(before: Side, after: Side, rules: list[gate.Rule]) -> Comparison:
    found = match(before.kernels, after.kernels)
    differing = [pair for pair in found.pairs if not identical_code(pair[0].variant, pair[1].variant)]
    unread = set() if gate.needs_code(rules) else set(differing[_MAX_CODE_READ:])
    changes = (kernel_change(before, old, after, new, (old, new) not in unread) for old, new in found.pairs)
    result = Comparison(
        before=before.name,
        after=after.name,
        before_kind=before.kind,
        after_kind=after.kind,
        triton_before=before.triton_versions,
        triton_after=after.triton_versions,
        kernels=sorted(changes, key=_largest_regression_first),
        added=sorted((_added(after, item, before) for item in found.added), key=_failures_first),
        removed=[_unmatched(before, item) for item in found.removed],
        notes=[*before.notes, *after.notes],
    )
    if unread:
        result.notes.append(
            f"The code was examined for only {_MAX_CODE_READ} of the {len(differing):,} variants that may differ. "
            "`--fail-on code-quality` examines all."
        )
    if before.reader and after.reader:
        _add_partings(result, before.reader, after.reader)
    if pending := before.pending + after.pending:
        result.notes.append(
            f"Replay is pending for {counted(pending, 'compile')}, so their spills and passes are unknown. "
            "`triton-trace flush` or `triton-trace replay` finishes it."
        )
    if not (found.pairs or found.added or found.removed):
        result.notes.append("Neither job compiled anything: the interpreter ran their launches.")
    result.violations, result.unchecked = gate.check(rules, result)
    return result


@dataclass
class _TwoStores:
    first: Reader
    second: Reader

    def attachment(self, digest: str) -> bytes:
        return attachment_or_none(self.first, digest) or self.second.attachment(digest)


def _add_partings(result: Comparison, before: Reader, after: Reader) -> None:
    differing = [change for change in result.kernels if not change.same_assembly]
    for change in differing[:_MAX_PARTINGS]:
        try:
            details = before.detail(change.before), after.detail(change.after)
            change.parting = parting_of(_TwoStores(before, after), *details)
        except NotFoundError:
            continue  # its IR was dropped or pruned
    if len(differing) > _MAX_PARTINGS:
        result.notes.append(
            f"The IR was diffed for only {_MAX_PARTINGS} kernels. `triton-trace diff ID ID` does it for any."
        )


def _largest_regression_first(change: KernelChange) -> tuple[bool, bool, float, str]:
    growth = (gate.growth(measure) or 0 for metric, measure in change.measures.items() if metric != "compile-time")
    return change.status_after == change.status_before, not gate.losses(change), -max(growth), change.kernel


def _failures_first(variant: Unmatched) -> bool:
    return variant.rejected or variant.status not in ("failed", "crashed")


def _added(side: Side, item: JobVariant, before: Side) -> Unmatched:
    """Describe an added variant, with its resources against those of the nearest earlier variant."""
    added, nearest = _unmatched(side, item), baseline(item, before.kernels)
    if added.status == "ok" and nearest:
        added.baseline = nearest.variant.compile.id
        added.measures = {
            metric: Measure(before=measured(nearest, metric), after=measured(item, metric)) for metric in gate.RESOURCES
        }
    elif added.status == "ok":
        added.measures = {"spills": Measure(before=0, after=measured(item, "spills"))}
    return added


def _unmatched(side: Side, item: JobVariant) -> Unmatched:
    row, definition = item.variant.compile, item.variant.definition
    return Unmatched(
        kernel=row.kernel,
        variant=item.label,
        compile_id=row.id,
        status=row.status,
        rejected=row.rejected,
        file=definition.file if definition else None,
        line=definition.line if definition else None,
        error=side.error(row.id) if is_alarm(row) else None,
    )
