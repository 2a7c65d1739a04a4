"""Paces forwarding to Tempo's limit on live traces. Past that limit, Tempo discards spans and still answers success."""

import time
from collections import OrderedDict
from collections.abc import Set

# Half of Tempo's default max_traces_per_user. The rest is for other senders, and for this one before a restart.
LIVE_TRACES = 5_000
# Tempo holds a trace until it has been idle for trace_idle_period (5 s, in older releases 10 s), and checks that every
# flush_check_period (10 s). One second is added for the check itself.
LIVE_SECONDS = 21.0


class LiveTraces:
    """The traces that the backend may still hold in memory."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._expiry: OrderedDict[bytes, float] = OrderedDict()  # by trace id, soonest first

    def seconds_until_room(self, trace_ids: Set[bytes]) -> float:
        now = time.monotonic()
        while self._expiry and next(iter(self._expiry.values())) <= now:
            self._expiry.popitem(last=False)
        others = [expiry for trace_id, expiry in self._expiry.items() if trace_id not in trace_ids]
        excess = len(others) + len(trace_ids) - self.limit
        return others[excess - 1] - now if excess > 0 else 0.0

    def note_sent(self, trace_ids: Set[bytes]) -> None:
        expiry = time.monotonic() + LIVE_SECONDS
        for trace_id in trace_ids:
            self._expiry[trace_id] = expiry
            self._expiry.move_to_end(trace_id)
