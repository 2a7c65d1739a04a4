"""Retention by age and size. Age counts from when a trace's last span was received."""

import contextlib
import itertools
import os
from collections.abc import Iterable

import msgspec

from triton_trace_collector import clock
from triton_trace_collector.store.attachments import put_before
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.records import Usage
from triton_trace_proto import folder as layout

# Attachments come before the spans that name them, so one that was sent or asked about this recently always stays.
UPLOAD_GRACE_US = 3600 * 1_000_000
_KEYS_AT_ONCE = 2000
_MAX_ROUNDS = 12
_SAMPLED_KEYS = 1000
_TELLING_KEYS = 100  # fewer may be what failed uploads left


class Policy(msgspec.Struct, frozen=True):
    max_age_seconds: float | None = 30 * 86400
    max_bytes: int | None = 20 << 30

    def is_exceeded_by(self, usage: Usage) -> bool:
        return self.max_bytes is not None and _size(usage) > self.max_bytes


class Pruned(msgspec.Struct, kw_only=True):
    traces: int = 0
    compiles: int = 0
    attachments: int = 0
    freed_bytes: int = 0
    kept: Usage


def prune(store: Store, policy: Policy, folder: str | None = None) -> Pruned:
    """With `folder`, its sidecars also forget having replayed the recipes whose results go."""
    index, now_us = store.index, clock.now_us()
    pruned = Pruned(kept=index.usage())
    size_before, settled_us = _size(pruned.kept), now_us - UPLOAD_GRACE_US

    def remove(before_us: int, unused_before_us: int) -> int:
        removed = index.remove_traces(before_us)
        if folder is not None:
            _forget_replays(folder, removed.recipes)
        pruned.traces += removed.traces
        pruned.compiles += removed.compiles
        pruned.attachments += index.remove_attachments(unused_before_us)
        pruned.kept = index.usage()
        return removed.traces

    if policy.max_age_seconds is not None:
        cutoff_us = max(now_us - int(policy.max_age_seconds * 1e6), 0)
        remove(cutoff_us, min(cutoff_us, settled_us))
    if policy.max_bytes is not None and policy.is_exceeded_by(pruned.kept):
        remove(0, settled_us)
        boost = 0.0
        for _ in range(_MAX_ROUNDS):
            if not (policy.is_exceeded_by(pruned.kept) and pruned.kept.traces):
                break
            excess = 1 - policy.max_bytes / _size(pruned.kept)
            remove(index.received_cutoff(min(excess + boost, 1.0)), settled_us)
            boost = boost * 2 or 0.005  # the oldest traces may be recipes that newer compiles keep
    _delete_unnamed_blobs(store, settled_us)
    pruned.freed_bytes = max(size_before - _size(pruned.kept), 0)
    return pruned


def holds_others_blobs(store: Store) -> bool:
    """Whether the blobs belong to another index. Retention would take them for leftovers, and delete them all."""
    settled_us = clock.now_us() - UPLOAD_GRACE_US
    keys = {key for key in itertools.islice(store.blobs.keys(), _SAMPLED_KEYS) if put_before(key, settled_us)}
    if len(keys) < _TELLING_KEYS:
        return False
    return keys.isdisjoint(row.blob for row in store.index.attachments({key[:64] for key in keys}).values())


def _size(usage: Usage) -> int:
    return usage.index_bytes + usage.attachment_bytes


def _delete_unnamed_blobs(store: Store, before_us: int) -> None:
    """These are of removed attachments, and of uploads that failed between their blob and their row."""
    keys = (key for key in store.blobs.keys() if put_before(key, before_us))  # noqa: SIM118 (not a dict)
    while some := list(itertools.islice(keys, _KEYS_AT_ONCE)):
        # Whole digests, not keys: an engine may hold more rows for a digest than it answers with.
        known = store.index.known_attachments({key[:64] for key in some})
        if unnamed := [key for key in some if key[:64] not in known]:
            store.blobs.delete(unnamed)


def _forget_replays(folder: str, recipes: Iterable[str]) -> None:
    for recipe, spool in itertools.product(recipes, layout.spools(folder)):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(spool.replayed, recipe))
