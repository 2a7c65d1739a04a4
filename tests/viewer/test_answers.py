"""The answers of `report`, `explain`, `diff` and `compare` in the viewer, on jobs that the real compiler ran."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.integration

MARKUP = "<img src=x onerror=alert(1)>"
SCRIPT = """\
import contextlib
import triton
import triton.language as tl
import triton_trace
from tests.support.kernels import Tensor
from triton_trace import nogpu

@triton.jit
def scale(source, target, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + at{shift}, mask=at < n)
    tl.store(target + at, values * 2, mask=at < n)

nogpu.install("cuda:90")
{launches}
"""
LOAD_LINE = 11
ALIGNED = "scale[(4096,)](Tensor(1 << 22), Tensor(1 << 22), 1 << 22, BLOCK=1024)"
SERVING = f"""
{ALIGNED}
with triton_trace.label(request="{MARKUP}"):
    scale[(4096,)](Tensor(1 << 22), Tensor(1 << 22), (1 << 22) - 1, BLOCK=1024)
triton_trace.mark("warm")
with triton_trace.label(request="late"), contextlib.suppress(triton_trace.AfterWarmError):
    scale[(1,)](Tensor(1), Tensor(1), 1, BLOCK=1024)
"""


@pytest.fixture(scope="module")
def traced(make_job):
    job = make_job(replay=True)
    for name, shift, launches in (("before", "", SERVING), ("after", " + 1", ALIGNED)):
        script = job.script(SCRIPT.format(shift=shift, launches=launches), "model.py")
        job.run(script, TRITON_TRACE_JOB=name, TRITON_TRACE_AFTER_WARM="raise")
    job.flush()
    return job


@pytest.fixture
def page(page, address):
    page.goto(address)
    page.base = page.url
    yield page
    assert page.locator("img[src=x]").count() == 0


def click(within, name):
    within.get_by_role("link", name=name, exact=True).first.click()


def test_a_job_opens_on_its_findings_with_their_labels_and_checked_advice(page):
    click(page.get_by_role("table", name="Jobs"), "before")
    refusal = page.locator(".findings details", has_text="after warm-up").first
    refusal.locator("summary .title").click()
    expect(refusal.locator(".labels")).to_have_text("request=late")
    narrow = page.get_by_role("region", name="warning").locator("details", has_text="narrow access")
    narrow.locator("summary .title").click()
    expect(narrow.locator(".advice")).to_contain_text("✓ checked")
    expect(narrow.locator(".row a")).to_contain_text("n: i32")
    expect(page.locator(".findings")).to_contain_text("Examined: 2 compiles")
    narrow.locator(".evidence a").first.click()
    expect(page.locator(".cm-line.chosen")).to_contain_text("tt.load")


def test_a_compile_opens_on_explain_with_each_finding_at_its_line(page, traced):
    wide, narrow = traced.compiles(job="before")
    page.goto(f"{page.base}compiles/{narrow.id}")
    expect(page.locator(".card h2").first).to_have_text("What holds it back")
    expect(page.locator(".findings .marked").first).to_contain_text(f"{LOAD_LINE}    values = tl.load")
    load = page.get_by_role("table", name="Loads and stores").get_by_role("row", name="load source")
    expect(load).to_contain_text("4 B")
    expect(page.get_by_text("Occupancy 100%")).to_be_visible()
    expect(page.locator(".labels")).to_contain_text([MARKUP])
    click(load, f"model.py:{LOAD_LINE}")
    expect(page.locator(".marks")).to_contain_text(f"Line {LOAD_LINE}")
    page.locator(".marks .evidence a", has_text="PTX").first.click()
    expect(page.locator(".cm-line.chosen")).to_contain_text("ld.global")
    click(page, "Overview")
    variants = page.get_by_label("This kernel's compiles")
    expect(variants.locator("option")).to_contain_text(["n: i32 (divisible by 16) ·", "n: i32 ·"])
    variants.select_option(wide.id)
    expect(load).to_contain_text("16 B")
    expect(page.locator(".findings")).to_contain_text("No findings about its code")
    click(page, "Read the SASS")
    expect(page.locator(".cm-line", has_text="LDG.E.128").first).to_be_attached()


def test_the_last_edit_shows_the_python_and_what_it_did(page, traced):
    page.goto(f"{page.base}compiles/{traced.compiles(job='after')[0].id}")
    click(page, "Last edit")
    expect(page.locator(".code-line.added")).to_contain_text("source + at + 1")
    expect(page.locator(".code-change", has_text="worse")).to_contain_text(f"model.py:{LOAD_LINE}")
    page.locator(".card p.muted a").first.click()
    click(page, "Last edit")
    expect(page.get_by_text("There is no earlier version")).to_be_visible()
    page.errors[:] = [error for error in page.errors if "404" not in error]


def test_two_jobs_are_picked_and_compared(page, traced):
    click(page, "Compare two jobs…")
    for job in ("before", "after"):
        click(page.get_by_role("table", name="Jobs"), job)
    page.reload()
    expect(page.locator(".findings")).to_contain_text("Of 1 variant that both jobs have, 1 got worse.")
    expect(page.locator(".code-change", has_text="worse")).to_contain_text(f"model.py:{LOAD_LINE}")
    expect(page.get_by_role("table", name="Only in before").locator(".variant")).to_have_text("n: i32")
    click(page, "Swap them")
    expect(page.locator(".findings")).to_contain_text("none got worse")
    page.go_back()
    click(page, "Compare their IR")
    expect(page.locator(".cm-line.added").first).to_be_visible()
    assert traced.compiles(job="before")[0].id in page.url and traced.compiles(job="after")[0].id in page.url
