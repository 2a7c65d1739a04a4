"""Finds where the IR of two compiles first differs, also when they ran different passes, as two Tritons do."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from triton_trace_collector.analysis.diff import texts
from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.base import units
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CompileDetail, Pass
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.texts import Parting, Version

# The front end's IR is full of dead code and differs in every release. This stage ends when that is cleared away.
_CLEANUP_STAGE = "ttir"


@dataclass(frozen=True)
class _Checkpoint:
    """Two texts, one of each compile, that are at the same step, and the passes since the previous checkpoint."""

    stage: str
    before: Version
    after: Version
    passes: tuple[list[Pass], list[Pass]] | None = None  # None for a stage's output


def parting(
    reader: Reader, before: str, after: str, with_diff: bool = True, exact: bool = False, context: int | None = None
) -> Parting:
    """The first difference in their IR. One that is gone by the end of ttir counts only if there is no other."""
    a, b = (reader.detail(reader.resolve(reference)) for reference in (before, after))
    points = list(_checkpoints(a, b))
    if not points:
        raise NotFoundError(f"{snapshots.label(a)} and {snapshots.label(b)} have no stage's IR in common to compare")

    def is_same(point: _Checkpoint) -> bool:
        if exact:
            return point.before.digest == point.after.digest
        return texts.equivalent(reader, point.before, point.after)

    first = next((point for point in points if not is_same(point)), None)
    if first is None:
        return _without_difference(a, b, points[-1])
    outputs = [point for point in points[points.index(first) + 1 :] if point.passes is None]
    remark = ""
    if outputs and is_same(outputs[-1]):
        remark = f" The difference does not last: their {outputs[-1].stage} is the same."
    elif cleaned := next((point for point in outputs if point.stage == _CLEANUP_STAGE and is_same(point)), None):
        remark = f" An earlier difference, in {first.stage}, is gone by the end of {cleaned.stage}."
        first = next(point for point in points[points.index(cleaned) + 1 :] if not is_same(point))
    result = _at_pass(a, b, first.stage, *first.passes) if first.passes else _at_stage(a, b, first.stage)
    result.summary += remark
    if with_diff:
        result.diff = texts.between(reader, first.before, first.after, exact, context)
    return result


def _checkpoints(a: CompileDetail, b: CompileDetail) -> Iterator[_Checkpoint]:
    outputs_a, outputs_b = snapshots.stage_versions(a), snapshots.stage_versions(b)
    with_passes = snapshots.has_own_passes(a) and snapshots.has_own_passes(b)
    for stage in snapshots.stage_order(a, b):
        if with_passes:
            yield from _pass_checkpoints(a, b, stage)
        if stage in outputs_a and stage in outputs_b:
            yield _Checkpoint(stage, outputs_a[stage], outputs_b[stage])


def _pass_checkpoints(a: CompileDetail, b: CompileDetail, stage: str) -> Iterator[_Checkpoint]:
    left, right = ([step for step in detail.passes if step.stage == stage] for detail in (a, b))
    if not left or not right:
        return
    first_a, first_b = left[0].index, right[0].index
    left, right = _before_failure(left, right), _before_failure(right, left)
    i = j = 0
    for next_i, next_j in _matching_positions(left, right):
        ran = left[i:next_i], right[j:next_j]
        if any(step.changed for steps in ran for step in steps):
            yield _Checkpoint(stage, _text_after(a, ran[0], first_a + i), _text_after(b, ran[1], first_b + j), ran)
        i, j = next_i, next_j


def _matching_positions(left: list[Pass], right: list[Pass]) -> Iterator[tuple[int, int]]:
    """Yield how many passes of each list have run, at each step where the two pipelines are equally far."""
    if all(x.name == y.name for x, y in zip(left, right, strict=False)):
        yield from ((count, count) for count in range(1, min(len(left), len(right)) + 1))
    else:
        # Only passes that did something are matched: an idle one that moved would pull the others out of step.
        changing_a, changing_b = ([i for i, step in enumerate(steps) if step.changed] for steps in (left, right))
        matcher = SequenceMatcher(
            None, [left[i].name for i in changing_a], [right[j].name for j in changing_b], autojunk=False
        )
        for i, j, length in matcher.get_matching_blocks():
            for x, y in zip(changing_a[i : i + length], changing_b[j : j + length], strict=True):
                yield from ((x, y), (x + 1, y + 1))
    yield len(left), len(right)


def _before_failure(steps: list[Pass], others: list[Pass]) -> list[Pass]:
    """Return `steps` up to the pass at which either compile failed. Later passes have no counterpart."""
    if others[-1].ir is None:
        occurrence = sum(step.name == others[-1].name for step in others[:-1])
        same_passes = [place for place, step in enumerate(steps) if step.name == others[-1].name]
        steps = steps[: same_passes[occurrence] if occurrence < len(same_passes) else len(others) - 1]
    return [step for step in steps if step.ir]


def _text_after(detail: CompileDetail, ran: list[Pass], start: int) -> Version:
    """Return the IR after the passes `ran`, labelled with the last one that changed it."""
    changing = [step for step in ran if step.changed]
    if changing or start == len(detail.passes):
        return snapshots.after_pass(detail, (changing or detail.passes)[-1])
    return snapshots.before_pass(detail, detail.passes[start])


def _at_pass(a: CompileDetail, b: CompileDetail, stage: str, left: list[Pass], right: list[Pass]) -> Parting:
    """Describe a first difference that the passes `left` and `right` made."""
    changing_a, changing_b = ([step for step in steps if step.changed] for steps in (left, right))
    name = (changing_b or changing_a)[0].name
    in_a, in_b = (
        next((step.index for step in steps if step.name == name), None)
        for steps in (changing_a + left, changing_b + right)
    )
    if in_a is not None and in_b is not None:
        number = in_a if in_a == in_b else f"{in_a} of the first and {in_b} of the second"
        summary = f"The IR first differs after {name} (pass {number}), in stage {stage}."
    else:
        sides = (("first", changing_a), ("second", changing_b))
        acts = [
            f"{changing[0].name} (pass {changing[0].index}) changes only the {which}"
            for which, changing in sides
            if changing
        ]
        summary = f"The IR first differs in stage {stage}, where {' and '.join(acts)}."
    return Parting(
        before=a.id,
        after=b.id,
        at="pass",
        stage=stage,
        pass_name=name,
        before_pass=in_a,
        after_pass=in_b,
        summary=summary,
    )


def _at_stage(a: CompileDetail, b: CompileDetail, stage: str) -> Parting:
    """Describe a first difference in a stage's output that no pass can be named for."""
    if stage == a.stages[0].name == b.stages[0].name:
        summary = f"The {stage} IR differs already before the first pass."
        return Parting(before=a.id, after=b.id, at="input", stage=stage, summary=summary)
    unknown = [detail for detail in (a, b) if not snapshots.has_own_passes(detail)]
    if unknown:
        which = f"those of {units.short_id(unknown[0].id)} are {unknown[0].passes_state}"
        summary = f"The IR first differs in stage {stage}. The passes cannot be compared: {which}."
    else:
        summary = f"The IR first differs in stage {stage}, outside the MLIR passes."
    return Parting(before=a.id, after=b.id, at="stage", stage=stage, summary=summary)


def _without_difference(a: CompileDetail, b: CompileDetail, last: _Checkpoint) -> Parting:
    """Describe two compiles whose IR is the same as far as both got."""
    stopped = [detail for detail in (a, b) if detail.status != "ok" and detail.stage != "load"]
    if not stopped and list(snapshots.stage_versions(a))[-1:] == list(snapshots.stage_versions(b))[-1:]:
        summary = f"The IR is the same through {last.stage}, apart from numbering and locations."
        return Parting(before=a.id, after=b.id, at="nowhere", summary=summary)
    ends = " and ".join(_describe_ending(detail) for detail in stopped) or "they go on to different stages"
    error = stopped[0].error if stopped else None
    return Parting(
        before=a.id,
        after=b.id,
        at="end",
        stage=stopped[0].stage if stopped else last.stage,
        pass_name=error.pass_name if error else None,
        summary=f"Their IR is the same until {ends}.",
    )


def _describe_ending(detail: CompileDetail) -> str:
    place = (detail.error and detail.error.pass_name) or detail.stage
    verb = {"running": "is still running", "lost": "was lost"}.get(detail.status, detail.status)
    return f"{units.short_id(detail.id)} {verb}" + (f" in {place}" if place else "")
