"""The count that is generated into Inductor's launchers, past the first launches, on the no-GPU driver."""

import json

import pytest

JOB = """
import json, traceback, torch, triton_trace
from unittest import mock
from triton_trace.hooks.launches import summaries

largest, summary = [], summaries.SummaryWindow._summary

def keep_largest(*arguments):
    attributes = summary(*arguments)
    largest[:] = json.loads(attributes.get("triton.launch.largest", "[]"))
    return attributes

def failing_launch():
    with mock.patch.object(torch._C._StaticCudaLauncher, "_launch_kernel", side_effect=RuntimeError):
        try:
            function(torch.ones(64))
        except RuntimeError as error:
            return [frame[:2] for frame in traceback.extract_tb(error.__traceback__) if frame.name != "<module>"]

summaries.SummaryWindow._summary = keep_largest
function = torch.compile(lambda x: x.sin(), dynamic=True)
for size in [64] * 100 + [80, 100_000] + [64] * 100:
    function(torch.ones(size))
traced = [failing_launch() for _ in range(3)]
triton_trace.disable()
print(json.dumps({"traced": traced, "untraced": failing_launch(), "largest": largest}))
"""


@pytest.mark.long
def test_changing_sizes_are_counted_and_a_launch_that_raises_is_not(job):
    seen = json.loads(job.run(JOB, TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS=1).stdout)
    assert [compile.launches for compile in job.compiles() if compile.launches] == [202]
    assert [launch["integers"] for launch in seen["largest"]] == [{"xnumel": 100_000}]
    assert seen["traced"] == [seen["untraced"]] * 3
    assert "<string>" in [file for file, _ in seen["untraced"]]
