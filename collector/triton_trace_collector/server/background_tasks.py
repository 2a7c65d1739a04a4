"""Tasks that a running collector repeats on background threads, such as retention."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

import msgspec

from triton_trace_collector.errors import TraceError
from triton_trace_collector.ingest.automatic_retention import AutomaticRetention
from triton_trace_collector.ingest.trace_folder import LimitChanges, TraceFolder
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.settings import Policy
from triton_trace_collector.store.sqlite import reserve

_log = logging.getLogger("triton_trace_collector")
_RETENTION_SECONDS = 3
_STOP_SECONDS = 10


@contextlib.contextmanager
def repeating(what: str, seconds: float, task: Callable[[], object]) -> Iterator[None]:
    """Run `task` on a thread, now and then every `seconds`, until the block ends. Log a repeated failure once."""
    stop = threading.Event()

    def loop() -> None:
        last_problem = None
        while not stop.is_set():
            try:
                task()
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


@contextlib.contextmanager
def running_retention(folder: TraceFolder, store: Store, changes: LimitChanges | None) -> Iterator[Policy]:
    """Save `changes` to the store's limits, yield the limits, and enforce them until the block ends.

    With None, nothing is enforced. It always keeps a reserve of disk space, since `prune` cannot work in place
    while the store is open here.
    """
    retention, before = AutomaticRetention(folder, store), folder.limits(store)
    limits = msgspec.structs.replace(before, **changes or {})
    if limits != before:
        folder.remember(store, changes)
    if limits.max_bytes is not None and limits.max_bytes == before.max_bytes:
        retention.wait_for_new_data()

    def retain() -> None:
        if changes is not None:
            retention.run()
        reserve.keep(folder.store_path)

    try:
        with repeating("retention", _RETENTION_SECONDS, retain):
            yield limits
    finally:
        reserve.release(folder.store_path)
