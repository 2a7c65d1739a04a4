"""The tracer's thread in the job. With it, an idle or hung job still reports its launches and GPU faults."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from triton_trace.base import clock

_SECONDS = 0.5


class Ticker:
    """Calls `tick` periodically, on a raw thread: a job that joins every threading.Thread would wait for ever."""

    def __init__(self, tick: Callable[[], object]) -> None:
        self._tick = tick
        self._started = False
        self._stopped = threading.Event()
        self._ended = threading.Event()
        self._gevent: Any = None

    def start(self) -> None:
        if self._started:
            return
        self._started = True
        if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("threading"):
            self._gevent = sys.modules["gevent"]  # the thread is then a greenlet
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            # The thread inherits this mask, so that it never takes a signal that is meant to wake one of the job's.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            _thread.start_new_thread(self._run, ())
        except RuntimeError:  # no more threads, or the interpreter is leaving: counts are still written at exit
            self._ended.set()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        self._stopped.set()
        if self._started and not self._gevent:
            self._ended.wait(1.0)

    def _run(self) -> None:
        while not self._sleep():
            self._tick()
        self._ended.set()

    def _sleep(self) -> bool:
        if self._gevent:
            self._gevent.sleep(_SECONDS, ref=False)  # or the job's gevent.wait() would wait for us
            return self._stopped.is_set()
        # All ranks of a host tick at the same moments, so that their windows end together and share a request.
        return self._stopped.wait(1.5 * _SECONDS - (clock.now_ns() / 1e9 + _SECONDS / 2) % _SECONDS)
