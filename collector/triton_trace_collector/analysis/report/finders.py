"""The functions that look for findings.

To add a finding, write a function that takes a `JobView` and yields `Finding`s, and list it here. Its kind and its
remedy are words in model/findings.py and model/remedies.py. If its time lost includes compiles, pass them to
`JobView.charge`; if it has no time lost, give it a `size`.
"""

from collections.abc import Callable, Iterable

from triton_trace_collector.analysis.report import (
    after_warm,
    autotuning,
    cache,
    failures,
    gpu,
    graphs,
    interpreter,
    ranks,
    recompiles,
    resources,
    slow_passes,
    slowdowns,
    tuning_keys,
)
from triton_trace_collector.analysis.report.job_view import JobView
from triton_trace_collector.model.findings import Finding

# Findings that have no time lost are listed in this order, and time that two findings share goes to the earlier.
FINDERS: list[Callable[[JobView], Iterable[Finding]]] = [
    gpu.find_faults_and_hangs,
    autotuning.find_failed_autotunings,
    autotuning.find_overlapping_threads,
    failures.find_setup_errors,
    failures.find_failed_compiles,
    failures.find_launch_errors,
    after_warm.find_refusals,
    failures.find_stuck_compiles,
    lambda view: view.overflows.findings,
    interpreter.find_interpreter_problems,
    slowdowns.find_slowdowns,
    cache.find_cache_problems,
    cache.find_reloads,
    slow_passes.find_slow_passes,
    recompiles.find_recompiles,
    graphs.find_graph_recompiles,
    after_warm.find_autotunings,
    after_warm.find_compiles,
    ranks.find_stragglers,
    ranks.find_duplicate_compiles,
    lambda view: view.tuning_side_effects.findings,
    tuning_keys.find_short_keys,
    autotuning.find_autotuning_costs,
    autotuning.find_disagreeing_ranks,
    resources.find_compiler_warnings,
    resources.find_spills,
    resources.find_large_shared_memory,
]
# These ask why a job compiled as often as it did. `recompile` compiles each variant once, for no such reason.
_ABOUT_THE_RUN = (
    cache.find_cache_problems,
    cache.find_reloads,
    recompiles.find_recompiles,
    ranks.find_stragglers,
    ranks.find_duplicate_compiles,
)


def finders_for(view: JobView) -> list[Callable[[JobView], Iterable[Finding]]]:
    return [finder for finder in FINDERS if not (view.is_recompiled and finder in _ABOUT_THE_RUN)]
