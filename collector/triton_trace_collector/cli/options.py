"""Options that several commands share, and the settings and traces that they select."""

from __future__ import annotations

import os
import re
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from triton_trace.base.settings import Settings, SettingsError
from triton_trace_collector.errors import TraceError
from triton_trace_proto.folder import is_trace_folder

if TYPE_CHECKING:
    from triton_trace_collector.client.traces import Traces

_WHERE = "Where the traces are"

Dir = Annotated[
    str | None,
    typer.Option(
        "--dir", metavar="DIR", help="The trace folder, or a bundle. Default: TRITON_TRACE_DIR.", rich_help_panel=_WHERE
    ),
]
Endpoint = Annotated[
    str | None,
    typer.Option(
        "--endpoint", metavar="URL", help="The collector. Default: TRITON_TRACE_ENDPOINT.", rich_help_panel=_WHERE
    ),
]
Token = Annotated[
    str | None,
    typer.Option(
        "--token", metavar="TOKEN", help="Its bearer token. Default: TRITON_TRACE_TOKEN.", rich_help_panel=_WHERE
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else on stdout.")]
Job = Annotated[str | None, typer.Option("--job", metavar="JOB", help="Only this job.")]
CompileId = Annotated[
    str, typer.Argument(metavar="ID", help="A compile's id, a unique prefix of it, or a kernel's name (its newest).")
]
Replay = Annotated[bool, typer.Option("--replay/--no-replay", help="Wait for replay as well as for delivery.")]
Target = Annotated[
    str | None,
    typer.Option("--target", metavar="TARGET", help="Compile for this GPU without one, such as cuda:90 or hip:gfx942."),
]


def job_settings(folder: str | None = None, endpoint: str | None = None, token: str | None = None) -> Settings:
    """The TRITON_TRACE_ variables with these flags over them."""
    chosen, problems = lenient_settings(folder, endpoint, token)
    if problems:
        raise TraceError(problems[0])
    return chosen


def settings(folder: str | None = None, endpoint: str | None = None, token: str | None = None) -> Settings:
    """The same for a reader, to whom `--dir` alone means that folder even when TRITON_TRACE_ENDPOINT is set."""
    chosen = job_settings(folder, endpoint, token)
    return chosen._replace(endpoint=None) if folder and not endpoint else chosen


def lenient_settings(folder: str | None, endpoint: str | None, token: str | None) -> tuple[Settings, list[str]]:
    """A bad variable has its default, and a line in the list. A bad flag is an error."""
    if folder and folder.lower().startswith(("http://", "https://")):
        raise TraceError("--dir takes a folder or a bundle; give a collector's address as --endpoint")
    try:
        return Settings.lenient({"dir": folder, "endpoint": endpoint, "token": token})
    except SettingsError as error:
        raise TraceError(f"--{error}") from None


def one_job(argument: str | None, flag: str | None) -> str | None:
    """For a command that takes its job either way."""
    if None not in (argument, flag) and argument != flag:
        raise typer.BadParameter("name one job")
    return flag if argument is None else argument


def place_flags(folder: str | None, endpoint: str | None) -> str:
    """What a suggested command needs to read the same traces."""
    if endpoint:
        return f" --endpoint {shlex.quote(re.sub(r'[^/]*@', '', endpoint))}"  # without a password
    return f" --dir {shlex.quote(folder)}" if folder else ""


def checked_target(target: str | None) -> str | None:
    from triton_trace import nogpu

    try:
        return None if target is None else str(nogpu.parse_target(target))
    except nogpu.TargetError as error:
        raise TraceError(str(error)) from None


def reading(folder: str | None = None, endpoint: str | None = None, token: str | None = None) -> Traces:
    """Opens the traces that these flags select. A folder that `--dir` names must exist; the default one need not."""
    return opened(settings(folder, endpoint, token), must_exist=bool(folder))


def opened(chosen: Settings, must_exist: bool = False) -> Traces:
    """Opens the collector that the settings name, or else their folder."""
    from triton_trace_collector.client.traces import open_traces

    if must_exist and not chosen.endpoint:
        _refuse_other_folder(chosen.dir)
    return open_traces(chosen.endpoint or chosen.dir, token=chosen.token, create=not must_exist)


def _refuse_other_folder(path: str) -> None:
    """Reading would leave a store among the user's own files, and say that nothing was traced."""
    try:
        names = sorted(os.listdir(path))
    except FileNotFoundError:
        raise TraceError(f"there is no folder or bundle {path!r}") from None
    except OSError:  # a bundle, or what opening it will name
        return
    if names and not is_trace_folder(path):
        inside = next(filter(is_trace_folder, (os.path.join(path, name) for name in names)), None)
        raise TraceError(f"{path} holds no traces" + (f", but {inside} does" if inside else ", only other files"))
