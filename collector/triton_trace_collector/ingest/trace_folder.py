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
from triton_trace_collector.errors import DiskFullError, TraceError
from triton_trace_collector.ingest import outboxes
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import mirror, ownership, retention, settings, sqlite
from triton_trace_collector.store.attachments import Attachments
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.settings import Policy
from triton_trace_collector.store.sqlite import reserve
from triton_trace_proto import disk
from triton_trace_proto import folder as layout
from triton_trace_proto.outbox import Message, Outbox

DEFAULT_MAX_BYTES = 20 << 30  # of the embedded store
_LARGEST_COPY_BYTES = 1 << 30


class LimitChanges(TypedDict, total=False):
    """The limits that the user gave. None lifts one."""

    max_age_seconds: float | None
    max_bytes: int | None


class TraceFolder:
    def __init__(self, path: str, extra_outbox: str | None = None) -> None:
        """`extra_outbox` holds what was converted from the journals of a folder that cannot be written."""
        self.path = path
        self._extra_outbox = extra_outbox
        self._is_exporter = False
        with self._errors():
            layout.prepare(path)
            self.is_mirrored = mirror.is_needed(path)
            self.store_path = mirror.prepare(path) if self.is_mirrored else layout.store(path)
        self._own = Path(self.store_path)

    def open_store(
        self, index_url: str | None = None, blobs_url: str | None = None, *, for_pruning: bool = False
    ) -> Store:
        """The embedded store, or with URLs the fleet's engines in place of its parts."""
        try:
            if index_url:
                from triton_trace_collector.store import clickhouse
            if blobs_url:
                from triton_trace_collector.store import s3
        except ImportError as error:
            raise TraceError(f"--index and --blobs need {error.name}: pip install 'triton-trace[fleet]'") from None
        with contextlib.ExitStack() as on_failure:
            index = (
                clickhouse.open_index(index_url)
                if index_url
                else sqlite.open_index(self.store_path, for_pruning=for_pruning)
            )
            on_failure.callback(index.close)
            # Retention deletes the blobs that its index does not know, so two indexes must never share them.
            local = os.path.join(self.store_path, "clickhouse") if index_url else self.store_path
            store = Store(
                index, s3.open_blobs(blobs_url) if blobs_url else sqlite.open_blobs(local, for_pruning=for_pruning)
            )
            on_failure.callback(store.blobs.close)
            if blobs_url and retention.holds_others_blobs(store):
                raise TraceError(
                    "--blobs holds attachments that this index does not know, which retention would delete: "
                    "give the --index that they belong to, or an empty prefix"
                )
            if blobs_url and ownership.is_claimed_by_another_index(store):
                raise TraceError(
                    "--blobs belongs to another index, and each one's retention would delete the other's attachments: "
                    f"give an empty prefix. If this index replaces that one, delete the object {ownership.OWNER_KEY!r} "
                    "in the prefix's triton-trace-blobs/"
                )
            if blobs_url and not for_pruning:
                ownership.claim_blobs(store)
            on_failure.pop_all()
        return store

    def take_in(self, collector: Collector) -> int:
        """Stores what waits, and returns how many messages that was. A mirrored folder keeps its messages."""
        with self._errors():
            if not self._waiting():
                return 0
            with self._lock():
                waiting, is_needed_elsewhere = self._waiting(), self._has_another_exporter()
                for message, is_ours in waiting:
                    if disk.free_bytes(self.store_path) < disk.LOW_BYTES + outboxes.room_needed(message):
                        raise DiskFullError(self.store_path)
                    is_whole = outboxes.take_in(collector, message)
                    if is_needed_elsewhere:
                        continue
                    if not is_ours:
                        with open(self._own / "taken", "a", opener=_private) as taken:
                            taken.write(f"{message.path.name}\n")
                    elif is_whole:
                        message.remove()
                    else:
                        outboxes.set_aside(message)
                return len(waiting)

    @contextlib.contextmanager
    def exporting(self) -> Iterator[None]:
        """For a collector that passes messages on, with --forward or --index. Meanwhile only it removes them."""
        with contextlib.ExitStack() as stack:
            with self._errors(), self._lock():
                lock = stack.enter_context(open(self._own / "exporting.lock", "a+", opener=_private))
                fcntl.flock(lock, fcntl.LOCK_SH)
            self._is_exporter = True
            stack.callback(setattr, self, "_is_exporter", False)
            yield

    def waiting(self) -> list[Message]:
        with self._errors():
            return [message for message, _ in self._waiting()]

    def copy_elsewhere(self) -> "tempfile.TemporaryDirectory[str] | None":
        """A trace folder on another disk, with a copy of the store. None if no disk has room for what waits as well."""
        with self._errors():
            size = sum(file.stat().st_size for file in self._own.glob("*.db"))
            needed = 2 * (size + sum(map(outboxes.room_needed, self.waiting())))
            if size > _LARGEST_COPY_BYTES or (scratch := disk.scratch_folder(needed)) is None:
                return None
            layout.make_private(layout.store(scratch.name))
            sqlite.copy(self.store_path, layout.store(scratch.name))
            return scratch

    def will_hold_own_data(self) -> None:
        """To be called before storing anything that does not come from the folder itself."""
        if self.is_mirrored:
            with self._errors():
                mirror.keep(self.store_path)

    def limits(self, store: Store) -> Policy:
        """Those that the store remembers, or else its defaults."""
        remembered = settings.LIMITS.read(store.index)
        return self._first_limits(store) if remembered is None else remembered

    def remember(self, store: Store, changes: LimitChanges | None = None) -> Policy:
        """Stores the limits, with these changes, and returns them."""
        remembered = settings.LIMITS.read(store.index)
        before = self._first_limits(store) if remembered is None else remembered
        limits = msgspec.structs.replace(before, **changes or {})
        # ClickHouse has no default to settle, and a replica that lags must not overwrite what another was told.
        if limits != remembered and (changes or isinstance(store.index, sqlite.SqliteIndex)):
            settings.LIMITS.write(store.index, limits)
        if limits.max_age_seconds != before.max_age_seconds:
            settings.AGE_CHECK_DUE_US.write(store.index, clock.now_us())
        return limits

    def prune(self, store: Store, policy: Policy) -> retention.Pruned:
        with self._errors(), self._no_backup():
            reserve.release(self.store_path)
            # What waits may use IR that only the store has.
            Attachments(store).missing({digest for message in self.waiting() for digest in outboxes.uses(message)})
            return retention.prune(store, policy, None if self.is_mirrored else self.path)

    def _first_limits(self, store: Store) -> Policy:
        if not isinstance(store.index, sqlite.SqliteIndex):
            return Policy()
        # Release 0.1 kept the limits of the last `serve` in this file, with its own defaults filled in.
        defaults = earlier = Policy(30 * 86400, 20 << 30)
        with self._errors(), contextlib.suppress(FileNotFoundError):
            earlier = from_json((self._own / "retention.json").read_bytes(), Policy) or Policy()
        max_age_seconds = None if earlier.max_age_seconds == defaults.max_age_seconds else earlier.max_age_seconds
        if earlier.max_bytes != defaults.max_bytes:
            return Policy(max_age_seconds, earlier.max_bytes)
        # A store that is already larger than the default was meant to be.
        fits = store.index.usage().total_bytes <= DEFAULT_MAX_BYTES
        return Policy(max_age_seconds, DEFAULT_MAX_BYTES if fits else None)

    def _waiting(self) -> list[tuple[Message, bool]]:
        """Each message, and whether it is ours to remove."""
        spools = [spool for spool in layout.spools(self.path) if spool.is_local]
        messages = [message for spool in spools for message in Outbox(spool.outbox).messages()]
        if self.is_mirrored and (self._own / "taken").exists():
            taken = set((self._own / "taken").read_text().split())
            messages = [message for message in messages if message.path.name not in taken]
        extra = Outbox(self._extra_outbox).messages() if self._extra_outbox else []
        return [(message, not self.is_mirrored) for message in messages] + [(message, True) for message in extra]

    def _has_another_exporter(self) -> bool:
        try:
            with open(self._own / "exporting.lock", "r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return not self._is_exporter
        except FileNotFoundError:
            pass
        return False

    @contextlib.contextmanager
    def _no_backup(self) -> Iterator[None]:
        """A backup locks the store's folder, so that no IR goes between its copies of the index and the blobs."""
        layout.make_private(self.store_path)
        descriptor = os.open(self.store_path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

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
            if disk.is_full_error(error):
                raise DiskFullError(self.path) from None
            raise TraceError(f"the trace folder {self.path} cannot be used: {error}") from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
