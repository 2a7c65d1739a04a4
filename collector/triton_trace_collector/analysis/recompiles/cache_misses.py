"""Explains why Triton's cache did not have a variant that had been compiled before."""

import os

from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.model.reasons import Cause, Reason
from triton_trace_collector.model.remedies import Remedy

_MANAGER = "TRITON_CACHE_MANAGER"
_MANAGER_ADVICE = (
    f"Have the manager give all processes the same entries, or unset {_MANAGER} and triton.knobs.cache.manager_class."
)
# Triton dumps and overrides only while it compiles, so these need TRITON_ALWAYS_COMPILE.
_DUMP_VARIABLES = ("TRITON_KERNEL_DUMP", "TRITON_KERNEL_OVERRIDE", "MLIR_ENABLE_DUMP", "LLVM_IR_ENABLE_DUMP")


def forced_reason(variant: Variant) -> Reason:
    """Return the reason for a compile under TRITON_ALWAYS_COMPILE, with advice unless a dump or override needs it."""
    name = "TRITON_ALWAYS_COMPILE"
    reason = Reason(kind="cache", cause="forced", summary=f"{name} is set", name=name, after=f"{name} is set")
    is_dumping = any(variant.variable(each) not in (None, "false") for each in _DUMP_VARIABLES)
    if not (is_dumping or variant.inputs.override):
        reason.remedy, reason.advice = "unset_variable", "Unset it, and Triton uses its cache."
    return reason


def cache_miss_reason(before: Variant, after: Variant) -> Reason:
    """Return why `after` missed the cache although `before` had the same cache key."""
    old, new = before.compile, after.compile
    old_folder, folder = before.inputs.cache_dir, after.inputs.cache_dir

    def reason(
        cause: Cause, name: str, summary: str, remedy: Remedy | None = None, advice: str | None = None
    ) -> Reason:
        return Reason(
            kind="cache", cause=cause, summary=summary, name=name, after=summary, remedy=remedy, advice=advice
        )

    def folder_reason(cause: Cause, what: str, remedy: Remedy, advice: str) -> Reason:
        found = reason(cause, "TRITON_CACHE_DIR", f"the cache folder {folder} {what}", remedy, advice)
        found.before = old_folder
        return found

    if after.inputs.cache_forced:
        return forced_reason(after)
    if old.status in ("failed", "crashed") and old.stage != "load":
        return reason("earlier_failure", new.kernel, f"the earlier compile {old.status}, and Triton caches no failure")
    if folder is None:
        return reason("not_cached", new.kernel, "its front end does not use Triton's cache")
    if old_folder is None:
        return reason("not_cached", new.kernel, "the earlier compile did not go to Triton's cache")
    if old_folder == folder and (summary := _manager_difference(before, after)):
        return reason("manager", _MANAGER, summary, "unset_variable", _MANAGER_ADVICE)
    if old_folder != folder:
        # Inductor has a folder for each device, unless TRITON_CACHE_DIR is set.
        is_other_device = folder[-1:].isdigit() and os.path.dirname(old_folder) == os.path.dirname(folder)
        fix = "Point TRITON_CACHE_DIR at one folder that outlives the run."
        if new.frontend == "inductor" and not is_other_device:
            fix = "Keep TORCHINDUCTOR_CACHE_DIR between runs."
        advice = f"The earlier compile went to {old_folder}. {fix}"
        return folder_reason("other_folder", "did not have it", "keep_cache", advice)
    if old.status in ("running", "lost") or old.start_us + old.duration_ms * 1000 > new.start_us:
        other_process = "another process" if old.rank is None else f"rank {old.rank}"
        who = "another thread" if old.process == new.process else other_process
        advice = "Fill the cache before the job starts, with `triton-trace warm`, or let one rank compile first."
        return reason("concurrent", new.kernel, f"{who} had not finished compiling it", "fill_cache", advice)
    entry = after.inputs.cache_entry
    if entry and entry.manager and entry.folder is None:
        summary = f"the cache manager {entry.manager} did not have it"
        return reason("manager", _MANAGER, summary, "unset_variable", _MANAGER_ADVICE)
    if old.host != new.host:
        advice = (
            f"The earlier compile ran on {old.host}. Share the folder between hosts, "
            "or fill one for each host or for the image with `triton-trace warm`."
        )
        return folder_reason("other_host", f"on {new.host} did not have it", "share_cache", advice)
    if entry and entry.state == "absent":
        return folder_reason("absent", "no longer had it", "keep_cache", "Keep the folder and its files between runs.")
    if entry and entry.state == "unfinished":
        advice = "Keep the folder and all its files between runs."
        return folder_reason("damaged", "had only a part of its entry", "keep_cache", advice)
    return reason("unknown", "TRITON_CACHE_DIR", f"the cache in {folder} missed, for a cause that is not known")


def _manager_difference(before: Variant, after: Variant) -> str | None:
    """Return how a cache manager kept two compiles' entries apart, if the record shows that it did."""
    old, new = before.inputs.cache_entry, after.inputs.cache_entry
    if old is None or new is None or before.entry_folder == after.entry_folder:
        return None
    if old.manager != new.manager:
        was, now = (entry.manager or "Triton's default" for entry in (old, new))
        return f"the cache manager ({_MANAGER}) changed from {was} to {now}"
    was, now = (os.path.dirname(each.entry_folder) for each in (before, after))
    if old.manager and was == now:
        was, now = before.entry_folder, after.entry_folder
    return old.manager and f"{_MANAGER} ({new.manager}) looked in {now}, and the earlier compile went to {was}"
