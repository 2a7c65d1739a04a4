"""Records the names of a notebook's cells, whose files have only a number for a name."""

import sys

from triton_trace.base import clock
from triton_trace.hooks.compiles import OpenCompile, compiles_of
from triton_trace.journal import Span
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names


def install(tracer: Tracer) -> None:
    recorded: dict[str, str] = {}

    def record_cells(compile: OpenCompile) -> None:
        shell = sys.modules["IPython"].get_ipython()
        if shell is None or not compile.recorded or not hasattr(shell.compile, "format_code_name"):
            return
        for file in {*(function.file for function in compile.functions), str(compile.attributes.get(names.CALL_FILE))}:
            name = " ".join(shell.compile.format_code_name(file) or ())
            if name and recorded.get(file) != name:
                recorded[file] = name
                id, now = ids.new_trace_id(), clock.now_ns()
                attributes = {common.KIND: common.KIND_CELL, names.CALL_FILE: file}
                tracer.record_spans([Span(name, id, ids.span_id(id), None, now, now, attributes)])

    compiles_of(tracer).end_listeners.append(record_cells)
