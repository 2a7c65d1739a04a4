"""What a running collector does by itself: it takes in its folder's outboxes, and applies retention."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from triton_trace_collector.collector import Collector
from triton_trace_collector.errors import TraceError
from triton_trace_collector.retention import Policy
from triton_trace_collector.trace_folder import TraceFolder

_log = logging.getLogger("triton_trace_collector")
_SIZE_CHECK_SECONDS = 60
_AGE_CHECK_SECONDS = 3600
_STOP_SECONDS = 10
_REST_FACTOR = 100  # measuring a fleet's index takes seconds, and may take only a hundredth of the time


@contextlib.contextmanager
def repeating(what: str, seconds: float, chore: Callable[[], object]) -> Iterator[None]:
    """Runs `chore` at once and then every so often. A failure is logged once, and tried again."""
    stop = threading.Event()

    def loop() -> None:
        last_problem = None
        while not stop.is_set():
            try:
                chore()
                last_problem = None
            except Exception as error:
                if str(error) != last_problem:
                    _log.warning("%s failed: %s", what, error, exc_info=not isinstance(error, TraceError))
                last_problem = str(error)
            stop.wait(seconds)

    thread = threading.Thread(target=loop, name=what, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_STOP_SECONDS)


def retaining(folder: TraceFolder, collector: Collector, policy: Policy) -> contextlib.AbstractContextManager[None]:
    if policy == Policy(None, None):
        return contextlib.nullcontext()
    # Finding old traces reads the whole index, so it is done less often than the look at the size.
    age_seconds = min(max((policy.max_age_seconds or float("inf")) / 4, 1), _AGE_CHECK_SECONDS)
    prune_at = measure_at = 0.0

    def is_too_large() -> bool:
        nonlocal measure_at
        began = time.monotonic()
        if policy.max_bytes is None or began < measure_at:
            return False
        usage = collector.store.index.usage()
        measure_at = began + (time.monotonic() - began) * _REST_FACTOR
        return policy.is_exceeded_by(usage)

    def retain() -> None:
        nonlocal prune_at
        if time.monotonic() >= prune_at or is_too_large():
            folder.prune(collector.store, policy)
            prune_at = time.monotonic() + age_seconds

    return repeating("retention", min(age_seconds, _SIZE_CHECK_SECONDS), retain)
