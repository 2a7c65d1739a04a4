"""Python environments beside the one that runs the tests."""

import importlib.metadata
import venv


def bare_python(home):
    """Makes an environment with nothing in it, and returns its interpreter."""
    venv.create(home, symlinks=True)
    return home / "bin" / "python"


def lend_triton(python):
    """Links the tests' own Triton in, which saves a large download, and returns the site-packages."""
    [site] = python.parents[1].glob("lib/*/site-packages")
    triton = importlib.metadata.distribution("triton")
    for name in ("triton", f"triton-{triton.version}.dist-info"):  # the second lists the backends
        (site / name).symlink_to(triton.locate_file(name))
    return site
