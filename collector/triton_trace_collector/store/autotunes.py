"""Autotunings, put together from the parts that their chunks stated."""

from collections.abc import Iterable

from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.model.launches import Autotune, AutotuneConfig
from triton_trace_collector.store.fact_payloads import TuningPart
from triton_trace_collector.store.records import Fact


def merged_autotunes(facts: Iterable[Fact]) -> list[Autotune]:
    """Oldest first. One whose root has not come yet is left out."""
    roots: dict[str, Autotune] = {}
    configs: dict[str, dict[int, AutotuneConfig]] = {}
    for fact in sorted(facts, key=lambda fact: fact.slot):
        if part := from_json(fact.data, TuningPart):
            configs.setdefault(fact.trace_id, {}).update({config.index: config for config in part.configs})
            if part.root is not None:
                roots[fact.trace_id] = part.root
    for trace_id, root in roots.items():
        root.configs = [config for _, config in sorted(configs[trace_id].items())]
    return sorted(roots.values(), key=lambda root: (root.start_us, root.id))
