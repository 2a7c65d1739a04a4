import logging
from typing import Annotated

from triton_trace.base import values
from triton_trace_collector.cli import options, output, store_options
from triton_trace_collector.cli.options import Location, option
from triton_trace_collector.errors import TraceError
from triton_trace_collector.server.forward import pacing
from triton_trace_proto import endpoints

_ACCESS = "Access"


def serve(
    port: Annotated[
        int, option("--port PORT", "For OTLP/HTTP, queries and the viewer; 0 for any.", min=0, max=65535)
    ] = 4318,
    grpc_port: Annotated[
        int, option("--grpc-port PORT", "For OTLP/gRPC and Jaeger; 0 for any.", min=0, max=65535)
    ] = 4317,
    host: Annotated[str, option("--host ADDRESS", "The address to listen on.")] = "127.0.0.1",
    public_url: Annotated[
        str | None, option("--public-url URL", "Where browsers reach this collector, for links to IR.")
    ] = None,
    forward: Annotated[str | None, option("--forward URL", "Also send every span on to this OTLP backend.")] = None,
    forward_live_traces: Annotated[
        int, option("--forward-live-traces N", "Forward at most N traces in 21 s, for Tempo's limit.", min=1)
    ] = pacing.LIVE_TRACES,
    folder: options.Dir = None,
    index: store_options.Index = None,
    blobs: store_options.Blobs = None,
    max_age: store_options.MaxAge = None,
    max_size: store_options.MaxSize = None,
    token: Annotated[
        str | None, option("--token TOKEN", "The full-access token. Default: TRITON_TRACE_TOKEN.", panel=_ACCESS)
    ] = None,
    write_token: Annotated[
        str | None,
        option(
            "--write-token TOKEN",
            "A token for jobs, which can write but not read. Default: TRITON_TRACE_WRITE_TOKEN.",
            envvar="TRITON_TRACE_WRITE_TOKEN",
            show_envvar=False,
            panel=_ACCESS,
        ),
    ] = None,
    tls_cert: Annotated[
        str | None, option("--tls-cert FILE", "Serve TLS on both ports with this PEM chain.", panel=_ACCESS)
    ] = None,
    tls_key: Annotated[str | None, option("--tls-key FILE", "The certificate's PEM key.", panel=_ACCESS)] = None,
    allow_open: Annotated[bool, option("--allow-open", "Allow access without a token.", panel=_ACCESS)] = False,
) -> None:
    """Run the collector: it receives OTLP spans and IR, and serves the viewer, Jaeger, Grafana and these commands."""
    from triton_trace_collector.ingest.trace_folder import TraceFolder
    from triton_trace_collector.server import listening, run

    settings = Location(folder, token=token).job_settings()
    if bool(tls_cert) != bool(tls_key):
        raise TraceError("--tls-cert and --tls-key go together")
    changes = store_options.limit_changes(max_age, max_size)
    chosen = run.Options(
        host=host,
        port=port,
        grpc_port=grpc_port,
        token=settings.token,
        write_token=options.parsed("--write-token", write_token or "", values.token) or None,
        allow_open=allow_open,
        tls=listening.Tls(values.path(tls_cert), values.path(tls_key)) if tls_cert and tls_key else None,
        public_url=options.parsed("--public-url", public_url, endpoints.base_url) if public_url else None,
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
