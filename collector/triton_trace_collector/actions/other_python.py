"""Finds another environment's Python, and our packages for it to import."""

import os
import shutil

import triton_trace
import triton_trace_proto
from triton_trace_collector.errors import TraceError


def find_python(path: str | os.PathLike[str]) -> str:
    """Return an interpreter's absolute path. A link is not followed, since that would leave its environment."""
    path = os.path.expanduser(path)
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise TraceError(f"--python {path!r} is not a program: give an environment's folder or its bin/python")
    return os.path.abspath(found)


def package_folders() -> list[str]:
    """Return the folders that hold the tracer and the shared formats, for a Python that may have neither."""
    return [os.path.dirname(package.__path__[0]) for package in (triton_trace, triton_trace_proto)]
