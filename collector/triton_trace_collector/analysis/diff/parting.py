"""Where two compiles first part, also when they ran other passes, as two versions of Triton do."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from triton_trace_collector import units
from triton_trace_collector.analysis import versions
from triton_trace_collector.analysis.diff import texts
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CompileDetail, Pass
from triton_trace_collector.model.texts import Parting, Version
from triton_trace_collector.reader import Reader


@dataclass(frozen=True)
class _Point:
    """A moment at which both compiles have a text, and the passes that each ran since the one before."""

    stage: str
    before: Version
    after: Version
    passes: tuple[list[Pass], list[Pass]] | None = None  # None for a stage's output


def parting(
    reader: Reader, before: str, after: str, with_diff: bool = True, exact: bool = False, context: int | None = None
) -> Parting:
    """The first difference that lasts. One that later passes undo is the answer only if there is no other."""
    a, b = (reader.detail(reader.resolve(reference)) for reference in (before, after))
    points = list(_points(a, b))
    if not points:
        raise NotFoundError(f"{versions.label(a)} and {versions.label(b)} have no stage's IR in common to compare")

    def agree(point: _Point) -> bool:
        if exact:
            return point.before.digest == point.after.digest
        return texts.equivalent(reader, point.before, point.after)

    first = next((index for index, point in enumerate(points) if not agree(point)), None)
    if first is None:
        return _without_difference(a, b, points[-1])
    outputs = [index for index in range(first + 1, len(points)) if points[index].passes is None]
    rejoined = next((index for index in reversed(outputs) if agree(points[index])), None)
    lasting, remark = first, ""
    if rejoined is not None:
        lasting = next((index for index in range(rejoined + 1, len(points)) if not agree(points[index])), first)
        remark = (
            f" The difference does not last: their {points[rejoined].stage} is the same."
            if lasting == first
            else f" An earlier difference, in {points[first].stage}, is gone by the end of {points[rejoined].stage}."
        )
    point = points[lasting]
    result = _at_pass(a, b, point, *point.passes) if point.passes else _at_stage(a, b, point)
    result.summary += remark
    if with_diff:
        result.diff = texts.between(reader, point.before, point.after, exact, context)
    return result


def _points(a: CompileDetail, b: CompileDetail) -> Iterator[_Point]:
    outputs_a, outputs_b = versions.stage_versions(a), versions.stage_versions(b)
    with_passes = versions.has_own_passes(a) and versions.has_own_passes(b)
    for stage in versions.stage_order(a, b):
        if with_passes:
            yield from _pass_points(a, b, stage)
        if stage in outputs_a and stage in outputs_b:
            yield _Point(stage, outputs_a[stage], outputs_b[stage])


def _pass_points(a: CompileDetail, b: CompileDetail, stage: str) -> Iterator[_Point]:
    left, right = ([step for step in detail.passes if step.stage == stage] for detail in (a, b))
    if not left or not right:
        return
    matcher = SequenceMatcher(None, [step.name for step in left], [step.name for step in right], autojunk=False)
    for tag, i, end_i, j, end_j in matcher.get_opcodes():
        ends = (
            zip(range(i + 1, end_i + 1), range(j + 1, end_j + 1), strict=True) if tag == "equal" else [(end_i, end_j)]
        )
        for stop_i, stop_j in ends:
            before, after = _text_after(a, left, stop_i), _text_after(b, right, stop_j)
            if before is None or after is None:
                return
            if any(step.changed for step in (*left[i:stop_i], *right[j:stop_j])):
                yield _Point(stage, before, after, (left[i:stop_i], right[j:stop_j]))
            i, j = stop_i, stop_j


def _text_after(detail: CompileDetail, steps: list[Pass], count: int) -> Version | None:
    """None from the pass that failed on, where the other compile's further passes have nothing to be compared with."""
    if count and steps[count - 1].ir is None:
        return None
    return versions.after_pass(detail, steps[count - 1]) if count else versions.before_pass(detail, steps[0])


def _at_pass(a: CompileDetail, b: CompileDetail, point: _Point, left: list[Pass], right: list[Pass]) -> Parting:
    if left and right and left[0].name == right[0].name:
        in_a, in_b = left[0], right[0]
        number = (
            str(in_a.index) if in_a.index == in_b.index else f"{in_a.index} of the first and {in_b.index} of the second"
        )
        summary = f"They part at {in_a.name} (pass {number}), in stage {point.stage}."
        return _parting(a, b, point, in_a.name, in_a.index, in_b.index, summary)
    only_a, only_b = (next((step for step in steps if step.changed), None) for steps in (left, right))
    runs = [
        f"only the {which} runs {step.name} (pass {step.index})"
        for which, step in (("first", only_a), ("second", only_b))
        if step
    ]
    summary = f"They part in stage {point.stage}, where {' and '.join(runs)}."
    name = next(step.name for step in (only_b, only_a) if step)
    return _parting(a, b, point, name, only_a and only_a.index, only_b and only_b.index, summary)


def _parting(
    a: CompileDetail, b: CompileDetail, point: _Point, name: str, in_a: int | None, in_b: int | None, summary: str
) -> Parting:
    return Parting(
        before=a.id,
        after=b.id,
        at="pass",
        stage=point.stage,
        pass_name=name,
        before_pass=in_a,
        after_pass=in_b,
        summary=summary,
    )


def _at_stage(a: CompileDetail, b: CompileDetail, point: _Point) -> Parting:
    stage = point.stage
    if stage == a.stages[0].name == b.stages[0].name:
        summary = f"They part before the first pass: their {stage} IR differs."
        return Parting(before=a.id, after=b.id, at="input", stage=stage, summary=summary)
    unknown = [detail for detail in (a, b) if not versions.has_own_passes(detail)]
    if unknown:
        which = f"those of {units.short_id(unknown[0].id)} are {unknown[0].passes_state}"
        summary = f"They part in stage {stage}. Their passes cannot be compared: {which}."
    else:
        summary = f"They part in stage {stage}, outside the MLIR passes."
    return Parting(before=a.id, after=b.id, at="stage", stage=stage, summary=summary)


def _without_difference(a: CompileDetail, b: CompileDetail, last: _Point) -> Parting:
    stopped = [detail for detail in (a, b) if detail.status != "ok" and detail.stage != "load"]
    if not stopped and list(versions.stage_versions(a))[-1:] == list(versions.stage_versions(b))[-1:]:
        summary = f"They do not part: up to and with {last.stage}, their IR differs in numbering and locations at most."
        return Parting(before=a.id, after=b.id, at="nowhere", summary=summary)
    ends = " and ".join(_ending(detail) for detail in stopped) or "they go on to different stages"
    error = stopped[0].error if stopped else None
    return Parting(
        before=a.id,
        after=b.id,
        at="end",
        stage=stopped[0].stage if stopped else last.stage,
        pass_name=error and error.pass_name,
        summary=f"Their IR is the same until {ends}.",
    )


def _ending(detail: CompileDetail) -> str:
    place = (detail.error and detail.error.pass_name) or detail.stage
    verb = {"running": "is still running", "lost": "was lost"}.get(detail.status, detail.status)
    return f"{units.short_id(detail.id)} {verb}" + (f" in {place}" if place else "")
