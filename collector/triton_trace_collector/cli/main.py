"""The `triton-trace` program: it finds the commands, and ends every expected failure in one line."""

import importlib
import os
import pkgutil
import signal
import sys
from typing import Annotated, NoReturn

import typer

from triton_trace_collector.cli import commands, output
from triton_trace_collector.errors import TraceError

PROGRAM = "triton-trace"
# The order of --help. A command that is not named here comes last.
_PANELS = {
    "Trace": ("demo", "run", "flush", "doctor"),
    "Read": ("ls", "show", "ir", "diff", "search", "lines", "ui"),
    "Ask": ("why", "report", "compare"),
    "Share": ("bundle", "import", "export"),
    "Operate": ("serve", "replay", "prune"),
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
    """Every Triton compile as a trace, with each pass's IR and its launch timings.

    Start with `triton-trace demo`, or trace your own job with `triton-trace run -- python train.py`.
    """


def build_app(only: str | None = None) -> typer.Typer:
    """All commands, or only those of the module named `only`: a command need not pay for the others' imports."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    modules = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [name for name in modules if name.rstrip("_") == only] or modules:
        importlib.import_module(f"{commands.__name__}.{name}").register(app)
    _arrange(app)
    return app


def _arrange(app: typer.Typer) -> None:
    panel_of = {name: panel for panel, names in _PANELS.items() for name in names}
    place = {name: index for index, name in enumerate(panel_of)}
    for command in app.registered_commands:
        command.name = command.name or getattr(command.callback, "__name__", "")
        command.rich_help_panel = panel_of.get(command.name or "", "More")
    app.registered_commands.sort(key=lambda command: place.get(command.name or "", len(place)))


def main() -> NoReturn:
    # None when the caller closed them.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    arguments = sys.argv[1:] or ["--help"]
    try:
        _require_matching_click()
        status = build_app(arguments[0])(arguments, prog_name=PROGRAM, standalone_mode=False)
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        output.discard(sys.stdout)
        status = 128 + signal.SIGPIPE
    except TraceError as error:
        status = _fail(str(error))
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except Exception as error:
        # Typer's usage errors come from Click in some versions and from a private copy of it in others.
        if not hasattr(error, "format_message"):
            raise
        command = getattr(getattr(error, "ctx", None), "command_path", PROGRAM)
        message = error.format_message().rstrip(".")
        _fail(f"{message}{'' if message.endswith(('?', '?)')) else '.'} See `{command} --help`.")
        status = 2
    sys.exit(status if isinstance(status, int) else 0)


def _require_matching_click() -> None:
    """Typer before 0.16 accepts any Click, but misreads flags with 8.2 and later. pip leaves such a pair as it is."""
    if _release(typer.__version__) < (0, 16):
        from importlib.metadata import version

        if _release(click := version("click")) >= (8, 2):
            raise TraceError(
                f"the installed typer {typer.__version__} does not work with click {click}: "
                "run `pip install 'typer>=0.16'`, or `pip install 'click<8.2'`"
            )


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def _fail(message: str) -> int:
    output.note(f"{PROGRAM}: {' '.join(message.splitlines())}", style="red")
    return 1
