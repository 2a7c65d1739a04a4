"""What went wrong in Triton's cache: damaged or moved entries, stale code, and overrides that were not used."""

from triton_trace_collector.analysis.cache.entries import entry_problem
from triton_trace_collector.analysis.cache.overrides import override_problem
from triton_trace_collector.analysis.cache.problems import Problem
from triton_trace_collector.analysis.cache.stale import stale_problems
from triton_trace_collector.analysis.recompiles.variants import Variant, gave_code, read_variants
from triton_trace_collector.model.compiles import is_from_own_job
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_proto.backends import BINARY_STAGES

_MAX_COMPILES = 1000
_MAX_BUILDERS = 20


def cache_problems(reader: Reader, variant: Variant, builders: list[Variant] | None = None) -> list[Problem]:
    """Return what the record shows about a compile's cache entry and override.

    A hit is examined for stale code only if `builders`, from `read_builders`, are given.
    """
    stale = stale_problems(reader, variant, builders) if variant.compile.cache == "hit" and builders is not None else []
    return [*stale, *filter(None, [entry_problem(variant), override_problem(variant, builders or [])])]


def read_builders(reader: Reader, hit: Variant) -> list[Variant]:
    """Return the earlier compiles, of any job, that made a cache hit's code. The likeliest to be its entry is last."""
    row = hit.compile
    if row.cache != "hit" or row.hash is None or row.imported:
        return []
    misses = reader.compiles(CompileFilter(hash=row.hash, cache="miss", until_us=row.start_us, limit=_MAX_COMPILES))
    built = [each for each in misses if each.cache == "miss" and gave_code(each) and is_from_own_job(each)]
    if row.instructions:
        same_code = [each for each in built if each.instructions == row.instructions]
        found = read_variants(reader, sorted(same_code, key=lambda each: each.host == row.host)[-_MAX_BUILDERS:])
        return sorted(found, key=lambda each: each.inputs.cache_dir == hit.inputs.cache_dir)
    # Under TRITON_STORE_BINARY_ONLY a hit has no PTX to compare.
    found = read_variants(reader, built[-_MAX_BUILDERS:])
    return [each for each in found if _binary(reader, each) == _binary(reader, hit)]


def _binary(reader: Reader, variant: Variant) -> str | None:
    return next((stage.ir for stage in reader.detail(variant.compile.id).stages if stage.name in BINARY_STAGES), None)
