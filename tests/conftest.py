import contextlib
import gc
import os
import resource
import threading
import time

import pytest

from tests.support.jobs import Job
from triton_trace.base import guard

_SLOWEST_FIRST = {"tracer": 0, "e2e": 1, "viewer": 2, "collector": 3}


def pytest_configure(config):
    config.pluginmanager.set_blocked("triton_trace.pytest_plugin")  # some tests enable tracing in this process
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # some tests abort the compiler
    for name in [name for name in os.environ if name.startswith(("TRITON_TRACE_", "OTEL_"))]:
        del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of the many child processes compiles every module


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Marks the end-to-end tests, and starts with the slowest folders, so that no long file is left for the end."""
    for item in items:
        if item.path.parent.name == "e2e":
            item.add_marker(pytest.mark.integration)
    items.sort(key=lambda item: min(_SLOWEST_FIRST.get(part, len(_SLOWEST_FIRST)) for part in item.path.parts[-3:]))


def pytest_collection_finish():
    gc.freeze()  # or every full garbage collection walks all that the test modules imported, torch included


def pytest_unconfigure():
    gc.unfreeze()  # or Triton's bindings report their objects as leaked


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail every test that skips, except the GPU tests")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu") and not hasattr(report, "wasxfail"):
        _refuse_skip(report, item.config)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if "gpu" not in collector.path.parts:
        _refuse_skip(report, collector.config)
    return report


def _refuse_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"no skips are allowed: {report.longrepr[-1]}"


@pytest.fixture(autouse=True)
def swallowed(monkeypatch):
    """The errors that the guard kept from this test's own process. Any that are left fail the test."""
    errors = []
    monkeypatch.setattr(guard, "report_internal_error", lambda place, error: errors.append((place, error)))
    yield errors
    if errors:
        raise AssertionError(f"the guard swallowed an error in {errors[0][0]}") from errors[0][1]


@pytest.fixture(autouse=True)
def _nothing_leaks(tmp_path_factory):
    """Fails a test that leaves a thread running, or a file in its scratch folders open."""
    scratch = str(tmp_path_factory.getbasetemp())

    def held():
        links = []
        for fd in os.listdir("/proc/self/fd"):
            with contextlib.suppress(FileNotFoundError):  # another thread has closed it
                links.append(os.readlink(f"/proc/self/fd/{fd}"))
        threads = [each for each in threading.enumerate() if not isinstance(each, threading._DummyThread)]
        return {*threads, *(link for link in links if link.startswith(scratch) and is_own(link))}

    def is_own(path):  # a fixture of the module may open more of its files during any test
        return os.path.relpath(path, scratch).startswith("test_")

    before = held()
    yield
    deadline = time.monotonic() + 5
    while leaked := held() - before:
        assert time.monotonic() < deadline, f"the test leaked {leaked}"
        time.sleep(0.05)


def _asks_for_replay(request):
    return request.node.get_closest_marker("replay") is not None


@pytest.fixture
def job(request, tmp_path):
    with Job(tmp_path, replay=_asks_for_replay(request)) as job:
        yield job


@pytest.fixture(scope="module")
def make_job(request, tmp_path_factory):
    """Makes jobs that last for a test module: `make_job(replay=True, RANK=3)`."""
    jobs = []

    def make(**arguments):
        arguments.setdefault("replay", _asks_for_replay(request))
        jobs.append(Job(tmp_path_factory.mktemp("job"), **arguments))
        return jobs[-1]

    yield make
    for job in jobs:
        job.close()
