"""What earlier jobs left in the folder: work that waits, drops, and faults that the tracer kept from them."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from triton_trace.base.settings import Settings
from triton_trace_collector.actions import drops
from triton_trace_collector.actions.doctor import reading
from triton_trace_collector.actions.doctor.findings import Check
from triton_trace_collector.base import units
from triton_trace_collector.errors import TraceError
from triton_trace_proto import folder

_ENTRY = re.compile(r"^(\d{4}-\d\d-\d\d [\d:]{8}) pid \d+ (.*)$", re.MULTILINE)
_SHOWN = 5


def checks(settings: Settings, collector_answers: bool) -> Iterator[Check]:
    yield from (Check("outbox", "warning", line) for line in drops.undelivered(settings.dir))
    yield from _drops(settings, collector_answers)
    yield from _faults(settings)


def _drops(settings: Settings, collector_answers: bool) -> Iterator[Check]:
    stored = None
    if collector_answers:
        with contextlib.suppress(TraceError, OSError), reading.opened(settings) as traces:
            stored = traces.drops()
    lines = drops.describe(stored or [], settings.dir)
    yield from (Check("drops", "warning", line) for line in lines)
    if not lines and stored is None:
        yield Check("drops", "skipped", "none in the folder; those that were delivered could not be read")
    elif not lines:
        yield Check("drops", "ok", "none")


def _faults(settings: Settings) -> Iterator[Check]:
    log = Path(folder.fault_log(settings.dir))
    entries = []
    with contextlib.suppress(OSError):
        entries = _ENTRY.findall(log.read_text(errors="replace"))
    if not entries:
        yield Check("faults", "ok", "none")
        return
    times, latest = Counter(fault for _, fault in entries), {fault: when for when, fault in entries}
    for fault in sorted(latest, key=latest.__getitem__)[-_SHOWN:]:
        yield Check("faults", "warning", f"{fault} ({units.counted(times[fault], 'time')}, last at {latest[fault]})")
    yield Check("faults", "warning", f"the tracer kept these errors from jobs; {log} has the tracebacks")
