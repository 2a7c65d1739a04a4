"""Finds where the IR of two compiles first differs, also when they ran different passes, as two Tritons do."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import dropwhile

from triton_trace_collector.analysis.diff import lasting, texts
from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.base import units
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CompileDetail, Pass
from triton_trace_collector.model.reader import HasAttachments, Reader
from triton_trace_collector.model.texts import LastingDifference, OperationCount, Parting, Version
from triton_trace_proto.backends import MLIR_STAGES

_NAMED_OPERATIONS = 3
_FIRST_DIFFERS = "The IR first differs"


@dataclass(frozen=True)
class _Checkpoint:
    """Two texts, one of each compile, that are at the same step, and the passes since the previous checkpoint."""

    stage: str
    before: Version
    after: Version
    passes: tuple[list[Pass], list[Pass]] | None = None  # None for a stage's output


def parting(
    reader: Reader,
    before: str,
    after: str,
    with_diff: bool = True,
    exact: bool = False,
    context: int | None = None,
    exact_diff: bool = False,
) -> Parting:
    """The first difference in their IR that lasts. One that a later pass undoes counts only if there is no other.

    `exact` compares bytes throughout. `exact_diff` does so only in the diff, at the place that is found without it.
    """
    a, b = (reader.detail(reader.resolve(reference)) for reference in (before, after))
    result, point = _first_difference(reader, a, b, exact)
    if with_diff and point:
        result.diff = texts.between(reader, point.before, point.after, exact or exact_diff, context)
    return result


def parting_of(reader: HasAttachments, a: CompileDetail, b: CompileDetail) -> Parting:
    """Return `parting` without the diff, for compiles that may be in two stores."""
    return _first_difference(reader, a, b, exact=False)[0]


def _first_difference(
    reader: HasAttachments, a: CompileDetail, b: CompileDetail, exact: bool
) -> tuple[Parting, _Checkpoint | None]:
    every = list(_checkpoints(a, b))
    if not every:
        raise NotFoundError(f"{snapshots.label(a)} and {snapshots.label(b)} have no stage's IR in common to compare")

    def is_same(point: _Checkpoint) -> bool:
        if exact:
            return point.before.digest == point.after.digest
        return texts.equivalent(reader, point.before, point.after)

    points = list(dropwhile(is_same, every))
    if not points:
        return _without_difference(a, b, every[-1]), None
    outputs = [point for point in points[1:] if point.passes is None]
    if outputs and is_same(outputs[-1]):
        result = _at(a, b, points[0])
        result.summary += f" The difference does not last: their {outputs[-1].stage} is the same."
        return result, points[0]
    remark = ""
    # After TTGIR, texts are large, and two Tritons never agree on them again.
    undone = next((point for point in points[-2:0:-1] if point.stage in MLIR_STAGES and is_same(point)), None)
    if undone and (rest := list(dropwhile(is_same, points[points.index(undone) + 1 :]))):
        remark = f" An earlier difference, in {points[0].stage}, does not last."
        points = rest
    first = points[0]
    found = _lasting_differences(reader, a, b, [point for point in points if point.stage in MLIR_STAGES])
    lead = _FIRST_DIFFERS
    # In one Triton, later differences follow from the first. Between two, each pass may have changed by itself.
    if found and first.passes and a.inputs.triton_build != b.inputs.triton_build:
        origin = found[0][0]
        if origin is not first and lasting.differing_counts(reader, first.before, first.after):
            remark = " Operations that differ earlier are gone or equal by the end of ttgir."
            first, lead = origin, "The first lasting difference in operations arises"
    result = _at(a, b, first, lead)
    result.summary += remark
    result.lasting = [difference for _, difference in found]
    return result, first


def _lasting_differences(
    reader: HasAttachments, a: CompileDetail, b: CompileDetail, points: list[_Checkpoint]
) -> list[tuple[_Checkpoint, LastingDifference]]:
    """Return each pass since which the two compiles differ in the number of some operation, up to the last TTGIR."""
    if not points or points[-1].passes or points[-1].stage != MLIR_STAGES[-1]:
        return []
    found = []
    for index, counts in lasting.origins(reader, [(point.before, point.after) for point in points]).items():
        if (at := _at(a, b, points[index])).pass_name:
            listed = "; ".join(map(_describe_count, counts[:_NAMED_OPERATIONS]))
            more = f"; and {len(counts) - _NAMED_OPERATIONS} more" if len(counts) > _NAMED_OPERATIONS else ""
            difference = LastingDifference(
                pass_name=at.pass_name,
                before_pass=at.before_pass,
                after_pass=at.after_pass,
                operations=counts,
                summary=f"From {at.pass_name} to the final TTGIR they differ in {listed}{more}.",
            )
            found.append((points[index], difference))
    return found


def _describe_count(count: OperationCount) -> str:
    return f"{count.name} {'in' if count.in_loop else 'outside'} loops, {count.before} → {count.after}"


def _at(a: CompileDetail, b: CompileDetail, point: _Checkpoint, lead: str = _FIRST_DIFFERS) -> Parting:
    return _at_pass(a, b, point.stage, *point.passes, lead) if point.passes else _at_stage(a, b, point.stage)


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


def _at_pass(a: CompileDetail, b: CompileDetail, stage: str, left: list[Pass], right: list[Pass], lead: str) -> Parting:
    """Describe a first difference that the passes `left` and `right` made."""
    changing_a, changing_b = ([step for step in steps if step.changed] for steps in (left, right))
    name = (changing_b or changing_a)[0].name
    in_a, in_b = (
        next((step.index for step in steps if step.name == name), None)
        for steps in (changing_a + left, changing_b + right)
    )
    if in_a is not None and in_b is not None:
        number = in_a if in_a == in_b else f"{in_a} of the first and {in_b} of the second"
        summary = f"{lead} after {name} (pass {number}), in stage {stage}."
    else:
        sides = (("first", changing_a), ("second", changing_b))
        acts = [
            f"{changing[0].name} (pass {changing[0].index}) changes only the {which}"
            for which, changing in sides
            if changing
        ]
        summary = f"{lead} in stage {stage}, where {' and '.join(acts)}."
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
