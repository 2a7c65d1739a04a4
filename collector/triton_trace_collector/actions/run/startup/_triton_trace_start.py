"""Starts tracing in an interpreter where triton_trace.pth does not run.

`triton-trace run` puts this folder on PYTHONPATH. Any Python that the command starts reads these files, however old.
"""

import os
import sys

_PACKAGES = ("triton_trace", "triton_trace_proto")


class _Finder:
    """Finds our two packages, and nothing else, in a site-packages that was built for another interpreter."""

    def find_spec(self, name, path=None, target=None):  # type: ignore[no-untyped-def]
        if name not in _PACKAGES:
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, os.environ.get("_TRITON_TRACE_PACKAGES", "").split(os.pathsep))


def take_over(shadowed):  # type: ignore[no-untyped-def]
    """Starts tracing, then imports the real module that a file in this folder has shadowed."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    sys.modules.pop(shadowed, None)
    sys.modules.pop(__name__, None)  # an outer `run` of another installation has its own
    if sys.version_info[:2] >= (3, 10):  # noqa: UP036
        sys.meta_path.append(_Finder())
        if os.environ.get("TRITON_TRACE_ENABLE") and os.environ.get("_TRITON_TRACE_PACKAGES"):
            __import__("triton_trace._activate")
    __import__(shadowed)
