"""Counts the launches of Inductor's generated launchers, each of which calls the `runner` in its globals.

That runner is Triton's launcher, which counts already, or a static or fast one of torch's own. In a training step
each launcher runs once, from a cold cache, and a wrapper then costs microseconds. So a launcher that is made while
tracing is on is generated with the count inside it.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from triton_trace.base import clock
from triton_trace.base.guard import guarded, transparent
from triton_trace.hooks import load_spans
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.inductor import restored
from triton_trace.hooks.launches import recorder_of
from triton_trace.hooks.launches.counting import counting, disguise, last_size, original_of
from triton_trace.hooks.launches.stats import Signature
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer

_FIRST_STATIC_ARGUMENT = 4  # after the grid's three sizes and the stream
_INTEGER_TYPES = "bhilBHIK"  # in a static kernel's `arg_tys`
# Goes between the brackets of `runner(…)`, the launcher's last line. It turns that call into dead code, and makes the
# launch on the next line: directly if the counting wrapper's first test passes, and otherwise through that wrapper.
_COUNTING_CALL = (
    ") if 0 else (_traced_permit := False)\n"
    "    try: _traced_remember(_traced_entry) or runner({all})"
    " if {same_sizes} and (_traced_permit := _traced_next(_traced_permits, False)) else _traced_wrapper({all})\n"
    "    except: _traced_permit and _traced_failed(_traced_entry); raise\n"
    "    ("
)


class _Codes(NamedTuple):
    plain: CodeType
    counting: CodeType


class Launchers:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._recorder = recorder_of(tracer)
        self._static: weakref.WeakKeyDictionary[Any, CompileRef | None] = weakref.WeakKeyDictionary()
        self._changed: weakref.WeakSet[Any] = weakref.WeakSet()
        self._codes: weakref.WeakKeyDictionary[Any, _Codes] = weakref.WeakKeyDictionary()

    def install(self, heuristics: Any) -> None:
        self._tracer.patches.on_undo(self._restore)
        self._tracer.patches.watch(heuristics.TritonCompileResult, "make_launcher", self._make_plain)
        self._tracer.patches.watch(heuristics.StaticTritonCompileResult, "make_launcher", self._make_static)
        if hasattr(heuristics.CachingAutotuner, "_build_fast_launcher"):  # from 2.13
            self._tracer.patches.watch(heuristics.CachingAutotuner, "_build_fast_launcher", self._make_fast)
        if generate := getattr(heuristics.StaticTritonCompileResult, "_gen_launcher_code", None):
            watcher = functools.partial(self._generate, generate)
            self._tracer.patches.watch(heuristics.StaticTritonCompileResult, "_gen_launcher_code", watcher)

    def ref_of(self, kernel: Any, tuner: Any = None) -> CompileRef | None:
        """Given its autotuner, a static kernel that this process has not seen is recorded as a cache hit."""
        if hasattr(kernel, "asm"):
            return compiles_of(self._tracer).ref_of(kernel)
        if kernel not in self._static:
            ref = compiles_of(self._tracer).by_hash(kernel.hash)
            if ref is None and tuner is not None and self._tracer.settings.traces(kernel.name):
                ref = restored.record(self._tracer, kernel, tuner)
            self._static[kernel] = ref
        return self._static[kernel]

    def attach_later(self, tuner: Any, attached: Callable[[Any], object]) -> None:
        """For launchers older than tracing. Each is recorded when it next runs, which keeps enable() quick."""
        for launcher in {*tuner.launchers, getattr(tuner, "_cached_launcher", None)} - {None}:
            self._attach_at_launch(weakref.ref(tuner), launcher, attached)

    def _attach_at_launch(self, owner: weakref.ref[Any], launcher: Any, attached: Callable[[Any], object]) -> None:
        scope = launcher.__globals__
        original = original_of(scope["runner"])

        @guarded
        def attach() -> None:
            scope["runner"], tuner = original, owner()
            assert tuner is not None
            if "bin" in scope:
                scope["runner"] = scope["bin"].run
            else:  # a fast launcher does not know its kernel, but the one that it was copied from does
                slow = next((each for each in tuner.launchers if each.config is launcher.config), launcher)
                self._count(launcher, kernel_of(slow), tuner)
            attached(tuner)

        @transparent
        def launch(*args: Any) -> Any:
            attach()
            return (original if scope["runner"] is launch else scope["runner"])(*args)

        self._changed.add(launcher)
        scope["runner"] = disguise(launch, original)

    def _make_plain(self, call: Call) -> Steps:
        yield
        if call.error is None:
            self._changed.add(call.result)

    def _make_static(self, call: Call) -> Steps:
        kernel, start_ns = call.args[0].kernel, clock.now_ns()
        is_loaded = getattr(kernel, "function", None) is not None
        yield
        if call.error is None:
            self._count(call.result, kernel)
        if not is_loaded and (ref := self.ref_of(kernel)) is not None:
            load_spans.record_load(self._tracer, ref, start_ns, clock.now_ns(), kernel, call.error)

    def _make_fast(self, call: Call) -> Steps:
        yield
        if call.result is not None:
            slow = call.argument(1, "launcher")
            if slow in self._codes:  # the fast one has its code, and a copy of its globals
                self._codes[call.result] = self._codes[slow]
            self._count(call.result, kernel_of(slow))

    def _generate(self, generate: Function, call: Call) -> Steps:
        yield
        if call.error is None:
            result, scope, parameters, arguments, *rest = call.args
            same_sizes = _same_sizes(result.kernel, parameters, arguments)
            text = _COUNTING_CALL.format(all=", ".join(arguments), same_sizes=same_sizes)
            code = generate(result, dict(scope), parameters, [text], *rest, **call.kwargs).__code__
            # One line up, so that a traceback shows the launch on the same line as it does untraced.
            self._codes[call.result] = _Codes(call.result.__code__, code.replace(co_firstlineno=0))

    def _count(self, launcher: Any, kernel: Any, tuner: Any = None) -> None:
        ref, recorder = self.ref_of(kernel, tuner), self._recorder
        if ref is None or self._tracer.settings.timing == "off":
            return
        integers = [(position,) for position in _integers(kernel)]
        signature = Signature(
            recorder.log.stats_of(ref, kernel.name), _passed(kernel), _FIRST_STATIC_ARGUMENT, integers
        )
        self._changed.add(launcher)
        scope = launcher.__globals__
        if launcher in self._codes:
            scope.update(_traced_next=next, _traced_wrapper=counting(scope["runner"], recorder, signature, scope))
            launcher.__code__ = self._codes[launcher].counting
        else:
            scope["runner"] = counting(scope["runner"], recorder, signature)

    def _restore(self) -> None:
        for launcher in list(self._changed):
            launcher.__globals__["runner"] = original_of(launcher.__globals__["runner"])
            if launcher in self._codes:
                launcher.__code__ = self._codes[launcher].plain


def _passed(kernel: Any) -> list[str]:
    """The names of the arguments that a static kernel's runner takes."""
    return [name for index, name in enumerate(kernel.arg_names) if index not in kernel.full_constexprs]


def _integers(kernel: Any) -> list[int]:
    """The positions of the integers among them."""
    if len(kernel.arg_tys) != len(_passed(kernel)):  # a tensor descriptor has several types
        return []
    return [position for position, kind in enumerate(kernel.arg_tys) if kind in _INTEGER_TYPES]


def _same_sizes(kernel: Any, parameters: Sequence[str], arguments: Sequence[str]) -> str:
    """Code that tests whether a launch has the stream, grid and integer arguments of the last one."""
    integers = [arguments[_FIRST_STATIC_ARGUMENT + position] for position in _integers(kernel)]
    sizes = dict(enumerate(["stream", "grid_0", "grid_1", "grid_2", *integers]))
    if integers and set(parameters) <= set(kernel.arg_names):  # then the grid follows from the integers
        del sizes[1], sizes[2], sizes[3]
    return " and ".join(f"{size} == {last_size(index)}" for index, size in sizes.items())


def kernel_of(launcher: Any) -> Any:
    """A CompiledKernel, or torch's static kernel."""
    scope = launcher.__globals__
    return scope["bin"] if "bin" in scope else scope["runner"].__self__
