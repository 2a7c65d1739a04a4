"""The engines that the contract suite runs on. A test module imports the fixtures with `import *`.

TEST_CLICKHOUSE_URL=clickhouse://user:password@host:8123 puts a real server, or with `?cluster=NAME` a cluster, in the
place of chdb. Each test makes a database of its own there, and drops it.
"""

import contextlib
import os
from urllib.parse import urlsplit

import pytest

from tests.support import services
from triton_trace_collector.store import sqlite

__all__ = ["clickhouse_engine", "clickhouse_url", "open_blobs", "open_index", "s3_endpoint", "s3_url"]


@pytest.fixture(scope="module")
def clickhouse_engine(tmp_path_factory):
    """A connection that outlasts the tests' own, so that chdb starts once, and the URL of a database by its name."""
    pytest.importorskip("clickhouse_connect")
    from triton_trace_collector.store.clickhouse import Database, parse_address

    server = os.environ.get("TEST_CLICKHOUSE_URL")
    if not server:
        pytest.importorskip("chdb")
    folder = tmp_path_factory.mktemp("chdb")

    def url_of(name):
        return urlsplit(server)._replace(path=f"/{name}").geturl() if server else f"chdb://{folder}?database={name}"

    with contextlib.closing(Database(parse_address(url_of("default")))) as database:
        yield database, url_of


@pytest.fixture
def clickhouse_url(clickhouse_engine):
    (database, url_of), name = clickhouse_engine, f"test_{os.urandom(6).hex()}"
    yield url_of(name)
    cluster = database.address.cluster
    database.run(f"DROP DATABASE IF EXISTS {name}" + (f" ON CLUSTER `{cluster}` SYNC" if cluster else ""))


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    pytest.importorskip("obstore")
    with services.s3_bucket(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def s3_url(s3_endpoint, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in services.S3_VARIABLES.items():
        monkeypatch.setenv(name, value)
    return f"s3://traces/{os.urandom(6).hex()}?endpoint={s3_endpoint}"


@pytest.fixture(params=["sqlite", "clickhouse"])
def open_index(request, tmp_path):
    """Each call opens another handle on one index, which is empty at first."""
    if request.param == "sqlite":
        yield from _handles(sqlite.open_index, str(tmp_path / "store"))
    else:
        url = request.getfixturevalue("clickhouse_url")
        from triton_trace_collector.store import clickhouse

        yield from _handles(clickhouse.open_index, url)


@pytest.fixture(params=["local", "s3"])
def open_blobs(request, tmp_path):
    """Each call opens another handle on one blob store, which is empty at first."""
    if request.param == "local":
        yield from _handles(sqlite.open_blobs, str(tmp_path / "store"))
    else:
        url = request.getfixturevalue("s3_url")
        from triton_trace_collector.store import s3

        yield from _handles(s3.open_blobs, url)


def _handles(opener, place):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(opener(place)))
