"""GPU faults and hangs in the viewer."""

import pytest
from playwright.sync_api import expect

from tests.support import gpu_events
from tests.support.collector import Collector
from tests.support.spans import Process

pytestmark = pytest.mark.integration


def test_a_fault_appears_on_an_open_job_page_and_leads_to_its_suspect(page, tmp_path):
    job = Process()
    suspect = job.compile("lookup")
    with Collector(tmp_path) as collector:
        collector.send(spans=[job.request()], attachments=[job.attachments()])
        page.goto(f"{collector.url}/job?name=train")
        kernels = page.get_by_role("table", name="Kernels")
        expect(kernels).to_contain_text("lookup")
        gpu_events.fault(job, suspect)
        collector.send(spans=[job.request()])
        expect(kernels).to_contain_text("fault suspect")
        page.locator(".findings summary", has_text="GPU fault: an illegal memory access").get_by_role("link").click()
        expect(page.locator(".compile-bar")).to_contain_text("fault suspect")
        expect(page.get_by_text("The driver returned CUDA_ERROR_ILLEGAL_ADDRESS (700).")).to_be_visible()
        page.goto("about:blank")
