"""Explains what a job recorded about a compile's cache entry."""

import os

from triton_trace_collector.analysis.cache.problems import Problem
from triton_trace_collector.analysis.recompiles.cache_misses import forced_reason
from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.model.cache import CacheEntry
from triton_trace_collector.model.findings import Severity
from triton_trace_collector.model.reasons import Cause, Reason
from triton_trace_collector.model.remedies import Remedy
from triton_trace_proto.backends import BINARY_STAGES

_FOLDER = "TRITON_CACHE_DIR"


def entry_problem(variant: Variant) -> Problem | None:
    """Return what was wrong with the compile's entry, as far as its own record shows."""
    row, entry = variant.compile, variant.inputs.cache_entry
    if entry is None:
        return None
    if row.stage == "cache":
        return _failure(entry, variant.inputs.cache_dir)
    if variant.inputs.cache_forced:
        reason = forced_reason(variant)
        return Problem("cache", "warning" if reason.remedy else "info", reason) if entry.state == "found" else None
    if entry.state == "moved":
        summary = f"its cache entry is in {variant.inputs.cache_dir}, but points into {entry.path}, where it was made"
        advice = "An entry lists its files by their full paths. Fill the cache at the path where the job will use it."
        return _problem("warning", "moved", _FOLDER, summary, "same_cache_path", advice)
    if entry.state != "damaged":
        return None
    if row.cache == "hit":
        is_binary = (entry.path or "").rpartition(".")[2] in BINARY_STAGES
        return _damage_in_use("error" if is_binary else "warning", entry, "binary" if is_binary else "IR")
    advice = "Triton writes the entry again. If this repeats, check that the disk has room and no one deletes files."
    summary = f"its cache entry was damaged: {entry.path} was {entry.damage}"
    return _problem("warning", "damaged", os.path.basename(entry.path or ""), summary, None, advice)


def _failure(entry: CacheEntry, folder: str | None) -> Problem:
    """Explain a compile that failed while Triton was reading or writing its cache."""
    path = entry.path or folder
    match entry.state:
        case "unwritable":
            advice = f"Set {_FOLDER} to a folder that the job can write to, on a disk with room."
            summary = f"it failed in the cache: Triton could not write {path}"
            return _problem("error", "unwritable", _FOLDER, summary, "set_cache_dir", advice)
        case "vanished":
            advice = (
                "Another process or a network file system can do that to a shared cache. "
                f"Point {_FOLDER} at a folder on a local disk that no other job clears."
            )
            summary = f"it failed in the cache: {path} went missing or stale while Triton was using it"
            return _problem("error", "race", os.path.basename(path or ""), summary, "local_cache", advice)
        case "damaged":
            return _damage_in_use("error", entry, "file")
    return _problem("error", "unknown", entry.manager or _FOLDER, f"it failed in the cache, in {path}", None, None)


def _damage_in_use(severity: Severity, entry: CacheEntry, what: str) -> Problem:
    """Describe a damaged file that Triton keeps using, so that the user has to delete the entry."""
    folder, name = os.path.split(entry.path or "")
    summary = f"its cache entry is damaged: the {what} {name} is {entry.damage}"
    return _problem(severity, "damaged", name, summary, "delete_entry", f"Triton will not repair it. Delete {folder}.")


def _problem(
    severity: Severity, cause: Cause, name: str, summary: str, remedy: Remedy | None, advice: str | None
) -> Problem:
    reason = Reason(kind="cache", cause=cause, summary=summary, name=name, after=summary, remedy=remedy, advice=advice)
    return Problem("cache", severity, reason)
