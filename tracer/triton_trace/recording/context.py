"""The state that decides how a record is marked: the labels in force, and whether warm-up has ended."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextvars import Context, ContextVar
from typing import NamedTuple

_TEST_VARIABLE = "_TRITON_TRACE_TEST"
_MAX_DEPTH = 64


class Block:
    """One `with label(...)` block. A value of None hides an outer block's."""

    __slots__ = ("has_ended", "is_void", "labels")

    def __init__(self, labels: Mapping[str, str | None]) -> None:
        self.labels = labels
        self.has_ended = False
        self.is_void = False  # it ended out of order, so it could not be taken out of its context


class Entry(NamedTuple):
    block: Block
    until_end: bool = False  # for a thread that the block started, which may go on to serve others


entries: ContextVar[tuple[Entry, ...]] = ContextVar("triton_trace_labels", default=())
_allowed = ContextVar("triton_trace_allowed", default=False)
is_warm = False  # a forked child inherits it
test = os.environ.get(_TEST_VARIABLE)  # the id of the test that pytest is running, or that started this process


def set_test(id: str | None) -> None:
    """Sets the label `test` for all threads, and for the processes that they start."""
    global test
    test = id
    os.environ.pop(_TEST_VARIABLE, None)
    os.environ.update({} if id is None else {_TEST_VARIABLE: id})


@contextlib.contextmanager
def labelled(labels: Mapping[str, str | None]) -> Iterator[None]:
    block, outer = Block(labels), entries.get()
    if len(outer) >= _MAX_DEPTH:  # as with a task that keeps starting its successor
        outer = (Entry(Block(merged(outer))),)
    token = entries.set(own := (*outer, Entry(block)))
    try:
        yield
    finally:
        # A generator can leave its block late, or from another task or thread.
        block.has_ended, now = True, entries.get()
        if now is own or (now[: len(own)] == own and all(entry.block.is_void for entry in now[len(own) :])):
            try:
                entries.reset(token)
            except ValueError:
                block.is_void = True
        else:
            block.is_void = True


def merged(chain: tuple[Entry, ...]) -> dict[str, str | None]:
    """Returns the labels of the blocks that still apply. Inner ones win."""
    blocks = (block for block, until_end in chain if not (block.is_void or (until_end and block.has_ended)))
    return {name: value for block in blocks for name, value in block.labels.items()}


def labels() -> dict[str, str]:
    """Returns the labels in force for the calling code."""
    backward = context_of_backward()
    chain = (*(backward.get(entries, ()) if backward else ()), *entries.get())
    found = {"test": test, **merged(chain)}
    return {name: value for name, value in found.items() if value is not None}


def context_of_backward() -> Context | None:
    """During a backward pass, returns the context of the code that started it. torch carries it to its GPU threads."""
    core = sys.modules.get("torch._C")
    if core is None or not hasattr(core, "_is_key_in_tls") or not core._is_key_in_tls("context"):
        return None
    found = core._get_obj_in_tls("context")
    return found if isinstance(found, Context) else None


@contextlib.contextmanager
def allowed() -> Iterator[None]:
    """Keeps AFTER_WARM from acting inside the block, for work that was asked for or has been dealt with already."""
    token = _allowed.set(True)
    try:
        yield
    finally:
        _allowed.reset(token)


def is_guarded() -> bool:
    """Returns whether AFTER_WARM applies to the calling code."""
    return is_warm and not _allowed.get()
