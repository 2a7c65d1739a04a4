"""Records the names of a notebook's cells, whose files have only a number for a name."""

import linecache
import sys
from types import ModuleType

from triton_trace.base import clock
from triton_trace.hooks.compiles import compiles_of
from triton_trace.journal import Span
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names


def install(tracer: Tracer) -> None:
    recorded: dict[str, str] = {}

    def record_cells(*_: object) -> None:
        """Names every cell so far, since any record may point into one. A notebook without records gets none."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if shell is None or not tracer.has_journaled or not hasattr(shell.compile, "format_code_name"):
            return
        for file in list(linecache.cache):
            if (name := " ".join(shell.compile.format_code_name(file) or ())) and recorded.get(file) != name:
                recorded[file] = name
                id, now = ids.new_trace_id(), clock.now_ns()
                attributes = {common.KIND: common.KIND_CELL, names.CALL_FILE: file}
                tracer.record_spans([Span(name, id, ids.span_id(id), None, now, now, attributes)])

    def before_a_cell_runs(_: Call) -> Steps:
        yield
        record_cells()

    def watch_cells(module: ModuleType) -> None:
        tracer.patches.watch(module.CachingCompiler, "cache", before_a_cell_runs)

    tracer.patches.when_imported("IPython.core.compilerop", watch_cells)
    # These name the cell that makes the first record.
    compiles_of(tracer).end_listeners.append(record_cells)
    tracer.on_flush(record_cells)
    tracer.on_exit(record_cells)
