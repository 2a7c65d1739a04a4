"""Explains why Triton's cache did not have a variant that had been compiled before."""

import os

from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.model.reasons import Cause, Reason
from triton_trace_collector.model.remedies import Remedy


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
        name = "TRITON_ALWAYS_COMPILE"
        return reason("forced", name, f"{name} is set", "unset_variable", "Unset it, and Triton uses its cache.")
    if old.status in ("failed", "crashed") and old.stage != "load":
        return reason("earlier_failure", new.kernel, f"the earlier compile {old.status}, and Triton caches no failure")
    if folder is None:
        return reason("not_cached", new.kernel, "its front end does not use Triton's cache")
    if old_folder is None:
        return reason("not_cached", new.kernel, "the earlier compile did not go to Triton's cache")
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
        advice = "Fill the cache before the job starts, or let one rank compile first."
        return reason("concurrent", new.kernel, f"{who} had not finished compiling it", "fill_cache", advice)
    if old.host != new.host:
        advice = f"The earlier compile ran on {old.host}. Share the folder between hosts, or put it in the image."
        return folder_reason("other_host", f"on {new.host} did not have it", "share_cache", advice)
    advice = "Something emptied the folder. Keep it between runs."
    return folder_reason("unknown", "no longer had it", "keep_cache", advice)
