"""Launch counts on a real GPU, against torch.profiler's. These may run side by side."""

import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_gpt2_step_cold_and_warm(job, mode):
    found = {name: job.program("train", mode, TRITON_TRACE_JOB=name) for name in ("cold", "warm")}
    untraced = job.program("train", mode, traced=False)

    for name, run in found.items():
        assert len(run["counts"]) > 10
        assert job.launches_by_kernel(job=name) == run["counts"] == untraced["counts"]
        # The backward pass adds with atomics, so only the first loss repeats to the bit.
        assert run["losses"][0] == untraced["losses"][0]
        assert run["losses"] == pytest.approx(untraced["losses"], rel=1e-3)
        launched = [detail for detail in job.details(job=name) if detail.launches]
        assert all(any(stage.name == "ttgir" and stage.ir for stage in detail.stages) for detail in launched)
        assert {detail.torch.direction for detail in launched} == {"forward", "backward"}
        assert all(detail.first_launches for detail in launched)
        assert [(each.kernel, each.first_launches[:3]) for each in launched if not each.gpu_median_us] == [], name
        assert any(line.file.endswith("gpt2.py") for detail in launched for line in detail.torch.model_lines)
    assert {compile.cache for compile in job.compiles(job="warm")} == {"hit"}
    with job.traces() as traces:
        tunings = traces.autotunes(job="cold")
    assert tunings
    for tuning in tunings:
        timed = {config.index: config.time_ms for config in tuning.configs if config.time_ms is not None}
        assert tuning.winner == min(timed, key=timed.get)


def test_liger_ops(job):
    traced = job.program("liger", needs=["liger_kernel"])
    counts = job.launches_by_kernel()
    assert len(counts) >= 6
    assert counts == {kernel: traced["counts"][kernel] for kernel in counts}
    assert traced["losses"] == job.program("liger", traced=False)["losses"]


def test_captures_survive_and_replays_count(job):
    found = job.program("graphs")
    compiles = job.by_scale()
    assert found["ran"] == [3 + 7 * 20, 7, 30] == [compiles[scale].launches for scale in (1, 2, 3)]
    assert [launch.gpu_time_us for launch in compiles[2].first_launches] == [None]
    assert compiles[3].gpu_median_us
    assert found["winner"] == {"SCALE": 4}
    assert [compiles[scale].launches for scale in (400, 4, 100)] == [0, 2, 0]
    assert all(compiles[scale].benchmark_launches > 100 for scale in (400, 4, 100))


def test_max_autotune_candidates_are_counted_apart(job):
    found = job.program("max_autotune")
    assert job.launches_by_kernel() == found["counts"]
    with job.traces() as traces:
        (matmul,) = [tuning for tuning in traces.autotunes() if tuning.kernel == "mm"]
    assert len([config for config in matmul.configs if config.time_ms and config.compile_id]) > 5


def test_helion(job):
    assert job.program("helion_add", needs=["helion"])["sums"] == [2.0 * (1 << 22)] * 5
    compiles = job.compiles(kernel="_helion_add")
    assert [compile.launches for compile in compiles if compile.launches] == [5]
    with job.traces() as traces:
        (tuning,) = traces.autotunes()
    assert (tuning.kernel, tuning.configs[0].config["kwargs"]["block_sizes"]) in [
        ("_helion_add", [n]) for n in (16, 1024)
    ]


@pytest.mark.parametrize("timing", ["sampled", "exact"])
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("tool", ["torch", "proton"])
def test_profilers_still_work(job, tool, when, timing):
    found = job.program("together", tool, when, traced=False, TRITON_TRACE_TIMING=timing)
    (compile,) = job.compiles()
    assert found["count"] == 50
    assert compile.launches == found["ran"]
    assert (compile.gpu_reading == "exact") == (timing == "exact" and when == "after")
    assert 10 < found["mean_us"] < 50_000
    assert 10 < compile.gpu_median_us < 50_000
