"""A trace folder: where its store is, and what still waits in its outboxes."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from triton_trace_collector import retention
from triton_trace_collector.collector import Collector
from triton_trace_collector.errors import TraceError
from triton_trace_collector.ingest import outboxes
from triton_trace_collector.store import mirror, sqlite
from triton_trace_collector.store.attributes import from_json
from triton_trace_collector.store.interfaces import Store
from triton_trace_proto import folder as layout
from triton_trace_proto.outbox import Message, Outbox, write_durably

_PRUNE_EVERY_SECONDS = 86400


class TraceFolder:
    def __init__(self, path: str, extra_outbox: str | None = None) -> None:
        """`extra_outbox` holds what was converted from the journals of a folder that cannot be written."""
        self.path = path
        self._extra_outbox = extra_outbox
        with self._errors():
            layout.prepare(path)
            self.is_mirrored = mirror.is_needed(path)
            self.store_path = mirror.prepare(path) if self.is_mirrored else layout.store(path)
        self._own = Path(self.store_path)

    def open_store(self, index_url: str | None = None, blobs_url: str | None = None) -> Store:
        """The embedded store, or with URLs the fleet's engines in place of its parts."""
        try:
            if index_url:
                from triton_trace_collector.store import clickhouse
            if blobs_url:
                from triton_trace_collector.store import s3
        except ImportError as error:
            raise TraceError(f"--index and --blobs need {error.name}: pip install 'triton-trace[fleet]'") from None
        with contextlib.ExitStack() as on_failure:
            index = clickhouse.open_index(index_url) if index_url else sqlite.open_index(self.store_path)
            on_failure.callback(index.close)
            # Retention deletes the blobs that its index does not know, so two indexes must never share them.
            local = os.path.join(self.store_path, "clickhouse") if index_url else self.store_path
            store = Store(index, s3.open_blobs(blobs_url) if blobs_url else sqlite.open_blobs(local))
            on_failure.callback(store.blobs.close)
            if blobs_url and retention.holds_others_blobs(store):
                raise TraceError(
                    "--blobs holds attachments that this index does not know, which retention would delete: "
                    "give the --index that they belong to, or an empty prefix"
                )
            on_failure.pop_all()
        return store

    def take_in(self, collector: Collector) -> int:
        """Stores what waits, and returns how many messages that was. A mirrored folder keeps its messages."""
        with self._errors():
            if not self._waiting():
                return 0
            with self._lock():
                waiting = self._waiting()
                for message, is_ours in waiting:
                    is_whole = outboxes.take_in(collector, message)
                    if not is_ours:
                        with open(self._own / "taken", "a", opener=_private) as taken:
                            taken.write(f"{message.path.name}\n")
                    elif is_whole:
                        message.remove()
                    else:
                        outboxes.set_aside(message)
                return len(waiting)

    def policy(self) -> retention.Policy:
        """That of the `serve` that last ran here, so that a reading command never removes what it means to keep."""
        with self._errors(), contextlib.suppress(FileNotFoundError):
            return from_json((self._own / "retention.json").read_bytes(), retention.Policy) or retention.Policy(
                None, None
            )
        return retention.Policy()

    def set_policy(self, policy: retention.Policy) -> None:
        with self._errors():
            write_durably(self._own / "retention.json", msgspec.json.encode(policy))

    def prune(self, store: Store, policy: retention.Policy) -> retention.Pruned:
        with self._errors():
            return retention.prune(store, policy, None if self.is_mirrored else self.path)

    def prune_if_due(self, store: Store) -> None:
        stamp = self._own / "pruned"
        with self._errors():
            is_new = not stamp.exists()
            if is_new or abs(time.time() - stamp.stat().st_mtime) > _PRUNE_EVERY_SECONDS:
                stamp.touch(0o600)
                if not is_new:
                    self.prune(store, self.policy())

    def _waiting(self) -> list[tuple[Message, bool]]:
        """Each message, and whether it is ours to remove."""
        spools = [spool for spool in layout.spools(self.path) if spool.is_local]
        messages = [message for spool in spools for message in Outbox(spool.outbox).messages()]
        if self.is_mirrored and (self._own / "taken").exists():
            taken = set((self._own / "taken").read_text().split())
            messages = [message for message in messages if message.path.name not in taken]
        extra = Outbox(self._extra_outbox).messages() if self._extra_outbox else []
        return [(message, not self.is_mirrored) for message in messages] + [(message, True) for message in extra]

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        """One taker at a time, so that a delta never passes its base."""
        layout.make_private(self.store_path)
        with open(self._own / "outboxes.lock", "a", opener=_private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TraceError(f"the trace folder {self.path} cannot be used: {error}") from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
