"""Runs Triton's pass pipelines one pass at a time, with a stock wheel. Replay and PASSES=inline share it.

Triton builds a pipeline by calling `add_*(manager, ...)`. Here each such call also fills a manager of its own, so the
module can be printed between passes.
"""

import functools
import os
import re
import types
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from triton_trace.passes import triton_versions

Text = Callable[[], str]  # prints the module

# These report on a pipeline as a whole, and would report something else on its pieces.
_WHOLE_PIPELINE_VARIABLES = ("TRITON_REPRODUCER_PATH", "MLIR_ENABLE_TIMING")
_ANCHOR = re.compile(r"[\w.]+\((.*)\)", re.DOTALL)


class Observer(Protocol):
    """Is called before and after each pass of a split pipeline. No method may raise."""

    def clock_ns(self) -> int: ...

    def pipeline_starts(self, text: Text) -> None: ...

    def pass_starts(self, name: str, options: str) -> None: ...

    def pass_ended(self, name: str, options: str, duration_ns: int, text: Text | None) -> None:
        """Take the result of a pass. `text` is None if the pass failed."""


def install(
    libtriton: Any,
    observer: Callable[[], Observer | None],
    replace: Callable[[Any, str, Any], object] = setattr,
    on_error: Callable[[BaseException], object] = id,
) -> None:
    """Patch Triton's pass manager to run pass by pass. A pipeline for which `observer()` returns None runs whole."""
    whole = libtriton.ir.pass_manager

    # A real manager that holds every pass, so that code which we did not wrap can use it as ever.
    class SplitManager(whole):  # type: ignore[misc, valid-type]
        def __init__(self, context: Any) -> None:
            super().__init__(context)
            self.context = context
            self.observer = observer()
            self.pieces: list[Any] = []
            self.debug = False

        def enable_debug(self) -> Any:
            self.debug = True
            return super().enable_debug()

        def run(self, module: Any, *tag: Any, **named: Any) -> None:
            try:
                self._run(module, *tag, **named)
            except BaseException as error:
                on_error(error)
                raise

        def _run(self, module: Any, *tag: Any, **named: Any) -> None:
            if self.observer is None:
                super().run(module, *tag, **named)
                return
            pipeline = parse_pipeline(self.get_pipeline_str())
            steps = [(piece, passes) for piece in self.pieces if (passes := parse_pipeline(piece.get_pipeline_str()))]
            complete = [one for _, passes in steps for one in passes] == pipeline
            if not complete or any(os.environ.get(name, "0") not in ("", "0") for name in _WHOLE_PIPELINE_VARIABLES):
                steps = [(super(), pipeline)]
            elif self.debug:
                for piece, _ in steps:
                    piece.enable_debug()
            self.observer.pipeline_starts(module.str)
            for piece, passes in steps:
                text = module.str_nodebug if _invalidates_locations(passes) else module.str
                _run_step(self.observer, passes, text, functools.partial(piece.run, module, *tag, **named))

    def wrap_adder(add: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(add)
        def add_twice(manager: Any, *arguments: Any, **named: Any) -> Any:
            result = add(manager, *arguments, **named)
            if isinstance(manager, SplitManager) and manager.observer is not None:
                if not manager.pieces or not _invalidates_locations(
                    parse_pipeline(manager.pieces[-1].get_pipeline_str())
                ):
                    manager.pieces.append(whole(manager.context))
                add(manager.pieces[-1], *arguments, **named)
            return result

        return add_twice

    for owner, name in list(pass_adders(libtriton)):
        replace(owner, name, wrap_adder(getattr(owner, name)))
    replace(libtriton.ir, "pass_manager", SplitManager)


def _run_step(observer: Observer, passes: list[str], text: Text, run: Callable[[], None]) -> None:
    name = step_name(passes)
    options = " ".join(filter(None, (one.partition("{")[2][:-1].strip() for one in passes)))
    observer.pass_starts(name, options)
    start, result = observer.clock_ns(), None
    try:
        run()
        result = text
    finally:
        observer.pass_ended(name, options, observer.clock_ns() - start, result)


def step_name(passes: list[str]) -> str:
    """Return the name of passes that run as one step, without their options."""
    return ",".join(one.partition("{")[0] for one in passes)


def _invalidates_locations(passes: list[str]) -> bool:
    """Whether the module's locations may not be touched after these passes, by the printer or by another manager."""
    return "enable-line-info" in passes and triton_versions.frees_debug_scopes()


def pass_adders(module: types.ModuleType) -> Iterator[tuple[types.ModuleType, str]]:
    """Yield Triton's functions that add a pass to a manager, found by the signatures in their docstrings."""
    for name, member in vars(module).items():
        if isinstance(member, types.ModuleType):
            if member.__name__.startswith(module.__name__ + "."):
                yield from pass_adders(member)
        elif callable(member) and re.match(r"\w+\(\w+: [\w.]*\bpass_manager\b", member.__doc__ or ""):
            yield module, name


def parse_pipeline(pipeline: str) -> list[str]:
    """Return the passes of a textual pipeline with their options, without the operations they are anchored on."""
    found, depth, start = [], 0, 0
    for match in re.finditer(r"[(){},]", pipeline + ","):
        depth += (match[0] in "({") - (match[0] in ")}")
        if match[0] == "," and depth == 0:
            part, start = pipeline[start : match.start()].strip(), match.end()
            nested = _ANCHOR.fullmatch(part)
            found += parse_pipeline(nested[1]) if nested else [part] * bool(part)
    return found
