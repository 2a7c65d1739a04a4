"""Wraps a method of Triton's or torch's so that we see its calls, and it behaves as before whatever we do."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from triton_trace.base import guard
from triton_trace.recording.patches import Function

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer


class Call:
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.result: Any = None
        self.error: BaseException | None = None

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs[name]


Steps = Generator[None, None, None]
Watcher = Callable[[Call], Steps]


def watch(tracer: Tracer, owner: Any, name: str, watcher: Watcher) -> None:
    """`watcher` is a generator. The call happens at its `yield`, after which it finds the result or the error."""

    def make_wrapper(original: Function) -> Function:
        def watched(*args: Any, **kwargs: Any) -> Any:
            call = Call(args, kwargs)
            steps = watcher(call)
            _advance(steps)
            try:
                call.result = original(*args, **kwargs)
            except BaseException as error:
                call.error = error
                guard.hide_frames(error)
                raise
            finally:
                _advance(steps)
                steps.close()
                call.error = None  # or the frames of its traceback, with their tensors, would stay in a cycle
            return call.result

        return watched

    if isinstance(vars(owner).get(name), staticmethod):
        tracer.patches.replace(owner, name, staticmethod(make_wrapper(getattr(owner, name))))
    else:
        tracer.patches.wrap(owner, name, make_wrapper)


@guard.guarded
def _advance(steps: Steps) -> None:
    next(steps, None)
