"""Order, claims, limits and the life of the replay process."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import psutil
import pytest

from tests.support import kernels
from tests.support.jobs import wait_until
from tests.support.replays import ORIGIN, PTXAS, compiling_in, fingerprint, order, program, replaying
from triton_trace.replay import operations, queue, task
from triton_trace.replay.pressure import Pressure
from triton_trace.replay.replayer import Limits, Replayer
from triton_trace_proto.v1.attachments_pb2 import ClaimRecipeResponse


@pytest.fixture(scope="module")
def amd(tmp_path_factory):
    """The cheapest to replay: it needs no disassembler."""
    with compiling_in(tmp_path_factory.mktemp("cache")):
        return [kernels.compile_ahead("add", "hip:gfx942", BLOCK=64 << shift) for shift in range(4)]


@pytest.fixture(scope="module")
def nvidia(tmp_path_factory):
    with compiling_in(tmp_path_factory.mktemp("cache")):
        return kernels.compile_ahead("add")


def step_until(replays, condition, what):
    wait_until(lambda: (replays.queue.step(), condition())[1], what)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_later_queue_goes_on_by_urgency_and_replays_each_recipe_once(tmp_path, amd):
    loser, other, launched, failure = orders = [order(amd[0], urgency=task.AUTOTUNE_LOSER), *map(order, amd[1:])]
    with replaying(tmp_path) as first:
        for each in orders:
            first.queue.add(*each)
        first.queue.promote(launched[0].recipe_id, task.RUNS)
        first.queue.promote(launched[0].recipe_id, task.OTHER)
        first.queue.add(*order(amd[3], urgency=task.FAILURE))
        assert first.queue.step() and first.queue.pending() == 4
    (Path(first.spool.recipes) / "damaged.1.task").write_bytes(b"\x81")
    with replaying(tmp_path) as second:
        second.finish()
        assert list(second.results) == [each[0].recipe_id for each in (failure, launched, other, loser)]
        assert [result.code_fingerprint for result in second.results.values()] == [*map(fingerprint, amd[::-1])]
        second.queue.add(*order(amd[0]))
        assert second.queue.pending() == 0
    assert "scratch" not in os.listdir(second.spool.path)
    assert os.listdir(second.spool.recipes) == []


def test_only_a_granted_recipe_is_replayed(tmp_path, amd):
    done, leased, granted = (order(kernel) for kernel in amd[:3])

    class Claims:
        reachable = False

        def claim(self, recipe_ids, lease_seconds):
            grant = granted[0].recipe_id if granted[0].recipe_id in recipe_ids else ""
            return ClaimRecipeResponse(granted=grant, done=[done[0].recipe_id]) if self.reachable else None

    with replaying(tmp_path, claims := Claims()) as replays:
        for each in (done, leased, granted):
            replays.queue.add(*each)
        assert not replays.queue.step() and replays.queue.pending() == 3
        claims.reachable = True
        step_until(replays, lambda: replays.results, "the granted recipe")
        for _ in range(3):
            replays.queue.step()
        assert (list(replays.results), replays.queue.pending()) == ([granted[0].recipe_id], 1)


@pytest.mark.parametrize("starved", [False, True])
def test_a_starved_replay_lets_its_lease_end(tmp_path, nvidia, monkeypatch, starved):
    monkeypatch.setattr(queue, "LEASE_SECONDS", 0)  # so that each step renews it
    monkeypatch.setattr(Replayer, "is_starved", lambda _: starved)
    monkeypatch.setattr(Replayer, "poll", lambda _: None)
    asked = []

    class Claims:
        def claim(self, recipe_ids, lease_seconds):
            asked.append(lease_seconds)
            return ClaimRecipeResponse(granted=next(iter(recipe_ids)))

    with replaying(tmp_path, Claims(), limits=Limits(starved_seconds=0.05)) as replays:
        replays.queue.add(*order(nvidia))
        assert replays.queue.step()
        time.sleep(0.06)
        asked.clear()
        for _ in range(3):
            replays.queue.step()
        assert len(asked) == (0 if starved else 3)


def test_the_process_gives_way_sees_nothing_of_the_job_and_dies_with_its_parent(tmp_path, nvidia):
    seen = tmp_path / "seen"
    # The first question to ptxas comes after next to no work, which matters at idle priority on a busy machine.
    (ptxas := tmp_path / "ptxas").write_text(
        f"""#!{sys.executable} -S
import json, os, time
facts = [os.getpid(), os.getpgid(0), os.getsid(0), os.sched_getscheduler(0), dict(os.environ)]
open("{seen}.new", "w").write(json.dumps(facts)); os.rename("{seen}.new", "{seen}"); time.sleep(300)"""
    )
    ptxas.chmod(0o700)
    tools = dict.fromkeys(("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"), str(ptxas))
    with replaying(tmp_path) as replays:
        replays.queue.add(*order(nvidia, stage="ttgir", env=tools))
    # Started in a hurry, since a busy machine would starve the import; the replay itself is not hurried.
    sidecar = f"""
import time
from triton_trace.replay.queue import ReplayQueue
from triton_trace_proto.folder import Spool
queue = ReplayQueue(Spool.of_this_host({str(tmp_path)!r}), None, None)
queue.replayer.hurry = True
queue.replayer.own_build()
while True:
    queue.step(); time.sleep(0.05)
"""
    variables = {"SECRET": "1", "MLIR_ENABLE_DUMP": "1", "TRITON_CACHE_DIR": "/users", "TRITON_TRACE_ENABLE": "0"}
    with subprocess.Popen([sys.executable, "-c", sidecar], env=os.environ | variables) as parent:
        try:
            wait_until(seen.exists, "replay to reach ptxas", 500)
            family = [each.pid for each in psutil.Process(parent.pid).children(recursive=True)]
        finally:
            parent.kill()
    pid, group, session, policy, env = json.loads(seen.read_text())
    assert pid in family
    assert (group != os.getpgid(0), session, policy) == (True, os.getsid(0), os.SCHED_IDLE)
    assert env["CUDA_VISIBLE_DEVICES"] == env["HIP_VISIBLE_DEVICES"] == ""
    assert env["TRITON_CACHE_DIR"].startswith(str(tmp_path))
    assert not env.keys() & {"SECRET", "MLIR_ENABLE_DUMP", "TRITON_TRACE_ENABLE"}
    wait_until(lambda: all(map(is_gone, family)), "the replay processes to end")


@pytest.mark.parametrize(
    ("script", "limits", "attempts", "words"),
    [
        ("import time; time.sleep(300)", Limits(still_seconds=1), queue.MAX_ATTEMPTS, "had hung for 1 s"),
        ("while True: pass", Limits(cpu_seconds=4), 1, "had used 4 s of CPU time"),
        (
            "import time; held = b'x' * (700 << 20); time.sleep(300)",
            Limits(memory_bytes=500 << 20),
            queue.MAX_ATTEMPTS,
            "more than 500 MiB",
        ),
        (f"os.kill(os.getppid(), {signal.SIGKILL:d})", Limits(), queue.MAX_ATTEMPTS, "ended early (SIGKILL)"),
    ],
    ids=["hangs", "spins", "eats memory", "is killed"],
)
def test_a_runaway_replay_is_stopped_marked_and_not_tried_for_ever(tmp_path, nvidia, script, limits, attempts, words):
    tools = program(tmp_path / "ptxas", f"print(os.getpid(), file=open('{tmp_path}/runs', 'a'), flush=True)\n{script}")
    with replaying(tmp_path, limits=limits) as replays:
        result = replays.replay(*order(nvidia, env=tools))
        replays.queue.add(*order(nvidia, env=tools))
        assert replays.queue.pending() == 0
    assert (result.outcome, result.error.stage) == ("gave_up", "cubin")
    assert words in result.error.message
    assert result.passes[-1].ir in replays.contents
    runs = [int(pid) for pid in (tmp_path / "runs").read_text().split()]
    assert len(runs) == attempts
    wait_until(lambda: all(map(is_gone, runs)), "ptxas")


def test_the_next_job_tries_again_what_was_killed_from_outside(tmp_path, nvidia):
    calm = tmp_path / "calm"
    script = f"if not os.path.exists('{calm}'): os.kill(os.getppid(), 9)\nos.execv('{PTXAS}', sys.argv)"
    task, *contents = order(nvidia, env=program(tmp_path / "ptxas", script))
    with replaying(tmp_path) as replays:
        assert replays.replay(task, *contents).outcome == "gave_up"
        calm.touch()
        replays.results.clear()
        later = msgspec.structs.replace(task, attempts=0, origin=msgspec.structs.replace(task.origin, owner="next"))
        assert replays.replay(later, *contents).outcome == "ok"


def test_a_replay_whose_installation_is_deleted_under_it_goes_on_with_another_jobs(tmp_path, nvidia):
    (doomed := tmp_path / "doomed").mkdir()
    (doomed / "triton").symlink_to(f"{ORIGIN.triton_path}/triton")
    script = f"""
if os.path.exists('{doomed}/triton'):
    os.unlink('{doomed}/triton')
    sys.exit("not found")
os.execv('{PTXAS}', sys.argv)"""
    task, *contents = order(nvidia, env=program(tmp_path / "ptxas", script))
    first = msgspec.structs.replace(task, origin=msgspec.structs.replace(task.origin, triton_path=str(doomed)))
    with replaying(tmp_path) as replays:
        replays.queue.add(first, *contents)
        result = replays.replay(task, *contents)
    assert (result.outcome, os.listdir(doomed)) == ("ok", [])


def test_an_error_of_ours_costs_one_recipe_its_passes_and_not_the_sidecar(tmp_path, amd, monkeypatch, swallowed):
    with replaying(tmp_path) as replays:
        with monkeypatch.context() as patch:
            patch.setattr(operations, "extras", lambda folder: 1 / 0)
            result = replays.replay(*order(amd[0]))
        assert (result.outcome, "ZeroDivisionError" in result.error.message) == ("gave_up", True)
        assert replays.replay(*order(amd[1])).outcome == "ok"
    assert swallowed.pop()[0] == "replay.replayer"


def test_the_jobs_paths_count_only_on_its_own_host(tmp_path, nvidia):
    tools = program(tmp_path / "ptxas", f"open('{tmp_path}/ran', 'w')")
    planted, recipe, source = order(nvidia, env=tools)
    with replaying(tmp_path) as replays:
        replays.spool.host = "elsewhere"
        assert "needs the TRITON_PTXAS" in replays.replay(planted, recipe, source)
    assert not (tmp_path / "ran").exists()


def test_a_vanished_installation_falls_back_on_this_one_and_another_build_is_named(tmp_path, amd):
    with replaying(tmp_path) as replays:
        moved, recipe, source = order(amd[0])
        moved.origin = msgspec.structs.replace(moved.origin, python=str(tmp_path / "gone"))
        assert replays.replay(moved, recipe, source).code_fingerprint == fingerprint(amd[0])
        other, recipe, source = order(amd[1])
        recipe = msgspec.structs.replace(recipe, triton_version="2.0.0", triton_build="ab" * 32)
        assert replays.replay(other, recipe, source).startswith("needs Triton 2.0.0 (build abababababab), and this is")


CGROUPS = {
    "v2": ("0::/job/step", "job/cpu.stat", {"job/memory.max": 8 << 30}, "job/memory.current", "inactive_file"),
    "v1": (
        "4:memory:/job\n2:cpu,cpuacct:/job",
        "cpu,cpuacct/cpu.stat",
        {"memory/job/memory.limit_in_bytes": 8 << 30},
        "memory/job/memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


@pytest.mark.parametrize("version", CGROUPS)
def test_replay_is_put_off_while_the_cgroup_is_throttled_or_short_of_memory(tmp_path, amd, version):
    membership, cpu, limits, used, cached = CGROUPS[version]

    def write(name, text):
        path = tmp_path / "root" / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def starts(pressure, *, hurry=False, urgency=task.OTHER):
        with replaying(tmp_path / os.urandom(4).hex(), pressure=pressure) as replays:
            replays.queue.hurry = hurry
            replays.queue.add(*order(amd[0], urgency=urgency))
            return replays.queue.step()

    files = {"proc/self/cgroup": membership, "proc/meminfo": "MemAvailable: 99000000 kB", cpu: "nr_throttled 7"}
    for name, text in (files | limits | {used: (8 << 30) - 1000}).items():
        write(name, text)
    pressure = Pressure(tmp_path / "root")
    assert (pressure.free_bytes(), starts(pressure), starts(pressure, hurry=True)) == (1000, False, True)
    write(str(Path(used).with_name("memory.stat")), f"{cached} {4 << 30}")
    assert starts(pressure)
    write(cpu, "nr_throttled 8")
    assert not starts(pressure)
    assert starts(pressure, urgency=task.FAILURE) and starts(pressure, hurry=True)
