"""More replay processes start on idle cores, and give way when cores or memory run short."""

import os
from types import SimpleNamespace

import pytest

from tests.support import kernels
from tests.support.jobs import wait_until
from tests.support.replays import compiling_in, fingerprint, order, replaying
from triton_trace.replay import pool, pressure
from triton_trace.replay.replayer import Replayer

GIB = 1 << 30


class Machine:
    """Stands in for `Pressure`."""

    def __init__(self, cores, free=100 * GIB):
        self.cores, self.free, self.is_throttled = cores, free, False

    def spare_cores(self, share, at_least_busy):
        return share * self.cores - at_least_busy

    def free_bytes(self):
        return self.free

    def throttled(self):
        return self.is_throttled


@pytest.fixture(autouse=True)
def _sample_at_each_step(monkeypatch):
    monkeypatch.setattr(pool, "_SAMPLE_SECONDS", 0)


def grow(processes):
    """The number of replays after each sample, with a backlog that never ends."""
    sizes = []
    for _ in range(7):
        while slot := processes.free_slot():
            slot.saved = object()
        sizes.append(len(processes.busy()))
        assert processes.adapt() == []
    return sizes


@pytest.mark.parametrize(
    ("machine", "beside_job", "most", "expected"),
    [
        (Machine(16), False, None, [1, 2, 4, 8, 16, 16, 16]),
        (Machine(16), True, None, [1, 2, 4, 8, 8, 8, 8]),
        (Machine(2), True, None, [1] * 7),
        (Machine(16), False, 3, [1, 2, 3, 3, 3, 3, 3]),
        (Machine(16, free=GIB), False, None, [1] * 7),
        (Machine(256), False, None, [1, 2, 4, 8, 16, 32, 32]),
    ],
)
def test_the_pool_doubles_up_to_what_is_spare(tmp_path, monkeypatch, machine, beside_job, most, expected):
    monkeypatch.setattr(Replayer, "memory_bytes", lambda _: 200 << 20)
    processes = pool.Pool(tmp_path, machine, most)
    processes.beside_job = beside_job
    assert grow(processes) == expected


@pytest.mark.parametrize(("trouble", "left"), [("throttled", 1), ("starved", 1), ("memory", 5)])
def test_extra_processes_give_way_and_do_not_come_straight_back(tmp_path, monkeypatch, trouble, left):
    processes = pool.Pool(tmp_path, machine := Machine(8), None)
    grow(processes)
    with monkeypatch.context() as patch:
        machine.is_throttled = trouble == "throttled"
        patch.setattr(Replayer, "memory_bytes", lambda _: 3 * GIB * (trouble == "memory"))
        patch.setattr(Replayer, "is_starved", lambda _: trouble == "starved")
        for slot in processes.slots:
            slot.had_cpu_at -= 10
        for slot in processes.adapt():
            slot.saved = None
    machine.is_throttled = False
    assert processes.first.saved is not None
    assert grow(processes) == [left] * 7


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/job", lambda seconds: {"job/cpu.max": "max 100000"}, 2.5),
        (
            "0::/job/step",
            lambda seconds: {"job/cpu.max": "400000 100000", "job/cpu.stat": f"usage_usec {seconds}000000"},
            1,
        ),
        (
            "2:cpu,cpuacct:/job",
            lambda seconds: {
                "cpu,cpuacct/job/cpu.cfs_quota_us": 200000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/job/cpuacct.usage": seconds * 10**9,
            },
            -0.5,
        ),
    ],
    ids=["no quota", "v2", "v1"],
)
def test_spare_cores_count_the_affinity_and_the_quota(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    measure = pressure.Pressure(tmp_path)
    for second in (1, 2):  # The cgroup uses two cores. One and a half of our four CPUs are busy, and the others idle.
        shares = (100, 50, 0, 0, 0, 0, 0, 0)
        rows = [f"cpu{n} {busy * second} 0 0 {(100 - busy) * second} 0 0 0 0 0 0" for n, busy in enumerate(shares)]
        texts = {f"sys/fs/cgroup/{name}": text for name, text in files(2 * second).items()}
        for name, text in (texts | {"proc/self/cgroup": membership, "proc/stat": "\n".join(rows)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(pressure, "time", SimpleNamespace(monotonic=lambda now=second: now))
        spare = measure.spare_cores(1, at_least_busy=0)
    assert spare == expected


def test_recipes_run_side_by_side_and_one_that_gives_way_is_not_lost(tmp_path):
    with compiling_in(tmp_path / "cache"):
        compiled = [kernels.compile_ahead("add", "hip:gfx942", BLOCK=64 << shift) for shift in range(3)]
    orders = [order(kernel) for kernel in compiled]
    with replaying(tmp_path, pressure=(machine := Machine(3)), max_processes=None) as replays:
        for each in orders:
            replays.queue.add(*each)
        wait_until(lambda: (replays.queue.step(), len(replays.queue.pool.busy()) == 3)[1], "three replays")
        assert [slot.replayer.hurry for slot in replays.queue.pool.slots] == [True, False, False]
        machine.is_throttled = True
        replays.queue.step()
        assert len(replays.queue.pool.busy()) == 1
        replays.finish()
    assert [replays.results[each[0].recipe_id].code_fingerprint for each in orders] == [*map(fingerprint, compiled)]
