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
from collections.abc import Iterator
from typing import Any

import pytest

from triton_trace import runtime
from triton_trace.base import clock, guard, interpreter
from triton_trace.recording import context, identity
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import labels

_DELIVERY_SECONDS = 3
_REPORT_SECONDS = 15
_MAX_FINDINGS = 20
_MAX_TESTS = 3
_started_us: dict[object, int] = {}  # by pytest's config


def pytest_configure(config: pytest.Config) -> None:
    _started_us[config] = clock.now_ns() // 1000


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
        guard.call(_summarize, terminalreporter, _started_us.pop(config))


def _summarize(terminal: Any, since_us: int) -> None:
    if (tracer := runtime.started_tracer()) is None:
        return
    settings = tracer.settings
    job = settings.job or identity.job(tracer.generated_job)
    is_delivered = tracer.deliver(_DELIVERY_SECONDS)
    try:
        report = _read_report(tracer, job, since_us)
    except _NoReportError as error:
        lines = [f"No findings can be listed: {error}"]
    else:
        if is_delivered and not (report and (report["findings"] or report["examined"])):
            return
        lines = list(_describe_report(report)) if report else []
    if not is_delivered:
        lines.append("Some records have not reached the collector yet, and were not examined.")
    terminal.section("triton-trace")
    place = "" if settings.endpoint else f" --dir {shlex.quote(settings.dir)}"
    for line in [*lines, f"triton-trace report {shlex.quote(job)}{place}"]:
        terminal.line("".join(each if each.isprintable() else " " for each in line))


class _NoReportError(Exception):
    pass


def _read_report(tracer: Tracer, job: str, since_us: int) -> Any:
    """Returns the JSON of `report`, or None. It runs in another process, which can be stopped."""
    command = [interpreter.executable(), "-m", "triton_trace_collector.actions.run_report", job, str(since_us)]
    variables = {**os.environ, **tracer.settings.as_environment(), "TRITON_TRACE_ENABLE": "0"}
    try:
        result = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=_REPORT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise _NoReportError(f"the report took over {_REPORT_SECONDS} s") from None
    except OSError as error:
        raise _NoReportError(error) from None
    with contextlib.suppress(ValueError):
        if result.returncode == 0:
            return json.loads(result.stdout)
    raise _NoReportError((result.stderr or result.stdout).decode(errors="replace").strip().rpartition("\n")[2])


def _describe_report(report: Any) -> Iterator[str]:
    findings = [finding for finding in report["findings"] if finding["severity"] != "info"]
    for finding in findings[:_MAX_FINDINGS]:
        yield from _describe(finding)
    if left_out := max(len(findings) - _MAX_FINDINGS, 0) + sum(report["omitted"].values()):
        yield f"Further findings, of any severity: {left_out:,}."
    yield f"{'Examined' if findings else 'No errors or warnings in'} {', '.join(report['examined']) or 'no compiles'}."
    yield from report["notes"]


def _describe(finding: Any) -> Iterator[str]:
    yield f"{finding['severity'].upper()} {finding['title']}"
    yield from (f"  {detail}" for detail in finding["details"][:1])
    tests = list(dict.fromkeys(each["test"] for each in finding["labels"] if "test" in each))
    yield from (f"  in {test}" for test in tests[:_MAX_TESTS])
    if len(tests) > _MAX_TESTS:
        yield "  and in more tests"
