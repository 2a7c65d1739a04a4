"""Two ranks under torchrun on one GPU: each one's counts, histograms and times, against torch.profiler's."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.jobs import free_port

pytestmark = pytest.mark.gpu
PROGRAM = Path(__file__).parent / "programs/two_ranks.py"


def close_to(microseconds):
    return pytest.approx(microseconds, rel=0.06, abs=1.5)


def share_near(times, microseconds):
    near = [each for each in times.histogram if (each.low_us + each.high_us) / 2 == close_to(microseconds)]
    return sum(each.count for each in near) / times.samples


def test_each_rank_has_its_own_counts_histograms_and_slowdown(job, request):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    variables = {"TRITON_TRACE_JOB": "two-ranks", "TRITON_TRACE_PASSES": None, "GLOO_SOCKET_IFNAME": "lo"}
    job.run([*torchrun, f"--master-port={free_port()}", PROGRAM, job.home], **variables)
    job.flush()
    with job.traces() as traces:
        details = [traces.show(row.id) for row in traces.compiles()]
        windows = {each.id: traces.launch_windows(each.id) for each in details}
        slowdowns = [each for each in traces.report("two-ranks").findings if each.kind == "slowdown"]
    if folder := request.config.getoption("--keep-traces", None):
        job.stop_sidecars()
        shutil.make_archive(str(Path(folder, "two-ranks")), "gztar", job.home, job.dir.name)

    measured = [json.loads((job.home / f"rank{rank}.json").read_text()) for rank in (0, 1)]
    print("torch.profiler:", measured)
    for each in details:
        print(f"rank {each.rank}, {each.kernel}: {each.launches} launches, {each.launch_times}, {each.slowdown}")
    for rank, found in enumerate(measured):
        steady, two_sizes, follow = own = [each for each in details if each.rank == rank]
        assert [each.launches for each in own] == list(found["counts"].values())
        for each in own:
            assert each.launches_complete and each.launch_times.reading == "held"
            assert sum(window.count for window in windows[each.id]) == each.launches
            assert sum(bucket.count for bucket in each.launch_times.histogram) == each.launch_times.samples
        medians = found["medians"]
        assert steady.gpu_median_us == close_to(medians["steady"])
        assert share_near(steady.launch_times, medians["steady"]) > 0.7
        shares = [share_near(two_sizes.launch_times, each) for each in medians["two sizes"]]
        assert min(shares) > 0.15 and sum(shares) > 0.7
        assert [bool(each.slowdown) for each in own] == [False, False, rank == 1]
        if rank == 0:
            assert follow.gpu_median_us == close_to(medians["usual"])
        else:
            assert [follow.slowdown.usual_us, follow.slowdown.slow_us] == close_to([medians["usual"], medians["slow"]])
    assert [(each.kernel, each.name) for each in slowdowns] == [("follow", "rank 1")]
