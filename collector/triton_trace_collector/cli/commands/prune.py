"""`triton-trace prune`."""

import contextlib
import os
from typing import Annotated

import typer

from triton_trace_collector import units
from triton_trace_collector.cli import options, output, store_options
from triton_trace_collector.errors import NotFoundError, TraceError


def register(app: typer.Typer) -> None:
    app.command("prune")(prune)


def prune(
    max_age: store_options.MaxAge = None,
    max_size: store_options.MaxSize = None,
    json: options.Json = False,
    folder: options.Dir = None,
    index: store_options.Index = None,
    blobs: store_options.Blobs = None,
    endpoint: Annotated[str | None, typer.Option(hidden=True)] = None,  # to say why it does not apply
) -> None:
    """Remove old traces, and the IR that no kept compile uses. It is safe while the collector runs."""
    from triton_trace_collector.collector import Collector
    from triton_trace_collector.retention import Policy
    from triton_trace_collector.trace_folder import TraceFolder

    settings = options.settings(folder, endpoint)
    if settings.endpoint and (endpoint or not index):
        raise TraceError(
            f"prune works on a store, not through the collector at {settings.endpoint}: "
            "run it there with --dir or --index, or give that `serve` --max-age and --max-size"
        )
    if folder and not index and not os.path.isdir(settings.dir):
        raise NotFoundError(f"there is no folder {folder!r}")
    traces = TraceFolder(settings.dir)
    if max_age or max_size:
        default = Policy(None, None)
    else:
        default = store_options.default_policy(index) if index else traces.policy()
    policy = store_options.policy(max_age, max_size, default)
    with contextlib.closing(Collector(traces.open_store(index, blobs))) as collector:
        if not index:
            traces.take_in(collector)
        pruned = traces.prune(collector.store, policy)
    if traces.is_mirrored and not index:
        output.note(
            f"{settings.dir} is read-only or on a network, so only its copy in {traces.store_path} was pruned.",
            "yellow",
        )
    if json:
        output.print_json(pruned)
        return
    kept = pruned.kept
    lines = [
        f"Removed {units.counted(pruned.traces, 'trace')} ({units.counted(pruned.compiles, 'compile')}) and "
        f"{units.counted(pruned.attachments, 'attachment')}: {units.size(pruned.freed_bytes)}",
        f"Kept {units.counted(kept.traces, 'trace')} ({units.counted(kept.compiles, 'compile')}) and "
        f"{units.counted(kept.attachments, 'attachment')}: {units.size(kept.index_bytes + kept.attachment_bytes)}",
    ]
    if policy.is_exceeded_by(kept) or (kept.attachments and not kept.traces):
        lines.append("Attachments sent in the last hour stay, since their compiles may still be on the way")
    output.show(*map(output.styled, lines), page=False)
