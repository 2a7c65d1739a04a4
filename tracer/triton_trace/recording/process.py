"""What the tracer records about the process: its OpenTelemetry resource, and its command."""

import os
import re
import sys
from collections.abc import Sequence

from triton_trace.base import VERSION
from triton_trace.base.settings import Settings
from triton_trace.journal import Attributes
from triton_trace.recording import identity
from triton_trace_proto import endpoints
from triton_trace_proto.names import common

_HIDDEN = "…"
_LONG_FLAG = r"--[A-Za-z][\w.-]{0,63}"


def fixed_resource(settings: Settings, process_id: str) -> Attributes:
    return {
        common.SERVICE_NAME: common.DEFAULT_SERVICE,
        common.HOST_NAME: os.uname().nodename,
        **endpoints.otel_pairs(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")),
        **({common.SERVICE_NAME: name} if (name := os.environ.get("OTEL_SERVICE_NAME")) else {}),
        common.PROCESS_PID: os.getpid(),
        common.PROCESS_ID: process_id,
        common.PYTHON_VERSION: sys.version.split()[0],
        common.COMMAND: _command(with_values=settings.command_values),
        common.TRACER_VERSION: VERSION,
    }


def changing_resource(settings: Settings, generated_job: str) -> Attributes:
    return {
        common.JOB: settings.job or identity.job(generated_job),
        common.RUN_ID: identity.run_id(generated_job),
        common.RANK: identity.rank(),
        common.RESTART: identity.restart(),
        common.TRITON_VERSION: _version("triton"),
        common.TORCH_VERSION: _version("torch"),
    }


def without_values(arguments: Sequence[str]) -> list[str]:
    """Returns command-line arguments with only the flag names kept, since values can be passwords or private paths."""
    shown: list[str] = []
    for position, argument in enumerate(arguments):
        name, equals, _ = argument.partition("=")
        if argument == "--":
            return [*shown, "--", *[_HIDDEN] * (len(arguments) - position - 1)]
        if re.fullmatch(_LONG_FLAG, name):
            shown.append(name + (equals and f"={_HIDDEN}"))
        elif argument[:1] == "-" and argument[1:2].isalpha():
            shown.append(argument[:2] + (argument[2:] and _HIDDEN))  # -pSECRET
        else:
            shown.append(_HIDDEN)
    return shown


def _command(*, with_values: bool) -> list[str]:
    program, *arguments = getattr(sys, "argv", None) or [""]
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    start = ["-m", spec.name.removesuffix(".__main__")] if spec and spec.name != "__main__" else [program]
    return [
        os.path.basename(sys.executable or "python"),
        *start,
        *(arguments if with_values else without_values(arguments)),
    ]


def _version(module: str) -> str | None:
    version = getattr(sys.modules.get(module), "__version__", None)
    return None if version is None else str(version)
