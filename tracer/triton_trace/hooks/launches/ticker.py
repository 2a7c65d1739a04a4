"""The tracer's one thread in the job. It lets a job that has gone idle, or hangs, still report its launches."""

import signal
import threading
from collections.abc import Callable

_SECONDS = 2.0


class Ticker:
    def __init__(self, tick: Callable[[], object]) -> None:
        self._tick = tick
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._thread is not None:
            return
        self._thread = threading.Thread(target=self._run, name="triton_trace", daemon=True)
        # The thread inherits this mask, so that it never takes a signal that is meant to wake one of the job's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._thread.start()
        except RuntimeError:  # no more threads, or the interpreter is leaving: counts are still written at exit
            self._stopped.set()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        self._stopped.set()
        if self._thread is not None and self._thread.is_alive():
            self._thread.join(1.0)

    def _run(self) -> None:
        while not self._stopped.wait(_SECONDS):
            self._tick()
