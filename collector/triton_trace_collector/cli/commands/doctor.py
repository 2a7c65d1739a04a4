"""`triton-trace doctor`."""

from typing import Annotated

import typer

from triton_trace_collector.actions.doctor import history, links
from triton_trace_collector.actions.doctor.findings import Check, Diagnosis
from triton_trace_collector.cli import options, output
from triton_trace_collector.errors import TraceError

_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red", "skipped": "dim"}


def doctor(
    target: options.Target = None,
    timeout: Annotated[
        float, typer.Option("--timeout", min=0, metavar="SECONDS", help="How long to wait for the probe's replay.")
    ] = 120,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Send a probe compile along the whole path, read it back, and name the link that is broken."""
    settings, problems = options.lenient_settings(folder, endpoint, token)
    path = links.Path(settings, problems, options.checked_target(target), timeout)
    checks: list[Check] = []

    def record(check: Check) -> None:
        checks.append(check)
        if not json:
            status = output.styled(f"{check.status:7}", _STYLES[check.status])
            output.show(output.table(["", "", "*"], [(status, f"{check.link:10}", check.detail)]), page=False)

    for check in path.checks():
        record(check)
    broken = next((check for check in checks if check.status == "broken"), None)
    for check in history.checks(settings, collector_answers=broken is None or broken.link != "collector"):
        record(check)
    if json:
        output.print_json(Diagnosis(broken is None, broken.link if broken else None, checks))
    if broken:
        raise TraceError(f"the broken link is {broken.link}: {broken.detail}")


def register(app: typer.Typer) -> None:
    app.command("doctor")(doctor)
