"""Runs one of this package's programs as a traced job."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from triton_trace.base.settings import Settings, misspellings
from triton_trace.recording import identity
from triton_trace_collector.actions.programs import ProgramResult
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
    """Return settings that trace all of the program's kernels, in a new job."""
    return settings._replace(job=identity.new_job_name(program), kernels=())


def launch(program: str, settings: Settings, target: str | None) -> ProgramResult:
    """Run a program as a traced job with an empty Triton cache, so that every kernel is really compiled."""
    environment = process.traced_environment(settings, target)
    for name in ("TRITON_INTERPRET", *misspellings()):  # The tracer's one warning must be about the job.
        environment.pop(name, None)
    environment.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.9 warns when it is not set
    with tempfile.TemporaryDirectory(prefix="triton-trace-") as cache:
        report = Path(cache, "result.json")
        finished = subprocess.run(
            # Not -m, which would put the current folder on the path, where anything may be named `triton`.
            [sys.executable, Path(__file__).with_name("main.py"), program, report],
            env=environment | {"TRITON_CACHE_DIR": cache},
            capture_output=True,
            text=True,
            errors="replace",
        )
        if finished.returncode:  # It crashed, or could not import Triton.
            last_line = (finished.stderr.strip().splitlines() or [f"exit code {finished.returncode}"])[-1]
            result = ProgramResult(error=last_line)
        else:
            result = msgspec.json.decode(report.read_bytes(), type=ProgramResult)
    if result.error:
        raise TraceError(f"the {program} job failed: {result.setup_error or result.error}")
    return result
