"""Ties a blob store to one index. Retention deletes the blobs that its index does not know, so two must never share.

The blob store holds a random id, and its index has a setting of that name. The setting is written first, so collectors
of one index that start together accept whichever id stays.
"""

import os

from triton_trace_collector.store.interfaces import Store

OWNER_KEY = "owner"


def is_claimed_by_another_index(store: Store) -> bool:
    owner = store.blobs.get(OWNER_KEY)
    return owner is not None and store.index.setting(_setting_name(owner)) is None


def claim_blobs(store: Store) -> None:
    """Does nothing if they have an owner."""
    if store.blobs.get(OWNER_KEY) is None:
        owner = os.urandom(16).hex().encode()
        store.index.set_setting(_setting_name(owner), b"true")
        store.blobs.put({OWNER_KEY: owner})


def _setting_name(owner: bytes) -> str:
    return f"owns_blobs/{owner.decode(errors='replace')}"
