"""A new user's walks through the viewer, on a job that the real compiler ran."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import ui
from tests.support.jobs import wait_until

pytestmark = pytest.mark.integration

MARKUP = "<img src=x onerror=alert(1)>"
JOB = f"run/1 {MARKUP}&#?%"
SCRIPT = f"""
    import contextlib
    import triton
    import triton.language as tl
    from tests.support import kernels
    from triton_trace import nogpu

    @triton.jit
    def helper(values):
        return values + missing  # </script><script>alert(2)</script>

    @triton.jit
    def broken(data):
        tl.store(data, helper(tl.load(data)))

    @triton.jit
    def marked(data, NOTE: tl.constexpr):
        tl.device_print("{MARKUP}", tl.load(data))

    nogpu.install("cuda:90")
    kernels.launch("gemm", num_stages=1)
    kernels.launch("gemm")
    kernels.compile_ahead("add", "hip:gfx942")
    marked[(1,)](kernels.Tensor(), "{MARKUP}")
    with contextlib.suppress(triton.CompilationError):
        broken[(1,)](kernels.Tensor())
"""
INTERPRETED = """
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def past_the_end(data):
        tl.load(data + tl.arange(0, 8))

    past_the_end[(1,)](torch.zeros(8)[:5])
"""


@pytest.fixture(scope="module")
def traced(make_job):
    job = make_job(replay=True, TRITON_TRACE_JOB=JOB, RANK=0)
    job.run(job.script(SCRIPT, f"{MARKUP}.py"))
    job.run(INTERPRETED, TRITON_INTERPRET=1)
    job.flush()
    return job


@pytest.fixture(scope="module")
def gemm(traced):
    return traced.details(kernel="gemm")[-1]


@pytest.fixture
def page(page, address):
    """At the job's page."""
    page.goto(address)
    page.base = page.url
    click(page.get_by_role("table", name="Jobs"), JOB)
    return page


def click(within, name):
    within.get_by_role("link", name=name, exact=True).first.click()


def open_kernel(page, kernel, tab):
    click(page.get_by_role("table", name="Kernels"), kernel)
    click(page.get_by_role("navigation", name="Views of this compile"), tab)


def current_step(page):
    return page.locator(".step[aria-current=true] .name")


def shown_lines(page, editor):
    """The number, class, text and height on the page of each line that an editor of a diff has drawn."""
    return (
        page.locator(".diff .cm-editor")
        .nth(editor)
        .evaluate("""editor => {
        const top = (element) => Math.round(element.getBoundingClientRect().top);
        const numbers = new Map([...editor.querySelectorAll(".cm-gutterElement")].map(e => [top(e), e.textContent]));
        return [...editor.querySelectorAll(".cm-line")].map(line =>
            [parseInt(numbers.get(top(line))) || 0, line.className, line.textContent.trimEnd(), top(line)]);
    }""")
    )


def test_from_the_job_to_the_pass_that_introduced_async_copies(page):
    open_kernel(page, "gemm", "Passes")
    expect(page.get_by_text("passes verified")).to_be_visible()
    page.get_by_placeholder("Which pass introduced this text?").fill("async_copy")
    page.keyboard.press("Enter")
    for _ in ("as typed", "from the address alone"):
        expect(page.get_by_text("Introduced by")).to_contain_text("tritongpu-pipeline")
        expect(current_step(page)).to_have_text("tritongpu-pipeline")
        expect(page.locator(".cm-line.added", has_text="ttg.async_copy_global_to_local").first).to_be_in_viewport()
        expect(page.locator(".cm-line.removed", has_text="async_copy")).to_have_count(0)
        page.reload()


def test_from_a_failed_compile_to_its_source_line(page):
    line = next(number for number, text in enumerate(SCRIPT.lstrip("\n").split("\n"), 1) if "missing" in text)
    click(page.locator(".findings details", has_text="broken"), "Open")
    expect(page.locator(".card.bad .message")).to_contain_text("missing")
    click(page, f"{MARKUP}.py:{line} in helper")
    expect(page.locator(".cm-line.chosen")).to_have_text(
        "return values + missing  # </script><script>alert(2)</script>"
    )
    expect(page.locator(".cm-lineNumbers .cm-gutterElement").last).to_have_text(str(line))
    expect(page.locator(".cm-line.chosen .tok-keyword")).to_have_text("return")


def test_from_a_ttgir_operation_to_its_sass_and_back(page, traced, gemm):
    open_kernel(page, "gemm", "Lines")
    pane = {name: page.get_by_role("region", name=name, exact=True) for name in ("Python", "TTGIR", "PTX", "SASS")}
    pane["Python"].locator(".cm-line", has_text="tl.dot").click(position={"x": 60, "y": 8})
    expect(pane["TTGIR"].locator(".lit").first).to_be_in_viewport()
    dot = pane["TTGIR"].locator(".cm-line", has_text="ttng.warp_group_dot %")
    dot.click(position={"x": 60, "y": 8})
    with traced.traces() as traces:
        operation = next(each for each in traces.lines(gemm.id) if "ttng.warp_group_dot %" in each.text)
    expect(page.locator(".trail")).to_contain_text(f"{operation.ptx} PTX and {operation.machine} SASS instructions")
    expect(pane["SASS"].locator("header")).to_contain_text(f"{operation.machine} lines")
    expect(pane["Python"].locator(".lit")).to_contain_text("tl.dot")
    expect(pane["PTX"].locator(".lit .tok-keyword").first).to_be_visible()
    expect(page.get_by_role("region", name="LLVM IR").locator(".lit .tok-keyword").first).to_be_visible()

    multiply = pane["SASS"].locator(".lit", has=page.locator(".tok-keyword", has_text="HGMMA"))
    for _ in range(operation.machine):
        if multiply.count():
            break
        page.get_by_role("button", name="Next in SASS").click()
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    multiply.first.click(position={"x": 60, "y": 8})
    expect(page).to_have_url(re.compile("pane=sass"))
    page.reload()
    expect(pane["TTGIR"].locator(".lit")).to_contain_text("ttng.warp_group_dot")
    expect(pane["SASS"].locator(".chosen")).to_contain_text("HGMMA")


def test_lines_reach_amdgcn(page):
    open_kernel(page, "add", "Lines")
    page.get_by_role("region", name="Python").locator(".cm-line", has_text="tl.store").click(position={"x": 60, "y": 8})
    expect(page.get_by_role("region", name="AMDGCN").locator(".lit .tok-keyword").first).to_have_text(
        re.compile("^[a-z]+_")
    )


def test_the_keyboard_steps_through_the_passes_that_changed_something(page, gemm):
    page.goto(f"{page.base}compiles/{gemm.id}")
    expect(page.get_by_role("heading", name="Why it was compiled")).to_be_visible()
    expect(page.get_by_text("num_stages changed from 1 to 3")).to_be_visible()
    page.keyboard.press("2")
    expect(current_step(page)).to_have_text(next(each.name for each in gemm.passes if each.changed))
    assert page.locator(".step.unchanged").count() < sum(not each.changed for each in gemm.passes) / 2
    page.keyboard.press("u")
    expect(page.locator(".step:not(.output)")).to_have_count(len(gemm.passes))
    page.locator(".step", has_text="tritongpu-coalesce").first.click()
    at = next(each.index for each in gemm.passes if each.name == "tritongpu-coalesce")
    for key, index in (("ArrowDown", at + 1), ("j", at + 2), ("ArrowLeft", at + 1), ("ArrowUp", at)):
        page.keyboard.press(key)
        expect(page).to_have_url(re.compile(f"pass={index}$"))
        expect(current_step(page)).to_have_text(gemm.passes[index].name)
    expect(page.locator(".added .changed-words", has_text="#blocked").first).to_be_visible()


def test_a_diff_shows_true_lines_level_with_each_other_and_hides_locations(page, traced, gemm):
    at = next(each.index for each in gemm.passes if each.name == "tritongpu-pipeline")
    with traced.traces() as traces:
        texts = [traces.ir(gemm.id, pass_index=index).decode().split("\n") for index in (at - 1, at)]
    page.goto(f"{page.base}compiles/{gemm.id}/passes?pass={at}")
    expect(page.locator(".cm-line.added").first).to_be_visible()
    assert "loc(" not in page.locator(".diff").inner_text()
    opener = page.get_by_role("button", name=re.compile(r"Show \d+ unchanged"))
    folded = [line[0] for line in shown_lines(page, 0)]
    opener.first.click()
    wait_until(lambda: {line[0] for line in shown_lines(page, 0)} - set(folded), "the unchanged lines")

    page.get_by_label("Exact").check()
    expect(page.locator(".diff")).to_contain_text("loc(")
    page.locator(".diff .cm-editor").last.hover()
    page.mouse.wheel(0, 2500)
    expect(page.locator(".diff .cm-line", has_text="#blocked = ").first).not_to_be_in_viewport()
    sides = []

    def are_level():
        sides[:] = [[line for line in shown_lines(page, editor) if 200 < line[3] < 800] for editor in (0, 1)]
        return [line[3] for line in sides[0]] == [line[3] for line in sides[1]] and any(line[0] for line in sides[1])

    wait_until(are_level, "the two sides to be level")
    for lines, text in zip(sides, texts, strict=True):
        assert all(shown == text[number - 1] for number, _, shown, _ in lines if number)


def test_two_compiles_open_where_they_part(page, traced):
    before, after = traced.compiles(kernel="gemm")
    with traced.traces() as traces:
        parting = traces.parting(before.id, after.id)
    assert parting.at == "pass"
    open_kernel(page, "gemm", "Compare…")
    page.get_by_role("link", name=before.id[:12]).click()
    expect(current_step(page)).to_have_text(parting.pass_name)
    expect(page.locator(".steps .facts")).to_contain_text("num_stages1 → 3")
    expect(page.locator(".cm-line.added").first).to_be_in_viewport()
    page.keyboard.press("ArrowUp")
    expect(page.get_by_text("Their IR is the same here")).to_be_visible()
    page.locator(".step", has_text="ptx output").click()
    expect(page.locator(".cm-line.added").first).to_be_in_viewport()


def test_an_ir_link_opens_here_for_a_browser_and_is_plain_text_for_curl(page, address, traced, gemm):
    step = next(each for each in gemm.passes if each.name == "tritongpu-coalesce")
    policy = page.goto(f"{page.base}ir/{step.ir}").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    expect(page.get_by_role("heading", name="gemm after tritongpu-coalesce")).to_be_visible()
    expect(page.locator(".tok-keyword", has_text="tt.func")).to_be_visible()
    click(page, "See what this pass changed")
    expect(current_step(page)).to_have_text("tritongpu-coalesce")

    bearer = {"authorization": f"Bearer {httpx.URL(address).params['token']}"}
    answer = httpx.get(f"{page.base}ir/{step.ir}", headers=bearer, trust_env=False)
    with traced.traces() as traces:
        assert answer.content == traces.attachment(step.ir)
    assert answer.headers["content-type"].startswith("text/plain")


def test_markup_in_source_and_ir_stays_text(page):
    def stays_text(locator):
        expect(locator.filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("img[src=x], #app script").count() == 0

    stays_text(page.get_by_role("heading"))
    click(page, "Search IR")
    page.get_by_placeholder("Text in the IR").fill(f'tt.print " {MARKUP}')
    page.keyboard.press("Enter")
    stays_text(page.locator(".match .code-line"))
    page.locator(".match .code-line").first.click()
    stays_text(page.locator(".cm-line.chosen"))
    for tab, where in (("Overview", ".facts.code dd"), ("Lines", ".cm-line"), ("Source", ".cm-line")):
        click(page, tab)
        stays_text(page.locator(where))


def test_an_interpreted_launch_counts_as_no_compile_and_shows_its_stray_lanes(page):
    expect(page.get_by_role("row").filter(has_text="past_the_end")).to_contain_text("0 + 1 interpreted")
    expect(page.locator(".legend")).to_contain_text("interpreted launch")
    click(page.get_by_role("table", name="Kernels"), "past_the_end")
    expect(page.get_by_role("table", name="Loads and stores").locator(".bad-text")).to_have_text("3")
    page.get_by_role("table", name="Loads and stores").get_by_role("link").click()
    expect(page.locator(".cm-line.chosen")).to_contain_text("tl.load")


def test_a_bundle_opens_at_its_compile(page, traced, gemm):
    traced.cli("bundle", gemm.id, "--output", "gemm.bundle")
    with ui(traced, "gemm.bundle", TRITON_TRACE_DIR=traced.home / "elsewhere") as url:
        page.goto(url)
        click(page, "Passes")
        expect(page.locator(".cm-line.added, .cm-line.removed").first).to_be_visible()
        assert gemm.id in page.url
        page.goto("about:blank")
