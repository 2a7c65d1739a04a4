"""Runs one of this package's programs as a traced job."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import time

from triton_trace.base.settings import Settings
from triton_trace_collector.actions.run import process
from triton_trace_collector.errors import TraceError
from triton_trace_proto import folder


def require_triton() -> None:
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:  # a bare folder named `triton` is no installation
        raise TraceError(f"Triton is not installed for {sys.executable}; install it with `pip install triton`")


def require_folder(path: str) -> None:
    try:
        folder.prepare(path)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror or error
        raise TraceError(f"cannot write to {path} ({cause}); set TRITON_TRACE_DIR to a folder of your own") from None


def own_job(settings: Settings, program: str) -> Settings:
    """Settings under which all of the program's kernels are traced, in a job that holds nothing else."""
    return settings._replace(job=f"{program}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}", kernels=())


def launch(program: str, settings: Settings, target: str | None) -> subprocess.CompletedProcess[str]:
    """Compiles into a cache of its own, which leaves the user's alone and makes every compile a real one."""
    environment = process.traced_environment(settings, target)
    environment.pop("TRITON_INTERPRET", None)
    environment.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.9 warns when it is not set
    with tempfile.TemporaryDirectory(prefix="triton-trace-") as cache:
        finished = subprocess.run(
            # Not -m, which would put the current folder on the path, where anything may be named `triton`.
            [sys.executable, os.path.join(os.path.dirname(__file__), f"{program}.py")],
            env=environment | {"TRITON_CACHE_DIR": cache},
            capture_output=True,
            text=True,
            errors="replace",
        )
    if finished.returncode:
        raised = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", finished.stderr, re.MULTILINE)
        last_words = (raised or finished.stderr.strip().splitlines() or [f"exit code {finished.returncode}"])[-1]
        raise TraceError(f"the {program} job failed: {last_words}")
    return finished
