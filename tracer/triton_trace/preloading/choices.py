"""Puts one recorded choice into its autotuner, and records that as a cached autotuning."""

import json
import sys
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.autotune import choices
from triton_trace.hooks.autotune.tuning import Candidate, Tuning
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.encoded_values import decode
from triton_trace.journal import Attributes
from triton_trace.preloading.outcomes import LeftOutError
from triton_trace.recording.tracer import Tracer
from triton_trace_proto.names import common, context
from triton_trace_proto.names import launches as names
from triton_trace_proto.warmed_cache import CHOICE_ATTRIBUTES, ManifestChoice, SavedChoice

# A worker may preload after the mark that it inherited. That was asked for, so it is no work after warm-up.
PRELOADED: Attributes = {names.PRELOADED: True, context.AFTER_WARM: None}


def put_choice(tracer: Tracer | None, recorded: ManifestChoice, saved: SavedChoice, tuner: Any) -> None:
    """Makes the choice, unless the autotuner has changed or has already chosen for this key."""
    if recorded.attributes.get(names.NO_GPU) and not choices.is_without_gpu():
        raise LeftOutError("no_gpu", "Its config was chosen without a GPU, so nothing was measured.")
    if choices.tuner_digest(tuner) != saved.tuner:
        raise LeftOutError(
            "changed", "Its autotuner's configs, key or pruning changed, or its source, the GPU, a variable or Triton."
        )
    if saved.index is not None:
        config = tuner.configs[saved.index]  # the job's own object, with its pre_hook
    elif saved.fields is not None:
        config = sys.modules["triton"].Config(**saved.fields)
    else:
        raise LeftOutError("not_recorded", "Pruning made its config, which has a pre_hook or is not plain JSON.")
    if (key := decode(saved.key)) not in tuner.cache:
        tuner.cache[key] = config
        if tracer is not None and tracer.recording and tracer.settings.traces(tuner.base_fn.__name__):
            _record(tracer, recorded, tuner)


@guarded
def _record(tracer: Tracer, recorded: ManifestChoice, tuner: Any) -> None:
    """Records the choice again, so that this job's trace can warm the next start."""
    tuning, before, code = Tuning(), recorded.attributes, tuner.base_fn.__code__
    tuning.cached = True
    for config in recorded.configs:
        tuning.candidates.append(candidate := Candidate(json.loads(config[names.CONFIG])))
        candidate.time_ms, candidate.failure = config.get(names.CONFIG_TIME_MS), config.get(names.CONFIG_FAILURE)
        candidate.pruned_by = config.get(names.CONFIG_PRUNED_BY)
    winner = tuning.candidates[before[names.WINNER]]
    winner.compile = compiles_of(tracer).by_hash(recorded.winner_hash or "")
    root, *configs = tuning.spans(
        tuner="triton", kernel=before[common.KERNEL_NAME], key=before.get(names.KEY, ""), winner=winner
    )
    attributes = {
        **root.attributes,
        **{name: before.get(name) for name in CHOICE_ATTRIBUTES},
        names.TUNED_FILE: code.co_filename,
        names.TUNED_LINE: code.co_firstlineno,
        names.CACHE_RESULTS: bool(tuner.cache_results),
        **PRELOADED,
    }
    tracer.record_spans([root._replace(attributes=attributes), *configs])
