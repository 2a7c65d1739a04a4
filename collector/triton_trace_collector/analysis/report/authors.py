"""Tells the user's own kernels from those of installed libraries and of Inductor, which the user cannot edit."""

import re

from triton_trace_collector.model.compiles import Compile

_INSTALLED = re.compile(r"/(?:site|dist)-packages/")


def is_generated(row: Compile) -> bool:
    """Return whether Inductor wrote the kernel. A user's kernel keeps its own name under torch.compile."""
    return row.frontend == "inductor" and row.kernel.startswith("triton_")


def can_edit(row: Compile, file: str | None) -> bool:
    """Return False for a kernel that Inductor wrote, or whose `file` is in an installed package."""
    return not is_generated(row) and not _INSTALLED.search(file or "")
