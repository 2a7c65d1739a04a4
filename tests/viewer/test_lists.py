"""A job's lists: every count leads to just what it counted, and every row can be reached."""

import pytest
from playwright.sync_api import expect

from tests.support.collector import Collector
from tests.support.spans import MS, START_NS, Process
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import context

pytestmark = pytest.mark.integration

REQUEST = "0af7651916cd43dd8448eb211c80319c"
LONG = "triton_poi_fused" + "_add_mul" * 40 + "_17"


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    mixed = Process("mixed")
    mixed.compile("dying", status="crashed", stage="llir")
    mixed.compile("tuned", status="failed", stage="llir", attributes={names.AUTOTUNE_ID: "a" * 32})
    mixed.autotune("a" * 32, [mixed.compile("tuned", 1, attributes={names.AUTOTUNE_ID: "a" * 32})])
    mixed.compile(LONG, attributes={context.LABEL_PREFIX + "test": "a b&c=d"})
    mixed.summary(mixed.compile("slowed"), 100, slowed=True, held=[60, 120])
    mixed.mark("warm")
    mixed.compile("late", attributes={context.REQUEST_TRACE_ID: REQUEST, context.AFTER_WARM: True})
    ranks = [Process("many", rank, start_ns=START_NS + rank * 60_000 * MS, with_ir=False) for rank in (0, 1)]
    ranks[0].compile("oldest")
    for process, runs in zip(ranks, (35, 1), strict=True):
        for _ in range(runs):
            process.autotune(process.new_id(), [process.compile("gemm", variant) for variant in range(3)])
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        collector.send(spans=[each.request() for each in (mixed, *ranks)], attachments=[mixed.attachments()])
        yield collector


def kernels(page):
    return page.get_by_role("table", name="Compiles").locator(".named > a")


def test_a_count_leads_to_what_it_counted(page, collector):
    page.goto(collector.url)
    page.get_by_role("link", name="1 failed").click()
    expect(kernels(page)).to_have_text(["dying"])
    page.get_by_label("Status").select_option("rejected")
    expect(kernels(page)).to_have_text(["tuned"])
    page.goto(f"{collector.url}/job?name=mixed&status=lost&rank=7&cache=hit&label=a=b")
    page.get_by_role("row", name="tuned").get_by_title("List them").click()
    expect(kernels(page)).to_have_text(["tuned", "tuned"])
    expect(page.locator(".variant")).to_have_text(["BLOCK=65", "BLOCK=64"])


def test_a_label_filters_the_list_and_a_long_name_keeps_its_end(page, collector):
    page.goto(f"{collector.url}/job?name=mixed&tab=compiles")
    page.get_by_role("link", name="test=a b&c=d").click()
    expect(kernels(page)).to_have_text([LONG])
    expect(page.get_by_label("Label")).to_have_value("test=a b&c=d")
    expect(page.get_by_text(LONG[-10:], exact=True)).to_be_in_viewport(ratio=0.95)
    kernels(page).click()
    expect(page.locator("h1").get_by_text(LONG[-10:], exact=True)).to_be_in_viewport(ratio=0.95)
    expect(page.get_by_role("navigation", name="Breadcrumbs")).to_contain_text(f"…{LONG[-10:]}")


def test_findings_come_by_severity_and_name_slowdowns_and_requests(page, collector):
    page.goto(f"{collector.url}/job?name=mixed")
    expect(page.locator(".findings h3")).to_contain_text(["1 error", "warnings"])
    page.locator(".findings summary", has_text="after warm-up").locator(".title").click()
    expect(page.locator(".findings")).to_contain_text(REQUEST)
    page.locator(".findings summary", has_text="slowdown").get_by_role("link").click()
    expect(page.get_by_text("slowed down from 60.0 µs to 120 µs")).to_be_visible()
    page.goto(f"{collector.url}/compiles/dying")
    expect(page.locator(".card h2").first).to_have_text("Crashed in llir")


def test_every_compile_can_be_reached_and_a_sort_covers_all_pages(page, collector):
    page.goto(f"{collector.url}/job?name=many&tab=compiles")
    expect(kernels(page)).to_have_count(100)
    page.get_by_role("link", name="Next").click()
    expect(kernels(page)).to_have_text(["gemm"] * 8 + ["oldest"])
    page.get_by_role("button", name="Kernel", exact=True).click()
    expect(kernels(page)).to_have_text(["gemm"] * 100)
    page.get_by_role("button", name="Kernel").click()
    expect(kernels(page).first).to_have_text("oldest")


def test_every_autotuning_can_be_reached(page, collector):
    runs = page.locator(".autotune")
    page.goto(f"{collector.url}/job?name=many&tab=autotuning")
    page.get_by_role("link", name="Next").click()
    expect(runs).to_have_count(16)
    expect(runs.last).to_contain_text("rank 1")
    page.get_by_placeholder("Rank").fill("1")
    expect(runs).to_contain_text(["rank 1"])
    expect(runs).to_have_count(1)
