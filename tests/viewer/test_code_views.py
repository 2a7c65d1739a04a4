"""Lines, searches, diffs and comparisons on real compiles, and the reader's place in them."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.browser import ui
from tests.support.jobs import wait_until

pytestmark = pytest.mark.integration

SCRIPT = """
    import contextlib
    import os
    import triton
    import triton.language as tl
    from tests.support import kernels, troubles
    from triton_trace import nogpu

    SCALE = tl.constexpr(2)

    @triton.jit
    def helper(values):
        return tl.exp(values) / (values + 1)

    @triton.jit
    def twice(data, DEBUG: tl.constexpr):
        at = data + tl.arange(0, 1024)
        row = tl.load(at)
        if DEBUG:
            unused = row * row + SCALE
        first = helper(row)
        second = helper(first)
        tl.store(at, second / tl.sum(second))

    nogpu.install("cuda:90")
    twice[(1,)](kernels.Tensor(), False)
    SCALE = tl.constexpr(3)
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "0"
    os.environ["DISABLE_MMA_V3"] = "1"
    triton.jit(twice.fn)[(1,)](kernels.Tensor(), True, num_warps=8)
    del os.environ["DISABLE_MMA_V3"]
    with contextlib.suppress(RuntimeError):
        troubles.TROUBLES["failed_pass"]()
"""
LINE_START = {"x": 40, "y": 8}


@pytest.fixture(scope="module")
def traced(make_job):
    job = make_job(replay=True, TRITON_TRACE_JOB="views")
    job.run(job.script(SCRIPT, "views.py"))
    job.flush()
    job.plain, job.debug, job.failed = job.details()
    return job


@pytest.fixture
def visit(page, address):
    return lambda path: page.goto(f"{address}&next=/{quote(path)}")


def scrolled(page):
    return page.locator(".cm-scroller").last.evaluate("each => each.scrollTop")


def click(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def current_step(page):
    return page.locator(".step[aria-current=true] .name")


def test_a_call_lights_up_the_code_that_it_inlined(page, visit, traced):
    with traced.traces() as traces:
        found = traces.line_map(traced.plain.id)
    visit(f"compiles/{traced.plain.id}/lines")
    python, ttgir, sass = (page.get_by_role("region", name=name, exact=True) for name in ("Python", "TTGIR", "SASS"))
    lit = []
    for call in (each for each in found.sources if "= helper(" in each.text):
        python.locator(".cm-line", has_text=call.text).click(position=LINE_START)
        expect(page.locator(".trail")).to_contain_text(f"views.py:{call.line}")
        expect(page.locator(".trail")).to_contain_text(f"{call.machine + call.inlined.machine} SASS instructions")
        expect(sass.locator("header")).to_contain_text(f"{call.machine + call.inlined.machine} lines")
        expect(python.locator(".heat")).to_contain_text(str(call.machine + call.inlined.machine))
        lit.append(ttgir.locator(".lit", has_text="math.exp").inner_text())
    assert len(set(lit)) == 2
    ttgir.locator(".lit", has_text="math.exp").click(position=LINE_START)
    expect(page.locator(".trail")).to_contain_text(f"called at views.py:{call.line}")


def test_a_comparison_calls_only_equal_steps_the_same_and_lists_every_cause(page, visit, traced):
    visit(f"compare?a={traced.plain.id}&b={traced.debug.id}")
    expect(page.locator(".step", has_text="front end output")).to_contain_text("differs")
    expect(page.locator(".step", has_text="ttir output")).to_contain_text("same")
    facts = page.locator(".steps .facts")
    expect(facts).to_contain_text(re.compile(r"global \S*SCALE\D*2\D*3"))
    expect(facts).to_contain_text("DISABLE_MMA_V3not set → ")
    expect(facts.locator("dt").first).to_have_text(re.compile("registers used|shared memory"))
    page.get_by_label("Exact").check()
    expect(page.locator(".step", has_text="front end output")).to_contain_text("differs")
    expect(page.locator(".diff")).to_contain_text("loc(")


def test_an_any_case_result_opens_at_its_match_and_keys_read_on(page, visit):
    visit("job?name=views&tab=search&text=mufu.ex2&any_case=1")
    expect(page.get_by_text("Only each stage's output was searched")).to_be_visible()
    page.locator(".match .code-line").first.click()
    expect(page.get_by_text("First seen in the")).to_contain_text("SASS")
    expect(page.locator(".chosen .found").first).to_be_in_viewport()
    for key, number in (("n", 2), ("n", 3), ("p", 2)):
        page.keyboard.press(key)
        expect(page.locator(".matches")).to_contain_text(f"Match {number} of")
        expect(page.locator(".chosen")).to_contain_text("MUFU.EX2")
    for key in ("PageDown", "Space"):
        before = scrolled(page)
        page.keyboard.press(key)
        wait_until(lambda before=before: scrolled(page) > before + 300, "the next screen")
    page.keyboard.press("Control+f")
    page.keyboard.type("EXIT")
    page.keyboard.press("Enter")
    expect(page.locator(".cm-searchMatch-selected").first).to_be_in_viewport()


def test_find_in_a_diff_covers_folded_lines_and_keeps_the_sides_level(page, visit, traced):
    visit(f"compiles/{traced.plain.id}/passes?pass=tritongpu-coalesce")
    expect(page.locator(".cm-line.added").first).to_be_visible()
    expect(page.locator(".cm-line", has_text="tt.reduce.return")).to_have_count(0)
    page.locator(".cm-line.added").first.click(position=LINE_START)
    page.keyboard.press("Control+f")
    page.get_by_label("Find in both sides").fill("REDUCE.return")
    expect(page.locator(".matches")).to_contain_text("Match 1 of 1")
    left, right = (page.locator(".cm-line.chosen").nth(side) for side in (0, 1))
    expect(right).to_be_in_viewport()
    wait_until(lambda: left.bounding_box()["y"] == right.bounding_box()["y"], "the sides to be level")
    page.get_by_label("Find in both sides").fill("views.py")
    expect(page.locator(".matches")).to_contain_text("more in hidden locations")


@pytest.mark.parametrize("view", ["split", pytest.param("text", marks=pytest.mark.long)])
def test_the_pass_and_the_place_in_it_are_kept(page, visit, traced, view):
    step = max((each for each in traced.plain.passes if each.changed), key=lambda each: each.size)
    visit(f"compiles/{traced.plain.id}/passes?pass={step.index}&view={view}&everything=1")
    page.locator(".cm-editor").last.hover()
    page.mouse.wheel(0, 1900)
    wait_until(lambda: scrolled(page) > 1500, "the text to scroll")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    place = page.locator(".cm-editor").last.evaluate("""editor => {
        const top = editor.getBoundingClientRect().top + 40;
        const numbers = [...editor.querySelectorAll(".cm-lineNumbers .cm-gutterElement")];
        return numbers.find(each => each.getBoundingClientRect().top > top).textContent.trim();
    }""")

    def is_kept():
        expect(current_step(page)).to_have_text(step.name)
        expect(
            page.locator(".cm-editor").last.locator(".cm-gutters").get_by_text(place, exact=True)
        ).to_be_in_viewport()

    page.set_viewport_size({"width": 1200, "height": 900})
    is_kept()
    click(page, "Source")
    click(page, "Passes")
    is_kept()
    page.reload()
    is_kept()
    click(page, "triton-trace")
    page.go_back()
    is_kept()
    page.get_by_label("This kernel's compiles").select_option(traced.debug.id)
    expect(page.get_by_label("This kernel's compiles")).to_have_value(traced.debug.id)
    expect(page).to_have_url(re.compile(f"{traced.debug.id}/passes.*view={view}"))
    expect(current_step(page)).to_have_text(step.name)


def test_the_ir_that_went_into_a_failing_pass_downloads(page, visit, traced):
    with traced.traces() as traces:
        given = traces.ir(traced.failed.id, pass_index=traced.failed.passes[-2].index)
    for tab, within in (("", ".card.bad"), ("/passes", ".toolbar")):
        visit(f"compiles/{traced.failed.id}{tab}")
        with page.expect_download() as download:
            click(page.locator(within), "Download")
        assert Path(download.value.path()).read_bytes() == given


@pytest.mark.long
def test_ir_shows_on_a_phone(page, visit, traced):
    page.set_viewport_size({"width": 390, "height": 844})
    plain, debug = traced.plain.id, traced.debug.id
    for path in (*(f"compiles/{plain}/{tab}" for tab in ("passes", "lines", "source")), f"compare?a={plain}&b={debug}"):
        visit(path)
        editor = page.locator(".cm-editor").first
        expect(editor).to_be_in_viewport(ratio=0.2)
        assert editor.bounding_box()["width"] > 370
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        expect(page.locator(".brand img")).to_be_in_viewport()


@pytest.mark.long
def test_a_stripped_bundle_says_why_it_has_no_cubin_and_no_sass(page, traced):
    traced.cli("bundle", traced.plain.id, "--output", "twice.zip")
    with ui(traced, "twice.zip", TRITON_TRACE_DIR=traced.home / "elsewhere") as url:
        page.goto(url)
        stages = page.get_by_role("table", name="Stages")
        expect(stages.get_by_role("row", name="cubin")).to_contain_text("not in this store")
        expect(stages.get_by_role("link", name=re.compile("cubin|sass", re.IGNORECASE))).to_have_count(0)
        expect(page.get_by_text("This store lacks")).to_contain_text("stripped bundle")
        click(page, "Lines")
        expect(page.get_by_text("There is no SASS")).to_contain_text("stripped bundle")
        click(page, "Passes")
        page.get_by_placeholder("Which pass introduced this text?").fill("MUFU")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Not searched: the SASS")).to_contain_text("stripped bundle")
        page.goto("about:blank")
