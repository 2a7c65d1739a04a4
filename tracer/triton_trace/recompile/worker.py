"""Answers the command's requests, one at a time, until its stdin is closed."""

import contextlib
import ctypes
import dataclasses
import json
import os
import pickle
import resource
import signal
import sys

from triton_trace_proto.recompile_tasks import Probe

_PR_SET_PDEATHSIG = 1


def main(parent: int) -> None:
    # In a group of its own, so that the command can end it together with its ptxas.
    with contextlib.suppress(PermissionError):  # it leads a session already
        os.setpgid(0, 0)
    if os.getppid() == parent:  # and not a wrapper script
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Triton and kernels print
    try:
        import triton.compiler  # noqa: F401
    except ImportError as error:
        sys.exit(f"Triton cannot be imported ({error})")
    from triton_trace.recompile import compiling, probing

    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            request = pickle.load(sys.stdin.buffer)
            answer = probing.probe(request) if isinstance(request, Probe) else compiling.compile_again(request)
            print(json.dumps(dataclasses.asdict(answer)), file=answers, flush=True)
