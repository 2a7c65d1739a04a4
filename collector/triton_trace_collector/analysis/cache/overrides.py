"""Explains whether a compile's code came from the user's override files, and if not, why."""

import os
from collections.abc import Sequence

from triton_trace_collector.analysis.cache.problems import Problem
from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.model.cache import Override
from triton_trace_collector.model.findings import Severity
from triton_trace_collector.model.reasons import Cause, Reason
from triton_trace_collector.model.remedies import Remedy

_SWITCH = "TRITON_KERNEL_OVERRIDE"


def override_problem(variant: Variant, builders: Sequence[Variant]) -> Problem | None:
    """Return what became of the compile's override. `builders` are the recorded compiles that made a hit's code."""
    override = variant.inputs.override
    built_with = builders[-1].inputs.override if builders else None
    if built_with and (built_with.state != "applied" or not built_with.files):
        built_with = None
    if built_with and (override is None or override.state not in ("applied", "cache_hit")):
        summary = f"the cached code is not its source's: an earlier compile overrode it with {built_with.files[-1]}"
        advice = (
            f"Triton caches overridden code under the usual key. Delete {variant.entry_folder}, "
            "and give runs with overrides a TRITON_CACHE_DIR of their own."
        )
        return _problem("error", "left_in_cache", summary, "delete_entry", advice)
    if override is None:
        return None
    if not override.files:
        summary = f"{_SWITCH} is set, but {os.path.dirname(override.folder)} has no file for it"
        return _problem("info", "no_file", summary, "move_override", _where_to_put(variant, override))
    file = override.files[-1]
    match override.state:
        case "applied" if len(override.files) > 1:
            others = ", ".join(map(os.path.basename, override.files[:-1]))
            summary = f"the override {file} was applied, and replaced the code that came from {others}"
            advice = f"Only the last stage's file decides the code. Keep just the one you edited in {override.folder}."
            return _problem("warning", "later_stage", summary, "one_override", advice)
        case "applied":
            return _problem("info", "applied", f"the override {file} was applied")
        case "cache_hit" if override.is_cached or (built_with and built_with.digest == override.digest):
            return _problem("info", "applied", f"the cached code already matches the override {file}")
        case "cache_hit":
            summary = f"the override {file} was ignored, because of a cache hit"
            advice = "Triton reads overrides only when it compiles. Set TRITON_ALWAYS_COMPILE=1."
            return _problem("warning", "cache_hit", summary, "always_compile", advice, "TRITON_ALWAYS_COMPILE")
        case "disabled":
            summary = f"the override {file} was ignored, because {_SWITCH} is not on"
            advice = f"Set {_SWITCH}=1 and TRITON_ALWAYS_COMPILE=1."
            return _problem("warning", "disabled", summary, "enable_override", advice)
        case "other_hash":
            summary = f"the override {file} was ignored, because this variant has another hash"
            advice = f"The hash covers the source, constexprs and argument types. {_where_to_put(variant, override)}"
            return _problem("warning", "other_hash", summary, "move_override", advice, "TRITON_OVERRIDE_DIR")
    summary = f"the override {file} was ignored, because it is not named after a stage of this compile"
    return _problem("warning", "file_name", summary, "move_override", _where_to_put(variant, override))


def _where_to_put(variant: Variant, override: Override) -> str:
    return f"Triton looks for a file such as {variant.compile.kernel}.ttgir in {override.folder}."


def _problem(
    severity: Severity,
    cause: Cause,
    summary: str,
    remedy: Remedy | None = None,
    advice: str | None = None,
    name: str = _SWITCH,
) -> Problem:
    reason = Reason(kind="override", cause=cause, summary=summary, name=name, remedy=remedy, advice=advice)
    return Problem("override", severity, reason)
