"""Reports what earlier jobs left in the folder: undelivered records, drops, and the tracer's internal errors."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from triton_trace.base.settings import Settings
from triton_trace_collector.actions import drops
from triton_trace_collector.actions.doctor.checks import Check, open_with_timeout
from triton_trace_collector.base import units
from triton_trace_collector.errors import TraceError
from triton_trace_proto import folder

_ENTRY = re.compile(r"^(\d{4}-\d\d-\d\d [\d:]{8}) pid \d+ (.*)$", re.MULTILINE)
_SHOWN = 5


def checks(settings: Settings, collector_answers: bool) -> Iterator[Check]:
    yield from (Check("outbox", "warning", line) for line in drops.undelivered(settings.dir))
    yield from _drops(settings, collector_answers)
    yield from _internal_errors(settings)


def _drops(settings: Settings, collector_answers: bool) -> Iterator[Check]:
    stored = None
    if collector_answers:
        with contextlib.suppress(TraceError, OSError), open_with_timeout(settings) as traces:
            stored = traces.drops()
    lines = drops.describe(stored or [], settings.dir)
    yield from (Check("drops", "warning", line) for line in lines)
    if not lines and stored is None:
        yield Check("drops", "skipped", "none in the folder; those that were delivered could not be read")
    elif not lines:
        yield Check("drops", "ok", "none")


def _internal_errors(settings: Settings) -> Iterator[Check]:
    log = Path(folder.fault_log(settings.dir))
    entries = []
    with contextlib.suppress(OSError):
        entries = _ENTRY.findall(log.read_text(errors="replace"))
    if not entries:
        yield Check("faults", "ok", "none")
        return
    times, latest = Counter(error for _, error in entries), {error: when for when, error in entries}
    for error in sorted(latest, key=latest.__getitem__)[-_SHOWN:]:
        yield Check("faults", "warning", f"{error} ({units.counted(times[error], 'time')}, last at {latest[error]})")
    yield Check(
        "faults",
        "warning",
        f"these are internal errors of the tracer, which did not affect the jobs; {log} has the tracebacks",
    )
