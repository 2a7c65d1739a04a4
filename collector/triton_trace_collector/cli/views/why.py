"""Renders the answer of `why`."""

from rich.console import RenderableType

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model import labels
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reasons import Reason, summarize
from triton_trace_collector.model.why import Why


def render(why: Why) -> list[RenderableType]:
    row, earlier = why.compile, why.earlier
    parts: list[RenderableType] = [
        output.styled(f"{row.kernel} {units.short_id(row.id)}", "bold"),
        output.styled(why.summary),
    ]
    caller = [("labels", labels.describe(row.labels)), ("request's trace", row.request_trace_id)]
    if earlier is None:
        parts += ["", output.fields(caller)] if row.labels or row.request_trace_id else []
        return parts + _advice(why.reasons)
    code = {True: "identical to the earlier code", False: "differs from the earlier code", None: None}
    facts = [
        ("compared with", f"{units.short_id(earlier.id)}, {_when_and_where(earlier, row)}"),
        ("time lost", units.duration(why.seconds_lost * 1000) if why.seconds_lost else None),
        ("new code", code[why.identical_code]),
        *caller,
    ]
    parts += ["", output.fields(facts)]
    if changes := [reason for reason in why.reasons if reason.kind != "cache" and reason.before]:
        rows = ((reason.kind, reason.name, reason.before, reason.after) for reason in changes)
        parts += ["", output.table(["kind", "name", "*before", "*after"], rows)]
    parts += _advice(why.reasons)
    if why.variant_reasons:
        needed = summarize(why.variant_reasons)
        parts += [
            "",
            output.styled(f"Its process needed this variant because {needed}."),
            *_advice(why.variant_reasons),
        ]
    return parts


def _advice(reasons: list[Reason]) -> list[RenderableType]:
    texts = dict.fromkeys(reason.advice for reason in reasons if reason.advice)
    return ["", *(output.styled(text, "green") for text in texts)] if texts else []


def _when_and_where(earlier: Compile, row: Compile) -> str:
    when = f"{units.duration((row.start_us - earlier.start_us) / 1000)} earlier"
    if earlier.job != row.job:
        return f"{when} in the job {earlier.job}"
    if earlier.process == row.process:
        return f"{when} in the same process"
    return f"{when} in another process" if earlier.rank in (None, row.rank) else f"{when} on rank {earlier.rank}"
