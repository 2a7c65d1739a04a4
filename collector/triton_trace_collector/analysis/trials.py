"""Reads the trials of a compile."""

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.model.compiles import Compile, replay_state_of
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.ir import portable
from triton_trace_proto.names import compiles as names
from triton_trace_proto.trials.records import TrialResult


def trials_of(reader: Reader, row: Compile) -> list[TrialResult]:
    """Return the trials of a compile's recipe, finished or not, with their figures in this compile's files.

    There are none if replay made other code than the job, since they would not be about the job's kernel.
    """
    if not row.recipe or replay_state_of(row) == "diverged":
        return []
    results = reader.trials([row.recipe]).get(row.recipe, [])
    if not any(result.code for result in results):
        return results
    paths = Attributes(reader.attributes(row.id)).array(names.PATHS, str)
    return [result.relocated(portable.placeholders(len(paths)), paths) for result in results]
