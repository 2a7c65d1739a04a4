"""The state that decides how a record is marked: the labels in force, and whether warm-up has ended."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextvars import Context, ContextVar, Token

_TEST_VARIABLE = "_TRITON_TRACE_TEST"
_MAX_DEPTH = 64


class Block:
    """One `with label(...)` block. A value of None hides an outer block's."""

    __slots__ = ("has_ended", "is_void", "labels")

    def __init__(self, labels: Mapping[str, str | None]) -> None:
        self.labels = labels
        self.has_ended = False
        self.is_void = False  # it ended out of order, so it could not be taken out of its context


class Entry:
    __slots__ = ("block", "until_end")

    def __init__(self, block: Block, *, until_end: bool = False) -> None:
        self.block = block
        self.until_end = until_end  # for a thread that the block started, which may go on to serve others

    @property
    def applies(self) -> bool:
        return not (self.block.is_void or (self.until_end and self.block.has_ended))


Chain = tuple[Entry, ...]

entries: ContextVar[Chain] = ContextVar("triton_trace_labels")
inherited: weakref.WeakKeyDictionary[threading.Thread, Chain] = weakref.WeakKeyDictionary()  # while `entries` is unset
_allowed = ContextVar("triton_trace_allowed", default=False)
is_warm = False  # a forked child inherits it
test = os.environ.get(_TEST_VARIABLE)  # the id of the test that pytest is running, or that started this process


def set_test(id: str | None) -> None:
    """Sets the label `test` for all threads, and for the processes that they start."""
    global test
    test = id
    os.environ.pop(_TEST_VARIABLE, None)
    os.environ.update({} if id is None else {_TEST_VARIABLE: id})


def current_chain() -> Chain:
    """Returns the blocks that the calling code is in, from the outermost."""
    if (chain := entries.get(None)) is not None:
        return chain
    # `current_thread` would register a thread that Python did not start, and the job would see it.
    thread = vars(threading)["_active"].get(threading.get_ident())
    return () if thread is None else inherited.get(thread, ())


class Labelled(contextlib.ContextDecorator):
    """Puts labels in force. It is no generator: `contextmanager` assigns to exceptions, which a frozen one refuses."""

    def __init__(self, labels: Mapping[str, str | None]) -> None:
        self._labels = labels
        self._open: dict[Block, Token[Chain]] = {}  # several threads or tasks may be inside at once

    def _recreate_cm(self) -> Labelled:  # for each call of a decorated function
        return Labelled(self._labels)

    def __enter__(self) -> None:
        block, outer = Block(self._labels), [entry for entry in current_chain() if entry.applies]
        if len(outer) >= _MAX_DEPTH:  # as with a task that keeps starting its successor
            winners = {name: entry for entry in outer for name in entry.block.labels}.values()
            outer = [entry for entry in outer if entry in winners][-_MAX_DEPTH // 2 :]
        self._open[block] = entries.set((*outer, Entry(block)))

    def __exit__(self, *_: object) -> None:
        # A generator can leave its block late, or from another task or thread.
        chain = current_chain()
        own = next((entry.block for entry in reversed(chain) if entry.block in self._open), None)
        block, token = (own, token) if own and (token := self._open.pop(own, None)) else self._open.popitem()
        innermost = next((entry.block for entry in reversed(chain) if entry.applies), None)
        block.has_ended = True
        if innermost is block:
            with contextlib.suppress(ValueError):
                entries.reset(token)
                return
        block.is_void = True


def merged(chain: Chain) -> dict[str, str | None]:
    """Returns the labels of the blocks that still apply. Inner ones win."""
    return {name: value for entry in chain if entry.applies for name, value in entry.block.labels.items()}


def labels() -> dict[str, str]:
    """Returns the labels in force for the calling code."""
    backward = context_of_backward()
    chain = (*(backward.get(entries, ()) if backward else ()), *current_chain())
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
