from typing import Annotated

from triton_trace_collector.actions.targets import checked_target
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option
from triton_trace_collector.errors import TraceError

_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red", "skipped": "dim"}


def doctor(
    where: Location,
    target: options.Target = None,
    timeout: Annotated[float, option("--timeout SECONDS", "How long to wait for the probe's replay.", min=0)] = 120,
    json: options.Json = False,
) -> None:
    """Trace a small probe kernel, read it back, and name the step that is broken."""
    from triton_trace_collector.actions.doctor import past_problems
    from triton_trace_collector.actions.doctor.checks import Check, Diagnosis
    from triton_trace_collector.actions.doctor.probe import Probe

    settings, problems = where.lenient_settings()
    checks: list[Check] = []

    def record(check: Check) -> None:
        checks.append(check)
        if not json:
            status = output.styled(f"{check.status:7}", _STYLES[check.status])
            output.show(output.table(["", "", "*"], [(status, f"{check.link:10}", check.detail)]), page=False)

    for check in Probe(settings, problems, checked_target(target), timeout).run():
        record(check)
    broken = next((check for check in checks if check.status == "broken"), None)
    for check in past_problems.checks(settings, collector_answers=broken is None or broken.link != "collector"):
        record(check)
    if json:
        output.print_json(Diagnosis(broken is None, broken.link if broken else None, checks))
    if broken:
        raise TraceError(f"the broken link is {broken.link}: {broken.detail}")
