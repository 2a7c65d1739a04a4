"""The replay process: imports Triton once, then forks for each request on its standard input.

It answers with a line of JSON when it is ready, and one for each request. It leads a process group, which it ends
when its input closes: that is how it dies with its parent, whatever it is doing.
"""

import contextlib
import json
import os
import select
import signal
import sys
import tempfile
import traceback
from typing import Any, NoReturn

from triton_trace.passes import triton_versions
from triton_trace.replay.child import events, limits, lowering

_TICK_SECONDS = 0.1


def main(triton_path: str, priority: str) -> NoReturn:
    os.setpgid(0, 0)
    replies = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def reply(**fields: Any) -> None:
        os.write(replies, json.dumps(fields).encode() + b"\n")

    try:
        limits.confine()
        if priority == "idle":
            limits.give_way()
        if triton_path:
            sys.path.insert(0, triton_path)
        try:
            reply(**_identify_triton())
        except Exception as error:
            reply(error=f"{type(error).__name__}: {error}"[:500])
            _end_group()
        for line in sys.stdin:
            outcome = _supervise(json.loads(line), replies)
            reply(**outcome)
            if "stopped" in outcome:
                break
    finally:
        _end_group()


def _identify_triton() -> dict[str, str]:
    import triton

    return {"version": triton.__version__, "build": triton_versions.triton_build()}


def _supervise(request: dict[str, Any], replies: int) -> dict[str, Any]:
    ended, alive = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(replies)
        _run(request)
    os.close(alive)
    still_ticks, cpu_seconds = 0, 0.0
    while True:
        ready, _, _ = select.select([ended, 0], [], [], _TICK_SECONDS)
        if 0 in ready:
            _end_group()
        reaped, status = os.waitpid(pid, 0 if ready else os.WNOHANG)
        if reaped:
            os.close(ended)
            return {"exit": os.waitstatus_to_exitcode(status)}
        used = limits.usage(pid)
        # Counted in ticks and not while runnable, so that neither a busy machine nor a suspended job looks like a hang.
        still_ticks = 0 if used.runnable or used.cpu_seconds != cpu_seconds else still_ticks + 1
        cpu_seconds = used.cpu_seconds
        if used.memory_bytes > request["memory_bytes"]:
            return {"stopped": "memory"}
        if cpu_seconds > request["cpu_seconds"]:
            return {"stopped": "time"}
        if still_ticks * _TICK_SECONDS > request["still_seconds"]:
            return {"stopped": "hang"}


def _run(request: dict[str, Any]) -> NoReturn:
    try:
        folder = request["folder"]
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(os.path.join(folder, events.LOG), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        tempfile.tempdir = os.environ["TMPDIR"] = folder
        if request["idle"]:
            limits.give_way()
        _die_with_parent()
        lowering.replay(request)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _die_with_parent() -> None:
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, int(signal.SIGKILL))


def _end_group() -> NoReturn:
    os.killpg(0, signal.SIGKILL)
    raise SystemExit
