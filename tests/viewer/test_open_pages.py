"""A page that stays open: it follows the job, recovers from errors, and keeps the reader's place."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import spans
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.spans import PASSES, Process
from tests.viewer.test_pages import TOKEN, forgive, send, visit

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector"), token=TOKEN) as collector:
        yield collector


def test_a_finding_and_a_match_that_come_later_appear(page, collector):
    ranks = [Process("later", rank) for rank in range(2)]
    configs = [[rank.compile("tuned", variant) for variant in (0, 1)] for rank in ranks]
    ranks[0].autotune("a" * 32, configs[0])
    send(collector, *ranks)
    visit(page, collector, "/job?name=later&tab=search&text=newcomer&passes=1")
    expect(page.get_by_text("Not found in any")).to_be_visible()
    expect(page.get_by_text("Not searched: the passes of 4 compiles")).to_contain_text("pending")
    expect(page.locator(".findings")).not_to_contain_text("ranks disagree")
    ranks[1].autotune("b" * 32, configs[1], winner=1)
    send(collector, ranks[1])
    expect(page.locator(".findings")).to_contain_text("ranks disagree")
    ranks[0].compile("newcomer")
    send(collector, ranks[0])
    expect(page.locator(".match").first).to_contain_text("newcomer")


def test_a_job_is_named_while_it_loads_and_its_early_request_is_not_repeated(page, collector):
    page.add_init_script("window.asked = []; window.fetch = (address) => new Promise(() => asked.push(address))")
    visit(page, collector, "/job?name=unanswered&sort=kernel&first_rank=3")
    expect(page.get_by_role("heading", level=1)).to_have_text("unanswered")
    (asked,) = page.evaluate("asked")
    assert "job_overview" in asked


def test_an_idle_page_is_not_sent_its_answers_again_and_still_follows_the_job(page, collector):
    def never_expire(route):
        headers = route.request.headers
        if "if-none-match" in headers:
            headers["if-none-match"] = re.sub(r"-\d+", f"-{2**62}", headers["if-none-match"])
        route.continue_(headers=headers)

    job = Process("idle")
    job.compile("early")
    send(collector, job)
    page.route("**/api/v1/*", never_expire)
    visit(page, collector, "/job?name=idle")
    for query in ("report", "job_overview"):
        page.wait_for_event("response", lambda reply, query=query: reply.status == 304 and query in reply.url)
    expect(page.get_by_role("table", name="Kernels")).to_contain_text("early")
    job.compile("late", status="failed", stage="llir")
    send(collector, job)
    expect(page.get_by_role("table", name="Kernels")).to_contain_text("late")
    expect(page.locator(".findings")).to_contain_text("1 error")


@pytest.mark.long
def test_a_compile_is_stuck_only_after_a_while_and_its_finding_stays_unfolded(page, collector):
    job = Process("young")
    job.compile("slow", status="running", stage="ttgir")
    send(collector, job)
    with collector.traces() as traces:
        (finding,) = traces.report("young").findings
    assert (finding.kind, finding.severity) == (
        ("running", "info") if finding.seconds_lost < 5 else ("stuck", "warning")
    )
    visit(page, collector, "/job?name=young")
    stuck = page.locator(".findings details", has_text="stuck")
    stuck.locator("summary .title").click()
    expect(stuck).not_to_contain_text(re.search(r"for \S+ s", stuck.inner_text())[0])
    expect(stuck).to_have_attribute("open", "")
    page.reload()
    expect(stuck).to_have_attribute("open", "")


@pytest.mark.long
def test_a_jobs_page_keeps_its_scroll_position(page, collector):
    job = Process("tall")
    for number in range(60):
        job.compile(f"kernel_{number}")
    send(collector, job)
    visit(page, collector, "/job?name=tall")
    link = page.get_by_role("table", name="Kernels").locator("tbody td:first-child a").nth(40)
    link.scroll_into_view_if_needed()
    height = link.bounding_box()["y"]
    link.click()
    expect(page.get_by_role("table", name="Stages")).to_be_attached()
    assert page.evaluate("scrollY") == 0
    for leave_and_return in (page.go_back, page.reload):
        leave_and_return()
        wait_until(lambda: link.bounding_box()["y"] == height, "the row to be where it was", 60)
    page.evaluate("scrollTo(0, 200)")
    page.get_by_role("link", name="Autotuning").click()
    expect(page.get_by_text("No autotuner ran")).to_be_visible()
    assert page.evaluate("scrollY") == 200


def test_exact_works_at_a_pass_that_only_one_side_runs(page, collector, monkeypatch):
    def ir_text(kernel, variant, step, folder, usual=spans.ir_text):
        text = usual(kernel, variant, step, "/src")
        return text.replace(b"tt.return", b"gpu.barrier") if "only-here" in step else text

    monkeypatch.setattr(spans, "ir_text", ir_text)
    sides = [Process("sides", rank) for rank in range(2)]
    a, b = (side.compile("sided") for side in sides)
    sides[0].replay(a, inline=True)
    sides[1].replay(b, inline=True, passes=[*PASSES, ("llir", "only-here")])
    send(collector, *sides)
    visit(page, collector, f"/compare?a={a.id}&b={b.id}")
    expect(page.locator(".step[aria-current=true]")).to_contain_text("only-here")
    expect(page.locator(".diff")).not_to_contain_text("loc(")
    page.get_by_label("Exact").check()
    expect(page.locator(".diff")).to_contain_text("loc(")


def test_a_page_recovers_from_a_failed_first_request(page, collector):
    visit(page, collector, "/job?name=coming")
    expect(page.get_by_role("alert")).to_contain_text("coming")
    job = Process("coming")
    job.compile("arrived")
    send(collector, job)
    expect(page.get_by_role("table", name="Kernels")).to_contain_text("arrived")
    forgive(page, "404")


def test_a_sign_in_ends_and_is_ended(page, collector):
    job = Process("private")
    job.compile()
    send(collector, job)
    visit(page, collector, "/job?name=private")
    expect(page.get_by_role("table", name="Kernels")).to_be_visible()
    page.context.clear_cookies()
    expect(page.get_by_text("You are signed out").first).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("TRITON_TRACE_TOKEN")
    page.get_by_role("button", name="Sign in").first.click()
    page.get_by_label("Access token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("private")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Access token")).to_be_visible()
    assert not page.context.cookies()
    page.go_back()
    expect(page.get_by_label("Access token")).to_be_visible()
    forgive(page, "401")
