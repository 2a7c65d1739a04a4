"""All that users' programs can rely on, one line each.

`python -m tests.support.surface` adds what is new to the snapshot. It never takes a line out.
"""

import dataclasses
import importlib.metadata
import inspect
import pkgutil
import re
import tempfile
from pathlib import Path

import msgspec
import typer
import yaml
from starlette.requests import Request

import triton_trace
import triton_trace_collector
from tests.support.programs import ROOT
from triton_trace.base.settings import Settings
from triton_trace.callbacks import CompileEvent, CompileFailure, Subscription
from triton_trace.nogpu.targets import TARGETS
from triton_trace_collector import errors
from triton_trace_collector.actions.doctor.checks import Diagnosis
from triton_trace_collector.analysis.compare import gate
from triton_trace_collector.cli.main import build_app
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.model.bundle import Manifest
from triton_trace_collector.queries.registry import QUERIES
from triton_trace_collector.server.access import Access
from triton_trace_collector.server.forward.forwarder import Forwarder
from triton_trace_collector.server.http.application import Application
from triton_trace_collector.server.metrics.observer import Metrics
from triton_trace_collector.server.services import Services
from triton_trace_collector.store.retention import Pruned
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
    return {*_python(), *_queries(), *_commands(), *_server(), *_wire(), *_values(), *_deployment()}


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
    for kind in (Traces, Subscription):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_") or name in ("__enter__", "__call__"):
                yield f"python {kind.__name__}.{name}"
                if name not in QUERIES:
                    yield from _parameters(f"python {kind.__name__}.{name}", inspect.signature(method))
    for result in _structs(msgspec.inspect.multi_type_info(_result_types()), set()):
        renamed = (field for field in result.fields if field.name != field.encode_name)
        yield from (f"python {result.cls.__name__}.{field.name}" for field in renamed)


def _result_types():
    """Of the queries, and of the commands whose --json is no query's result."""
    return [*(query.types["return"] for query in QUERIES.values()), Diagnosis, Manifest, Pruned]


def _structs(kinds, seen):
    for kind in kinds:
        if isinstance(kind, msgspec.inspect.StructType) and kind.cls not in seen:
            seen.add(kind.cls)
            yield kind
            yield from _structs([field.type for field in kind.fields], seen)
        else:
            inner = [getattr(kind, name) for name in ("item_type", "value_type") if hasattr(kind, name)]
            yield from _structs([*inner, *getattr(kind, "types", ())], seen)


def _parameters(owner, signature):
    for place, parameter in enumerate(signature.parameters.values()):
        spelling = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, parameter.name)
        yield f"{owner} takes {spelling}" + (
            f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        )


def _queries():
    for name, query in QUERIES.items():
        yield from _parameters(f"query {name}", query.signature)
    _, results = msgspec.json.schema_components(_result_types())
    for schema in results.values():
        for field, kind in schema.get("properties", {}).items():
            yield f"json {schema['title']}.{field}"
            values = [value for choice in kind.get("anyOf", [kind]) for value in choice.get("enum", ())]
            yield from (f"json {schema['title']}.{field} = {value}" for value in values)


def _commands():
    for name, flags in flags_by_command().items():
        yield from (f"cli {name} {flag}" for flag in flags)
    for name, command in typer.main.get_command(build_app()).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield from (f"cli {name} takes an argument at {place}" for place in range(len(arguments)))
        yield from (f"cli {name} reads {each.envvar}" for each in command.params if each.envvar)


def _server():
    with tempfile.TemporaryDirectory() as folder:
        collector = Collector(TraceFolder(folder).open_store(None, None), None)
        forwarder = Forwarder("http://127.0.0.1:1", folder, collector)  # it has nothing to send
        metrics = Metrics(collector, forwarder)
        metrics.request_answered("http", "/metrics", 200, 0)
        scraped = metrics.routes()[0].endpoint(Request({"type": "http", "headers": []})).body.decode()
        application = Application(Services(collector), Access(None, None), metrics.routes())
        forwarder.close()
        collector.close()
    yield from (f"route {method} {route.path}" for route in application.routes for method in route.methods - {"HEAD"})
    for name, kind in re.findall(r"^# TYPE (triton_trace_\w+) (\w+)", scraped, re.M):
        yield from [f"metric {name} is a {kind}"] * (not name.endswith("_created"))
    for name, labels in re.findall(r"^(triton_trace_\w+(?<!_created))\{(.*)\}", scraped, re.M):
        yield from (
            f"metric {name} has {label}" for label in re.findall(r'(\w+="[^"]*")', labels) if label[:3] != "le="
        )


def _values():
    """The words that settings and flags take. Each is listed only while it is accepted."""
    documented = {"passes": ("replay", "inline", "off"), "timing": ("sampled", "count", "exact", "off")}
    for name, words in documented.items():
        yield from (f"setting {name} = {getattr(Settings.lenient({name: word})[0], name)}" for word in words)
    yield from (f"setting target = {target}" for target in TARGETS)
    yield from (f"cli compare --fail-on {rule.name}" for rule in gate.parse("any,code,added,removed"))


def _deployment():
    extras = importlib.metadata.metadata("triton-trace").get_all("Provides-Extra")
    yield from (f"extra {name}" for name in extras)
    groups = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
    yield from (f"alert {rule['alert']}" for group in groups for rule in group["rules"] if "alert" in rule)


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
