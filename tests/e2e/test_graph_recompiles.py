"""The kernels of a graph that Dynamo compiled again are put down to the guard that failed."""

import pytest

JOB = """
import os, torch, triton_trace

def smooth(batch):
    return batch.sigmoid() * 3

def smooth_marked(batch):
    return batch.tanh() * 3

with_recompiles = torch.compile(smooth)
with_recompiles(torch.randn(8, device="cuda"))
with_recompiles(torch.randn(24, device="cuda"))
with_recompiles(torch.randn(24, device="cuda", dtype=torch.float16))

triton_trace.enable(job="marked")
first, marked = torch.randn(8, device="cuda"), torch.compile(smooth_marked)
torch._dynamo.mark_dynamic(first, 0)
marked(first), marked(torch.randn(24, device="cuda"))

triton_trace.enable(job="strings")
scaled = torch.compile(lambda batch: batch * len(os.environ["API_KEY"]))
for os.environ["API_KEY"] in ("it's hunter2", "other"):
    scaled(torch.randn(8, device="cuda"))
"""


@pytest.mark.remedy("mark_dynamic")
def test_why_and_report_give_dynamos_reason(job):
    script = job.script(JOB)
    job.run(script, TRITON_TRACE_JOB="recompiles", TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS=1)
    with job.traces() as traces:
        graphs = {detail.torch.compile_id: detail for detail in job.details(job="recompiles") if detail.torch}
        assert [reason.kind for reason in graphs["0/0"].reasons] == ["first"]
        shape, dtype = traces.why(graphs["0/1"].id), traces.why(graphs["0/2"].id)
        assert "graph 0/1: a guard of graph 0/0 failed (tensor 'batch' size mismatch at index 0" in shape.summary
        assert "dtype mismatch" in dtype.summary
        assert [reason.remedy for reason in shape.reasons + dtype.reasons] == ["mark_dynamic", None]
        assert "mark_dynamic(batch, 0)" in job.cli("why", graphs["0/1"].id).stdout

        (finding,) = [each for each in traces.report("recompiles").findings if each.kind == "recompile"]
        assert (finding.name, finding.file, finding.line, finding.remedy) == ("smooth", str(script), 3, "mark_dynamic")
        assert finding.details == [shape.reasons[0].summary, dtype.reasons[0].summary]
        assert [each for each in traces.report("marked").findings if each.kind == "recompile"] == []

        (finding,) = [each for each in traces.report("strings").findings if each.kind == "recompile"]
        assert "[b'API_KEY'] == <text>" in finding.details[0] and "hunter2" not in finding.details[0]
