"""Runs several replays at once, on the cores and in the memory that nothing else needs.

The first process always exists. The extra ones run only at idle priority, and give their replays back to the queue
when the machine gets busy or short of memory.
"""

import contextlib
import math
import select
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from triton_trace.replay.pressure import Pressure
from triton_trace.replay.replayer import Replayer
from triton_trace.replay.task_files import SavedTask

MAX_PROCESSES = 32
MEMORY_CAP_BYTES = 16 << 30  # for all processes together, or half of what would be free without them
_PROCESS_BYTES = 512 << 20  # what one more process is expected to need
_SAMPLE_SECONDS = 0.5
_NEARLY_A_CORE = 0.75
_STARVED_SECONDS = 2.0
_PAUSE_AFTER_SHRINKING_SECONDS = 10.0
_STOP_IDLE_FIRST_SECONDS = 20.0
_STOP_IDLE_EXTRA_SECONDS = 2.0


@dataclass
class Slot:
    """One replay process, and the task that it works on."""

    replayer: Replayer
    saved: SavedTask | None = None
    claimed_at: float = -math.inf
    worked_at: float = field(default_factory=time.monotonic)
    had_cpu_at: float = field(default_factory=time.monotonic)


class Pool:
    def __init__(self, scratch: Path, pressure: Pressure, max_processes: int | None) -> None:
        self.beside_job = False  # a traced process is alive
        self.size = 1  # how many replays may run now
        self._scratch, self._pressure = scratch, pressure
        self._max_processes = min(max_processes or MAX_PROCESSES, MAX_PROCESSES)
        self.slots = [Slot(Replayer(scratch / "0"))]
        self._sampled_at = self._shrunk_at = -math.inf

    @property
    def first(self) -> Slot:
        return self.slots[0]

    def busy(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.saved is not None]

    def free_slot(self) -> Slot | None:
        """Return a slot in which a replay may start now."""
        if self.first.saved is None:
            return self.first
        if len(self.busy()) >= self.size:
            return None
        if all(slot.saved for slot in self.slots):
            self.slots.append(Slot(Replayer(self._scratch / str(len(self.slots)))))
        return next(slot for slot in self.slots if slot.saved is None)

    def adapt(self) -> list[Slot]:
        """Set `size` from the machine's load, and stop unused processes. Return the slots whose replay must stop."""
        now = time.monotonic()
        for slot in self.slots:
            if slot.saved is not None:
                slot.worked_at = now
                slot.had_cpu_at = slot.had_cpu_at if slot.replayer.is_starved() else now
            elif now - slot.worked_at > (_STOP_IDLE_FIRST_SECONDS if slot is self.first else _STOP_IDLE_EXTRA_SECONDS):
                slot.replayer.stop_process()
        if self._max_processes == 1 or now - self._sampled_at < _SAMPLE_SECONDS:
            return []
        self._sampled_at, running = now, len(self.busy())
        # Beside a job, half stays free: for its bursts under a quota, and since two CPUs may be threads of one core.
        spare_cores = self._pressure.spare_cores(0.5 if self.beside_job else 1, at_least_busy=running)
        if not running:
            self.size = 1
            return []
        held = {id(slot): slot.replayer.memory_bytes() for slot in self.slots}
        spare_bytes = self._memory_cap(sum(held.values())) - sum(held.values())
        extras = sorted((slot for slot in self.busy() if slot is not self.first), key=lambda slot: -held[id(slot)])
        is_throttled = self._pressure.throttled()
        stopped = []
        for slot in extras:
            if is_throttled or spare_bytes < 0 or now - slot.had_cpu_at > _STARVED_SECONDS:
                stopped.append(slot)
                spare_bytes += held[id(slot)]
                self._shrunk_at = now
        # Doubling at most, so that the sidecars of one host see each other's load before they take the same cores.
        growth = min(running, math.floor(spare_cores + 1 - _NEARLY_A_CORE), spare_bytes // _PROCESS_BYTES)
        if is_throttled or now - self._shrunk_at < _PAUSE_AFTER_SHRINKING_SECONDS:
            growth = min(growth, 0)
        self.size = max(min(running - len(stopped) + growth, self._max_processes), 1)
        return stopped

    def wait(self, seconds: float) -> bool:
        """Sleep until a running replay has something to report or `seconds` have passed, and return whether one has."""
        poll = select.poll()
        for slot in self.busy():
            if (descriptor := slot.replayer.awaited_descriptor()) is None:
                return True
            poll.register(descriptor, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def close(self) -> None:
        for slot in self.slots:
            slot.replayer.close()
        with contextlib.suppress(OSError):
            shutil.rmtree(self._scratch)

    def _memory_cap(self, held_bytes: int) -> int:
        free = self._pressure.free_bytes()
        return MEMORY_CAP_BYTES if free is None else min(MEMORY_CAP_BYTES, (free + held_bytes) // 2)
