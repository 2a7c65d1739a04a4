"""Lists that grow with a fleet or a job: the page fetches one page of each, and every row can be reached."""

import pytest
from playwright.sync_api import expect

from tests.support.collector import Collector
from tests.support.spans import MS, START_NS, Process

pytestmark = pytest.mark.integration

KERNELS = [f"fused_{number:03}" for number in range(105)]


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    jobs = [Process(f"small-{number:02}", start_ns=START_NS + number * MS, with_ir=False) for number in range(26)]
    for job in jobs:
        job.compile()
    before, after = (Process(name, start_ns=START_NS + 1000 * MS, with_ir=False) for name in ("before", "after"))
    for number, kernel in enumerate(KERNELS):
        before.compile(kernel, cache="hit")
        after.summary(after.compile(kernel, cache="hit"), number + 1)
    for number in range(12):
        after.compile(f"zero_{number}", status="failed", stage="llir")
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        collector.send(spans=[each.request() for each in (*jobs, before, after)])
        yield collector


def first_column(page, table):
    return page.get_by_role("table", name=table).locator("tbody td:first-child a:not(.badge)")


def test_jobs(page, collector):
    names = first_column(page, "Jobs")
    with page.expect_response("**/job_page*") as listed:
        page.goto(collector.url)
    assert len(listed.value.json()["rows"]) == 25
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_text(["small-02", "small-01", "small-00"])
    page.get_by_label("Filter jobs").fill("L-00")
    expect(names).to_have_text(["small-00"])
    page.get_by_label("Filter jobs").fill("")
    page.get_by_role("button", name="Job", exact=True).click()
    expect(names.first).to_have_text("after")
    expect(names).to_have_count(25)


def test_kernels_and_findings(page, collector):
    names = first_column(page, "Kernels")
    with page.expect_response("**/job_overview*") as overview:
        page.goto(f"{collector.url}/job?name=after&sort=-launches")
    assert len(overview.value.json()["kernels"]) == 101
    expect(names).to_have_text(KERNELS[:4:-1])
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_count(17)
    expect(page.locator(".heading .figures")).to_contain_text("Kernels117")
    expect(page.get_by_role("heading", level=1)).to_contain_text("12 failed")
    page.get_by_role("button", name="Launches").click()
    expect(names.last).to_have_text(KERNELS[87])  # after the twelve that were never launched
    page.get_by_label("Filter kernels").fill("_104")
    expect(names).to_have_text(["fused_104"])
    page.get_by_role("button", name="Show all").click()
    page.get_by_role("button", name="2 of the kind failure").click()
    expect(page.get_by_role("region", name="12 errors").locator("details")).to_have_count(12)


def test_two_jobs(page, collector):
    page.goto(f"{collector.url}/compare/jobs?before=before&after=after")
    expect(page.locator(".findings")).to_contain_text("Other pages have 5 more variants")
    expect(page.locator(".findings")).to_contain_text("12 new variants failed")
    page.get_by_role("link", name="Next").click()
    expect(first_column(page, "In both jobs")).to_have_text(KERNELS[100:])
    expect(page.get_by_role("link", name="Next")).to_have_count(0)
