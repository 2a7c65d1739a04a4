import contextlib
import gc
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from triton_trace_collector.cli import formats, options, output
from triton_trace_collector.cli.options import Location, argument, option

if TYPE_CHECKING:
    from triton_trace_collector.model.findings import Finding

_FOUND = 1
_CANNOT_REPORT = 2


def report(
    where: Location,
    name: Annotated[str | None, argument("[JOB]", "A job's name or prefix. Default: the newest.")] = None,
    job: options.Job = None,
    show_all: Annotated[bool, option("--all", "Also print the findings that need no action.")] = False,
    fail_on: Annotated[
        list[str] | None,
        option(
            "--fail-on SEVERITY_OR_KIND",
            "Exit 1 if a finding is of this kind, such as `spill`, or is at least this severe: `error`, `warning` or"
            " `info`. Repeat it, or use commas.",
        ),
    ] = None,
    since: Annotated[
        str | None, option("--since WHEN", "Only what began after this: an age (10m, 2d) or an ISO time.")
    ] = None,
    limit: Annotated[int, option("--limit -n N", "List N findings of each kind.", min=1)] = 10,
    page: options.Page = 1,
    format: formats.Option = formats.Format.TEXT,
    json: options.Json = False,
) -> None:
    """List what to fix first in a job: errors, then warnings, each ranked by time lost.

    It ends with what was examined, and what could not be. With --fail-on, the exit code is 1 if there is such a
    finding, and 2 if the job cannot be read.
    """
    from triton_trace_collector.cli.markdown.findings import render_report
    from triton_trace_collector.cli.views.report import render

    job, rules = options.one_job(name, job), _parse_rules(fail_on or [])
    if rules and page > 1:
        raise typer.BadParameter("it would miss the findings of the first page", param_hint="--fail-on with --page")
    as_markdown = formats.wants_markdown(format, json)
    gc.disable()  # a large job makes many objects and no cycles, and the process ends soon
    # A gate must tell a finding from a collector that is down.
    with output.exiting_on_error(_CANNOT_REPORT) if rules else contextlib.nullcontext(), where.open() as traces:
        result = traces.report(job, options.parse_time("--since", since), limit=limit, offset=limit * (page - 1))
    gc.freeze()  # so that the exit does not look for cycles either
    failing = [finding for finding in result.findings if any(_matches(finding, rule) for rule in rules)]
    shown = [each for each in result.findings if show_all or each.severity != "info" or each in failing]
    if page > 1 and not (json or result.findings):
        output.note(f"There is no page {page}: no kind has so many findings.")
    elif json:
        output.print_json(result)
    elif as_markdown:
        output.print_bytes(render_report(result, shown).encode())
    else:
        output.show(*render(result, shown, where.flags), page=not rules)
    if failing:
        raise typer.Exit(_FOUND)


def _parse_rules(values: list[str]) -> list[str]:
    from triton_trace_collector.model.findings import SEVERITIES, FindingKind

    known = dict.fromkeys([*SEVERITIES, *get_args(FindingKind)])
    rules = [word.strip().lower().replace("-", "_") for value in values for word in value.split(",")]
    for rule in rules:
        if rule not in known:
            raise typer.BadParameter(f"{rule!r} is no severity or kind. Use {', '.join(known)}", param_hint="--fail-on")
    return rules


def _matches(finding: "Finding", rule: str) -> bool:
    from triton_trace_collector.model.findings import SEVERITIES

    if rule in SEVERITIES:
        return SEVERITIES.index(finding.severity) <= SEVERITIES.index(rule)
    return finding.kind == rule
