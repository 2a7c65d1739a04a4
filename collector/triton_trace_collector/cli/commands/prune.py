from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from triton_trace_collector.base import units
from triton_trace_collector.cli import json_output, options, output, store_options
from triton_trace_collector.cli.options import Location, option
from triton_trace_collector.errors import DiskFullError, NotFoundError, TraceError

if TYPE_CHECKING:
    from triton_trace_collector.store.records import Usage
    from triton_trace_collector.store.retention import Pruned
    from triton_trace_collector.store.settings import Policy


def prune(
    max_age: store_options.MaxAge = None,
    max_size: store_options.MaxSize = None,
    dry_run: Annotated[bool, option("--dry-run", "Say what would be removed, and remove nothing.")] = False,
    yes: Annotated[bool, option("--yes -y", "Do not ask for confirmation.")] = False,
    remember: Annotated[bool, option("--remember", "Also make these the store's own limits.")] = False,
    json: options.Json = False,
    folder: options.Dir = None,
    index: store_options.Index = None,
    blobs: store_options.Blobs = None,
    endpoint: Annotated[str | None, typer.Option(hidden=True)] = None,  # to say why it does not apply
) -> None:
    """Remove old traces, and the IR that no kept compile uses. It is safe while the collector runs."""
    from triton_trace_collector.ingest.collector import Collector
    from triton_trace_collector.ingest.trace_folder import TraceFolder
    from triton_trace_collector.store import retention
    from triton_trace_collector.store.settings import Policy

    json_output.check_fields(retention.Pruned)
    changes = store_options.limit_changes(max_age, max_size)
    if remember and not changes:
        raise typer.BadParameter("--remember needs --max-age or --max-size")
    settings = Location(folder, endpoint).settings()
    if settings.endpoint and (endpoint or not index):
        raise TraceError(
            f"prune works on a store, not through the collector at {settings.endpoint}: "
            "run it there with --dir or --index, or give that `serve` --max-age and --max-size"
        )
    if folder and not index and not os.path.isdir(settings.dir):
        raise NotFoundError(f"there is no folder {folder!r}")
    traces = TraceFolder(settings.dir)
    with contextlib.closing(Collector(traces.open_store(index, blobs, for_pruning=True))) as collector:
        store = collector.store
        if not index:
            with contextlib.suppress(DiskFullError):  # what waits is left in the outbox
                traces.take_in(collector)
        limits = traces.limits(store)
        policy = Policy(**changes) if changes else limits
        if dry_run:
            pruned = retention.preview(store, policy)
        else:
            if not yes and sys.stdin and sys.stdin.isatty():
                _confirm(retention.preview(store, policy), policy)
            pruned = traces.prune(store, policy)
            if remember:
                limits = traces.remember(store, changes)
    if traces.is_mirrored and not index and not dry_run:
        output.note(
            f"{settings.dir} is read-only or on a network, so only its copy in {traces.store_path} was pruned.",
            "yellow",
        )
    if json:
        output.print_json(pruned)
        return
    lines = _summary(pruned, policy, is_preview=dry_run)
    lines.append(f"The store's own limits keep {limits}")
    output.show(*map(output.styled, lines), page=False)


def _confirm(planned: Pruned, policy: Policy) -> None:
    if not (planned.traces or planned.attachments):
        return
    for line in _summary(planned, policy, is_preview=True):
        output.note(line)
    print(f"Remove them, to keep {policy}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise TraceError("nothing was removed")


def _summary(pruned: Pruned, policy: Policy, is_preview: bool) -> list[str]:
    def amount(part: Pruned | Usage, size: int) -> str:
        return (
            f"{units.counted(part.traces, 'trace')} ({units.counted(part.compiles, 'compile')}) and "
            f"{units.counted(part.attachments, 'attachment')}: {'about ' if is_preview else ''}{units.size(size)}"
        )

    kept = pruned.kept
    lines = [
        f"{'Would remove' if is_preview else 'Removed'} {amount(pruned, pruned.freed_bytes)}",
        f"{'Would keep' if is_preview else 'Kept'} {amount(kept, kept.total_bytes)}",
    ]
    if kept.attachments and (policy.is_exceeded_by(kept) or not kept.traces):
        lines.append("Attachments sent in the last hour stay, since their compiles may still be on the way")
    return lines
