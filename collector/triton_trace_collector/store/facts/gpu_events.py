"""GPU faults and hangs as facts, and put together again."""

import zlib
from collections import Counter
from collections.abc import Iterable

import msgspec

from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_collector.store.records import Fact
from triton_trace_proto.gpu_events import GpuEventKind

COUNTED = "counted"  # the subject that has every event, so that counting them is a lookup by key


def of_job(job: str | None) -> str:
    return f"job:{job or ''}"


def facts_of(event: GpuEvent) -> list[Fact]:
    """Return the facts that store an event. Of a hang's reports, its end wins, or else the longest."""
    data = msgspec.json.encode(event)
    version = event.ended << 46 | int(event.seconds or 0) << 16 | zlib.crc32(data) >> 16
    facts = [Fact("gpu", of_job(event.job), event.id, version, event.id, data)]
    if not (event.imported or event.dump_imported):
        # A process has one fault at most, though its dump may come as a second event.
        key = event.process if event.kind == "gpu_fault" and event.process else event.id
        facts.append(
            Fact("gpu", COUNTED, event.id, version, event.id, msgspec.json.encode([event.kind, key, event.ended]))
        )
    return facts


def counts(facts: Iterable[Fact]) -> Counter[GpuEventKind]:
    """Count the faults, and the hangs that have not ended."""
    events = {msgspec.json.decode(fact.data, type=tuple[GpuEventKind, str, bool]) for fact in facts}
    return Counter(kind for kind, _, ended in events if not ended)


def merged(facts: Iterable[Fact]) -> list[GpuEvent]:
    """Return the events, oldest first. A dump that was read or imported later joins its process's fault."""
    events = [event for fact in facts if (event := from_json(fact.data, GpuEvent))]
    faults: dict[str, GpuEvent] = {}
    kept = []
    for event in sorted(events, key=lambda event: (event.error is None, event.dump_imported, event.time_us, event.id)):
        first = faults.setdefault(event.process, event) if event.kind == "gpu_fault" and event.process else event
        if first is event or (first.dump and event.dump and first.dump != event.dump):
            kept.append(event)
        elif first.dump is None:
            first.dump, first.dump_path, first.dump_problem = event.dump, event.dump_path, event.dump_problem
            first.dump_imported, first.compile_id = event.dump_imported, event.compile_id
    return sorted(kept, key=lambda event: (event.time_us, event.id))
