"""Real launchers: the ranks of one run are one job, and two runs are two."""

import pytest

from tests.support.launchers import isolated, tool, with_slurm

RANK = """
import os, sys, triton_trace
triton_trace.enable()
os.environ["TRITON_CACHE_DIR"] += sys.argv[1]  # so that each run compiles anew
from tests.support import kernels
kernels.compile_ahead("add", BLOCK=int(sys.argv[1]))
kernels.compile_ahead("softmax")
"""
RAY = """
import os, subprocess, sys, ray

@ray.remote(max_calls=1)
def work(rank):
    os.environ["RANK"] = str(rank)
    from tests.support import kernels
    kernels.compile_ahead("add", BLOCK=int(block))

block = sys.argv[1]
ray.init(num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=80 << 20)
ray.get([work.remote(rank) for rank in range(2)])
child = f"from tests.support import kernels; kernels.compile_ahead('add', BLOCK={block})"
in_child = ray.remote(lambda: subprocess.run([sys.executable, "-c", child], env=os.environ | {"RANK": "2"}, check=True))
ray.get(in_child.remote())
print(ray.get_runtime_context().get_job_id())
"""


def runs(job):
    """For each job, the block size and rank of its compiles. Each run has a block size of its own."""
    found = {}
    for each in job.details(kernel="add"):
        block = next(argument.value for argument in each.inputs.arguments if argument.name == "BLOCK")
        found.setdefault(each.job, set()).add((int(block), each.rank))
    return {name: sorted(compiles) for name, compiles in found.items()}


def on_two_ranks(*blocks):
    return [[(block, 0), (block, 1)] for block in blocks]


def two_hosts(options, block):
    torchrun = f"python -m torch.distributed.run --nnodes 2 --local-addr 127.0.0.1 {options}"
    return f"{torchrun} --node-rank 1 rank.py {block} & {torchrun} --node-rank 0 rank.py {block}; wait $!\n"


@pytest.mark.long
def test_two_torchrun_runs_on_one_master(job):
    job.script(RANK, "rank.py")
    isolated(job, "".join(two_hosts("--master-addr 127.0.0.1", block) for block in (32, 64)), traced=False)
    assert sorted(runs(job).values()) == on_two_ranks(32, 64)


@pytest.mark.long
@pytest.mark.parametrize("rendezvous", ["--master-addr 127.0.0.1", "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1"])
def test_torchrun_on_two_hosts_stays_one_job_across_a_restart(job, rendezvous):
    fails_once = """
import time
attempt, rank = os.environ["TORCHELASTIC_RESTART_COUNT"], os.environ["RANK"]
open(f"done{sys.argv[1]}-{rank}", "w").close()
while not all(os.path.exists(f"done{sys.argv[1]}-{each}") for each in "01"):
    time.sleep(0.05)
sys.exit(attempt == "0")
"""
    job.script(RANK + fails_once, "rank.py")
    isolated(job, "".join(two_hosts(f"{rendezvous} --max-restarts 1", block) for block in (32, 64)))
    assert sorted(runs(job).values()) == on_two_ranks(32, 64)
    assert len(job.compiles(kernel="add")) > 4


def test_torch_distributeds_rank_beats_an_inherited_one(job):
    program = """
        import torch.distributed as distributed, triton_trace
        distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
        triton_trace.mark("during")
        distributed.destroy_process_group()
        triton_trace.mark("after")
        """
    job.run(program, RANK=7, TRITON_TRACE_JOB="job", GLOO_SOCKET_IFNAME="lo")
    with job.traces() as traces:
        assert [mark.rank for mark in traces.marks("job")] == [0, 0]


@pytest.mark.long
def test_slurm_steps_and_commands(job):
    job.script(RANK, "rank.py")
    batch = """
        #!/bin/bash -e
        srun triton-trace run --no-replay -- python rank.py 2
        srun python rank.py 4
        # One step for each host, and one torchrun across them.
        torchrun="python -m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --rdzv-id $SLURM_JOB_ID"
        srun -N1 -n1 -w n2 $torchrun --node-rank 1 rank.py 8 &
        srun -N1 -n1 -w n1 $torchrun --node-rank 0 rank.py 8
        wait
        python rank.py 16
        python rank.py 32
        """
    job.script(batch, "batch.sh")
    job_id = with_slurm(
        job, "sbatch --parsable --wait -N2 -o out batch.sh || { cat out; false; }", traced=False
    ).strip()
    found = runs(job)
    assert sorted(found.values()) == [*on_two_ranks(2, 4, 8), [(16, 0)], [(32, 0)]]
    assert found[f"{job_id}.1:lab"] == [(4, 0), (4, 1)]
    report = job.json("report", job_id)
    assert report["compiles"] == 16
    assert not [each for each in report["findings"] if each["kind"] == "recompile"]
    assert all(each["count"] <= 2 for each in report["findings"] if each["kind"] == "duplicate")


@pytest.mark.long
def test_slurm_arrays_requeues_and_mpirun(job):
    job.script(RANK, "rank.py")
    job.script('#!/bin/bash -e\nsrun python rank.py "$SLURM_ARRAY_TASK_ID"\n', "array.sh")
    requeued = """
        #!/bin/bash -e
        srun python rank.py $((8 << ${SLURM_RESTART_COUNT:-0}))
        [ -n "${SLURM_RESTART_COUNT:-}" ] || { scontrol requeue "$SLURM_JOB_ID"; sleep 600; }
        """
    job.script(requeued, "requeued.sh")
    # Open MPI's daemons do not start on this cluster's nodes, so mpirun starts both ranks itself.
    local = "--prtemca ras ^slurm --prtemca plm ^slurm --oversubscribe --bind-to none"
    mpirun = f"mpirun --allow-run-as-root {local} -n 2 python rank.py"
    job.script(f"#!/bin/bash -e\n{mpirun} 32\n{mpirun} 64\n", "mpi.sh")
    script = f"""
        sbatch -N2 --array 2,4 array.sh
        sbatch -N2 requeued.sh
        sbatch -N1 -n2 mpi.sh
        while [ -n "$(squeue -h)" ]; do sleep 0.5; done
        {mpirun} 128
        """
    with_slurm(job, script, path=[tool("openmpi") / "bin"], traced=False)
    assert sorted(runs(job).values()) == on_two_ranks(2, 4, 8, 16, 32, 64, 128)


@pytest.mark.long
def test_two_ray_clusters_give_their_jobs_one_id(job):
    job.script(RAY, "driver.py")
    output = isolated(
        job,
        # Ray's folder holds sockets, whose paths must be short.
        'export RAY_TMPDIR=$(mktemp -d); python driver.py 32; python driver.py 64; rm -r "$RAY_TMPDIR"',
        PYTHONPATH=f"{job.variables['PYTHONPATH']}:{tool('ray')}",
        RAY_USAGE_STATS_ENABLED=0,
    )
    assert output.split() == ["01000000"] * 2
    found = runs(job)
    assert sorted(found.values()) == [[(block, rank) for rank in range(3)] for block in (32, 64)]
    assert found[job.json("report", "01000000")["job"]][0] == (64, 0)
