"""A finding from a real job, on the job's page and on its compile's."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import ui

pytestmark = pytest.mark.integration

SCRIPT = """
    import triton.language as tl
    from tests.support.kernels import Tensor
    from tests.support.overflow.wrapping import rows
    from triton_trace import nogpu

    nogpu.install("cuda:90")
    rows[(20_000,)](Tensor(20_000, 128_256), 128_256, INDEX=tl.int32)
"""
CAST = "start = tl.cast(row, tl.int64) * stride"


def test_an_index_overflow_shows_its_program_and_its_cast(page, job):
    job.run(SCRIPT, TRITON_TRACE_JOB="large")
    with ui(job) as address:
        page.goto(address)
        page.get_by_role("table", name="Jobs").get_by_role("link", name="large").click()
        findings = page.locator(".findings")
        findings.get_by_text("from program 16744").click()
        expect(findings.get_by_text(CAST)).to_be_visible()
        findings.get_by_role("link", name="Open").click()
        expect(page.get_by_role("heading", name="rows", exact=True)).to_be_visible()
        expect(findings.get_by_text(CAST)).to_be_visible()
        page.goto("about:blank")
