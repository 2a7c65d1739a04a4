"""Leases on recipes, without transactions.

A collector first writes that it wants a recipe, then reads who else does, and wins only if it sees nobody. Of two
that want one at the same moment, the later reader must see the other, so both cannot win. When each sees the other,
the attempt with the higher id withdraws, and the other waits for that. No clock decides a race.
"""

import os
import time
from collections.abc import Collection
from typing import NamedTuple

from triton_trace_collector.store.clickhouse.database import Database, among, literal
from triton_trace_collector.store.clickhouse.schema import CLAIMS

_WANTED, _HELD, _WITHDRAWN = range(3)  # an attempt only moves forward
_CONTEST_TIMEOUT_SECONDS = 20  # for a rival to withdraw: past it, nobody wins this time
_POLL_SECONDS = 0.02


class _Attempt(NamedTuple):
    recipe: str
    id: str
    worker: str
    until_us: int
    state: int


def live_claims_sql(now_us: int, columns: str = "recipe") -> str:
    return f"SELECT {columns} FROM claims FINAL WHERE state != {_WITHDRAWN} AND until_us > {literal(now_us)}"


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database
        # When a job starts, every host asks for the same recipes. This keeps a contest to one attempt a collector.
        self._contested: dict[str, _Attempt] = {}

    def claim(self, recipe_ids: list[str], worker: str, now_us: int, until_us: int) -> str | None:
        live = self._live(recipe_ids, now_us)
        taken = {attempt.recipe for attempt in live if attempt.worker != worker}
        for recipe in recipe_ids:
            mine = _Attempt(recipe, os.urandom(8).hex(), worker, until_us, _WANTED)
            renewal = any(old.recipe == recipe and old.worker == worker and old.state == _HELD for old in live)
            if renewal and self._contest(mine, now_us):
                return recipe
            if not renewal and recipe not in taken and self._contest_alone(mine, now_us):
                return recipe
        return None

    def _contest_alone(self, mine: _Attempt, now_us: int) -> bool:
        """Like `_contest`, but give up at once if another thread of this collector is trying the same recipe."""
        if self._contested.setdefault(mine.recipe, mine) is not mine:  # one atomic step
            return False
        try:
            return self._contest(mine, now_us)
        finally:
            del self._contested[mine.recipe]

    def _contest(self, mine: _Attempt, now_us: int) -> bool:
        """Announce an attempt on a recipe, and return whether it won against the other workers' attempts."""
        self._database.insert(CLAIMS, [mine])
        deadline = time.monotonic() + _CONTEST_TIMEOUT_SECONDS
        while True:
            live = [attempt for attempt in self._live([mine.recipe], now_us) if attempt.id != mine.id]
            rivals = [attempt for attempt in live if attempt.worker != mine.worker]
            earlier = [attempt for attempt in live if attempt.worker == mine.worker and attempt.state == _HELD]
            if not rivals:
                replaced = [attempt._replace(state=_WITHDRAWN) for attempt in earlier]
                self._database.insert(CLAIMS, [mine._replace(state=_HELD), *replaced])
                return True
            # Rivals withdraw on seeing a lease, so its holder waits for them whatever the ids.
            beaten = any(rival.state == _HELD or (rival.id < mine.id and not earlier) for rival in rivals)
            if beaten or time.monotonic() > deadline:
                self._database.insert(CLAIMS, [mine._replace(state=_WITHDRAWN)])
                return False
            time.sleep(_POLL_SECONDS)

    def _live(self, recipe_ids: Collection[str], now_us: int) -> list[_Attempt]:
        self._database.catch_up(CLAIMS)
        sql = live_claims_sql(now_us, ", ".join(CLAIMS.columns))
        return [
            _Attempt(*row)
            for recipes in among("recipe", recipe_ids)
            for row in self._database.select(f"{sql} AND {recipes}")
        ]
