"""Builds the pass results of a compile that the job itself ran pass by pass (PASSES=inline)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from triton_trace.replay.passes import PassList
from triton_trace_proto.recipe import ReplayError, ReplayResult
from triton_trace_proto.v1.attachments_pb2 import Attachment


class Step(NamedTuple):
    """Holds one pass that the job recorded or, with no name, the IR before a pipeline."""

    stage: str
    name: str | None
    options: str
    duration_ns: int
    text: bytes | None  # None for the pass that failed, and empty when the pass changed nothing


def inline_result(
    compile_id: str, paths: Sequence[str], steps: Iterable[Step]
) -> tuple[ReplayResult, list[Attachment]]:
    gathered, error = PassList(), None
    for stage, name, options, duration_ns, text in steps:
        if name is None:
            gathered.start_from(text or b"")
        elif text is None:
            gathered.add_failed(stage, name, options, duration_ns)
            error = ReplayError(type="RuntimeError", message=f"the pass {name} failed", stage=stage, pass_name=name)
        else:
            gathered.add(stage, name, options, duration_ns, text or None)
    pack = gathered.pack()
    result = ReplayResult(
        outcome="failed" if error else "ok",
        timing="wall",
        compile_id=compile_id,
        paths=list(paths),
        input_ir=gathered.input_ir,
        passes=gathered.passes,
        pack=pack.digest if pack else None,
        error=error,
    )
    return result, [pack] if pack else []
