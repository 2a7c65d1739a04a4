"""A real job, run twice, as real Jaeger and a real browser show it."""

import json
import re

import httpx
import pytest

from tests.support import services
from tests.support.browser import chromium
from tests.support.collector import Collector
from tests.support.programs import program

JOB = """
    from tests.support import kernels
    from triton_trace import nogpu

    nogpu.install("cuda:90")
    for _ in range(3):
        kernels.launch("gemm")
"""


@pytest.fixture(scope="module")
def collector(make_job, tmp_path_factory):
    program("jaeger-query")
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        job = make_job(replay=True, TRITON_TRACE_ENDPOINT=collector.url)
        for name in ("first", "second"):
            job.run(JOB, TRITON_TRACE_JOB=name)
            job.flush()
        yield collector


@pytest.fixture(scope="module")
def jaeger(collector, tmp_path_factory):
    with services.jaeger_reading(collector.grpc_address, tmp_path_factory.mktemp("jaeger"), collector.url) as url:
        yield url


def tags(holder):
    return {tag["key"]: tag["value"] for tag in holder["tags"]}


def test_jaeger_finds_each_run_by_kernel_name_with_its_stages_passes_and_launches(collector, jaeger):
    search = {"service": "triton", "operation": "compile gemm"}
    found = httpx.get(f"{jaeger}/api/traces", params=search).json()["data"]
    by_job = {tags(trace["processes"]["p1"])["triton.job"]: trace for trace in found}
    assert len(found) == 2 and by_job.keys() == {"first", "second"}
    by_tag = {"service": "triton", "tags": json.dumps({"triton.kernel.name": "gemm", "triton.cache": "hit"})}
    assert httpx.get(f"{jaeger}/api/traces", params=by_tag).json()["data"] == [by_job["second"]]

    with collector.traces() as traces:
        details = {row.job: traces.show(row.id) for row in traces.compiles()}
    for job, trace in by_job.items():
        detail, spans = details[job], {span["spanID"]: span for span in trace["spans"]}
        assert trace["traceID"] == detail.trace_id and detail.passes_state == "verified"
        children = {}
        for span in sorted(spans.values(), key=lambda span: tags(span).get("triton.pass.index", -1)):
            # Jaeger 1.x warns of any child outside its parent, as a load or launch is, when it knows no host's IP.
            assert not span["warnings"] or span["operationName"] in ("load", "launch gemm")
            for parent in (spans[ref["spanID"]] for ref in span["references"] if ref["refType"] == "CHILD_OF"):
                children.setdefault(parent["operationName"], []).append(span["operationName"])
        stages = [f"stage {stage.name}" for stage in detail.stages] if job == "first" else ["replay"]
        assert sorted(children["compile gemm"]) == sorted([*stages, "load", *["launch gemm"] * 3])
        passes = [name for stage in stages for name in children.get(stage, ()) if name.startswith("pass ")]
        assert passes == [f"pass {step.name}" for step in detail.passes] and len(passes) > 50


def test_our_replies_are_jaegers_for_a_real_job(collector, jaeger):
    ours, theirs = (httpx.get(f"{url}/api/traces?service=triton").json() for url in (collector.url, jaeger))
    assert services.comparable(ours) == services.comparable(theirs)
    assert len(ours["data"]) >= 5  # two compiles, their launch counts, and one replay


@pytest.mark.parametrize("job", [pytest.param("first", marks=pytest.mark.long), "second"])
def test_the_link_of_a_pass_opens_its_ir_in_a_browser(collector, jaeger, job):
    with collector.traces() as traces:
        detail = traces.show(traces.compiles(job=job)[0].id)
        step = next(step for step in detail.passes if step.name == "tritongpu-coalesce")
        text = traces.ir(detail.id, pass_index=step.index).decode()
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.context.set_default_timeout(120_000)
        search = httpx.QueryParams(service="triton", operation="compile gemm", tags=json.dumps({"triton.job": job}))
        page.goto(f"{jaeger}/search?{search}")
        page.locator(".ResultItemTitle--title").click()
        page.get_by_role("switch", name=f"triton pass {step.name}", exact=True).click()
        page.locator(".AccordianKeyValues--header", has_text="Tags").click()
        with page.expect_popup() as opened:
            page.get_by_title("View IR").click()
        viewer = opened.value
        viewer.wait_for_url(f"{collector.url}/ir/{step.ir}")
        layout = re.search(r"#blocked = .*", text)[0]
        viewer.get_by_text(layout).first.wait_for()
        assert collector.http.get(f"/ir/{step.ir}").text == text
