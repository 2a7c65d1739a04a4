"""Declares the options that several commands share, and opens the traces that they select."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from triton_trace.base.settings import Settings, SettingsError
from triton_trace_collector.errors import TraceError
from triton_trace_proto import quantities
from triton_trace_proto.folder import is_trace_folder

if TYPE_CHECKING:
    from triton_trace_collector.client.traces import Traces

T = TypeVar("T")
_WHERE = "Where the traces are"


def option(usage: str, help: str, *, panel: str | None = None, **more: Any) -> Any:
    """Declare an option from its usage, such as `--limit -n N`: its flags, then the name of its value if it has one."""
    *flags, last = usage.split()
    flags, metavar = ([*flags, last], None) if last.startswith("-") else (flags, last)
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel, **more)


def argument(metavar: str, help: str) -> Any:
    """Declare a positional argument."""
    return typer.Argument(metavar=metavar, help=help)


Dir = Annotated[
    str | None, option("--dir DIR", "The trace folder, or a bundle. Default: TRITON_TRACE_DIR.", panel=_WHERE)
]
Endpoint = Annotated[
    str | None, option("--endpoint URL", "The collector. Default: TRITON_TRACE_ENDPOINT.", panel=_WHERE)
]
Token = Annotated[
    str | None, option("--token TOKEN", "The collector's bearer token. Default: TRITON_TRACE_TOKEN.", panel=_WHERE)
]
Json = Annotated[bool, option("--json", "Print JSON, and nothing else on stdout.")]
Fields = Annotated[
    list[str] | None, option("--fields A,B", "Print JSON with only these fields, such as `id,options.num_warps`.")
]
Page = Annotated[int, option("--page N", "The Nth page of that size.", min=1)]
Job = Annotated[str | None, option("--job JOB", "Only this job.")]
CompileId = Annotated[str, argument("ID", "A compile's id, a unique prefix of it, or a kernel's name (its newest).")]
Replay = Annotated[bool, option("--replay/--no-replay", "Wait for replay as well as for delivery.")]
Target = Annotated[
    str | None, option("--target TARGET", "Compile for this GPU without one, such as cuda:90 or hip:gfx942.")
]


class Location:
    """The folder or collector that --dir, --endpoint and --token select.

    A command that has the parameter `where: Location` gets these three options.
    """

    def __init__(self, folder: Dir = None, endpoint: Endpoint = None, token: Token = None) -> None:
        self.folder, self.endpoint, self.token = folder, endpoint, token

    @property
    def flags(self) -> str:
        """The flags that a suggested command needs to read the same traces, without any password."""
        if self.endpoint:
            return f" --endpoint {shlex.quote(re.sub(r'[^/]*@', '', self.endpoint))}"
        return f" --dir {shlex.quote(self.folder)}" if self.folder else ""

    def lenient_settings(self) -> tuple[Settings, list[str]]:
        """Return the settings, and a message for each bad variable, which gets its default. A bad flag is an error."""
        if self.folder and self.folder.lower().startswith(("http://", "https://")):
            raise TraceError("--dir takes a folder or a bundle; give a collector's address as --endpoint")
        try:
            return Settings.lenient({"dir": self.folder, "endpoint": self.endpoint, "token": self.token})
        except SettingsError as error:
            raise TraceError(f"--{error}") from None

    def job_settings(self) -> Settings:
        """Return the TRITON_TRACE_ variables, overridden by the flags. A bad variable is an error."""
        settings, problems = self.lenient_settings()
        if problems:
            raise TraceError(problems[0])
        return settings

    def settings(self) -> Settings:
        """Like `job_settings`, but --dir alone selects that folder even when TRITON_TRACE_ENDPOINT is set."""
        settings = self.job_settings()
        return settings._replace(endpoint=None) if self.folder and not self.endpoint else settings

    def open(self, *, create: bool = False) -> Traces:
        """Open the collector, or else the folder. Without `create`, a folder that --dir names must hold traces."""
        from triton_trace_collector.client.traces import open_traces

        settings = self.settings()
        if self.folder and not settings.endpoint and not create:
            _require_trace_folder(settings.dir)
        return open_traces(settings.location, token=settings.token, create=True)


def parsed(flag: str, text: str, parse: Callable[[str], T]) -> T:
    """Parse an option's value, and name the flag in the error if that fails."""
    try:
        return parse(text)
    except ValueError as error:
        raise TraceError(f"{flag} {error}") from None


def one_job(argument: str | None, flag: str | None) -> str | None:
    """Return the job of a command that takes it as an argument or as --job."""
    if None not in (argument, flag) and argument != flag:
        raise typer.BadParameter("name one job")
    return flag if argument is None else argument


def _require_trace_folder(path: str) -> None:
    """Refuse a missing folder, or one with only other files, among which reading would leave a store."""
    try:
        names = sorted(os.listdir(path))
    except FileNotFoundError:
        raise TraceError(f"there is no folder or bundle {path!r}") from None
    except OSError:  # It is a bundle, or opening it will report the error.
        return
    if names and not is_trace_folder(path):
        inside = next(filter(is_trace_folder, (os.path.join(path, name) for name in names)), None)
        raise TraceError(f"{path} holds no traces" + (f", but {inside} does" if inside else ", only other files"))


def parse_time(flag: str, text: str | None) -> int | None:
    """Convert an age or an ISO time to microseconds since the epoch."""
    if text is None:
        return None
    if re.fullmatch(r"[\d.]+ *[^\W\d]+", text.strip()):
        age = parsed(flag, text, quantities.seconds)
        return max(int((time.time() - age) * 1e6), 0)
    try:
        return int(datetime.fromisoformat(text.strip().replace("Z", "+00:00")).timestamp() * 1e6)
    except (ValueError, OverflowError):
        raise TraceError(
            f"{flag} takes an age such as 10m or 2d, or a time such as 2026-01-31T14:00, not {text}"
        ) from None
