"""The viewer on a collector that is sent what a machine with no GPU cannot make: timings, many ranks, odd names."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.collector import Collector
from tests.support.spans import MS, START_NS, Process, eventful_job, pairs
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import launches

pytestmark = pytest.mark.integration

TOKEN = "a-token-for-tests"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector"), token=TOKEN) as collector:
        yield collector


def send(collector, *processes):
    collector.send(spans=[each.request() for each in processes], attachments=[each.attachments() for each in processes])


def visit(page, collector, path):
    page.goto(f"{collector.url}/sign-in?token={TOKEN}")
    page.goto(collector.url + path)


def forgive(page, status):
    """A browser logs every refusal as an error."""
    assert any(status in error for error in page.errors)
    page.errors[:] = [error for error in page.errors if status not in error]


def kernels(page):
    return page.get_by_role("table", name="Kernels").locator("tbody td:first-child a")


def test_a_new_user_signs_in_is_told_what_to_do_and_sees_the_first_job_arrive(page, tmp_path):
    with Collector(tmp_path, token=TOKEN) as collector:
        page.goto(f"{collector.url}/?filter=fir")
        for token in ("wrong", TOKEN):
            page.get_by_label("Access token").fill(token)
            page.keyboard.press("Enter")
            expect(
                page.get_by_text("No compiles yet" if token == TOKEN else "not this collector's token")
            ).to_be_visible()
        expect(page).to_have_url(f"{collector.url}/?filter=fir")
        expect(page.get_by_text("triton-trace run -- python")).to_be_visible()
        job = Process("first")
        job.compile("add")
        send(collector, job)
        expect(page.get_by_role("table", name="Jobs")).to_contain_text("first")
        forgive(page, "401")
        assert not page.errors
    expect(page.get_by_text("The collector does not answer")).to_be_visible()
    page.goto("about:blank")
    forgive(page, "Failed to load resource")  # how depends on where the stop met a request


def test_a_running_compile_is_live(page, collector):
    running, ended = Process("live"), Process("live")
    running.compile("slow", status="running", stage="ttgir")
    send(collector, running)
    visit(page, collector, "/job?name=live")
    expect(page.get_by_role("heading", level=1)).to_contain_text("1 running")
    expect(page.locator(".legend")).to_have_text("running")
    ended.compile("slow")
    send(collector, ended)
    expect(page.locator(".legend")).to_have_text("compiled")
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("running")


def test_a_jobs_lists_and_findings_follow_it(page, collector):
    job = Process("growing")
    job.replay(job.compile("early"))
    send(collector, job)
    visit(page, collector, "/job?name=growing&tab=compiles")
    expect(page.locator(".findings")).to_contain_text("No findings to act on")
    late = job.compile("late")
    job.replay(late)
    send(collector, job)
    expect(page.get_by_role("table", name="Compiles")).to_contain_text("late")
    page.get_by_role("link", name="Autotuning").click()
    expect(page.get_by_text("No autotuner ran")).to_be_visible()
    job.autotune("b" * 32, [late])
    job.now_ns = late.start_ns - MS
    job.mark("warm")
    send(collector, job)
    expect(page.get_by_role("table", name="Configs")).to_contain_text("chosen")
    expect(page.locator(".findings")).to_contain_text("after warm-up")


def test_a_compile_that_is_opened_by_name_stays_that_compile_and_follows_it(page, collector):
    first, running, ended = Process("named", 1, start_ns=START_NS - 999 * MS), Process("named"), Process("named")
    first.compile("named_kernel", 1)
    opened = running.compile("named_kernel", status="running", stage="ttgir")
    send(collector, running)
    visit(page, collector, "/compiles/named_kernel")
    expect(page.get_by_text("the first compile of this kernel")).to_be_visible()
    ended.compile("named_kernel")
    ended.compile("named_kernel", 2, status="failed", stage="llir")
    send(collector, first, ended)
    expect(page.get_by_text("BLOCK changed from 65 to 64")).to_be_visible()
    expect(page.get_by_text("triton-trace bundle")).to_contain_text(opened.id[:12])


def test_a_total_that_leaves_out_a_kernel_says_so_and_no_argument_hides_a_difference(page, collector):
    job, argument = Process("partial"), '[{"name": "target", "type": "*i64"}]'
    one, other = (
        job.compile(name, attributes={names.ARGUMENTS: argument, names.TARGET: target})
        for name, target in (("timed", "cuda:80"), ("idle", "cuda:90"))
    )
    job.summary(one, 100, held=[10])
    job.summary(other, 100, idle=[900])
    send(collector, job)
    visit(page, collector, "/job?name=partial")
    expect(page.locator(".heading .figures")).to_contain_text("GPU time≥ ")
    page.goto(f"{collector.url}/compare?a={one.id}&b={other.id}")
    expect(page.locator(".steps .facts")).to_contain_text("cuda:80 → cuda:90")


def test_a_long_name_hides_no_trouble(page, collector):
    job, kernel = Process("long"), "triton_poi_fused" + "_add_mul" * 40
    job.compile(kernel, status="failed", stage="llir")
    job.compile(kernel, 1, status="running", stage="ttgir", attributes={names.STATUS: "lost"})
    send(collector, job)
    visit(page, collector, "/job?name=long")
    expect(page.locator(".findings")).to_be_visible()
    table = page.get_by_role("table", name="Kernels")
    table.scroll_into_view_if_needed()
    for trouble in ("1 failed", "1 lost"):
        expect(table.get_by_text(trouble)).to_be_in_viewport(ratio=0.9)


def test_kernels_sort_and_filter_by_address(page, collector):
    job = Process("sorting")
    for kernel, total in (("few", 2), ("unknown", None), (MARKUP, 30), ("many", 1000)):
        compiled = job.compile(kernel)
        if total:
            job.summary(compiled, total, held=[10])
    send(collector, job)
    visit(page, collector, "/job?name=sorting")
    for order in (["many", MARKUP, "few", "unknown"], ["few", MARKUP, "many", "unknown"]):
        page.get_by_role("button", name="GPU time").click()
        expect(kernels(page)).to_have_text(order)
    page.keyboard.press("/")
    page.keyboard.type("MAN")
    expect(kernels(page)).to_have_text(["many"])
    page.reload()
    expect(kernels(page)).to_have_text(["many"])
    page.get_by_placeholder("Filter kernels").fill("img")
    expect(kernels(page)).to_have_text([MARKUP])
    kernels(page).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page).to_have_title(re.compile(re.escape(MARKUP)))
    assert page.locator("img[src=x]").count() == 0


def test_the_timeline_zooms_from_many_ranks_to_one_failure(page, collector):
    ranks = [Process("wide", rank, with_ir=False) for rank in range(64)]
    for process in ranks:
        process.compile("first")
        process.now_ns += 1000 * MS
    wanted = ranks[3].compile("second", status="failed", stage="llir")
    collector.send(spans=[each.request() for each in ranks])
    visit(page, collector, "/job?name=wide")
    expect(page.locator(".lanes > div")).to_have_count(32)
    page.get_by_role("link", name="ranks 2–3", exact=True).click()
    expect(page.locator(".lanes > div")).to_have_text(["rank 2", "rank 3"])
    expect(page.locator(".legend span")).to_have_text(["compiled", "failed"])
    expect(page.locator(".findings")).to_contain_text("second")  # they move the canvas when they arrive
    canvas = page.locator("canvas")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 10)
    page.mouse.up()
    expect(page.locator(".legend span")).to_have_text(["failed"])
    canvas.press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text("second")
    canvas.press("Enter")
    expect(page).to_have_url(f"{collector.url}/compiles/{wanted.id}")


def test_launch_times_autotuning_and_drops(page, collector):
    ranks = eventful_job("eventful")
    for span in (*ranks[0].spans, *ranks[1].spans):
        if span.name == "launches gemm":
            span.attributes.extend(pairs({launches.WINDOW_MEDIAN_NS: 30_000, launches.READING: "held"}))
    send(collector, *ranks)
    visit(page, collector, "/job?name=eventful")
    expect(page.get_by_text("The tracer dropped")).to_contain_text("disk cap")
    page.get_by_role("link", name="Autotuning").click()
    expect(page.get_by_role("row", name="BLOCK=64")).to_contain_text("chosen")
    page.get_by_role("link", name="Kernels").click()
    kernels(page).filter(has_text="gemm").click()
    expect(page.get_by_role("img", name="by GPU time").locator(".bar")).to_have_count(2)
    expect(page.get_by_role("img", name="over time").locator(".level")).to_have_count(2)
    # The second chart comes later, and takes half of the first one's room.
    page.wait_for_function(
        "() => [...document.querySelectorAll('.chart')].every((chart) => chart.scrollWidth <= chart.clientWidth)"
    )
    expect(page.get_by_text("with held events")).to_be_visible()


def test_a_64_bit_argument_keeps_its_digits(page, collector):
    process = Process("seeded")
    process.launch(compiled := process.compile("seeded"), n=2**63 + 5)
    send(collector, process)
    visit(page, collector, f"/compiles/{compiled.id}")
    expect(page.get_by_text(f"n={2**63 + 5}")).to_be_visible()


def test_what_is_uncertain_says_so(page, collector):
    job = Process("uncertain")
    diverged, pending = job.compile("diverged"), job.compile("pending")
    job.replay(diverged, code_fingerprint="0" * 64)
    job.summary(pending, 7, final=False, idle=[20])
    send(collector, job)
    visit(page, collector, f"/compiles/{diverged.id}/passes")
    expect(page.locator(".compile-bar")).to_contain_text("passes diverged")
    expect(page.locator(".stage .notice.bad")).to_be_visible()
    page.goto(f"{collector.url}/compiles/{pending.id}")
    figures = page.locator(".card", has_text="Median").locator(".figures")
    expect(figures).to_contain_text("Count≥ 7")
    expect(figures).to_contain_text("Median< ")
    page.get_by_role("link", name="Passes").click()
    expect(page.locator(".stage .notice")).to_contain_text("replay")
    job.replay(pending)
    send(collector, job)
    expect(page.locator(".step", has_text="tritongpu-coalesce")).to_be_visible()
    expect(page.locator(".compile-bar")).to_contain_text("passes verified")


@pytest.mark.parametrize("path", ["/compiles/nothing", "/job?name=nothing", "/compare?a=nothing&b=nothing"])
def test_an_unknown_address_names_what_is_missing(page, collector, path):
    job = Process("something")
    job.compile()
    send(collector, job)
    visit(page, collector, path)
    expect(page.get_by_role("alert")).to_contain_text("nothing")
    page.get_by_role("link", name="All jobs").click()
    expect(page.get_by_role("table", name="Jobs")).to_be_visible()
    forgive(page, "404")


def test_the_theme_follows_the_system_until_it_is_chosen(page, collector):
    page.emulate_media(color_scheme="dark")
    visit(page, collector, "/")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="Keys").wait_for()
    page.keyboard.press("t")
    page.reload()
    page.get_by_role("button", name="Keys").wait_for()
    expect(page.locator("html")).to_have_css("color-scheme", "light")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("next pass")
