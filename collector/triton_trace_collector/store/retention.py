"""Retention by age and size. Age counts from when a trace's last span was received."""

import contextlib
import itertools
import os
from collections.abc import Iterable

import msgspec

from triton_trace_collector.base import clock
from triton_trace_collector.errors import TraceError
from triton_trace_collector.store import settings
from triton_trace_collector.store.attachments import put_before
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.records import Usage
from triton_trace_collector.store.settings import Policy
from triton_trace_proto import folder as layout

# Attachments come before the spans that name them, so one that was sent or asked about this recently always stays.
UPLOAD_GRACE_US = 3600 * 1_000_000
_KEYS_AT_ONCE = 2000
# Each round of the size limit removes this much more, since the oldest traces may be recipes that newer compiles keep.
_EXTRA_FRACTIONS = (0.0, *(0.005 * 2**round_ for round_ in range(11)))
_SAMPLED_KEYS = 1000
_MIN_FOREIGN_KEYS = 100  # fewer unknown blobs may be what failed uploads left
_OWNER_KEY = "owner"


class Pruned(msgspec.Struct, kw_only=True):
    traces: int = 0
    compiles: int = 0
    attachments: int = 0
    freed_bytes: int = 0
    kept: Usage


def prune(store: Store, policy: Policy, folder: str | None = None) -> Pruned:
    """Delete the oldest data until the policy holds. Sidecars of `folder` will replay deleted results again."""
    index, now_us = store.index, clock.now_us()
    pruned = Pruned(kept=index.usage())
    size_before, settled_us = pruned.kept.total_bytes, now_us - UPLOAD_GRACE_US

    def remove(before_us: int, unused_before_us: int, *, for_size: bool) -> None:
        removed = index.remove_traces(before_us)
        if folder is not None:
            _forget_replays(folder, removed.recipes)
        if for_size and removed.traces:
            deleted = settings.DELETED_FOR_SIZE.read(index) or settings.Deleted()
            deleted.traces += removed.traces
            deleted.compiles += removed.compiles
            settings.DELETED_FOR_SIZE.write(index, deleted)
        pruned.traces += removed.traces
        pruned.compiles += removed.compiles
        pruned.attachments += index.remove_attachments(unused_before_us)
        pruned.kept = index.usage()

    if policy.max_age_seconds is not None:
        cutoff_us = _age_cutoff(policy.max_age_seconds, now_us)
        remove(cutoff_us, min(cutoff_us, settled_us), for_size=False)
    if policy.max_bytes is not None and policy.is_exceeded_by(pruned.kept):
        remove(0, settled_us, for_size=True)
        for extra in _EXTRA_FRACTIONS:
            # Unused attachments go once their hour is over, so no further trace must go in their place.
            size = pruned.kept.total_bytes - index.removable(0, now_us).attachment_bytes
            if size <= policy.max_bytes or not pruned.kept.traces:
                break
            remove(index.received_cutoff(min(1 - policy.max_bytes / size + extra, 1.0)), settled_us, for_size=True)
    # An index that knows none of the blobs may be the wrong one, or one that is yet to be restored.
    if pruned.attachments or not _knows_no_blob(store, settled_us, at_least=1):
        _delete_unnamed_blobs(store, settled_us)
    pruned.freed_bytes = max(size_before - pruned.kept.total_bytes, 0)
    return pruned


def preview(store: Store, policy: Policy) -> Pruned:
    """Estimate what `prune` would delete now, taking each trace for an equal share of the index."""
    index, now_us = store.index, clock.now_us()
    usage, settled_us = index.usage(), now_us - UPLOAD_GRACE_US

    def outcome(before_us: int, unused_before_us: int) -> Pruned:
        gone = index.removable(before_us, unused_before_us)
        kept = Usage(
            traces=max(usage.traces - gone.traces, 0),
            compiles=max(usage.compiles - gone.compiles, 0),
            attachments=max(usage.attachments - gone.attachments, 0),
            index_bytes=max(usage.index_bytes - usage.index_bytes * gone.traces // max(usage.traces, 1), 0),
            attachment_bytes=max(usage.attachment_bytes - gone.attachment_bytes, 0),
        )
        freed = usage.total_bytes - kept.total_bytes
        return Pruned(
            traces=gone.traces, compiles=gone.compiles, attachments=gone.attachments, freed_bytes=freed, kept=kept
        )

    cutoff_us = 0 if policy.max_age_seconds is None else _age_cutoff(policy.max_age_seconds, now_us)
    by_age = outcome(cutoff_us, min(cutoff_us, settled_us))
    if policy.max_bytes is None or not policy.is_exceeded_by(by_age.kept):
        return by_age
    share = by_age.traces / max(usage.traces, 1)
    for extra in _EXTRA_FRACTIONS:
        kept = outcome(cutoff_us, now_us).kept
        if not (policy.is_exceeded_by(kept) and kept.traces):
            break
        share += (1 - share) * min(1 - policy.max_bytes / kept.total_bytes + extra, 1.0)
        cutoff_us = max(cutoff_us, index.received_cutoff(share))
    return outcome(cutoff_us, settled_us)


def claim_blobs(store: Store, *, check_only: bool) -> None:
    """Tie the blob store to this index, or raise TraceError if it belongs to another.

    Retention deletes the blobs that its index does not know, so two indexes must never share a blob store. The blob
    store holds a random id, and its index has a setting of that name. The setting is written first, so collectors of
    one index that start together accept whichever id stays.
    """
    if _knows_no_blob(store, clock.now_us() - UPLOAD_GRACE_US, at_least=_MIN_FOREIGN_KEYS):
        raise TraceError(
            "--blobs holds attachments that this index does not know, which retention would delete: "
            "give the --index that they belong to, or an empty prefix"
        )
    owner = store.blobs.get(_OWNER_KEY)
    if owner is not None and store.index.setting(f"owns_blobs/{owner.decode(errors='replace')}") is None:
        raise TraceError(
            "--blobs belongs to another index, and each one's retention would delete the other's attachments: "
            f"give an empty prefix. If this index replaces that one, delete the object {_OWNER_KEY!r} "
            "in the prefix's triton-trace-blobs/"
        )
    if owner is None and not check_only:
        new_owner = os.urandom(16).hex()
        store.index.set_setting(f"owns_blobs/{new_owner}", b"true")
        store.blobs.put({_OWNER_KEY: new_owner.encode()})


def _knows_no_blob(store: Store, before_us: int, at_least: int) -> bool:
    """Return whether a sample has at least so many old blobs, and the index knows none of them."""
    keys = {key for key in itertools.islice(store.blobs.keys(), _SAMPLED_KEYS) if put_before(key, before_us)}
    if len(keys) < at_least:
        return False
    return keys.isdisjoint(row.blob for row in store.index.attachments.find({key[:64] for key in keys}).values())


def _age_cutoff(max_age_seconds: float, now_us: int) -> int:
    return max(now_us - int(max_age_seconds * 1e6), 0)


def _delete_unnamed_blobs(store: Store, before_us: int) -> None:
    """Delete the blobs that no row names: those of removed attachments, and of failed uploads."""
    keys = (key for key in store.blobs.keys() if put_before(key, before_us))  # noqa: SIM118 (not a dict)
    while some := list(itertools.islice(keys, _KEYS_AT_ONCE)):
        # Whole digests, not keys: an engine may hold more rows for a digest than it answers with.
        known = store.index.attachments.known({key[:64] for key in some})
        if unnamed := [key for key in some if key[:64] not in known]:
            store.blobs.delete(unnamed)


def _forget_replays(folder: str, recipes: Iterable[str]) -> None:
    for recipe, spool in itertools.product(recipes, layout.spools(folder)):
        for marker in (os.path.join(spool.replayed, recipe), spool.trials_file(recipe)):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(marker)
