"""`explain`'s occupancy and bandwidth on a real GPU, against the driver and torch.profiler."""

import pytest

pytestmark = pytest.mark.gpu


def test_occupancy_is_the_drivers_and_bandwidth_is_the_profilers(job):
    found = job.program("streams", traced=False)
    with job.traces() as traces:
        explained = [(row, traces.explain(row.id).figures) for row in traces.compiles()]
    for row, figures in explained:
        print(row.kernel, found["programs"][row.hash], figures.resources, figures.occupancy, figures.bandwidth)
    print(f"torch.profiler {found['gb_per_second']:.0f} GB/s, peak {found['peak']:.0f} GB/s")
    assert {row.hash: figures.occupancy.programs for row, figures in explained} == found["programs"]
    [(kernel, reached)] = [(row.kernel, figures.bandwidth) for row, figures in explained if figures.bandwidth]
    assert kernel == "whole"
    assert reached.gb_per_second == pytest.approx(found["gb_per_second"], rel=0.1)
    assert reached.peak_gb_per_second == pytest.approx(found["peak"], rel=0.01)
