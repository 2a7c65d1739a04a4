"""All that users' programs can rely on, one line each.

`python -m tests.support.surface` adds what is new to the snapshot. It never takes a line out.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import tempfile
from pathlib import Path

import msgspec
import typer

import triton_trace
import triton_trace_collector
from triton_trace.callbacks import CompileEvent, CompileFailure
from triton_trace.settings import Settings
from triton_trace_collector import errors
from triton_trace_collector.cli.main import build_app
from triton_trace_collector.collector import Collector
from triton_trace_collector.metrics.observer import Metrics
from triton_trace_collector.queries.base import QUERIES
from triton_trace_collector.server.access import Access
from triton_trace_collector.server.http import Application
from triton_trace_collector.server.services import Services
from triton_trace_collector.trace_folder import TraceFolder
from triton_trace_proto import names
from triton_trace_proto.v1 import attachments_pb2

SNAPSHOT = Path(__file__).parents[1] / "data" / "public-surface.txt"


def flags_by_command():
    commands = typer.main.get_command(build_app()).commands
    return {
        name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")}
        for name, command in commands.items()
    }


def current():
    return {*_python(), *_queries(), *_commands(), *_routes(), *_wire()}


def _python():
    documented = {triton_trace.nogpu: ["activate", "install"], errors: ["NotFoundError", "UnavailableError"]}
    for package in (triton_trace, triton_trace_collector, *documented):
        for name in documented.get(package) or package.__all__:
            member = getattr(package, name)
            yield f"python {package.__name__}.{name}"
            if inspect.isfunction(member):
                yield from _parameters(f"python {package.__name__}.{name}", inspect.signature(member))
    for kind in (CompileEvent, CompileFailure):
        yield from (f"python {kind.__name__}.{field.name}" for field in dataclasses.fields(kind))
    yield from (f"setting {name}" for name in Settings._fields)


def _parameters(owner, signature):
    for place, parameter in enumerate(signature.parameters.values()):
        spelling = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, parameter.name)
        yield f"{owner} takes {spelling}" + (
            f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        )


def _queries():
    for name, query in QUERIES.items():
        yield from _parameters(f"query {name}", query.signature)
    _, results = msgspec.json.schema_components([query.types["return"] for query in QUERIES.values()])
    for schema in results.values():
        for field, kind in schema.get("properties", {}).items():
            yield f"json {schema['title']}.{field}"
            yield from (f"json {schema['title']}.{field} = {value}" for value in kind.get("enum", ()))


def _commands():
    for name, flags in flags_by_command().items():
        yield from (f"cli {name} {flag}" for flag in flags)


def _routes():
    with tempfile.TemporaryDirectory() as folder:
        collector = Collector(TraceFolder(folder).open_store(None, None), None)
        application = Application(Services(collector), Access(None, None), Metrics(collector, None).routes())
        collector.close()
    return [f"route {method} {route.path}" for route in application.routes for method in route.methods - {"HEAD"}]


def _wire():
    for module in pkgutil.iter_modules(names.__path__):
        for name, value in vars(importlib.import_module(f"{names.__name__}.{module.name}")).items():
            if name.isupper() and isinstance(value, str):
                yield f"span {value}"
    for message in attachments_pb2.DESCRIPTOR.message_types_by_name.values():
        yield from (f"proto {field.full_name} = {field.number}" for field in message.fields)


if __name__ == "__main__":
    kept = SNAPSHOT.read_text().splitlines() if SNAPSHOT.exists() else []
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted({*kept, *current()})))
