"""Runs the sidecar's main loop, and decides when the sidecar exits."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triton_trace.base import guard
from triton_trace.replay.queue import ReplayQueue
from triton_trace.sidecar import succession
from triton_trace.sidecar.convert.converter import Converter, remove_leftovers
from triton_trace.sidecar.convert.replay_output import ReplayOutput
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace.sidecar.waiters import Waiter, Waiters
from triton_trace.spool.destination import Destination
from triton_trace.spool.starter import LOCK_FD, Interpreter
from triton_trace.spool.waiting import Progress, owner_key
from triton_trace_proto import folder
from triton_trace_proto.outbox import Message, Outbox, write_durably

if TYPE_CHECKING:
    from triton_trace.sidecar.export.sender import OutboxSender

_TICK_SECONDS = 0.05
_CONVERT_SECONDS = 0.5
# With no job left, how long it goes on trying. The outbox then waits for `triton-trace flush` or the next job.
_LINGER_SECONDS = 20.0
_LINGER_FOR_REPLAY_SECONDS = 1800.0
_FAILURES_UNTIL_STUCK = 3
_ENVIRONMENT_DELETED = "the Python environment of the sidecar was deleted"


class Sidecar:
    def __init__(
        self, spool: folder.Spool, destination: Destination, max_disk: int, replay_processes: int | None = None
    ) -> None:
        self._spool = spool
        self._outbox = Outbox(spool.outbox)
        drops = DropCounter(spool)
        self._sender: OutboxSender | None = None
        if destination.url is not None:
            from triton_trace.sidecar.export import sender

            self._sender = sender.OutboxSender(self._outbox, destination, drops)
        is_other_backend = destination.url is not None and not destination.is_collector
        local_copy = Outbox(folder.Spool.of_this_host(spool.folder).outbox) if is_other_backend else None
        self._writer = OutboxWriter(self._outbox, local_copy=local_copy, drops=drops, cap=(spool.folder, max_disk))
        claims = self._sender if destination.is_collector else None
        self._replays = ReplayQueue(
            spool, ReplayOutput(self._writer, destination.ir_url), claims, max_processes=replay_processes
        )
        self._converter = Converter(spool, self._writer, self._replays, ir_url=destination.ir_url)
        self._waiters = Waiters(spool)
        self._disk_problem: str | None = None
        self._refused: bool | None = None
        self._convert_at = 0.0
        self._busy_at = self._replayed_at = time.monotonic()
        self._holds_lock = True
        self._can_replay = True
        self.successor: Interpreter | None = None  # takes over when `run` has returned
        self.stopping = False

    def run(self) -> None:
        remove_leftovers(self._spool)
        if self._sender is not None:
            self._waiters.refresh()  # first, so that whoever started the sidecar is told of all that it drops
            threading.Thread(target=self._sender.run, daemon=True).start()
        try:
            while os.fstat(LOCK_FD).st_nlink and not self._tick():  # else the folder was removed
                self._sleep()
        finally:
            if self._holds_lock:
                self._replays.close()

    def _sleep(self) -> None:
        """Sleep until a conversion is due, a waiter arrives, or the replay queue has work."""
        if not self._can_replay:
            time.sleep(_CONVERT_SECONDS)
        while self._can_replay and not self._replays.wait(_TICK_SECONDS):
            if self.stopping or time.monotonic() >= self._convert_at or folder.visible_files(self._spool.waiters):
                return

    def _tick(self) -> bool:
        """Convert journals, advance replay and report to waiters, once. Return True if the sidecar should exit."""
        stopping, sender = self.stopping, self._sender
        waiters = self._waiters.refresh(sender.status.failures if sender else 0, self._writer.drops.total)
        self._can_replay = succession.own_environment_exists()
        if not self._can_replay and not stopping and (successor := succession.find_successor(self._spool)):
            self.successor, stopping = successor, True
        arrived = [waiter for waiter in waiters if not waiter.converted]
        if sender is not None and any(waiter.reported is None and waiter.goal != "convert" for waiter in arrived):
            sender.retry_now()
        is_due = time.monotonic() >= self._convert_at
        try:
            if any(waiter.reported is None and waiter.goal == "replay" for waiter in arrived):
                self._replays.reload()
            if arrived or is_due or stopping:
                self._convert_journals(arrived)
            self._disk_problem = None
            self._prioritize([waiter for waiter in waiters if waiter.goal == "replay"])
            for waiter in arrived:  # before a step of replay, which may take a moment
                waiter.report(self._progress_for(waiter))
            if not stopping and self._can_replay and self._replays.step():
                self._replayed_at = time.monotonic()
        except OSError as error:
            self._disk_problem = f"cannot write to {self._spool.folder}: {error.strerror or error}"
            guard.debug(self._disk_problem)
            time.sleep(_CONVERT_SECONDS)
        if sender is not None:
            self._update_refused_file(sender.status.denied)
            if self._writer.pop_has_written():
                sender.notify()
        for waiter in waiters:
            waiter.report(self._progress_for(waiter))
        if waiters:
            self._busy_at = time.monotonic()
        return stopping or (not waiters and is_due and self._may_exit())

    def _prioritize(self, waiters: list[Waiter]) -> None:
        """Run replay at normal priority while someone waits, and first for the waiter with the fewest recipes."""
        self._replays.hurry, self._replays.pool.beside_job = bool(waiters), self._converter.has_live_journals
        wanted = (self._recipes_of(waiter, self._replays.waiting()) for waiter in waiters if waiter.owner_key)
        self._replays.first = min(filter(None, wanted), key=len, default=())

    def _recipes_of(self, waiter: Waiter, recipes: Iterable[str]) -> list[str]:
        owners = self._replays.owners
        return [each for each in recipes if not waiter.owner_key or waiter.owner_key in map(owner_key, owners[each])]

    def _update_refused_file(self, refused: bool | None) -> None:
        if refused is not None and refused != self._refused:
            self._refused, marker = refused, Path(self._spool.refused_file)
            with contextlib.suppress(OSError):
                marker.touch() if refused else marker.unlink()

    def _convert_journals(self, arrived: list[Waiter]) -> None:
        caught_up = self._converter.convert()
        self._convert_at = time.monotonic() + (_CONVERT_SECONDS if caught_up else 0)
        if self._converter.has_live_journals:
            self._busy_at = time.monotonic()
        if caught_up and arrived:
            newest = max((message.written_ns for message in self._outbox.messages()), default=0)
            for waiter in arrived:
                waiter.converted, waiter.last_message_ns = True, newest

    def _progress_for(self, waiter: Waiter) -> Progress:
        sender = self._sender if waiter.goal != "convert" else None
        recipes = len(self._recipes_of(waiter, self._replays.waiting())) if waiter.goal == "replay" else 0
        status = sender.status if sender else None
        messages, has_unreported = self._awaited_messages(waiter, recipes) if sender else (set(), False)
        idle = waiter.converted and not messages and not recipes and not has_unreported
        newer = next(iter(self._converter.refused.values()), None) if idle else None
        problem = self._disk_problem or newer or (_ENVIRONMENT_DELETED if recipes and not self._can_replay else None)
        stuck = problem is not None
        # A refused message ends the wait only once all else is done.
        is_advancing = status and status.answering and (not waiter.converted or recipes or not messages <= status.kept)
        if status and not stuck and not is_advancing:
            failures = status.failures - waiter.failures_before
            problem = status.problem if failures or status.is_put_off else None
            stuck = problem is not None and (failures >= _FAILURES_UNTIL_STUCK or status.is_put_off)
        return Progress(
            done=idle and newer is None,
            messages=len(messages),
            recipes=recipes,
            answering=bool(status and status.answering),
            problem=problem,
            stuck=stuck,
            dropped=self._writer.drops.total - waiter.drops_before,
            note=self._unplayable_note(waiter),
        )

    def _awaited_messages(self, waiter: Waiter, recipes: int) -> tuple[set[Message], bool]:
        """Return the outbox messages that a waiter waits for, and whether counts of drops are still to be written."""
        waiting, drops = self._outbox.messages(), self._writer.drops
        has_unreported = drops.unreported  # read after the listing: a drop is counted before its message is removed
        newest = max((each.written_ns for each in waiting), default=0)
        if waiter.goal == "replay" and (recipes or not waiter.replayed):
            waiter.last_message_ns = newest
            waiter.replayed = waiter.converted and not recipes
        is_sent = waiter.converted and all(each.written_ns > waiter.last_message_ns for each in waiting)
        if is_sent and not has_unreported and not waiter.awaits_drop_counts and drops.total > waiter.drops_before:
            # What was dropped during the wait is reported in a later message, which must arrive too.
            waiter.last_message_ns, waiter.awaits_drop_counts = newest, True
        return {each for each in waiting if each.written_ns <= waiter.last_message_ns}, has_unreported

    def _unplayable_note(self, waiter: Waiter) -> str | None:
        unplayable = self._replays.unplayable
        reasons = [unplayable[recipe_id] for recipe_id in self._recipes_of(waiter, unplayable)]
        return f"left for `triton-trace replay`: {len(reasons)} in all; one recipe {reasons[0]}" if reasons else None

    def _may_exit(self) -> bool:
        """Whether no work is left, or it has been blocked for too long. With none left, this releases the lock."""
        now, sender = time.monotonic(), self._sender
        has_work = self._converter.has_journals or (sender and self._outbox.messages()) or self._writer.drops.unreported
        idle_seconds = now - (max(self._busy_at, self._replayed_at) if self._replays.pending() else self._busy_at)
        status = sender.status if sender else None
        will_replay = self._can_replay and self._replays.pending() and idle_seconds < _LINGER_FOR_REPLAY_SECONDS
        is_blocked = status and status.problem and (not status.answering if will_replay else has_work)
        if self._disk_problem or is_blocked:
            return idle_seconds > _LINGER_SECONDS
        if has_work or will_replay:
            return False
        self._replays.close()  # Its scratch folder is the next sidecar's as soon as the lock is free.
        # A process that began just now saw the lock held and started no sidecar, so look once more without it.
        fcntl.flock(LOCK_FD, fcntl.LOCK_UN)
        if self._converter.has_journals or self._waiters.refresh():
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(LOCK_FD, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return False
        self._holds_lock = False
        return True


def main(configuration: dict[str, Any]) -> None:
    os.umask(0o077)
    os.chdir("/")
    os.set_inheritable(LOCK_FD, False)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    spool = folder.Spool(configuration["spool"])
    guard.configure(spool.folder, debugging=configuration["debug"])
    fields = configuration["destination"]
    destination = Destination(**{**fields, "headers": tuple(map(tuple, fields["headers"]))})
    with contextlib.suppress(OSError):
        public = {"url": destination.shown_url, "is_collector": destination.is_collector, "grpc": destination.grpc}
        write_durably(Path(spool.destination_file), json.dumps(public).encode())
    try:
        sidecar = Sidecar(spool, destination, configuration["max_disk"], configuration.get("replay_processes"))
        signal.signal(signal.SIGTERM, lambda *_: setattr(sidecar, "stopping", True))
        succession.remove_stale_offers(spool)
        sidecar.run()
        if sidecar.successor is not None:
            succession.exec_successor(sidecar.successor, configuration)
    except Exception as error:
        if os.fstat(LOCK_FD).st_nlink:
            guard.report_internal_error("sidecar", error)
        raise
    os._exit(0)  # the sender's thread may be waiting for a destination that hangs
