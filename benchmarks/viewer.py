"""How long the viewer takes to open a 5 MB text, to step to the next pass, and to open a job of 100,000 compiles.

    python benchmarks/viewer.py [--compiles 100000] [--keep FOLDER]

The texts are a real gemm's; the job is synthetic, on 1,024 ranks. Times are wall times on the page's own clock, up to
the frame after the content is there. Filling the folder takes most of the run; `--keep` lets a later run use it again.
The last rows are the collector's CPU time while a page is left open.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.browser import chromium, ui
from tests.support.jobs import Job
from tests.support.spans import MS, Process
from triton_trace_collector.client.traces import open_traces

RANKS = 1024
LARGE = 5_000_000
IDLE_SECONDS = 30
GEMM = """
    from tests.support import kernels
    kernels.compile_ahead("gemm", BLOCK_M=128, BLOCK_N=128, BLOCK_K=64, num_stages=4)
"""
# Resolves with the page's clock once a frame that holds `selector` is drawn, counted from a key if one is given.
UNTIL = """async ([selector, key]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const start = key ? performance.now() : 0;
    if (key) dispatchEvent(new KeyboardEvent("keydown", {key}));
    do await frame(); while (!document.querySelector(selector));
    await new Promise((drawn) => setTimeout(drawn));
    return performance.now() - start;
}"""
STEP_SHOWN = ".stage > .loaded[aria-busy=false] :is(.cm-line, .empty)"


def fill(job: Job, compiles: int) -> None:
    job.run(GEMM)
    job.flush()
    with open_traces(job.dir) as traces:
        for rank in range(RANKS):
            process = Process("large", rank, with_ir=False)
            for index in range(len(range(rank, compiles, RANKS))):
                compiled = process.compile(f"kernel{index % 50}", index // 50, cache="hit" if rank % 8 else "miss")
                process.now_ns += (index * 37 + rank * 11) % 400 * MS
                if rank == 0:
                    process.replay(compiled)
            process.spans = [
                span for span in process.spans if not span.name.startswith("stage")
            ]  # no job page reads them
            traces.take_in(spans=[process.request()])


def measure(job: Job) -> list[tuple[str, list[float], str]]:
    gemm = job.details(kernel="gemm")[-1]
    largest = max(gemm.passes, key=lambda each: each.size)
    assert largest.size >= LARGE, f"the largest text has only {largest.size} bytes"
    with chromium() as browser, ui(job) as url:
        context = browser.new_context(viewport={"width": 1440, "height": 900})
        page = context.new_page()
        page.goto(url)
        base = page.url

        def opened(path: str, *selectors: str) -> list[float]:
            page.goto("about:blank")
            page.goto(base + path, wait_until="commit")
            return [page.evaluate(UNTIL, [selector, None]) for selector in selectors]

        def steps(pause_ms: int) -> list[float]:
            opened(f"compiles/{gemm.id}/passes", STEP_SHOWN)
            times = []
            for _ in page.locator(".step[aria-current=true] ~ .step, section:has([aria-current=true]) ~ * .step").all():
                if pause_ms:
                    page.wait_for_timeout(pause_ms)
                times.append(page.evaluate(UNTIL, [STEP_SHOWN, "ArrowDown"]))
            return times

        def idle() -> list[float]:
            (server,) = (each for each in psutil.Process().children() if "ui" in each.cmdline())
            before = sum(server.cpu_times()[:2])
            page.wait_for_timeout(IDLE_SECONDS * 1000)
            return [(sum(server.cpu_times()[:2]) - before) * 1000 / IDLE_SECONDS]

        texts = [opened(f"ir/{largest.ir}", ".cm-line .tok-comment")[0] for _ in range(3)]
        hurried, reading = steps(0), steps(700)
        jobs = [opened("job?name=large", "table[aria-label=Kernels] td", ".findings") for _ in range(3)]
        idle_job = idle()
        with job.traces() as traces:
            opened(f"compiles/{traces.compiles(job='large', limit=1)[0].id}", ".compile-bar select")
        idle_compile = idle()
    return [
        (f"open a text of {largest.size / 1e6:.1f} MB", texts, "1000"),
        ("next pass, 0.7 s after the last", reading, "150"),
        ("next pass, at once", hurried, "150"),
        ("job: timeline and kernels", [times[0] for times in jobs], "1000"),
        ("job: findings too", [times[1] for times in jobs], ""),
        ("idle job page, CPU a second", idle_job, ""),
        ("idle compile page, CPU a second", idle_compile, ""),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--compiles", type=int, default=100_000)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(
            Job(arguments.keep or stack.enter_context(tempfile.TemporaryDirectory()), replay=True)
        )
        if not job.dir.exists():
            fill(job, arguments.compiles)
        rows = measure(job)
    print(f"{'ms':34}{'runs':>6}{'first':>8}{'median':>8}{'worst':>8}{'target':>8}{'within':>8}")
    for name, times, target in rows:
        within = sum(time <= int(target) for time in times) if target else ""
        figures = "".join(f"{time:8.0f}" for time in (times[0], statistics.median(times), max(times)))
        print(f"{name:34}{len(times):6}{figures}{target:>8}{within:>8}")


if __name__ == "__main__":
    main()
