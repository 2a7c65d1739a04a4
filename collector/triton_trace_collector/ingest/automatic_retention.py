"""Applies a store's remembered limits without being asked: in `serve`, and after a reader took in new traces.

Opening a store deletes nothing. The size limit waits for new data, and the age limit waits a day if the store was
put aside or restored. Only a limit that the user has just changed applies at once.
"""

import logging
import time

from triton_trace_collector.base import clock, units
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.store import settings
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.settings import Policy

_log = logging.getLogger("triton_trace_collector")
_DAY_US = 86400 * 10**6
_LONGEST_AGE_CHECK_SECONDS = 3600  # finding old traces reads the whole index
# Measuring a fleet's index takes seconds, and may take only a hundredth of the time.
_REST_FACTOR, _LONGEST_REST_SECONDS = 100, 600


class AutomaticRetention:
    def __init__(self, folder: TraceFolder, store: Store) -> None:
        self._folder, self._store = folder, store
        self._next_size_check = 0.0
        self._counts_at_opening: tuple[int, int] | None = None

    def wait_for_new_data(self) -> None:
        """Do not apply the size limit until the store's content has changed."""
        usage = self._store.index.usage()
        self._counts_at_opening = usage.traces, usage.attachments

    def run(self) -> None:
        """Prune the store by age and by size, if each check is due."""
        limits = self._folder.remember(self._store)  # read each time, since another process may change them
        if limits.max_age_seconds is not None and self._claim_age_check(limits.max_age_seconds):
            self._prune(Policy(limits.max_age_seconds, None), "--max-age")
        if limits.max_bytes is not None and (began := time.monotonic()) >= self._next_size_check:
            usage = self._store.index.usage()
            if limits.is_exceeded_by(usage) and (usage.traces, usage.attachments) != self._counts_at_opening:
                self._prune(Policy(None, limits.max_bytes), "--max-size")
            self._next_size_check = began + min((time.monotonic() - began) * _REST_FACTOR, _LONGEST_REST_SECONDS)

    def _claim_age_check(self, max_age_seconds: float) -> bool:
        """Return whether an age check is due, and schedule the next in the store, so that one collector runs it."""
        index, now_us = self._store.index, clock.now_us()
        due_us = settings.AGE_CHECK_DUE_US.read(index)
        if due_us is None or abs(now_us - due_us) > _DAY_US:
            settings.AGE_CHECK_DUE_US.write(index, now_us + _DAY_US)
            _log.warning(
                "This store keeps %s, but was put aside or restored, so nothing is deleted for its age for a day. "
                "`triton-trace prune --max-age off --remember` lifts the limit.",
                Policy(max_age_seconds, None),
            )
            return False
        if now_us >= due_us:
            interval = min(max_age_seconds / 4, _LONGEST_AGE_CHECK_SECONDS)
            settings.AGE_CHECK_DUE_US.write(index, now_us + int(interval * 1e6))
        return now_us >= due_us

    def _prune(self, policy: Policy, flag: str) -> None:
        pruned = self._folder.prune(self._store, policy)
        if pruned.traces or pruned.attachments:
            _log.warning(
                "Deleted the oldest %s (%s) and %s, to keep %s (%s).",
                units.counted(pruned.traces, "trace"),
                units.counted(pruned.compiles, "compile"),
                units.counted(pruned.attachments, "attachment"),
                policy,
                flag,
            )
