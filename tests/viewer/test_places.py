"""A link ends at what it names, and a change of view keeps the reader's place."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.collector import Collector
from tests.support.spans import PASSES, Process
from tests.viewer.test_pages import forgive

pytestmark = [pytest.mark.integration, pytest.mark.long]

LAST_PASS = PASSES[-1][1]


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    job, tall = Process("places"), Process("tall", with_ir=False)
    compiles = [job.compile("kernel", variant) for variant in (0, 1)]
    for each in compiles:
        job.replay(each)
    without_ir = job.compile("kernel", 2, status="failed", stage="source")
    for number in range(160):
        tall.compile(f"kernel_{number}", status="failed" if number < 4 else "ok", stage="llir" if number < 4 else None)
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        collector.send(spans=[job.request(), tall.request()], attachments=[job.attachments()])
        collector.first, collector.second, collector.without_ir = (each.id for each in (*compiles, without_ir))
        yield collector


def click(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def current_step(page):
    return page.locator(".step[aria-current=true] .name")


def test_a_count_shows_its_list_though_findings_lie_above_it(page, collector):
    page.set_viewport_size({"width": 1440, "height": 400})
    for start in ("/", "/job?name=tall"):
        page.goto(collector.url + start)
        click(page, "4 failed")
        expect(page.locator(".findings")).to_contain_text("4 errors")
        expect(page.get_by_role("table", name="Compiles").locator("tbody tr").first).to_be_in_viewport()


def test_the_next_page_of_a_list_starts_at_its_top(page, collector):
    page.goto(f"{collector.url}/job?name=tall&tab=compiles&page=2")
    rows = page.get_by_role("table", name="Compiles").locator("tbody tr")
    expect(page.locator(".findings")).to_contain_text("4 errors")
    click(page, "Previous")
    expect(rows).to_have_count(100)
    expect(rows.first).to_be_in_viewport()


def test_a_compile_that_is_opened_by_a_short_id_keeps_its_pass(page, collector):
    page.goto(f"{collector.url}/compiles/{collector.first[:12]}/passes?pass={LAST_PASS}")
    expect(current_step(page)).to_have_text(LAST_PASS)
    click(page, "Source")
    click(page, "Passes")
    expect(current_step(page)).to_have_text(LAST_PASS)


def test_a_search_that_finds_nothing_stays_at_the_pass(page, collector):
    page.goto(f"{collector.url}/compiles/{collector.first}/passes?pass={LAST_PASS}")
    page.get_by_label("Which pass introduced").fill("nowhere at all")
    page.keyboard.press("Enter")
    expect(page.get_by_text("holds that text")).to_be_visible()
    expect(current_step(page)).to_have_text(LAST_PASS)


def test_the_list_of_passes_shows_the_current_one_after_a_resize(page, collector):
    page.goto(f"{collector.url}/compiles/{collector.first}/passes?pass={LAST_PASS}")
    expect(current_step(page)).to_be_in_viewport()
    page.set_viewport_size({"width": 390, "height": 844})
    expect(page.get_by_role("button", name="Keys")).to_be_hidden()
    expect(current_step(page)).to_be_in_viewport()


def test_a_swap_keeps_the_pass_and_the_view(page, collector):
    page.goto(f"{collector.url}/compare?a={collector.first}&b={collector.second}&pass={LAST_PASS}&exact=1")
    page.get_by_label("Swap them").click()
    expect(page).to_have_url(re.compile(f"a={collector.second}"))
    expect(current_step(page)).to_have_text(LAST_PASS)
    expect(page.get_by_label("Exact")).to_be_checked()


def test_compiles_with_no_ir_in_common_still_list_what_differs(page, collector):
    page.goto(f"{collector.url}/compare?a={collector.first}&b={collector.without_ir}")
    expect(page.get_by_role("heading", name="These compiles have no IR in common")).to_be_visible()
    expect(page.locator("main .facts")).to_contain_text("BLOCK64 → 66")
    forgive(page, "404")
