"""Beside tritonparse and an application's own OpenTelemetry provider, whichever starts first."""

import json

import pytest

from tests.support.programs import ROOT, TOOLS

pytestmark = pytest.mark.integration

TRACEPARENT = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7")

PROGRAM = """
import json, sys, triton, triton_trace
from tests.support import kernels
from triton_trace import nogpu

def start_others():
    global exporter, trace
    import tritonparse.structured_logging
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    tritonparse.structured_logging.init("tritonparse-logs", enable_trace_launch=True)
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

nogpu.install("cuda:90")
for start in (triton_trace.enable, start_others)[:: int(sys.argv[1])]:
    start()
with trace.get_tracer("app").start_as_current_span("step") as step:
    for _ in range(3):
        kernels.launch("add")
    assert trace.get_current_span() is step
kernels.launch("add", num_warps=2)
triton_trace.disable()
with trace.get_tracer("app").start_as_current_span("later"):
    kernels.launch("add", num_warps=1)
spans = exporter.get_finished_spans()
print(json.dumps({span.name: [f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}"] for span in spans}))
"""


@pytest.fixture(
    scope="module", params=[pytest.param(1, marks=pytest.mark.long), -1], ids=["we start first", "they start first"]
)
def shared(request, make_job):
    if not (TOOLS / "tritonparse").is_dir():
        pytest.skip("tritonparse is not installed; .ci/setup.d/frontends.sh installs it")
    job = make_job(triton=None, PYTHONPATH=f"{TOOLS / 'tritonparse'}:{ROOT}")
    job.result = job.run(PROGRAM, request.param, traced=False, TRACEPARENT="00-{}-{}-01".format(*TRACEPARENT))
    return job


def test_we_see_every_compile_and_launch(shared):
    assert [(row.status, row.launches) for row in shared.compiles()] == [("ok", 3), ("ok", 1)]
    assert "triton_trace:" not in shared.result.stderr


def test_tritonparse_does_too_and_goes_on_after_disable(shared):
    logs = (shared.home / "tritonparse-logs").iterdir()
    events = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    compiles = [event["payload"] for event in events if event["event_type"] == "compilation"]
    assert [each["metadata"]["num_warps"] for each in compiles] == [4, 2, 1]
    assert all(".entry add(" in each["file_content"]["add.ptx"] for each in compiles)
    assert [event["event_type"] for event in events].count("launch") == 5


def test_the_applications_provider_gets_only_its_own_spans_and_we_link_to_them(shared):
    spans = json.loads(shared.result.stdout)
    assert list(spans) == ["step", "later"]
    inside, outside = (links_of(shared, row.id) for row in shared.compiles())
    assert (inside, outside) == ({tuple(spans["step"]), TRACEPARENT}, {TRACEPARENT})


def links_of(job, compile_id):
    with job.traces() as traces:
        groups = traces.transport.collector.reader.trace(compile_id).resource_spans
    spans = (span for group in groups for scope in group.scope_spans for span in scope.spans)
    root = next(span for span in spans if not span.parent_span_id)
    return {(link.trace_id.hex(), link.span_id.hex()) for link in root.links}
