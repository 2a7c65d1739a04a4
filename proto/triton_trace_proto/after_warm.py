"""The kinds of work that TRITON_TRACE_AFTER_WARM acts on, and how messages name them."""

from typing import Literal

Work = Literal["compile", "autotuning", "graph"]


def describe(work: Work, subject: str) -> str:
    """Returns a phrase such as "a compile or load of add". `subject` is a kernel, or for a graph its function."""
    if work == "graph":
        return f"a new torch.compile graph of {subject}"
    return f"a compile or load of {subject}" if work == "compile" else f"an autotuning of {subject}"
