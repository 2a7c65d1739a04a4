"""Records a kernel's origin in torch.compile: its graph, its direction, and the model's lines that it computes."""

import functools
import os
import re
import sys
import threading
from typing import Any, NamedTuple

from triton_trace.base import clock
from triton_trace.hooks.compiles import facts
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.journal import Attributes, Span
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

_MOST_LINES = 32
_LONGEST_LINE = 200
_MOST_GUARDS = 8
_LONGEST_GUARD = 400
_STRING = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_KEY_OR_STRING = re.compile(rf"((?<=[\w\])])\[b?{_STRING}\])|b?{_STRING}")  # a key, as in L['x'], is part of a name
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+), in (.+)(?:\n(?!\s*File ")\s*(.*))?', re.MULTILINE)


class _Line(NamedTuple):
    file: str
    line: int
    function: str
    text: str


class _Thread(threading.local):
    restoring: Any = None  # the graph that is being loaded from Inductor's cache


class Origins:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._thread = _Thread()
        self._recorded: set[str] = set()
        self._lines: dict[tuple[str | None, bool, str], set[_Line]] = {}  # kernel names repeat from graph to graph
        self._recompiles: dict[str | None, Attributes] = {}  # by compile id

    def record(self, tuner: Any, ref: CompileRef) -> None:
        """Writes the `origin` span of a compile once, and a `graph_recompile` span if Dynamo had a graph before."""
        if ref.id in self._recorded:
            return
        self._recorded.add(ref.id)
        if (graph := self._thread.restoring) is not None:  # the autotuner's own fields are those of an earlier job
            compile_id, is_backward, lines = _current_compile_id(), bool(graph.fx_kwargs.get("is_backward")), None
        else:
            compile_id, is_backward = _text(tuner.compile_id), bool(tuner.is_backward)
            lines = self._lines.get((compile_id, is_backward, tuner.inductor_meta.get("kernel_name")))
        if compile_id is None and graph is None:
            return  # a candidate of a template's autotuning, which belongs to no graph
        attributes: Attributes = {
            names.HASH: ref.hash,
            names.TORCH_COMPILE_ID: compile_id,
            names.TORCH_DIRECTION: "backward" if is_backward else "forward",
            names.MODEL_LINES: (lines and facts.as_json([line._asdict() for line in sorted(lines)])) or None,
        }
        self._write(ref, common.KIND_ORIGIN, attributes)
        if recompile := self._recompiles.get(compile_id):
            self._write(ref, common.KIND_GRAPH_RECOMPILE, recompile)

    def _write(self, ref: CompileRef, kind: str, attributes: Attributes) -> None:
        attributes = {common.KIND: kind, common.COMPILE_ID: ref.id, common.KERNEL_NAME: ref.kernel, **attributes}
        span_id, now = ids.span_id(ref.id, kind, self._tracer.process_id), clock.now_ns()
        self._tracer.record_spans([Span(kind, ref.id, span_id, ids.span_id(ref.id), now, now, attributes)])

    def watch_recompiles(self, convert_frame: Any) -> None:
        """Keeps the reasons that Dynamo works out for each recompile, whether or not it logs them."""
        self._tracer.patches.watch(convert_frame, "get_and_maybe_log_recompilation_reasons", self._note_reasons)

    def _note_reasons(self, call: Call) -> Steps:
        yield
        if call.error is None and (compile_id := _current_compile_id()):
            code = call.argument(1, "frame").f_code
            self._recompiles[compile_id] = {
                names.TORCH_COMPILE_ID: compile_id,
                names.TORCH_GUARDS: [without_strings(text) for text in call.result[:_MOST_GUARDS]],
                names.CALL_FILE: code.co_filename,
                names.CALL_LINE: code.co_firstlineno,
                names.CALL_FUNCTION: code.co_name,
            }

    def define_kernel(self, call: Call) -> Steps:
        yield
        if call.error is not None:
            return
        is_backward = bool(getattr(sys.modules["torch._inductor.virtualized"].V.graph, "is_backward", False))
        lines = self._lines.setdefault((_current_compile_id(), is_backward, call.result), set())
        nodes = sys.modules["torch._inductor.utils"].aggregate_origins(list(call.argument(2, "node_schedule")))
        for node in nodes:
            if len(lines) < _MOST_LINES and (line := _model_line(node.meta.get("stack_trace") or "")):
                lines.add(line)

    def restore_graph(self, call: Call) -> Steps:
        outer, self._thread.restoring = self._thread.restoring, call.args[0]
        try:
            yield
        finally:
            self._thread.restoring = outer


def without_strings(guard: str) -> str:
    """Returns a guard's first line without the strings that it compares with, which may be prompts or secrets."""
    subject, operator, expected = guard.partition("\n")[0].partition(" == ")
    return (subject + operator + _KEY_OR_STRING.sub(lambda match: match[1] or "<text>", expected))[:_LONGEST_GUARD]


def _current_compile_id() -> str | None:
    return _text(sys.modules["torch._guards"].CompileContext.current_compile_id())


def _text(compile_id: object) -> str | None:
    return None if compile_id is None else str(compile_id)


@functools.lru_cache(maxsize=1024)
def _model_line(stack_trace: str) -> _Line | None:
    """Returns the innermost frame of a stack trace that is outside torch: a line in `nn.Linear` would say little."""
    inside_torch = os.path.dirname(sys.modules["torch"].__file__ or "") + os.sep
    frames = _FRAME.findall(stack_trace)
    own = [frame for frame in frames if not frame[0].startswith(inside_torch)] or frames
    if not own:
        return None
    file, line, function, text = own[-1]
    return _Line(file, int(line), function, text[:_LONGEST_LINE])
