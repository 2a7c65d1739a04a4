"""Counts the autotunings and refusals after `mark("warm")`. Compiles after it are counted in compiles.py."""

import threading
from collections import OrderedDict
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter

from triton_trace_collector.analysis.jobs.warm_up import was_tuned_after_warm_up
from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.model.jobs import Refusal
from triton_trace_collector.server.metrics.compiles import add_series
from triton_trace_collector.store.facts import payloads
from triton_trace_collector.store.records import Fact

_MAX_REMEMBERED = 50_000


class AfterWarmCounts:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._events = Counter(
            "triton_trace_events_after_warm",
            'Autotunings and refusals after mark("warm").',
            ["kind"],
            registry=registry,
        )
        add_series(self._events, "autotuning", "refusal")
        self._counted: OrderedDict[str, None] = OrderedDict()  # trace ids, since a span may be sent twice
        self._lock = threading.Lock()

    def count(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            if fact.kind == Refusal.STORED_AS and (refusal := from_json(fact.data, Refusal)):
                self._add("refusal", fact.trace_id, refusal.count)
            elif fact.kind == "autotune" and fact.subject == payloads.tuning(fact.trace_id):
                part = from_json(fact.data, payloads.TuningPart)
                if part and part.root and not part.imported and was_tuned_after_warm_up(part.root):
                    self._add("autotuning", fact.trace_id, 1)

    def _add(self, kind: str, trace_id: str, count: int) -> None:
        with self._lock:
            if trace_id in self._counted:
                return
            self._counted[trace_id] = None
            if len(self._counted) > _MAX_REMEMBERED:
                self._counted.popitem(last=False)
        self._events.labels(kind).inc(count, exemplar={"trace_id": trace_id})
