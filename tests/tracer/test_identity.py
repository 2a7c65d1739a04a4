"""The job and rank that a launcher's variables give. tests/e2e/test_launchers.py runs the launchers themselves."""

import os
import socket
import sys
from types import SimpleNamespace

import pytest

from triton_trace.recording import identity

# As Slurm 22.05 and torchrun 2.13 set them.
BATCH = {"SLURM_JOB_ID": "9", "SLURM_CLUSTER_NAME": "lab", "SLURM_JOB_NODELIST": "n[1-2]", "SLURM_PROCID": "0"}
STEP = BATCH | {"SLURM_STEP_ID": "1", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}
UUID = "0c1f6a3e-55b1-4f0a-9d0e-3d2f1b7c9a10"


def torchrun(run_id="none", **more):
    error_file = f"/tmp/torchelastic_x/{run_id}_k2_7fq/attempt_0/3/error.json"
    return {"TORCHELASTIC_RUN_ID": run_id, "TORCHELASTIC_ERROR_FILE": error_file, "RANK": "3", **more}


@pytest.fixture
def variables(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(identity, "_last_torch_rank", None)
    return os.environ


@pytest.mark.parametrize(
    ("given", "job", "rank"),
    [
        ({}, "made", None),
        (torchrun(), "torchrun-k2_7fq", 3),
        (torchrun(UUID), UUID, 3),
        (torchrun(GROUP_WORLD_SIZE="2", MASTER_ADDR="n1", MASTER_PORT="5"), "torchrun-n1-5", 3),
        (STEP | torchrun("run7"), "run7", 3),
        (STEP | torchrun(), "9.torchrun-k2_7fq:lab", 3),
        (STEP | torchrun("9"), "9.torchrun-k2_7fq:lab", 3),
        (BATCH | torchrun(UUID), "9.torchrun-k2_7fq:lab", 3),
        (STEP, "9.1:lab", 1),
        (STEP | {"SLURM_STEP_ID": "0"}, "9.0:lab", 1),
        (STEP | {"SLURM_RESTART_COUNT": "2"}, "9.1.requeue2:lab", 1),
        (STEP | {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2"}, "9.1:lab", 1),
        (STEP | {"PMIX_NAMESPACE": "slurm.pmix.9.1", "PMI_RANK": "5"}, "9.1:lab", 5),
        (STEP | {"SLURM_PTY_PORT": "4000", "SLURM_STEP_NUM_TASKS": "1"}, "9.made:lab", 1),
        (BATCH, "9.made:lab", 0),
        ({"SLURM_JOB_ID": "9", "SLURM_PROCID": "412"}, "9", 412),
        ({"PMIX_NAMESPACE": "prterun-n1-7@1", "OMPI_COMM_WORLD_RANK": "2"}, "prterun-n1-7@1", 2),
        (STEP | {"PMIX_NAMESPACE": "prterun-n1-7@1", "OMPI_COMM_WORLD_RANK": "2"}, "9.prterun-n1-7-1:lab", 2),
        (BATCH | {"PMIX_NAMESPACE": "prterun-n1-7@1", "OMPI_COMM_WORLD_RANK": "1"}, "9.prterun-n1-7-1:lab", 1),
        ({"RAY_JOB_ID": "02000000", "RANK": "1"}, "02000000", 1),
        ({"RAY_JOB_ID": "ffffffff"}, "made", None),
        (STEP | {"RAY_JOB_ID": "02000000"}, "9.02000000:lab", 1),
        ({"JOB_COMPLETION_INDEX": "4", "HOSTNAME": "train-llm-4"}, "train-llm", 4),
        ({"JOB_COMPLETION_INDEX": "4", "HOSTNAME": "train-llm-4-x7k2p"} | torchrun(), "train-llm", 3),
        ({"KUBERNETES_SERVICE_HOST": "x", "HOSTNAME": "llm-worker-2", "RANK": "3"}, "llm", 3),
        ({"KUBERNETES_SERVICE_HOST": "x", "HOSTNAME": "web-5d9c7-abcde"}, "made", None),
        ({"RANK": "-1"}, "made", None),
        ({"RANK": "first"}, "made", None),
    ],
)
def test_job_and_rank(variables, given, job, rank):
    variables |= given
    assert (identity.job("made"), identity.rank()) == (job, rank)


@pytest.mark.parametrize("given", [BATCH | {"RANK": "1"}, torchrun(TORCHELASTIC_ERROR_FILE="")])
def test_ranks_of_an_untraced_launcher_make_up_one_name(variables, monkeypatch, given):
    variables |= given
    first, sibling = identity.share_job({}), identity.share_job({})
    monkeypatch.setattr(os, "getppid", os.getpid)
    assert first == sibling != identity.share_job({})


def test_each_ray_cluster_has_its_own_jobs(variables, monkeypatch):
    context = SimpleNamespace(get_job_id=lambda: "01000000")
    ray = SimpleNamespace(is_initialized=lambda: True, get_runtime_context=lambda: context)
    monkeypatch.setitem(sys.modules, "ray", ray)
    names = set()
    for session in ("session_2026-12-31_06-29-23_082811_1", "session_2026-12-31_06-30-02_441920_1"):
        worker = SimpleNamespace(_global_node=SimpleNamespace(session_name=session))
        monkeypatch.setitem(sys.modules, "ray._private.worker", worker)
        names.add(identity.job("made"))
    assert [name.partition(":")[0] for name in names] == ["01000000"] * 2


@pytest.mark.parametrize("listens", [False, True])
def test_a_store_that_refuses_or_never_answers_leaves_the_masters_name(variables, monkeypatch, listens):
    monkeypatch.setattr("triton_trace.recording.torchrun_store._TIMEOUT_SECONDS", 0.05)
    with socket.socket() as store:
        store.bind(("127.0.0.1", 0))
        if listens:
            store.listen()
        port = str(store.getsockname()[1])
        variables |= torchrun(
            GROUP_WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=port, TORCHELASTIC_USE_AGENT_STORE="True"
        )
        assert identity.job("made") == f"torchrun-127.0.0.1-{port}"
