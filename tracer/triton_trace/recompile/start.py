"""The script that starts a worker. Any Python may be asked to run it, however old, and need not have our packages."""

import os
import sys
from importlib.machinery import PathFinder


class _Finder:
    """Finds our two packages where the command has them, even if this environment has another release."""

    def find_spec(self, name, path=None, target=None):  # type: ignore[no-untyped-def]
        is_ours = name in ("triton_trace", "triton_trace_proto")
        return PathFinder.find_spec(name, sys.argv[2:]) if is_ours else None


if __name__ == "__main__":
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        sys.exit("Python 3.10 or later is needed, but this is " + sys.version.split()[0])
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    sys.meta_path.insert(0, _Finder())
    from triton_trace.recompile.worker import main

    main(int(sys.argv[1]))
