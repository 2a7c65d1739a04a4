"""The pytest plugin: labels what each test compiles, and lists the run's findings in the terminal summary.

It has no entry point, with which every untraced run would import it and rewrite this project's asserts. The tracer
registers it when it starts.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import pytest

from triton_trace import runtime
from triton_trace.base import guard, interpreter
from triton_trace.recording import context, identity
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import labels

_DELIVERY_SECONDS = 3
_REPORT_SECONDS = 15
_MAX_FINDINGS = 20
_MAX_TESTS = 3
_STARTED = pytest.StashKey[float]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_STARTED] = time.time()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    context.set_test(labels.value_text(item.nodeid))
    yield
    context.set_test(None)


def join_running_test() -> None:
    """Labels the test that is running already, if it is the one that enabled tracing."""
    if running := os.environ.get("PYTEST_CURRENT_TEST"):
        context.set_test(labels.value_text(running.rpartition(" ")[0]))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not (hasattr(config, "workerinput") or config.getoption("collectonly")):  # xdist's controller speaks for all
        guard.call(_summarize, terminalreporter, config.stash[_STARTED])


def _summarize(terminal: Any, started: float) -> None:
    if (tracer := runtime.started_tracer()) is None:
        return
    settings = tracer.settings
    job = settings.job or identity.job(tracer.generated_job)
    since = datetime.fromtimestamp(started, timezone.utc).isoformat(timespec="milliseconds")
    is_delivered = tracer.deliver(_DELIVERY_SECONDS)
    try:
        report = _read_report(tracer, job, since)
    except _NoReportError as error:
        lines = [f"No findings can be listed: {error}"]
    else:
        findings = [finding for finding in report["findings"] if finding["severity"] != "info"]
        if not (findings or report["compiles"]):
            return
        lines = [line for finding in findings[:_MAX_FINDINGS] for line in _describe(finding)]
        if left_out := max(len(findings) - _MAX_FINDINGS, 0) + sum(report["omitted"].values()):
            lines.append(f"Further findings, of any severity: {left_out:,}.")
        lines.append(f"{'Examined' if findings else 'No errors or warnings in'} {', '.join(report['examined'])}.")
        lines += report["notes"]
    if not is_delivered:
        lines.append("Some records have not reached the collector yet, and were not examined.")
    terminal.section("triton-trace")
    place = "" if settings.endpoint else f" --dir {shlex.quote(settings.dir)}"
    for line in [*lines, f"triton-trace report {shlex.quote(job)}{place}"]:
        terminal.line("".join(each if each.isprintable() else " " for each in line))


class _NoReportError(Exception):
    pass


def _read_report(tracer: Tracer, job: str, since: str) -> Any:
    """Returns the JSON of `report`. It runs in another process, which can be stopped and imports nothing here."""
    command = [interpreter.executable(), "-m", "triton_trace_collector", "report", f"--job={job}", f"--since={since}"]
    variables = {**os.environ, **tracer.settings.as_environment(), "TRITON_TRACE_ENABLE": "0"}
    try:
        result = subprocess.run(
            [*command, "--json"], env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=_REPORT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise _NoReportError(f"the report took over {_REPORT_SECONDS} s") from None
    except OSError as error:
        raise _NoReportError(error) from None
    with contextlib.suppress(ValueError):
        if result.returncode == 0:
            return json.loads(result.stdout)
    raise _NoReportError((result.stderr or result.stdout).decode(errors="replace").strip().rpartition("\n")[2])


def _describe(finding: Any) -> Iterator[str]:
    yield f"{finding['severity'].upper()} {finding['title']}"
    yield from (f"  {detail}" for detail in finding["details"][:1])
    tests = list(dict.fromkeys(each["test"] for each in finding["labels"] if "test" in each))
    yield from (f"  in {test}" for test in tests[:_MAX_TESTS])
    if len(tests) > _MAX_TESTS:
        yield "  and in more tests"
