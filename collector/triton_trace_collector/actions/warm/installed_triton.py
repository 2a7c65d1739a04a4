"""Asks a Python which build of Triton it has, in a process of its own, since that takes a second."""

import os
import subprocess
import sys
from typing import NamedTuple

from triton_trace.passes import triton_versions
from triton_trace_collector.errors import TraceError

# That Python need not have the tracer. The first entry of its path is the current folder.
_PROGRAM = """
import importlib.util, runpy, sys
sys.path[:] = [each for each in sys.path if each]
if importlib.util.find_spec("triton"):
    import triton
    print(triton.__version__, runpy.run_path(sys.argv[1])["triton_build"]())
"""


class InstalledTriton(NamedTuple):
    version: str
    build: str


def installed_triton(python: str | None) -> InstalledTriton | None:
    """Return the Triton of `python`. Without one it is that of this Python, or None if this Python has no Triton."""
    command = [python or sys.executable, "-c", _PROGRAM, triton_versions.__file__]
    try:
        answer = subprocess.run(
            command,
            env={**os.environ, "TRITON_TRACE_ENABLE": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise TraceError(f"cannot run {command[0]}: {error.strerror}") from None
    words = answer.stdout.split()[-2:]
    if answer.returncode == 0 and len(words) == 2 and len(words[1]) == 64:
        return InstalledTriton(*words)
    if answer.returncode == 0 and python is None:
        return None
    cause = answer.stderr.strip().rpartition("\n")[2] if answer.returncode else "it has no Triton"
    raise TraceError(f"{command[0]} cannot import Triton ({cause}): give the job's own Python as --python")
