"""Diffs the IR before and after a pass, or of two compiles."""

import threading
from collections import OrderedDict

from triton_trace_collector.analysis.diff import changes, hunks
from triton_trace_collector.analysis.diff.dialects import language_of
from triton_trace_collector.analysis.diff.listing import Listing
from triton_trace_collector.analysis.ir import machine_code, snapshots
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.reader import HasAttachments, Reader
from triton_trace_collector.model.texts import Diff, Language, Version

# Stepping through the passes reads each text twice. A listing holds some 50 bytes for each name and line.
_MAX_CACHED_ITEMS = 600_000
_cache: OrderedDict[tuple[str, str], Listing] = OrderedDict()
_lock = threading.Lock()


def diff(
    reader: Reader,
    id: str,
    pass_index: int | None = None,
    pass_name: str | None = None,
    other: str | None = None,
    stage: str | None = None,
    exact: bool = False,
    context: int | None = None,
) -> Diff:
    """What a pass did; with `other`, how two compiles differ after one pass or stage.

    `exact` compares bytes. `context` also returns the changed lines, with that many around them.
    """
    reference = pass_name if pass_index is None else pass_index
    if (reference is None) == (stage is None) or (stage and other is None):
        raise TraceError("a diff needs one compile and a pass, or two compiles and either a pass or a stage")
    first = reader.detail(reader.resolve(id))
    second = first if other is None else reader.detail(reader.resolve(other))
    if reference is None:
        before, after = (machine_code.stage_version(reader, detail, stage or "") for detail in (first, second))
        return between(reader, before, after, exact, context)
    step = snapshots.find_pass(first, reference)
    after = snapshots.after_pass(first, step)
    if other is None:
        return between(reader, snapshots.before_pass(first, step), after, exact, context)
    # Another target or Triton has the pass at another index.
    occurrence = sum((earlier.stage, earlier.name) == (step.stage, step.name) for earlier in first.passes[: step.index])
    same_passes = [each for each in second.passes if (each.stage, each.name) == (step.stage, step.name)]
    if occurrence >= len(same_passes):
        snapshots.find_pass(second, 0)  # raises, with the cause, if it has no passes at all
        raise TraceError(f"{snapshots.label(second)} does not run pass {step.index} ({step.name}); compare a stage")
    return between(reader, after, snapshots.after_pass(second, same_passes[occurrence]), exact, context)


def between(reader: Reader, before: Version, after: Version, exact: bool = False, context: int | None = None) -> Diff:
    """Diff two stored texts."""
    language = _language(after)
    if exact:
        found = changes.compare(*(Listing(_read_text(reader, version), None) for version in (before, after)))
    else:
        found = changes.compare(*(_cached_listing(reader, version, language) for version in (before, after)))
    result = Diff(before=before, after=after, language=language, **vars(found))
    if context is not None and result.changes:
        result.hunks = hunks.hunks(result, _read_text(reader, before), _read_text(reader, after), context)
    return result


def equivalent(reader: HasAttachments, before: Version, after: Version) -> bool:
    """Return whether two texts differ only in numbering and locations."""
    if before.digest == after.digest:
        return True
    return changes.equivalent(*(_cached_listing(reader, version, _language(version)) for version in (before, after)))


def _language(version: Version) -> Language:
    return language_of(version.stage) if version.pass_index is None else "mlir"


def _read_text(reader: Reader, version: Version) -> bytes:
    return snapshots.own_text(reader, reader.detail(version.compile_id), version.digest)


def _cached_listing(reader: HasAttachments, version: Version, language: Language) -> Listing:
    """Parse a text, or take it from a small LRU cache."""
    key = version.digest, language
    with _lock:
        listing = _cache.pop(key, None)
    if listing is None:
        listing = Listing(reader.attachment(version.digest), language)
    with _lock:
        _cache[key] = listing
        while len(_cache) > 4 or sum(len(each.names) + each.total for each in _cache.values()) > _MAX_CACHED_ITEMS:
            _cache.popitem(last=False)
    return listing
