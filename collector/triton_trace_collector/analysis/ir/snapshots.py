"""Looks up a compile's IR after each stage and each pass."""

import functools
from collections.abc import Callable

from triton_trace_collector.base import units
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import CompileDetail, Pass
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.texts import Version
from triton_trace_proto.backends import BINARY_STAGES, STAGES
from triton_trace_proto.ir.portable import relocate

DIVERGED = "Replay diverged from the job's compile, so this IR may not be the job's."
_NO_PASSES = {
    "pending": "its replay is still pending; run `triton-trace flush`, or `triton-trace replay` beside a collector",
    "off": "none were recorded (TRITON_TRACE_PASSES=off, or it ended before its first stage)",
}


def label(detail: CompileDetail) -> str:
    """Name a compile in a message, as `kernel (short id)`."""
    return f"{detail.kernel} ({units.short_id(detail.id)})"


def own_text(reader: Reader, detail: CompileDetail, digest: str) -> bytes:
    """Read an attachment, with this compile's paths in place of those of the compile that was replayed."""
    return own_text_reader(reader, detail)(digest)


def own_text_reader(reader: Reader, detail: CompileDetail) -> Callable[[str], bytes]:
    """Return a function like `own_text` for many digests of one compile. It looks up the replay only once."""
    of_passes = {detail.passes_input, *(step.ir for step in detail.passes)}
    replay_of = functools.cache(reader.replay_of)

    def read(digest: str) -> bytes:
        content = reader.attachment(digest)
        replay = replay_of(detail.id) if digest in of_passes else None
        return relocate(content, replay.paths, detail.paths) if replay else content

    return read


def has_own_passes(detail: CompileDetail) -> bool:
    """Return whether the compile has passes that led to its code. Those of a diverged replay did not."""
    return bool(detail.passes) and detail.passes_state != "diverged"


def why_without_passes(detail: CompileDetail) -> str:
    """Say why `has_own_passes` is false."""
    if detail.passes_state == "diverged":
        return "its replay diverged from the job's compile"
    return _NO_PASSES.get(detail.passes_state) or detail.passes_note or "it ran none"


def why_missing(detail: CompileDetail) -> str:
    """Say why the store may lack a file that the compile made."""
    if detail.imported:
        return "its bundle left it out, as a stripped bundle does with binaries"
    return "it was dropped, or has not arrived"


def stage_versions(detail: CompileDetail) -> dict[str, Version]:
    """Return the output of each stage that produces text, by stage."""
    return {
        stage.name: Version(compile_id=detail.id, stage=stage.name, digest=stage.ir)
        for stage in detail.stages
        if stage.ir and stage.name not in BINARY_STAGES
    }


def stage_version(detail: CompileDetail, stage: str) -> Version:
    """Return one stage's output. Raises NotFoundError if it has no text."""
    versions = stage_versions(detail)
    if stage not in versions:
        raise NotFoundError(f"{label(detail)} has no text for stage {stage}; it has {', '.join(versions) or 'none'}")
    return versions[stage]


def after_pass(detail: CompileDetail, step: Pass) -> Version:
    """Return the IR after a pass. Raises NotFoundError if the pass failed."""
    if step.ir is None:
        earlier = f"--pass {step.index - 1}" if step.index else "--stage source"
        raise NotFoundError(
            f"pass {step.index} ({step.name}) of {label(detail)} failed and left no IR; "
            f"`triton-trace ir {units.short_id(detail.id)} {earlier}` prints what it was given"
        )
    return Version(
        compile_id=detail.id,
        stage=step.stage,
        pass_index=step.index,
        pass_name=step.name,
        digest=step.ir,
        diverged=detail.passes_state == "diverged",
    )


def before_pass(detail: CompileDetail, step: Pass) -> Version:
    """Return the IR that a pass was given."""
    if step.index:
        return after_pass(detail, detail.passes[step.index - 1])
    if detail.passes_input is None:
        raise NotFoundError(f"the IR before the first pass of {label(detail)} was not kept")
    stage = detail.stages[0].name if detail.stages else step.stage
    return Version(compile_id=detail.id, stage=stage, digest=detail.passes_input)


def stage_order(*details: CompileDetail) -> list[str]:
    """Return the stages of these compiles in order, including those that failed or are known only from passes."""
    usual = list(STAGES)
    names = [name for d in details for name in (*(s.name for s in d.stages), *(p.stage for p in d.passes))]
    distinct = list(dict.fromkeys(names))
    return sorted(distinct, key=usual.index) if set(distinct) <= set(usual) else distinct


def history(detail: CompileDetail, passes: bool = True) -> list[Version]:
    """Return all of a compile's texts in order, each stage's passes before its output."""
    outputs = stage_versions(detail)
    steps = [step for step in detail.passes if step.ir] if passes and has_own_passes(detail) else []
    versions = []
    for stage in stage_order(detail):
        versions += [after_pass(detail, step) for step in steps if step.stage == stage]
        versions += [outputs[stage]] if stage in outputs else []
    return versions


def find_pass(detail: CompileDetail, reference: int | str) -> Pass:
    """Return the pass with this index, name or unique part of a name."""
    passes, reference = detail.passes, str(reference).strip()
    if not passes:
        raise NotFoundError(f"{label(detail)} has no passes: {why_without_passes(detail)}")
    listing = f"`triton-trace show {units.short_id(detail.id)} --passes` lists them"
    if reference.isascii() and reference.removeprefix("-").isdigit() and len(reference) < 10:
        if not 0 <= int(reference) < len(passes):
            raise NotFoundError(f"{label(detail)} has passes 0 to {len(passes) - 1}, not {reference}; {listing}")
        return passes[int(reference)]
    if not reference:
        raise TraceError(f"give a pass's index or name; {listing}")
    found = (
        [step for step in passes if step.name == reference]
        or [step for step in passes if step.name.partition("-")[2] == reference]  # without its dialect
        or [step for step in passes if step.name.endswith(f"-{reference}")]
        or [step for step in passes if reference in step.name]
    )
    if not found:
        raise NotFoundError(f"{label(detail)} has no pass named {reference}; {listing}")
    if len(found) > 1:
        choices = ", ".join(
            str(step.index) if step.name == reference else f"{step.index} ({step.name})" for step in found[:12]
        )
        more = ", ..." if len(found) > 12 else ""
        raise TraceError(f"{reference} fits {len(found)} passes of {label(detail)}; give an index: {choices}{more}")
    return found[0]
