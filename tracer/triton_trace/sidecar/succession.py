"""Moves the sidecar to another job's Python when its own environment is deleted.

A sidecar serves all jobs of its spool, but runs in the environment of the first. It needs that environment's files for
as long as it lives: for late imports, certificates and the code of the replay process.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import NoReturn

import msgspec

from triton_trace.replay import child
from triton_trace.replay.process import Installation
from triton_trace.spool.starter import LOCK_FD, Interpreter
from triton_trace_proto import folder

# The interpreter and its Triton, and one file each of this package and its dependencies.
_OWN_FILES = {*Installation.of(None).files(), *(Path(each.__file__ or "") for each in (child, msgspec))}


def own_environment_exists() -> bool:
    return all(map(os.path.exists, _OWN_FILES))


def find_successor(spool: folder.Spool) -> Interpreter | None:
    """Return an existing interpreter that a job has offered, and delete the offer, so that it is tried only once."""
    for path in Path(spool.interpreters).glob("*"):
        if interpreter := _read_offer(path):
            with contextlib.suppress(OSError):
                path.unlink()
                return interpreter
    return None


def exec_successor(successor: Interpreter, configuration: dict[str, object]) -> NoReturn:
    """Restart the sidecar in another Python. It keeps the lock and credentials; all other state is in the spool."""
    os.set_inheritable(LOCK_FD, True)
    os.execve(successor.python, successor.command(), successor.environment(configuration))


def remove_stale_offers(spool: folder.Spool) -> None:
    for path in Path(spool.interpreters).glob("*"):
        with contextlib.suppress(OSError):
            if path.stat().st_size and _read_offer(path) is None:  # an empty one is being written
                path.unlink()


def _read_offer(path: Path) -> Interpreter | None:
    """Return the offered interpreter, or None unless this user wrote it and its Python and this package exist."""
    try:
        if path.stat().st_uid != os.getuid():
            return None
        offer = Interpreter(*json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    has_package = any(os.path.exists(os.path.join(entry, "triton_trace", "__init__.py")) for entry in offer.path)
    return offer if has_package and os.path.exists(offer.python) else None
