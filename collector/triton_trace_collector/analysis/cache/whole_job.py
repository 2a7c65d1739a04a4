"""Searches a whole job for problems with Triton's cache and with overrides."""

from collections.abc import Iterator
from typing import NamedTuple

from triton_trace_collector.analysis.cache import cache_problems, read_builders
from triton_trace_collector.analysis.cache.problems import Problem
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.cache_misses import cache_miss_reason
from triton_trace_collector.analysis.recompiles.variants import Variant, gave_code, read_variants
from triton_trace_collector.model.cache import CacheEvent, OverrideEvent
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import Reader

_MAX_HITS = 300  # variants for which the earlier compiles and the IR are read


class CacheProblems(NamedTuple):
    found: list[tuple[Problem, Variant]]
    explained: set[str]  # the compiles whose time a problem accounts for
    unexamined: int  # cache hits that were too many to examine
    unproven: int  # cache hits that read values outside Triton's key, and whose code no recorded compile made


def search_cache(reader: Reader, job: str, rows: list[Compile]) -> CacheProblems:
    """Examine the compiles for which the job recorded something about the cache, and hits on overridden code."""
    listed = {event.compile_id for event in reader.events(CacheEvent, job)}
    overridden = {event.hash for event in reader.events(OverrideEvent, None)}
    if not listed and not overridden:
        return CacheProblems([], set(), 0, 0)
    variants = read_variants(reader, (row for row in rows if row.id in listed or row.hash in overridden))
    found = [
        (problem, each) for each in variants if each.compile.cache != "hit" for problem in cache_problems(reader, each)
    ]
    found += _manager_problems(variants, {variant.compile.id for problem, variant in found if problem.kind == "cache"})
    explained = {variant.compile.id for problem, variant in found if problem.kind == "cache"}
    hits = list(grouped((each for each in variants if each.compile.cache == "hit"), _what_a_hit_shows).values())
    reader, unproven = reader.for_group([alike[0].compile.id for alike in hits[:_MAX_HITS]]), 0
    for place, alike in enumerate(hits):
        hit = alike[0]
        builders = read_builders(reader, hit) if place < _MAX_HITS else None
        problems = cache_problems(reader, hit, builders)
        found += [(problem, each) for problem in problems for each in alike]
        if builders == [] and hit.reads_own_values and not any(problem.kind == "stale_cache" for problem in problems):
            unproven += len(alike)
    return CacheProblems(_without_expected_overrides(found), explained, sum(map(len, hits[_MAX_HITS:])), unproven)


def _what_a_hit_shows(hit: Variant) -> object:
    """Return a key that is equal for cache hits that would have the same problems."""
    inputs = hit.inputs
    return hit.compile.hash, hit.compile.instructions, repr((inputs.unkeyed, inputs.cache_entry, inputs.override))


def _manager_problems(variants: list[Variant], explained: set[str]) -> Iterator[tuple[Problem, Variant]]:
    """Yield the misses of a hash that the job had compiled before, where the cache manager is the cause."""
    misses = (each for each in variants if each.compile.cache == "miss" and gave_code(each.compile))
    for first, *others in grouped(misses, lambda each: each.compile.hash).values():
        for variant in others:
            reason = cache_miss_reason(first, variant)
            if reason.cause == "manager" and variant.compile.id not in explained:
                yield Problem("cache", "warning", reason), variant


def _without_expected_overrides(found: list[tuple[Problem, Variant]]) -> list[tuple[Problem, Variant]]:
    """Leave out that a compile had no override, where the user's files were meant for another compile."""
    overrides = [(variant, variant.inputs.override) for _, variant in found if variant.inputs.override]
    has_files = any(override.files for _, override in overrides)
    matched = {
        (variant.compile.process, variant.compile.kernel)
        for variant, override in overrides
        if override.state in ("applied", "cache_hit")
    }

    def is_expected(problem: Problem, row: Compile) -> bool:
        cause = problem.reason.cause
        return (cause == "no_file" and has_files) or (cause == "other_hash" and (row.process, row.kernel) in matched)

    return [(problem, variant) for problem, variant in found if not is_expected(problem, variant.compile)]
