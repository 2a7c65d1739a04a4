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
GENERATED_JOB = "_TRITON_TRACE_MADE_JOB"
_RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "JOB_COMPLETION_INDEX")
_NO_RAY_JOB = "ffffffff"  # in a worker that Ray started before it had a job for it

_last_torch_rank: int | None = None


def share_job(environment: MutableMapping[str, str], name: str | None = None) -> str:
    """Returns the generated job name in `environment`, and first puts one there for child processes if it has none."""
    if GENERATED_JOB not in environment:
        environment[GENERATED_JOB] = name or _name_from_parent() or new_job_name()
    return environment[GENERATED_JOB]


def job(generated_job: str) -> str:
    """Returns the job's name for when TRITON_TRACE_JOB is not set."""
    if name := _rendezvous_name():
        return name
    if not (os.environ.get("SLURM_JOB_ID") or _ray_run()) and (name := _kubernetes_job()):
        return name
    return _run_name(generated_job)


def run_id(generated_job: str) -> str:
    """Returns an id that is equal in one run's processes on one host, and differs between runs of the same job."""
    return _digest(_torchrun_agent(generated_job) or _run_name(generated_job))


def rank() -> int | None:
    """Returns this process's rank. torch.distributed comes first, since a variable may be meant for a parent."""
    for value in (_torch_rank(), *map(_integer_variable, _RANKS)):
        if value is not None:
            return value
    return None


def restart() -> int | None:
    """Returns how often torchrun or Slurm has restarted this run."""
    return _integer_variable("TORCHELASTIC_RESTART_COUNT") or _integer_variable("SLURM_RESTART_COUNT")


def _run_name(generated_job: str) -> str:
    """Names the run after its innermost launcher. One run may span several Slurm steps, such as one for each host."""
    if agent := _torchrun_agent(generated_job):
        return _torchrun_run(_slurm_run_name(agent) or agent)
    launched = _ray_run() or _mpi_run()
    return _slurm_run_name(launched or _slurm_step(generated_job)) or launched or generated_job


def new_job_name(prefix: str = "job") -> str:
    return f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def _name_from_parent() -> str | None:
    """Derives a job name from the parent process, for ranks whose launcher is not traced and so passes none on."""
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


def _integer_variable(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _torch_rank() -> int | None:
    """Returns torch.distributed's rank, which is remembered for the records after destroy_process_group()."""
    global _last_torch_rank
    distributed = sys.modules.get("torch.distributed")
    is_initialized = getattr(distributed, "is_initialized", None)
    if distributed and is_initialized and is_initialized():
        _last_torch_rank = int(distributed.get_rank())
    return _last_torch_rank


def _rendezvous_name() -> str | None:
    """Returns torchrun's --rdzv-id if the user chose it, unless it is Slurm's job id, which repeats in each step."""
    given = os.environ.get("TORCHELASTIC_RUN_ID")
    if not given or given in ("none", os.environ.get("SLURM_JOB_ID")):
        return None
    is_uuid = [len(part) for part in given.split("-")] == [8, 4, 4, 4, 12]  # as torchrun makes up on one host
    return None if is_uuid and "SLURM_JOB_ID" in os.environ else given


def _torchrun_agent(generated_job: str) -> str | None:
    """Names this host's torchrun after the random suffix of its log folder, which its ranks and restarts share."""
    given = os.environ.get("TORCHELASTIC_RUN_ID")
    if given is None:
        return None
    folder, attempt, _ = os.environ.get("TORCHELASTIC_ERROR_FILE", "").rpartition("/attempt_")
    suffix = os.path.basename(folder).removeprefix(f"{given}_") if attempt else _digest(generated_job)
    return f"torchrun-{suffix}"


def _torchrun_run(proposal: str) -> str:
    """Returns a run name that all hosts of a torchrun agree on. No environment variable provides one."""
    if (_integer_variable("GROUP_WORLD_SIZE") or 1) == 1:
        return proposal
    host, port = os.environ.get("MASTER_ADDR", ""), _integer_variable("MASTER_PORT")
    if host and port and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        from triton_trace.recording import torchrun_store

        if agreed := torchrun_store.agree(host, port, proposal):
            return agreed
    # Where torchrun does not share its store, it picks a free port for each run.
    master = f"torchrun-{host}-{port}"
    return _slurm_run_name(master) or master


def _slurm_run_name(part: str | None) -> str | None:
    job_id = os.environ.get("SLURM_JOB_ID")
    if not job_id:
        return None
    requeues = _integer_variable("SLURM_RESTART_COUNT")  # a requeued job keeps its id, and may number its steps anew
    name = ".".join(filter(None, (job_id, _without_separators(part or ""), f"requeue{requeues}" if requeues else "")))
    cluster = os.environ.get("SLURM_CLUSTER_NAME")
    return f"{name}:{_without_separators(cluster)}" if cluster else name


def _slurm_step(generated_job: str) -> str | None:
    """Returns the Slurm step's id. In a batch script or an interactive shell, each command counts as a step."""
    step = _integer_variable("SLURM_STEP_ID")
    is_shell = "SLURM_PTY_PORT" in os.environ and _integer_variable("SLURM_STEP_NUM_TASKS") == 1
    if step is not None and not is_shell:
        return str(step)
    # A container that was passed nothing but the job's id may be one of many ranks.
    return generated_job if "SLURM_JOB_NODELIST" in os.environ else None


def _without_separators(text: str) -> str:
    return text.replace(":", "-").replace("@", "-")


def _mpi_run() -> str | None:
    """Returns mpirun's id for the run. Under Slurm its ranks are partly in a step and partly outside it."""
    get = os.environ.get
    if get("SLURM_JOB_ID") and "OMPI_COMM_WORLD_RANK" not in os.environ:
        return None  # srun started the ranks itself
    return get("PMIX_NAMESPACE") or get("OMPI_MCA_ess_base_jobid") or get("PMI_KVSNAME")


def _ray_run() -> str | None:
    """Returns Ray's job id with a digest of its session, since every cluster numbers its jobs from 01000000."""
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
    """Reads Ray's session name from the raylet's command line, for a subprocess that is not connected to Ray."""
    raylet = _integer_variable("RAY_RAYLET_PID")
    if raylet is None:
        return None
    try:
        with open(f"/proc/{raylet}/cmdline", "rb") as file:
            arguments = os.fsdecode(file.read()).split("\0")
    except OSError:
        return None
    return next((each.partition("=")[2] for each in arguments if each.startswith("--session-name=")), None)


def _kubernetes_job() -> str | None:
    """Derives the job from the host name: `<job>-<index>` in an indexed Job, `<job>-<role>-<index>` in Kubeflow."""
    index = os.environ.get("JOB_COMPLETION_INDEX")
    if index is None and "KUBERNETES_SERVICE_HOST" not in os.environ:
        return None
    import re

    host = os.environ.get("HOSTNAME") or os.uname().nodename
    suffix = r"(?:master|worker)-\d+" if index is None else re.escape(index) + r"(?:-[a-z0-9]{5})?"
    match = re.fullmatch(f"(.+)-{suffix}", host)
    return match[1] if match else None
