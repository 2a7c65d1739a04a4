"""Defines kernels from text inside a traced program. Each call makes a new kernel, as a new process would."""

import importlib.util
import os
import pathlib
import sys
import textwrap

sys.dont_write_bytecode = True

STORE = "@triton.jit\ndef NAME(out, n, BUCKET: tl.constexpr = 0):\n    tl.store(out, n + 12345)\n"


def define(name, text=STORE, **values):
    """Writes `text` to NAME.py, and returns the launcher of its kernel NAME. `values` become globals of the module."""
    path = pathlib.Path(f"{name}.py").absolute()
    path.write_text("import triton\nimport triton.language as tl\n" + textwrap.dedent(text).replace("NAME", name))
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(values)
    spec.loader.exec_module(module)
    return getattr(module, name)[(1,)]


def cached(name, folder=None):
    """Returns the path of a file in Triton's cache."""
    return next(pathlib.Path(folder or os.environ["TRITON_CACHE_DIR"]).glob(f"*/{name}"))
