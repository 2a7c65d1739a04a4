"""What starts this Python again, for replay or the sidecar. The job imports this, so it needs no library."""

import os

_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUSERBASE")


def startup_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES if name in os.environ}
