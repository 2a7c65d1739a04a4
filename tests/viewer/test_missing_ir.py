"""The viewer on a compile whose spans arrived without their IR."""

from playwright.sync_api import expect

from tests.support.collector import Collector
from tests.support.spans import Process


def test_missing_ir_is_named_and_neither_offered_nor_called_verified(page, tmp_path):
    job = Process("lost")
    compiled = job.compile("gemm")
    job.replay(compiled)
    with Collector(tmp_path) as collector:
        collector.send(spans=[job.request()], attachments=[])
        page.goto(f"{collector.url}/compiles/{compiled.id}")
        expect(page.get_by_text("This store lacks the IR of")).to_contain_text("ttgir")
        expect(page.locator(".compile-bar")).to_contain_text("pass IR missing")
        expect(page.locator(".compile-bar")).not_to_contain_text("verified")
        stages = page.get_by_role("table", name="Stages")
        expect(stages).to_contain_text("not in this store")
        expect(stages.locator("td:first-child a")).to_have_count(0)
        page.get_by_role("link", name="Passes", exact=True).click()
        expect(page.get_by_text("is not in this store")).to_be_visible()
        expect(page.get_by_role("link", name="Download")).to_have_count(0)
        page.goto("about:blank")
