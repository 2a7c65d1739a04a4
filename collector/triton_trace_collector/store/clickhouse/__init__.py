"""The index of a fleet: ClickHouse, shared by any number of collectors."""

from triton_trace_collector.store.clickhouse.address import parse_address
from triton_trace_collector.store.clickhouse.database import Database
from triton_trace_collector.store.clickhouse.index import ClickHouseIndex
from triton_trace_collector.store.clickhouse.schema import prepare

__all__ = ["ClickHouseIndex", "Database", "open_index", "parse_address"]


def open_index(url: str) -> ClickHouseIndex:
    """Creates the database and its tables where they are missing."""
    database = Database(parse_address(url))
    try:
        prepare(database)
    except BaseException:
        database.close()
        raise
    return ClickHouseIndex(database)
