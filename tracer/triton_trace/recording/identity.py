"""The job, run and rank of this process. They are read afresh each time: Ray sets RANK after a worker has started.

A run is one start of a launcher or of a command, with all its ranks. A job is what the user named, or else one run.
Slurm's and Ray's ids do not name a run by themselves, so those jobs are named `ID[.PART][:CLUSTER]`, and the collector
also finds them by `ID`.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

# Apart from TRITON_TRACE_JOB, so that a name made by a parent never hides the one that a scheduler gives later.
_MADE_JOB = "_TRITON_TRACE_MADE_JOB"
_RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "JOB_COMPLETION_INDEX")
_NO_RAY_JOB = "ffffffff"  # in a worker that Ray started before it had a job for it

_last_torch_rank: int | None = None


def share_job(environment: MutableMapping[str, str], name: str | None = None) -> str:
    """Makes up a job name, unless a parent did, that all children with this environment will use too."""
    if _MADE_JOB not in environment:
        environment[_MADE_JOB] = name or _name_of_siblings() or _new_name()
    return environment[_MADE_JOB]


def unshare_job() -> None:
    os.environ.pop(_MADE_JOB, None)


def is_job_shared() -> bool:
    return _MADE_JOB in os.environ


def job(made_job: str) -> str:
    """The job's name, for when TRITON_TRACE_JOB is not set."""
    if name := _rendezvous_name():
        return name
    if not (os.environ.get("SLURM_JOB_ID") or _ray_run()) and (name := _kubernetes_job()):
        return name
    return _run(made_job)


def run_id(made_job: str) -> str:
    """Equal in the processes of one run on one host, and different for each run, whatever the job is named."""
    return _digest(_torchrun_agent(made_job) or _run(made_job))


def rank() -> int | None:
    """torch.distributed knows best, since a variable may have been meant for a parent process."""
    for value in (_torch_rank(), *map(_integer, _RANKS)):
        if value is not None:
            return value
    return None


def restart() -> int | None:
    return _integer("TORCHELASTIC_RESTART_COUNT") or _integer("SLURM_RESTART_COUNT")


def _run(made_job: str) -> str:
    """The innermost launcher names the run. One run may span several Slurm steps, as with one srun for each host."""
    if agent := _torchrun_agent(made_job):
        return _torchrun_run(_in_slurm_job(agent) or agent)
    launched = _ray_run() or _mpi_run()
    return _in_slurm_job(launched or _slurm_step(made_job)) or launched or made_job


def _new_name() -> str:
    return f"job-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def _name_of_siblings() -> str | None:
    """Ranks whose launcher is not traced inherit no name, but they have the same parent process."""
    in_slurm = "SLURM_JOB_ID" in os.environ and ("RANK" in os.environ or "PMI_RANK" in os.environ)
    if not (in_slurm or "TORCHELASTIC_RUN_ID" in os.environ):
        return None
    parent = os.getppid()
    try:
        with open(f"/proc/{parent}/stat", "rb") as file:
            started = file.read().rpartition(b")")[2].split()[19]
    except (OSError, IndexError):
        started = b""
    return f"job-{_digest(f'{os.uname().nodename} {parent} {started!r}')}"


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _integer(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _torch_rank() -> int | None:
    """It still holds after destroy_process_group(), when a process writes its last records."""
    global _last_torch_rank
    distributed = sys.modules.get("torch.distributed")
    is_initialized = getattr(distributed, "is_initialized", None)
    if distributed and is_initialized and is_initialized():
        _last_torch_rank = int(distributed.get_rank())
    return _last_torch_rank


def _rendezvous_name() -> str | None:
    """torchrun's --rdzv-id, if the user chose it. Slurm's job id, which is often passed there, repeats in each step."""
    given = os.environ.get("TORCHELASTIC_RUN_ID")
    if not given or given in ("none", os.environ.get("SLURM_JOB_ID")):
        return None
    is_uuid = [len(part) for part in given.split("-")] == [8, 4, 4, 4, 12]  # as torchrun makes up on one host
    return None if is_uuid and "SLURM_JOB_ID" in os.environ else given


def _torchrun_agent(made_job: str) -> str | None:
    """On each host torchrun makes one log folder, with a random suffix, for all its ranks and restarts."""
    given = os.environ.get("TORCHELASTIC_RUN_ID")
    if given is None:
        return None
    folder, attempt, _ = os.environ.get("TORCHELASTIC_ERROR_FILE", "").rpartition("/attempt_")
    suffix = os.path.basename(folder).removeprefix(f"{given}_") if attempt else _digest(made_job)
    return f"torchrun-{suffix}"


def _torchrun_run(proposal: str) -> str:
    """The name that the hosts agree on. No variable is both equal on all hosts and different for each run."""
    if (_integer("GROUP_WORLD_SIZE") or 1) == 1:
        return proposal
    host, port = os.environ.get("MASTER_ADDR", ""), _integer("MASTER_PORT")
    if host and port and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        from triton_trace.recording import torchrun_store

        if agreed := torchrun_store.agree(host, port, proposal):
            return agreed
    # Where torchrun does not share its store, it picks a free port for each run.
    master = f"torchrun-{host}-{port}"
    return _in_slurm_job(master) or master


def _in_slurm_job(part: str | None) -> str | None:
    job_id = os.environ.get("SLURM_JOB_ID")
    if not job_id:
        return None
    requeues = _integer("SLURM_RESTART_COUNT")  # a requeued job keeps its id, and may number its steps anew
    name = ".".join(filter(None, (job_id, _plain(part or ""), f"requeue{requeues}" if requeues else "")))
    cluster = os.environ.get("SLURM_CLUSTER_NAME")
    return f"{name}:{_plain(cluster)}" if cluster else name


def _slurm_step(made_job: str) -> str | None:
    """In a batch script or an interactive shell, each command is a run."""
    step = _integer("SLURM_STEP_ID")
    is_shell = "SLURM_PTY_PORT" in os.environ and _integer("SLURM_STEP_NUM_TASKS") == 1
    if step is not None and not is_shell:
        return str(step)
    # A container that was passed nothing but the job's id may be one of many ranks.
    return made_job if "SLURM_JOB_NODELIST" in os.environ else None


def _plain(text: str) -> str:
    """Without the characters that separate the parts of a job's name."""
    return text.replace(":", "-").replace("@", "-")


def _mpi_run() -> str | None:
    """Under Slurm, mpirun starts the ranks of other hosts in a step and those of its own host outside it."""
    get = os.environ.get
    if get("SLURM_JOB_ID") and "OMPI_COMM_WORLD_RANK" not in os.environ:
        return None  # srun started the ranks itself
    return get("PMIX_NAMESPACE") or get("OMPI_MCA_ess_base_jobid") or get("PMI_KVSNAME")


def _ray_run() -> str | None:
    """Every cluster numbers its jobs from 01000000."""
    ray = sys.modules.get("ray")
    is_initialized = getattr(ray, "is_initialized", None)
    if ray and is_initialized and is_initialized():
        job_id = str(ray.get_runtime_context().get_job_id())
        node = getattr(sys.modules.get("ray._private.worker"), "_global_node", None)
        session = getattr(node, "session_name", None)  # only recent versions have get_session_name()
    else:
        job_id = os.environ.get("RAY_JOB_ID", _NO_RAY_JOB)
        session = _raylet_session()
    if job_id == _NO_RAY_JOB:
        return None
    return f"{job_id}:ray-{_digest(session)[:8]}" if session else job_id


def _raylet_session() -> str | None:
    """A worker's subprocess is not connected to Ray, but inherits the process id of the node's raylet."""
    raylet = _integer("RAY_RAYLET_PID")
    if raylet is None:
        return None
    try:
        with open(f"/proc/{raylet}/cmdline", "rb") as file:
            arguments = os.fsdecode(file.read()).split("\0")
    except OSError:
        return None
    return next((each.partition("=")[2] for each in arguments if each.startswith("--session-name=")), None)


def _kubernetes_job() -> str | None:
    """An indexed Job names its hosts `<job>-<index>`, and Kubeflow `<job>-<role>-<index>`."""
    index = os.environ.get("JOB_COMPLETION_INDEX")
    if index is None and "KUBERNETES_SERVICE_HOST" not in os.environ:
        return None
    import re

    host = os.environ.get("HOSTNAME") or os.uname().nodename
    suffix = r"(?:master|worker)-\d+" if index is None else re.escape(index) + r"(?:-[a-z0-9]{5})?"
    match = re.fullmatch(f"(.+)-{suffix}", host)
    return match[1] if match else None
