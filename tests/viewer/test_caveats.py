"""What a page must say, since a reader would otherwise believe something false."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import spans
from tests.support.browser import ui
from tests.support.collector import Collector
from tests.support.spans import Process, pairs
from triton_trace_proto.names import common, compiles, launches, rebuilding

pytestmark = [pytest.mark.integration, pytest.mark.long]

READS_A_SETTING = """
    import settings
    import triton
    import triton.language as tl
    from tests.support.kernels import Tensor
    from triton_trace import nogpu

    @triton.jit
    def scale(data):
        tl.store(data, tl.load(data) * settings.SCALE)

    nogpu.install("cuda:90")
    scale[(1,)](Tensor())
"""


def use_real_ir(monkeypatch, size, file="sources.py"):
    """Gives synthetic compiles the real TTIR of `add` for every stage."""
    from tests.support.kernels import sources
    from tests.support.overflow.examine import to_ttir

    ttir = to_ttir(sources.add, {"n": size, "BLOCK": 1024}).text.replace("sources.py", file).encode()
    # A text must differ from the one without paths, against which it is stored.
    monkeypatch.setattr(spans, "ir_text", lambda kernel, variant, step, folder: ttir + b"\n" * len(folder))


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        yield collector


def test_a_hit_on_stale_code_opens_on_that(page, job):
    script = job.script(READS_A_SETTING, "model.py")
    for value in (2, 30):
        job.script(f"import triton.language as tl\nSCALE = tl.constexpr({value})\n", "settings.py")
        job.run(script, TRITON_TRACE_JOB="stale")
    with ui(job) as address:
        page.goto(f"{address}&next=/job?name=stale")
        page.locator(".findings summary", has_text="stale cache").get_by_role("link").click()
        expect(page.locator(".card h2").first).to_have_text("The cache gave it wrong code")
        expect(page.locator(".card.bad")).to_contain_text("built with 2 for settings.SCALE, which is now 30")
        page.goto("about:blank")


def test_bandwidth_is_drawn_as_an_estimate(page, collector, monkeypatch):
    size = 1 << 26
    use_real_ir(monkeypatch, size)
    job = Process("timed", **{common.GPU_PEAK_BYTES_PER_SECOND: 4 * 10**12, common.GPU_L2_BYTES: 50 << 20})
    compiled = job.compile("add")
    tensors = [{"name": name, "dtype": "float32", "shape": [size], "strides": [1]} for name in ("x", "y", "out")]
    launch = {
        common.COMPILE_ID: compiled.id,
        launches.INDEX: 0,
        launches.GRID: [size // 1024, 1, 1],
        launches.ARGUMENTS: json.dumps([*tensors, {"name": "n", "value": size}]),
        launches.GPU_TIME_NS: 400_000,
        launches.READING: "held",
    }
    job.span("launch add", common.KIND_LAUNCH, compiled.id, ("launch",), launch)
    collector.send(spans=[job.request()], attachments=[job.attachments()])
    page.goto(f"{collector.url}/compiles/{compiled.id}")
    expect(page.locator("p", has_text="Bandwidth")).to_have_text(
        "Bandwidth about 2,013 GB/s: 50% of the peak of 4,000 GB/s. "
        "An estimate: 512 MiB read and 256 MiB written in 400 µs."
    )


def test_a_long_file_name_leaves_room_for_the_evidence(page, collector, monkeypatch):
    use_real_ir(monkeypatch, 1024, f"{'c' * 120}.py")
    job = Process("generated", **{common.GPU: "NVIDIA H200"})
    compiled = job.compile("generated")
    job.summary(compiled, 50)
    collector.send(spans=[job.request()], attachments=[job.attachments()])
    page.goto(f"{collector.url}/compiles/{compiled.id}")
    table = page.get_by_role("table", name="Loads and stores")
    expect(table.get_by_role("link").first).to_contain_text("…ccccccc.py:")
    assert table.evaluate("table => table.offsetWidth <= table.parentElement.clientWidth")
    expect(page.get_by_text("No launch has a GPU time. Inside a CUDA graph")).to_be_visible()


def test_a_compile_that_no_job_ran_here_says_where_it_is_from(page, collector):
    job, sent = Process("again"), Process("sent", **{common.IMPORTED_WITH: "a" * 32})
    original = job.compile("gemm")
    again, imported = job.compile("gemm", attributes={rebuilding.RECOMPILE_OF: original.id}), sent.compile()
    collector.send(spans=[job.request(), sent.request()], attachments=[job.attachments(), sent.attachments()])
    page.goto(f"{collector.url}/compiles/{imported.id}")
    expect(page.get_by_text("from a bundle, as its sender recorded it")).to_be_visible()
    page.goto(f"{collector.url}/compiles/{again.id}")
    page.get_by_role("link", name="with no GPU").click()
    expect(page).to_have_url(f"{collector.url}/compiles/{original.id}")


def test_a_choice_without_a_gpu_is_not_called_the_quickest(page, collector):
    job = Process("untimed")
    job.autotune("b" * 32, [job.compile("tuned", variant) for variant in (0, 1)])
    next(span for span in job.spans if span.name == "autotune tuned").attributes.extend(pairs({launches.NO_GPU: True}))
    collector.send(spans=[job.request()], attachments=[job.attachments()])
    page.goto(f"{collector.url}/job?name=untimed&tab=autotuning")
    expect(page.locator(".autotune")).to_contain_text("chosen without a GPU")
    page.locator("canvas").press("ArrowRight")
    expect(page.locator(".tip .variant")).to_have_text("BLOCK=64")


def test_cache_hits_do_not_hide_a_compile_in_their_lane(page, collector):
    ranks = [Process("mostly-warm", rank, with_ir=False) for rank in range(64)]
    for rank, process in enumerate(ranks):
        process.compile(cache="hit" if rank else "miss")
    collector.send(spans=[each.request() for each in ranks])
    page.goto(f"{collector.url}/job?name=mostly-warm")
    expect(page.locator(".legend span")).to_have_count(2)
    first_lane, second_lane, compiled = page.locator("canvas").evaluate("""canvas => {
        const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const colour = (x, y) => data.slice(4 * (y * width + x)).slice(0, 4).join();
        return [colour(5, 28), colour(5, 40), colour(width >> 1, 28)];
    }""")
    assert first_lane == compiled != second_lane


def test_a_variant_that_failed_in_both_jobs_did_not_get_worse(page, collector):
    jobs = [Process(name) for name in ("broken", "still-broken")]
    for job, stage in zip(jobs, (None, "llir"), strict=True):
        job.compile("hopeless", status="failed", stage="llir")
        job.compile("regressed", status="failed" if stage else "ok", stage=stage)
    collector.send(spans=[each.request() for each in jobs], attachments=[each.attachments() for each in jobs])
    page.goto(f"{collector.url}/compare/jobs?before=broken&after=still-broken")
    expect(page.locator(".findings > p")).to_contain_text("both jobs have, 1 got worse. 1 failed in both.")


def test_why_says_where_the_earlier_compile_ran_and_why_the_process_needed_the_variant(page, collector):
    ranks = [Process("twice", rank, start_ns=spans.START_NS + rank * 1000 * spans.MS) for rank in (0, 1)]
    ranks[0].compile("doubled", 1)
    *_, again = (ranks[1].compile("doubled", variant) for variant in (0, 1))
    collector.send(spans=[each.request() for each in ranks], attachments=[each.attachments() for each in ranks])
    page.goto(f"{collector.url}/compiles/{again.id}")
    why = page.locator(".card", has_text="Why it was compiled")
    expect(why.locator(".row")).to_contain_text("on rank 0")
    expect(why).to_contain_text("Its process needed this variant because BLOCK changed from 64 to 65.")


def test_an_error_is_not_repeated_as_its_diagnostics(page, collector):
    job = Process("terse")
    diagnostics = {compiles.ERROR_DIAGNOSTICS: "RuntimeError: it went wrong\n"}
    failed = job.compile("terse", status="failed", stage="llir", attributes=diagnostics)
    collector.send(spans=[job.request()], attachments=[job.attachments()])
    page.goto(f"{collector.url}/compiles/{failed.id}")
    expect(page.locator(".card.bad pre")).to_have_text(["RuntimeError: it went wrong"])


def test_what_sets_two_variants_apart_is_not_cut(page, collector):
    job = Process("wordy")
    for end in "ab":
        argument = {"name": "MODE", "type": "constexpr", "value": "a long " * 9 + end, "declared_constexpr": True}
        job.compile("wordy", ord(end), attributes={compiles.ARGUMENTS: json.dumps([argument])})
    collector.send(spans=[job.request()], attachments=[job.attachments()])
    page.goto(f"{collector.url}/job?name=wordy&tab=compiles")
    variant = page.locator("td .variant").first
    expect(variant).to_contain_text("MODE=")
    assert variant.evaluate("each => each.scrollWidth <= each.clientWidth")
