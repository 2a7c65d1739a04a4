"""Launch times on a real GPU, against CUPTI's. These need the GPU to themselves."""

import statistics

import pytest

pytestmark = pytest.mark.gpu


def test_sampled_times_on_a_busy_stream_and_an_idle_one(job):
    found = job.program("timing", traced=False)
    compiles = job.by_scale()
    rows = [(cupti, compiles[int(scale)]) for scale, cupti in found["medians"].items()]
    for cupti, compile in rows:
        first = statistics.median(launch.gpu_time_us for launch in compile.first_launches[:8])
        print(f"CUPTI {cupti:.1f} µs, sampled {compile.gpu_median_us:.1f} µs, first launches {first:.1f} µs")
    for cupti, compile in rows:
        assert compile.gpu_reading == "held"
        assert compile.gpu_median_us == pytest.approx(cupti, rel=0.05, abs=1)


def test_exact_times_tell_compiles_of_one_name_apart_and_see_into_graphs(job):
    found = job.program("exact", TRITON_TRACE_TIMING="exact")
    compiles = job.by_scale()
    for scale, cupti in found["medians"].items():
        times = compiles[int(scale)].launch_times
        print(f"torch.profiler {cupti:.1f} µs, exact {times.p50_us:.1f} µs from {times.samples} readings")
        assert times.reading == "exact"
        assert times.p50_us == pytest.approx(cupti, rel=0.05, abs=1)


def test_the_demos_times_agree_with_torch_profiler(job):
    shown = [compile for compile in job.json("demo") if compile["launches"]]
    measured = job.program("demo_profiled", traced=False)["medians"]
    assert [compile["kernel"] for compile in shown] == [name for name, _ in measured]
    for compile, (name, microseconds) in zip(shown, measured, strict=True):
        print(f"{name}: torch.profiler {microseconds:.1f} µs, demo {compile['gpu_median_us']:.1f} µs")
    assert all(microseconds > 100 for _, microseconds in measured)
    assert [compile["gpu_median_us"] for compile in shown] == pytest.approx([us for _, us in measured], rel=0.1)
