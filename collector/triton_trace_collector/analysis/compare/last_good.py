"""Compares a compile with the last good compile of the same variant: the edit in Python, then what it did."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from triton_trace_collector.analysis.compare import sides
from triton_trace_collector.analysis.compare.kernel_change import kernel_change
from triton_trace_collector.analysis.diff.parting import parting_of
from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.recompiles.differences import differences
from triton_trace_collector.analysis.recompiles.variants import Variant, read_variants
from triton_trace_collector.base import units
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compare import Edit, FunctionEdit
from triton_trace_collector.model.compiles import Compile, CompileDetail, SourceFunction, is_from_own_job
from triton_trace_collector.model.reader import CompileFilter, Reader, page_newest_first
from triton_trace_collector.model.texts import Hunk
from triton_trace_proto.ir.locations import is_tritons_own

_PAGE = 256
_OTHER_VARIANT = ("dtype", "specialization", "constexpr", "option", "target")


def last_edit(reader: Reader, id: str, context: int = 3) -> Edit:
    """What changed since the last good compile of the same variant, in any job: the Python source, then the code."""
    after = reader.detail(reader.resolve(id))
    if after.frontend == "interpreter":
        raise NotFoundError(f"{snapshots.label(after)} was run by the interpreter, which compiles nothing")
    before = reader.detail(_last_good(reader, after).id)
    old_side, new_side = (sides.read_sides(sides.Stored(reader, "", "job", [row]))[0] for row in (before, after))
    (old,), (new,) = old_side.kernels[before.kernel], new_side.kernels[after.kernel]
    change = kernel_change(old_side, old, new_side, new)
    change.error = after.error
    if not change.same_assembly and snapshots.stage_versions(before).keys() & snapshots.stage_versions(after).keys():
        try:
            change.parting = parting_of(reader, before, after)
        except NotFoundError:
            change.not_examined.append("The passes cannot be compared: some IR was dropped, or has not arrived.")
    return Edit(
        before=before.id,
        after=after.id,
        job_before=before.job,
        start_us_before=before.start_us,
        functions=list(_function_edits(reader, old.variant, new.variant, max(context, 0))),
        change=change,
    )


def _last_good(reader: Reader, detail: CompileDetail) -> Compile:
    """Return the newest earlier compile of the variant that succeeded.

    One with the same cache key and code, as on another rank or in a second run, counts only if there is no other. So
    does a function of the same name in another module.
    """
    this = Variant(detail, detail.inputs)
    fallbacks: dict[bool, Compile] = {}
    nearest: Variant | None = None
    for other in _earlier_variants(reader, detail):
        if not (this.is_same_kernel(other) or _is_reloaded(other, this)) or not this.is_same_copy(other):
            continue
        if any(each.kind in _OTHER_VARIANT and each.cause != "global" for each in differences(other, this)):
            nearest = nearest or other
            continue
        row = other.compile
        is_repeat = (row.hash, row.instructions, row.status) == (detail.hash, detail.instructions, detail.status)
        if not is_repeat and not (this.definition and other.definition and this.may_be_another_kernel(other)):
            return row
        if is_repeat or row.process != detail.process:
            fallbacks.setdefault(is_repeat, row)
    if fallbacks:
        return fallbacks[min(fallbacks)]
    own = units.short_id(detail.id)
    hint = f"`triton-trace diff {own} --pass PASS` shows what one pass did"
    if nearest:
        why = differences(nearest, this)[0].summary
        hint = f"`triton-trace diff {units.short_id(nearest.compile.id)} {own}` compares another variant, where {why}"
    raise NotFoundError(f"{snapshots.label(detail)} has no earlier good compile of the same variant; {hint}")


def _is_reloaded(before: Variant, after: Variant) -> bool:
    """Return whether one file defines both with the same parameters, as when a process reloads an edited module."""
    old, new = (
        (each.definition and each.definition.file, [one.name for one in each.inputs.arguments])
        for each in (before, after)
    )
    return old == new


def _earlier_variants(reader: Reader, detail: CompileDetail) -> Iterator[Variant]:
    """Yield the kernel's earlier good compiles, newest first, one for each cache key and code."""

    def fetch(until_us: int | None, limit: int) -> list[Compile]:
        return reader.compiles(CompileFilter(kernel=detail.kernel, status="ok", until_us=until_us, limit=limit))

    def distinct() -> Iterator[Compile]:
        seen = set()
        for row in page_newest_first(fetch, detail.start_us, _PAGE):
            key = row.hash, row.instructions
            if row.id != detail.id and is_from_own_job(row) and row.frontend != "interpreter" and key not in seen:
                seen.add(key)
                yield row

    rows = distinct()
    while page := list(islice(rows, _PAGE)):
        yield from read_variants(reader, page)


def _function_edits(reader: Reader, before: Variant, after: Variant, context: int) -> Iterator[FunctionEdit]:
    """Yield the edit of each of the user's functions that changed, the kernel first."""
    sources = Sources(reader, [])

    def numbered(function: SourceFunction | None) -> list[tuple[int, str]]:
        text = "\n".join(sources.lines_of(function)).rstrip() if function else ""
        return list(enumerate(text.split("\n"), function.line)) if function and text else []

    for name in after.functions | before.functions:
        old, new = before.functions.get(name), after.functions.get(name)
        shown = new or before.functions[name]
        if (old and new and old.digest == new.digest) or is_tritons_own(shown.file):
            continue
        if new is None and after.compile.hash is None:
            continue  # It failed before Triton had listed its callees.
        left, right = numbered(old), numbered(new)
        is_stored = (left or not old) and (right or not new)
        yield FunctionEdit(
            name=shown.name,
            state="edited" if old and new else "added" if new else "removed",
            file=shown.file,
            hunks=list(_hunks(left, right, context)) if is_stored else None,
        )


def _hunks(left: list[tuple[int, str]], right: list[tuple[int, str]], context: int) -> Iterator[Hunk]:
    matcher = SequenceMatcher(None, [text for _, text in left], [text for _, text in right], autojunk=False)
    for group in matcher.get_grouped_opcodes(context):
        hunk = Hunk([])
        for tag, i, end_i, j, end_j in group:
            old, new = left[i:end_i], right[j:end_j]
            if tag == "equal":
                hunk.lines += [(" ", was, now, text) for (was, _), (now, text) in zip(old, new, strict=True)]
            else:
                hunk.lines += [("-", number, None, text) for number, text in old]
                hunk.lines += [("+", None, number, text) for number, text in new]
        yield hunk
