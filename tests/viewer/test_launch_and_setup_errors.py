"""A launch that raised, and a job that has no compile, in the viewer."""

import pytest
from playwright.sync_api import expect

from tests.support.collector import Collector
from tests.support.launching import program

pytestmark = pytest.mark.integration

JOB = """
from triton.runtime.build import compile_module_from_src
triton_trace.enable(job="no-compiler")
try:
    compile_module_from_src("", "helper")
except FileNotFoundError:
    triton_trace.enable(job="raises")
nogpu.install("cuda:90").launcher_cls.__call__ = lambda *launch: 1 / 0
launch(1)
"""


def test_both_are_findings_of_their_jobs(page, job):
    with Collector(job.home / "collector") as collector:
        job.variables["TRITON_TRACE_ENDPOINT"] = collector.url
        job.run(program(JOB), traced=False, check=False, CC="/missing/cc")
        job.flush()
        page.goto(f"{collector.url}/job?name=no-compiler")
        expect(page.locator(".findings")).to_contain_text("Triton's driver could not build its helper")
        page.goto(f"{collector.url}/job?name=raises")
        page.locator(".findings summary", has_text="1 launch of touch raised").get_by_role("link").click()
        expect(page.locator(".compile-bar")).to_contain_text("launch raised")
        expect(page.locator("pre.message")).to_have_text("ZeroDivisionError: division by zero")
        page.goto("about:blank")
