"""`triton-trace serve`."""

import logging
from typing import Annotated

import typer

from triton_trace.base import values
from triton_trace_collector.cli import options, output, store_options
from triton_trace_collector.errors import TraceError
from triton_trace_collector.server.forward import pacing
from triton_trace_proto import endpoints

_ACCESS = "Access"


def register(app: typer.Typer) -> None:
    app.command("serve")(serve)


def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="PORT", help="For OTLP/HTTP, queries and the viewer; 0 for any.")
    ] = 4318,
    grpc_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="PORT", help="For OTLP/gRPC and Jaeger; 0 for any.")
    ] = 4317,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where browsers reach this collector, for links to IR.")
    ] = None,
    forward: Annotated[
        str | None, typer.Option(metavar="URL", help="Also send every span on to this OTLP backend.")
    ] = None,
    forward_live_traces: Annotated[
        int, typer.Option(min=1, metavar="N", help="Forward at most this many traces in 21 s, for Tempo's limit.")
    ] = pacing.LIVE_TRACES,
    folder: options.Dir = None,
    index: store_options.Index = None,
    blobs: store_options.Blobs = None,
    max_age: store_options.MaxAge = None,
    max_size: store_options.MaxSize = None,
    token: Annotated[
        str | None,
        typer.Option(
            "--token",
            metavar="TOKEN",
            help="The full-access token. Default: TRITON_TRACE_TOKEN.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    write_token: Annotated[
        str | None,
        typer.Option(
            metavar="TOKEN",
            envvar="TRITON_TRACE_WRITE_TOKEN",
            show_envvar=False,
            help="A token for jobs, which can write but not read. Default: TRITON_TRACE_WRITE_TOKEN.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    tls_cert: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Serve TLS on both ports with this PEM chain.", rich_help_panel=_ACCESS),
    ] = None,
    tls_key: Annotated[
        str | None, typer.Option(metavar="FILE", help="The certificate's PEM key.", rich_help_panel=_ACCESS)
    ] = None,
    allow_open: Annotated[
        bool, typer.Option("--allow-open", help="Let everyone in without a token.", rich_help_panel=_ACCESS)
    ] = False,
) -> None:
    """Run the collector: it takes OTLP and IR, and serves the viewer, Jaeger, Grafana and these commands."""
    from triton_trace_collector.ingest.trace_folder import TraceFolder
    from triton_trace_collector.server import listening, run

    settings = options.job_settings(folder, None, token)
    if bool(tls_cert) != bool(tls_key):
        raise TraceError("--tls-cert and --tls-key go together")
    changes = store_options.limit_changes(max_age, max_size)
    chosen = run.Options(
        host=host,
        port=port,
        grpc_port=grpc_port,
        token=settings.token,
        write_token=store_options.parsed("--write-token", write_token or "", values.token) or None,
        allow_open=allow_open,
        tls=listening.Tls(values.path(tls_cert), values.path(tls_key)) if tls_cert and tls_key else None,
        public_url=store_options.parsed("--public-url", public_url, endpoints.base_url) if public_url else None,
        index=index,
        blobs=blobs,
        forward=forward,
        forward_live_traces=forward_live_traces,
        retention=changes,
    )
    traces = TraceFolder(settings.dir)

    def announce(addresses: run.Addresses) -> None:
        output.note(f"Listening on {addresses.url} and, for gRPC, on {addresses.grpc}", "bold")
        where = "ClickHouse" if index else traces.store_path
        output.note(f"Keeping {addresses.limits} in {where}")
        output.note(f"Send jobs here with TRITON_TRACE_ENDPOINT={chosen.public_url or addresses.url}")

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    run.serve(traces, chosen, announce)
