"""Renders findings as a comment, for `report` and `explain`."""

import re
from collections import Counter
from collections.abc import Sequence

from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.cli.markdown.page import Page, code, joined
from triton_trace_collector.cli.views.report import omitted_after
from triton_trace_collector.model.findings import SEVERITIES, Finding
from triton_trace_collector.model.report import Report

_MAX_FINDINGS = 10
_MAX_DETAILS = 2
_MAX_NOTES = 5
_SOURCE_LINE = re.compile(r"(called from )?(/[^:]+\.py):(\d{1,9}): (.*)")
_NOUNS = {"error": "error", "warning": "warning", "info": "remark"}


def render_report(report: Report, shown: list[Finding]) -> str:
    page = Page()
    page.heading(f"Triton kernels: {tally(shown)}")
    add_findings(page, shown)
    if omitted := sum(omitted_after(report, shown).values()):
        page.paragraph(f"{counted(omitted, 'further finding')} of these kinds rank lower.")
    page.paragraph(page.text(f"Examined: {', '.join(report.examined) or 'no compiles or launches'}."))
    add_notes(page, report.notes)
    return page.render()


def tally(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    words = [counted(counts[severity], _NOUNS[severity]) for severity in SEVERITIES if counts[severity]]
    return ", ".join(words) or "no findings to act on"


def add_findings(page: Page, findings: Sequence[Finding]) -> None:
    page.items([_finding(page, each) for each in findings], _MAX_FINDINGS)


def add_notes(page: Page, notes: Sequence[str]) -> None:
    page.items([[page.text(note)] for note in notes], _MAX_NOTES)


def _finding(page: Page, finding: Finding) -> list[str]:
    place = page.place(finding.file, finding.line)
    lost = f" ({duration(finding.seconds_lost * 1000)} lost)" if finding.seconds_lost else ""
    label = f"**{_NOUNS[finding.severity].capitalize()}**" + (f" at {place}" if place else "")
    return [
        joined(label, page.text(finding.title)) + lost,
        *(_detail(page, each, place) for each in finding.details[:_MAX_DETAILS]),
        page.text(finding.advice or ""),
    ]


def _detail(page: Page, detail: str, own_place: str) -> str:
    if source := _SOURCE_LINE.fullmatch(detail):
        place = (source[1] or "") + page.place(source[2], int(source[3]))
        return code(source[4]) if place == own_place else joined(place, code(source[4]))
    return page.text(detail)
