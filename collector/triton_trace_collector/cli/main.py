"""The `triton-trace` program: it loads the commands, and prints every expected failure as one line."""

import functools
import importlib
import inspect
import itertools
import keyword
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer

from triton_trace_collector.cli import json_output, output
from triton_trace_collector.cli.options import Fields, Location
from triton_trace_collector.errors import TraceError, UsageError

PROGRAM = "triton-trace"
# The commands by panel, in the order of --help. Each is the function of its name in cli/commands/NAME.py.
_PANELS = {
    "Trace": ("demo", "run", "flush", "doctor"),
    "Read": ("ls", "show", "ir", "diff", "search", "lines", "ui"),
    "Ask": ("why", "explain", "report", "compare", "baseline", "recompile", "bisect"),
    "Share": ("bundle", "import", "export"),
    "Operate": ("warm", "serve", "replay", "prune"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Record every Triton compile as a trace, with the IR after each pass and the kernel's launch times.

    Start with `triton-trace demo`, or trace your own job with `triton-trace run -- python train.py`.
    """


def build_app(only: str | None = None) -> typer.Typer:
    """Build the Typer app. If `only` names a command, the others are not imported, so that it starts sooner."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    panels = {name: panel for panel, names in _PANELS.items() for name in names}
    for name in [only] if only in panels else panels:
        python_name = name + "_" if keyword.iskeyword(name) else name
        function = getattr(importlib.import_module(f"{__package__}.commands.{python_name}"), python_name)
        # The options after the first argument of `run` and `bisect` belong to the command that they run.
        context = {"allow_interspersed_args": name not in ("run", "bisect")}
        app.command(name, rich_help_panel=panels[name], context_settings=context)(
            _expand_location(_add_fields(function))
        )
    return app


def _add_fields(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command that has --json the option --fields, which implies it."""
    parameters = inspect.signature(function, eval_str=True).parameters
    if "json" not in parameters:
        return function

    @functools.wraps(function)
    def command(*arguments: Any, fields: list[str] | None, json: bool, **values: Any) -> None:
        names = [name for each in fields or () for name in map(str.strip, each.split(",")) if name]
        json_output.request = json_output.Request(wanted=json or bool(fields), fields=names)
        if fields and not names:
            raise typer.BadParameter("it names no field", param_hint="--fields")
        function(*arguments, json=json_output.request.wanted, **values)

    option = inspect.Parameter("fields", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=Fields)
    command.__signature__ = inspect.Signature([*parameters.values(), option])  # type: ignore[attr-defined]
    return command


def _expand_location(function: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `where: Location` with the options from which a Location is made."""
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    if not parameters.pop("where", None):
        return function
    shared = inspect.signature(Location, eval_str=True).parameters

    @functools.wraps(function)
    def command(**values: Any) -> None:
        function(Location(*(values.pop(name) for name in shared)), **values)

    command.__signature__ = inspect.Signature([*parameters.values(), *shared.values()])  # type: ignore[attr-defined]
    return command


def main() -> NoReturn:
    # A stream is None if the caller closed it.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    arguments = sys.argv[1:] or ["--help"]
    # For an error in the command line itself. What follows `--` belongs to another program.
    own = itertools.takewhile(lambda word: word != "--", () if arguments[0] == "run" else arguments)
    json_output.request = json_output.Request(
        wanted=any(word.partition("=")[0] in ("--json", "--fields") for word in own)
    )
    try:
        _require_matching_click()
        status = build_app(arguments[0])(arguments, prog_name=PROGRAM, standalone_mode=False)
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        output.discard(sys.stdout)
        status = 128 + signal.SIGPIPE
    except (TraceError, OSError) as error:
        output.print_error(error)
        status = 1
    except Exception as error:
        # Typer's usage errors come from Click in some versions and from a private copy of it in others.
        if not hasattr(error, "format_message"):
            raise
        command = getattr(getattr(error, "ctx", None), "command_path", PROGRAM)
        message = error.format_message().rstrip(".")
        output.print_error(
            UsageError(f"{message}{'' if message.endswith(('?', '?)')) else '.'} See `{command} --help`.")
        )
        status = 2
    sys.exit(status if isinstance(status, int) else 0)


def _require_matching_click() -> None:
    """Refuse Typer before 0.16 with Click 8.2 or later. pip allows that pair, but it misreads flags."""
    if _release(typer.__version__) < (0, 16):
        from importlib.metadata import version

        if _release(click := version("click")) >= (8, 2):
            raise TraceError(
                f"the installed typer {typer.__version__} does not work with click {click}: "
                "run `pip install 'typer>=0.16'`, or `pip install 'click<8.2'`"
            )


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
