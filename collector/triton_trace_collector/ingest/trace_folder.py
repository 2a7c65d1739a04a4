"""A trace folder: where its store is, and what still waits in its outboxes."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import msgspec

from triton_trace_collector.base import clock
from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.base.locks import locked
from triton_trace_collector.errors import DiskFullError, TraceError
from triton_trace_collector.ingest import mirror, outboxes
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import retention, settings, sqlite
from triton_trace_collector.store.attachments import Attachments
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.settings import Policy
from triton_trace_collector.store.sqlite import reserve
from triton_trace_proto import disk
from triton_trace_proto import folder as layout
from triton_trace_proto.outbox import Message, Outbox

DEFAULT_MAX_BYTES = 20 << 30  # of the embedded store
_MIGRATION_GROWTH = 1.2  # a generous bound: a store of only cache hits grows by about 6%
_LARGEST_COPY_BYTES = 1 << 30


class LimitChanges(TypedDict, total=False):
    """The retention limits that the user gave. None removes a limit."""

    max_age_seconds: float | None
    max_bytes: int | None


class TraceFolder:
    def __init__(self, path: str, extra_outbox: str | None = None) -> None:
        """`extra_outbox` holds what was converted from the journals of a folder that cannot be written."""
        self.path = path
        self._extra_outbox = extra_outbox
        self._is_exporter = False
        with self._as_trace_errors():
            layout.prepare(path)
            self.is_mirrored = mirror.is_needed(path)
            self.store_path = mirror.prepare(path) if self.is_mirrored else layout.store(path)
        self._store_folder = Path(self.store_path)

    def open_store(
        self, index_url: str | None = None, blobs_url: str | None = None, *, for_pruning: bool = False
    ) -> Store:
        """Open the embedded store. A ClickHouse URL replaces its index, and an S3 URL its blobs."""
        try:
            if index_url:
                from triton_trace_collector.store import clickhouse
            if blobs_url:
                from triton_trace_collector.store import s3
        except ImportError as error:
            raise TraceError(f"--index and --blobs need {error.name}: pip install 'triton-trace[fleet]'") from None
        with contextlib.ExitStack() as on_failure:
            local = self.store_path
            index = clickhouse.open_index(index_url) if index_url else sqlite.open_index(local, for_pruning=for_pruning)
            on_failure.callback(index.close)
            if index_url:  # Retention deletes the blobs that its index does not know, so no two indexes share them.
                local = os.path.join(local, "clickhouse")
            blobs = s3.open_blobs(blobs_url) if blobs_url else sqlite.open_blobs(local, for_pruning=for_pruning)
            on_failure.callback(blobs.close)
            store = Store(index, blobs)
            if blobs_url:
                retention.claim_blobs(store, check_only=for_pruning)
            on_failure.pop_all()
        return store

    def take_in(self, collector: Collector) -> int:
        """Store the waiting outbox messages, and return their number. A mirrored folder keeps its messages."""
        with self._as_trace_errors():
            if not self._waiting():
                return 0
            with self._lock("outboxes.lock"):  # one process at a time, so that a delta is never stored before its base
                is_ours, is_needed_elsewhere = dict(self._waiting()), self._has_another_exporter()
                for group in outboxes.in_groups(is_ours, self._spare_bytes()):
                    if self._spare_bytes() < sum(map(outboxes.room_needed, group)):
                        raise DiskFullError(self.store_path)
                    damaged = outboxes.take_in(collector, group)
                    for message in () if is_needed_elsewhere else group:
                        if not is_ours[message]:
                            (self._store_folder / "taken").touch(0o600)
                            with open(self._store_folder / "taken", "a") as taken:
                                taken.write(f"{message.path.name}\n")
                        elif message in damaged:
                            outboxes.set_aside(message)
                        else:
                            message.remove()
                return len(is_ours)

    @contextlib.contextmanager
    def exporting(self) -> Iterator[None]:
        """While in this block, only this process removes outbox messages. For `serve` with --forward or --index."""
        with contextlib.ExitStack() as stack:
            with self._as_trace_errors(), self._lock("outboxes.lock"):
                stack.enter_context(locked(self._store_folder / "exporting.lock", fcntl.LOCK_SH))
            self._is_exporter = True
            stack.callback(setattr, self, "_is_exporter", False)
            yield

    def waiting(self) -> list[Message]:
        with self._as_trace_errors():
            return [message for message, _ in self._waiting()]

    def copy_elsewhere(self) -> "tempfile.TemporaryDirectory[str] | None":
        """Copy the store to a temporary trace folder on another disk. Return None if no disk has room."""
        with self._as_trace_errors():
            size = sum(file.stat().st_size for file in self._store_folder.glob("*.db"))
            needed = 2 * (size + sum(map(outboxes.room_needed, self.waiting())))
            if size > _LARGEST_COPY_BYTES or (scratch := disk.scratch_folder(needed)) is None:
                return None
            layout.make_private(layout.store(scratch.name))
            sqlite.copy(self.store_path, layout.store(scratch.name))
            return scratch

    def will_hold_own_data(self) -> None:
        """Protect a mirror from deletion. Call it before storing anything that is not from the folder itself."""
        if self.is_mirrored:
            with self._as_trace_errors():
                mirror.keep(self.store_path)

    def limits(self, store: Store) -> Policy:
        """Return the retention limits that the store remembers, or else its defaults."""
        remembered = settings.LIMITS.read(store.index)
        return self._default_limits(store) if remembered is None else remembered

    def remember(self, store: Store, changes: LimitChanges | None = None) -> Policy:
        """Save the retention limits in the store, with these changes, and return them."""
        remembered = settings.LIMITS.read(store.index)
        before = self._default_limits(store) if remembered is None else remembered
        limits = msgspec.structs.replace(before, **changes or {})
        # ClickHouse has no default to settle, and a replica that lags must not overwrite what another was told.
        if limits != remembered and (changes or isinstance(store.index, sqlite.SqliteIndex)):
            settings.LIMITS.write(store.index, limits)
        if limits.max_age_seconds != before.max_age_seconds:
            settings.AGE_CHECK_DUE_US.write(store.index, clock.now_us())
        return limits

    def prune(self, store: Store, policy: Policy) -> retention.Pruned:
        # A backup locks the store's folder too, so that no IR is deleted between its copies of the index and the blobs.
        with self._as_trace_errors(), self._lock("."):
            reserve.release(self.store_path)
            # What waits may use IR that only the store has.
            Attachments(store).missing({digest for message in self.waiting() for digest in outboxes.uses(message)})
            return retention.prune(store, policy, None if self.is_mirrored else self.path)

    def _default_limits(self, store: Store) -> Policy:
        if not isinstance(store.index, sqlite.SqliteIndex):
            return Policy()
        # Release 0.1 kept the limits of the last `serve` in this file, with its own defaults filled in.
        defaults = earlier = Policy(30 * 86400, 20 << 30)
        with self._as_trace_errors(), contextlib.suppress(FileNotFoundError):
            earlier = from_json((self._store_folder / "retention.json").read_bytes(), Policy) or Policy()
        max_age_seconds = None if earlier.max_age_seconds == defaults.max_age_seconds else earlier.max_age_seconds
        if earlier.max_bytes != defaults.max_bytes:
            return Policy(max_age_seconds, earlier.max_bytes)
        # A store that is already larger than the default was meant to be. But one that release 0.1 kept at the default
        # is a little larger now, since migrating added to it.
        was_limited = any((self._store_folder / name).exists() for name in ("retention.json", "pruned"))
        fits = store.index.usage().total_bytes <= DEFAULT_MAX_BYTES * (_MIGRATION_GROWTH if was_limited else 1)
        return Policy(max_age_seconds, DEFAULT_MAX_BYTES if fits else None)

    def _waiting(self) -> list[tuple[Message, bool]]:
        """Return each waiting outbox message, and whether this process may remove it."""
        spools = [spool for spool in layout.spools(self.path) if spool.is_local]
        messages = [message for spool in spools for message in Outbox(spool.outbox).messages()]
        if self.is_mirrored and (self._store_folder / "taken").exists():
            taken = set((self._store_folder / "taken").read_text().split())
            messages = [message for message in messages if message.path.name not in taken]
        extra = Outbox(self._extra_outbox).messages() if self._extra_outbox else []
        return [(message, not self.is_mirrored) for message in messages] + [(message, True) for message in extra]

    def _spare_bytes(self) -> int:
        return disk.free_bytes(self.store_path) - disk.LOW_BYTES

    def _has_another_exporter(self) -> bool:
        try:
            with locked(self._store_folder / "exporting.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return not self._is_exporter

    def _lock(self, name: str) -> contextlib.AbstractContextManager[None]:
        layout.make_private(self.store_path)
        return locked(self._store_folder / name)

    @contextlib.contextmanager
    def _as_trace_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if disk.is_full_error(error):
                raise DiskFullError(self.path) from None
            raise TraceError(f"the trace folder {self.path} cannot be used: {error}") from None
