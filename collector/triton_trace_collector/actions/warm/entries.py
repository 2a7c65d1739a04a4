"""Writes a recorded compile, or a C module, into a cache."""

import json
from collections.abc import Iterable

import msgspec

from triton_trace_collector.actions.trust import TrustedRecord
from triton_trace_collector.actions.warm.cache_folder import CacheFolder, NotWarmedError, is_usable
from triton_trace_collector.queries.attachment_batches import MAX_DIGESTS
from triton_trace_collector.queries.registry import Queries
from triton_trace_proto import backends, ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.warmed_cache import MAX_NAME

Contents = dict[str, bytes]  # by digest


def read_contents(traces: Queries, records: Iterable[TrustedRecord]) -> Contents:
    """Return the files that the records name, without those that the store lacks or that have another digest."""
    wanted = [
        digest
        for record in records
        for digest in (*record.attributes.array(names.IR_DIGESTS, str), record.attributes.text(names.MODULE_DIGEST))
        if digest and len(digest) == 64 and digest.isalnum()
    ]
    wanted = list(dict.fromkeys(wanted))
    found: Contents = {}
    while wanted:
        batch = msgspec.msgpack.decode(traces.attachments(",".join(wanted[:MAX_DIGESTS])), type=list[bytes | None])
        found |= {
            digest: content
            for digest, content in zip(wanted, batch, strict=False)
            if content is not None and ids.digest(content) == digest
        }
        del wanted[: max(len(batch), 1)]
    return found


def entry_name(record: TrustedRecord) -> tuple[str, str]:
    """Return a compile's key, and the name that its files have before their extension."""
    known = record.attributes
    name = known.text(names.CACHE_FILE_NAME) or known.text(common.KERNEL_NAME) or ""
    return known.text(names.HASH) or "", name[:MAX_NAME]


def write_compile(cache: CacheFolder, record: TrustedRecord, contents: Contents) -> None:
    """Check that the record holds a whole entry, and write it."""
    known, (key, name) = record.attributes, entry_name(record)
    if (metadata := known.text(names.CACHE_METADATA)) is None:
        raise NotWarmedError(
            "not_recorded",
            "Its metadata was not recorded: the trace is from release 0.1, or Inductor restored only its binary. "
            "Trace the job again.",
        )
    if not is_usable("metadata.json", metadata.encode()) or json.loads(metadata).get("hash") != key:
        raise NotWarmedError("invalid", "Its metadata is not that of its key.")
    digests = dict(zip(known.array(names.IR_STAGES, str), known.array(names.IR_DIGESTS, str), strict=False))
    if not all(stage.isalnum() and stage != "json" for stage in digests):
        raise NotWarmedError("invalid", "One of its stages has a name that no file of an entry can have.")
    lacking = [stage for stage, digest in digests.items() if digest not in contents]
    if (backend := backends.of_target(known.text(names.TARGET))) and backend.binary not in digests:
        lacking.append(backend.binary)
    if lacking:
        raise NotWarmedError(
            "missing",
            f"The store lacks its {', '.join(lacking)}: it was dropped, pruned, damaged or stripped from a bundle.",
        )
    files = {f"{name}.{stage}": contents[digest] for stage, digest in digests.items()}
    for file, content in files.items():
        if not is_usable(file, content):
            raise NotWarmedError("damaged", f"Its {file.rpartition('.')[2]} is empty or cut short.")
    cache.write_entry(key, name, {**files, f"{name}.json": metadata.encode()})


def write_host_module(cache: CacheFolder, record: TrustedRecord, contents: Contents) -> bool:
    """Write a C module. Return False if the cache has it."""
    key, file = (record.attributes.text(name) or "" for name in (names.MODULE_CACHE_KEY, names.MODULE_FILE))
    if not file.endswith(".so"):
        raise NotWarmedError("invalid", "It is not a shared library.")
    if is_usable(file, cache.read(key, file)):
        return False
    content = contents.get(record.attributes.text(names.MODULE_DIGEST) or "")
    if content is None or not is_usable(file, content):
        raise NotWarmedError("missing", "The store lacks its file, so Triton will build it with the C compiler.")
    cache.write(key, file, content)
    return True
