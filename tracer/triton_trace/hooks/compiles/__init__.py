"""Hooks Triton's compiler, and keeps track of this process's compiles for all hooks.

The hooks are triton_compile, refused_options, async_compile and inline_passes. The other modules describe a compile,
and are imported at the first one.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from triton_trace.base.guard import call, guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.recording.tracer import Tracer

if TYPE_CHECKING:
    from triton_trace.hooks.compiles.open_compile import CompileRef, OpenCompile
    from triton_trace.journal import Attributes, Value
    from triton_trace.recording.callers import Caller

_GONE_AT_ONCE = 256


class _Thread(threading.local):
    current: OpenCompile | None = None
    caller: Caller | None = None
    attributes: Mapping[str, Value] = {}
    untraced = False


_thread = _Thread()


@contextlib.contextmanager
def _set_for_thread(name: str, value: object) -> Iterator[None]:
    before = getattr(_thread, name)
    setattr(_thread, name, value)
    try:
        yield
    finally:
        setattr(_thread, name, before)


def untraced() -> contextlib.AbstractContextManager[None]:
    """Keeps the compiles that this thread makes inside the block from being recorded or shown to listeners."""
    return _set_for_thread("untraced", value=True)


class Compiles:
    """Begins compiles, and finds the compile that a kernel came from."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.listeners: Sequence[Callable[[OpenCompile], object]] = ()  # the user's, through on_compile
        self.end_listeners: list[Callable[[OpenCompile], object]] = []  # other hooks'
        self.gone_listeners: list[Callable[[Sequence[CompileRef]], object]] = []
        self._by_hash: dict[str, CompileRef] = {}
        self._by_kernel: weakref.WeakKeyDictionary[Any, CompileRef | None] = weakref.WeakKeyDictionary()
        self._reset()
        tracer.on_fork(self._reset)

    def _reset(self) -> None:
        """Forgets which compiles are this process's own: a forked child must not report on its parent's."""
        self.known: dict[str, CompileRef] = {}  # by id: those that this process made or adopted, and that succeeded
        self._watched: dict[weakref.ref[Any], CompileRef] = {}
        self._collected: deque[weakref.ref[Any]] = deque()

    @guarded
    def begin(
        self, kernel: str, *, function: Any = None, source: Any = None, attributes: Attributes | None = None
    ) -> OpenCompile | None:
        """Begins a compile of the JITFunction `function` from the ASTSource `source`. None if it is not traced."""
        from triton_trace.hooks.compiles.open_compile import OpenCompile

        compile = OpenCompile(self._tracer, kernel, on_end=self._on_end)
        if _thread.untraced or not (compile.recorded or self.listeners):
            return None
        fixed = {**(attributes or {}), **_thread.attributes}
        try:
            self._tracer.open_compiles.add(compile.id)
            compile.begin(self.caller(), fixed, function, source)
        except BaseException as error:  # Ctrl-C, or the job's signal handler
            compile.finish(error)
            raise
        return compile

    def current(self) -> OpenCompile | None:
        """The compile that this thread is running."""
        return _thread.current

    def running(self, compile: OpenCompile | None) -> contextlib.AbstractContextManager[None]:
        """Makes `compile` this thread's current compile inside the block."""
        return _set_for_thread("current", compile)

    def with_attributes(self, attributes: Attributes) -> contextlib.AbstractContextManager[None]:
        """Adds attributes to the compiles that this thread begins inside the block."""
        return _set_for_thread("attributes", {**_thread.attributes, **attributes})

    @guarded
    def caller(self) -> Caller:
        """Returns the code that is asking for a compile, with this thread's attributes, for `on_behalf_of`."""
        from triton_trace.recording import callers

        found = _thread.caller or callers.caller()
        return callers.Caller({**found.attributes, **_thread.attributes}, found.links)

    def on_behalf_of(self, caller: Caller | None) -> contextlib.AbstractContextManager[None]:
        """Attributes the compiles inside the block to a caller on another thread or in another process."""
        return _set_for_thread("caller", caller)

    def _on_end(self, compile: OpenCompile) -> None:
        self._tracer.open_compiles.discard(compile.id)
        self._tracer.close_journal_if_done()
        if compile.recorded and compile.error is None:
            self.adopt(compile.ref)
        for listener in [*self.end_listeners, *self.listeners]:
            call(listener, compile)
        if len(self._collected) >= _GONE_AT_ONCE:
            self._forget_collected()

    def _forget_collected(self) -> None:
        """Forgets the compiles of garbage-collected kernels, or a job that keeps defining new ones would grow."""
        refs = []
        with contextlib.suppress(IndexError):
            while True:
                refs.append(self._watched.pop(self._collected.popleft()))
        for ref in refs:
            self.known.pop(ref.id, None)
            if ref.hash is not None and self._by_hash.get(ref.hash) == ref:
                self._by_hash.pop(ref.hash, None)
        for listener in self.gone_listeners:
            call(listener, refs)

    def adopt(self, ref: CompileRef) -> None:
        """Makes a compile of another process, such as a worker, the one that this process's launches belong to."""
        self.known[ref.id] = ref
        if ref.hash is not None:
            self._by_hash[ref.hash] = ref

    def kernels(self) -> list[Any]:
        """Returns the CompiledKernels that this process has been seen to make or use, and that are still alive."""
        return [kernel for ref in self._by_kernel.keyrefs() if (kernel := ref()) is not None]

    def by_hash(self, hash: str) -> CompileRef | None:
        return self._by_hash.get(hash)

    @guarded
    def bind(self, kernel: Any, compile: OpenCompile | None) -> None:
        """Remembers which compile made a CompiledKernel, for `ref_of`."""
        if compile is None or not compile.recorded:
            self._by_kernel[kernel] = None
            return
        self._by_kernel[kernel] = ref = compile.ref
        if compile.frontend != "inductor":  # which drops the kernel, and launches its binary
            self._watched[weakref.ref(kernel, self._collected.append)] = ref

    @guarded
    def ref_of(self, kernel: Any) -> CompileRef | None:
        """Returns a CompiledKernel's compile, and records it now if it predates tracing. None if it is not traced."""
        if kernel not in self._by_kernel:
            self._by_kernel[kernel] = self.by_hash(kernel.hash) or self.record_cached(
                hash=kernel.hash, metadata=kernel.metadata._asdict(), ir=kernel.asm, source=kernel.src, layer="memory"
            )
        ref = self._by_kernel[kernel]
        return ref if ref is not None and self._tracer.settings.traces(ref.kernel) else None

    @guarded
    def record_cached(
        self,
        *,
        hash: str,
        metadata: Mapping[str, Any],
        ir: Mapping[str, str | bytes],
        layer: str,
        source: Any = None,
        function: Any = None,
        default_tools: Mapping[str, str] | None = None,
        attributes: Attributes | None = None,
    ) -> CompileRef | None:
        """Records a cache hit for a kernel that came by without triton.compile: from "memory", or from "inductor".

        `metadata` is Triton's for the kernel, and `ir` its files by stage. `default_tools` are the variables that its
        front end sets when it compiles.
        """
        from triton_trace.hooks.compiles import facts

        function = function or getattr(source, "fn", None)
        if getattr(function, "fn", None) is None:
            function = None  # Inductor strips kernels that it pickles
        fixed = {**facts.cached_attributes(source, layer), **(attributes or {})}
        name = getattr(source, "name", None) or metadata["name"]
        compile = self.begin(name.lstrip("@"), function=function, source=source, attributes=fixed)
        if compile is None:
            return None
        target = metadata["target"]
        if isinstance(target, Mapping):
            target = compat.compiler_module().GPUTarget(**target)
        outputs = facts.stage_outputs(ir)
        compile.record_recipe(
            hash=hash,
            target=target,
            options=facts.options_from_metadata(metadata, target, outputs),
            keyed_variables={key: value for key, value in metadata.items() if key.isupper() and isinstance(value, str)},
            source_stage=next(iter(outputs), "source"),
            gluon=compat.is_gluon(source) or "glir" in outputs or ("ttgir" in outputs and "ttir" not in outputs),
            default_tools=default_tools,
        )
        compile.record_outputs(outputs)
        compile.finish(hit=True, attributes=facts.metadata_attributes(compile.kernel, metadata))
        return compile.ref if compile.recorded else None

    def continue_from(self, earlier: Compiles) -> None:
        """Takes over an earlier tracer's kernels, unless a setting that compile records state has changed."""
        now, before = self._tracer.settings, earlier._tracer.settings
        if (now.job, now.passes, now.timing) != (before.job, before.passes, before.timing):
            return
        self._by_hash = dict(earlier._by_hash)
        self._by_kernel.update({kernel: ref for kernel, ref in list(earlier._by_kernel.items()) if ref is not None})


def compiles_of(tracer: Tracer) -> Compiles:
    return tracer.shared(Compiles)
