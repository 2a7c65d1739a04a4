"""The tables. Each replaces rows by key, so that a repeated write changes nothing.

ClickHouse finds rows only by a table's key, so each way of asking has a table. It reads a granule at a time, so the
tables that are read by random ids have small ones.
"""

from triton_trace_collector.base import clock
from triton_trace_collector.store.clickhouse.address import Address
from triton_trace_collector.store.clickhouse.database import Database, Table, literal
from triton_trace_collector.store.interfaces import pending_migrations

_PACKED = "String CODEC(ZSTD(1))"
_WORD = "LowCardinality(String)"
_OPTIONAL_WORD = "LowCardinality(Nullable(String))"
_SMALL = 64

CHUNKS = Table(
    "chunks",
    {
        "last_start_us": "Int64",
        "trace_id": "String",
        "key": "Int64",
        "service": _WORD,
        "envelope": _PACKED,
        "data": _PACKED,
        "first_start_us": "Int64",
        "longest_us": "Int64",
        "terms": f"Array({_WORD})",
        "digests": "Array(String) CODEC(ZSTD(1))",
    },
    key="last_start_us, trace_id, key",
    version=None,
    granularity=128,
    indexes=["terms TYPE bloom_filter(0.005) GRANULARITY 8", "first_start_us TYPE minmax GRANULARITY 32"],
)
TRACES = Table(
    "traces",
    {"trace_id": "String", "last_start_us": "Int64", "received_us": "Int64"},
    key="trace_id, last_start_us",
    version="received_us",
    granularity=256,
)
FACTS = Table(
    "facts",
    # The topic is KIND/SUBJECT: looking up many values of one column is four times quicker than of two.
    {"topic": "String", "slot": "String", "version": "Int64", "trace_id": "String", "data": _PACKED},
    key="topic, slot",
    version="version",
    granularity=_SMALL,
)
COMPILES = Table(
    "compiles", {"id": "String", "version": "Int64", "data": _PACKED}, key="id", version="version", granularity=_SMALL
)
_FILTERED = {
    "rank": "Nullable(Int64)",
    "status": _WORD,
    "cache": _OPTIONAL_WORD,
    "target": _OPTIONAL_WORD,
    "passes_state": _WORD,
}
JOB_COMPILES = Table(
    "job_compiles",
    {
        "job": "String",  # "" for none
        "kernel": "String",
        "id": "String",
        "moved": "Bool",  # to another job or kernel
        "minus_start_us": "Int64",
        "version": "Int64",
        **_FILTERED,
        "duration_us": "Int64",
        "alarm": "Bool",
        "recipe": "String",
        "build": _WORD,
        "urgency": "UInt8",
        "data": _PACKED,
    },
    key="job, kernel, id",
    version="version",
    granularity=128,
    indexes=["passes_state TYPE set(0) GRANULARITY 128"],
)
# A compile is in the list of all, in those of its job, kernel, hash and labels, and of each status but `ok` it had.
LISTS = Table(
    "lists",
    {
        "list": "String",
        "minus_start_us": "Int64",  # negated, since lists want the newest, and reading forwards is cheaper
        "job": _WORD,
        "kernel": _WORD,
        "id": "String",
        "version": "Int64",
        **_FILTERED,
    },
    key="list, minus_start_us, id",
    version="version",
    indexes=["status TYPE set(0) GRANULARITY 16", "passes_state TYPE set(0) GRANULARITY 16"],
)
JOBS = Table("jobs", {"job": "String", "stamp": "String"}, key="job", version=None)
OPERATIONS = Table(
    "operations",
    {"service": "String", "name": "String", "kind": "Int64", "received_us": "Int64"},
    key="service, name, kind",
    version="received_us",
)
ATTACHMENTS = Table(
    "attachments",
    {"digest": "String", "blob": "String", "parent": "String", "stored_bytes": "Int64", "touched_us": "Int64"},
    key="digest, parent, blob",
    version="touched_us",
    granularity=_SMALL,
)
MEMBERS = Table("members", {"pack": "String", "digest": "String"}, key="pack, digest", version=None)
CLAIMS = Table(
    "claims",
    {"recipe": "String", "attempt": "String", "worker": "String", "until_us": "Int64", "state": "UInt8"},
    key="recipe, attempt",
    version="state",
)
FORMATS = Table("formats", {"version": "UInt32", "applied_us": "Int64"}, key="version", version="applied_us")
SETTINGS = Table("settings", {"name": "String", "data": "String", "version": "Int64"}, key="name", version="version")
# The tables that hold traces and attachments.
TABLES = (CHUNKS, TRACES, FACTS, COMPILES, JOB_COMPILES, LISTS, JOBS, OPERATIONS, ATTACHMENTS, MEMBERS, CLAIMS)
# The tables that each format adds. Format 2 has none, but facts and rows that format 1's readers cannot decode.
_MIGRATIONS = [TABLES, ()]


def prepare(database: Database) -> None:
    """Creates what is missing, and runs no DDL otherwise. Collectors that start together may all do this."""
    address, name = database.address, literal(database.address.database)
    # An account that was given a database need not have the right to create one.
    if not database.number(f"SELECT count() FROM system.databases WHERE name = {name}"):
        database.create(f"CREATE DATABASE IF NOT EXISTS `{address.database}`{_on_cluster(address)}")
    database.use()
    existing, found = set(database.column(f"SELECT name FROM system.tables WHERE database = {name}")), 0
    if FORMATS.name in existing:
        database.catch_up(FORMATS)
        found = database.number("SELECT max(version) FROM formats")
    pending = pending_migrations(f"the database {address.database} at {address.place}", found, _MIGRATIONS)
    for table in (FORMATS, SETTINGS, *TABLES):
        if table.name not in existing:
            database.create(create_statement(table, address))
    database.insert(FORMATS, [(version, clock.now_us()) for version, _ in pending])


def create_statement(table: Table, address: Address) -> str:
    parts = [f"{name} {declaration}" for name, declaration in table.columns.items()]
    parts += [f"INDEX by_{index.split()[0]} {index}" for index in table.indexes]
    version = [table.version] if table.version else []
    if address.cluster:
        # No shard in the path: every server of the cluster holds all rows, since a fold reads what others wrote.
        path = f"/clickhouse/triton_trace/{address.cluster}/{address.database}/{table.name}"
        engine = f"ReplicatedReplacingMergeTree({', '.join([repr(path), repr('{replica}'), *version])})"
    else:
        engine = f"ReplacingMergeTree({''.join(version)})"
    return (
        f"CREATE TABLE IF NOT EXISTS `{address.database}`.{table.name}{_on_cluster(address)} ({', '.join(parts)}) "
        f"ENGINE = {engine} ORDER BY ({table.key}) "
        f"SETTINGS index_granularity = {table.granularity}, fsync_after_insert = 1, fsync_part_directory = 1, "
        # Compressed blocks as small as granules, or reading one row by its key decompresses far more.
        "min_compress_block_size = 4096, max_compress_block_size = 65536, "
        # A block equal to an earlier one may be needed again, once retention has removed that.
        "replicated_deduplication_window = 0, exclude_deleted_rows_for_part_size_in_merge = 1"
    )


def _on_cluster(address: Address) -> str:
    return f" ON CLUSTER `{address.cluster}`" if address.cluster else ""
