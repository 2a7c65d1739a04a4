"""A real Chromium, and a real `triton-trace ui` for it to open."""

import contextlib
import signal

from tests.support.programs import program

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def chromium():
    executable = program("chromium", "chromium-browser", "google-chrome")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=FLAGS)


@contextlib.contextmanager
def ui(job, *arguments, **variables):
    """Yields the address that `triton-trace ui` prints for the job's folder. Ctrl-C must end it quietly."""
    variables = {"DISPLAY": None, "WAYLAND_DISPLAY": None, "BROWSER": None, **variables}
    process = job.start(["-m", "triton_trace_collector", "ui", *arguments], traced=False, **variables)
    try:
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        yield url
    finally:
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 0 and "Traceback" not in errors, errors
