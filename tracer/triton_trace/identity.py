"""The job and rank of this process. They are read afresh each time: Ray sets RANK after a worker has started."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

# Apart from TRITON_TRACE_JOB, so that a name made by a parent never hides the one that a scheduler gives later.
_MADE_JOB = "_TRITON_TRACE_MADE_JOB"
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "JOB_COMPLETION_INDEX")


def share_job(environment: MutableMapping[str, str], name: str | None = None) -> str:
    """Makes up a job name, unless a parent did, that all children with this environment will use too."""
    if _MADE_JOB not in environment:
        environment[_MADE_JOB] = (
            name or _torchrun_agent() or f"job-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        )
    return environment[_MADE_JOB]


def unshare_job() -> None:
    os.environ.pop(_MADE_JOB, None)


def is_job_shared() -> bool:
    return _MADE_JOB in os.environ


def scheduled_job() -> str | None:
    """The name that a launcher or scheduler gave this job."""
    get = os.environ.get
    run_id = get("TORCHELASTIC_RUN_ID")
    return (
        (run_id if run_id != "none" else None)
        or get("SLURM_JOB_ID")
        or _ray_job()
        or _kubernetes_job()
        or get("PMIX_NAMESPACE")
        or get("OMPI_MCA_ess_base_jobid")
        or get("PMI_KVSNAME")
        or _torchrun_across_hosts()
    )


def rank() -> int | None:
    for value in (_integer("RANK"), _torch_rank(), *map(_integer, _RANKS)):
        if value is not None:
            return value
    return None


def restart() -> int | None:
    return _integer("TORCHELASTIC_RESTART_COUNT") or _integer("SLURM_RESTART_COUNT")


def _integer(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _torch_rank() -> int | None:
    distributed = sys.modules.get("torch.distributed")
    is_initialized = getattr(distributed, "is_initialized", None)
    return int(distributed.get_rank()) if distributed and is_initialized and is_initialized() else None


def _ray_job() -> str | None:
    ray = sys.modules.get("ray")
    is_initialized = getattr(ray, "is_initialized", None)
    if ray and is_initialized and is_initialized():
        return str(ray.get_runtime_context().get_job_id())
    return os.environ.get("RAY_JOB_ID")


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


def _torchrun_across_hosts() -> str | None:
    """Without --rdzv-id, the master's address is all that the hosts have in common."""
    if "TORCHELASTIC_RUN_ID" in os.environ and (_integer("GROUP_WORLD_SIZE") or 1) > 1:
        return f"torchrun-{os.environ.get('MASTER_ADDR')}-{os.environ.get('MASTER_PORT')}"
    return None


def _torchrun_agent() -> str | None:
    """torchrun makes one log folder, with a random name, for all its ranks and restarts."""
    run_folder, attempt, _ = os.environ.get("TORCHELASTIC_ERROR_FILE", "").rpartition("/attempt_")
    return f"torchrun-{os.path.basename(run_folder).removeprefix('none_')}" if attempt else None
