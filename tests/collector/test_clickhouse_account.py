"""The index over HTTP, with an account that has only the documented grants, which ClickHouse's engine enforces."""

import contextlib
import re
import sys

import pytest

from tests.support import services
from tests.support.programs import ROOT
from tests.support.spans import Process
from tests.support.stored import HOUR, later, send  # noqa: F401
from triton_trace_collector.base import clock
from triton_trace_collector.errors import UnavailableError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import clickhouse, sqlite
from triton_trace_collector.store.clickhouse import database as connection
from triton_trace_collector.store.interfaces import Store

# A server lets every account read these, whatever its grants. The embedded engine opens all system tables.
OPEN_SYSTEM_TABLES = {"databases", "tables"}


def documented_grants():
    return re.findall(r"^GRANT (.*) TO triton_trace;$", (ROOT / "docs/fleet.md").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home, [address] = tmp_path_factory.mktemp("clickhouse"), services.free_addresses(1)
    grants = [
        documented_grants()[0],
        "CREATE DATABASE ON *.*",  # the administrator's part
        "SELECT, INSERT, CREATE TABLE ON append_only.*",
        "FILE ON *.*",  # the stand-in for the HTTP interface inserts from a file
    ]
    (home / "config.xml").write_text(f"""<clickhouse>
        <users_config>{home}/config.xml</users_config><profiles><default/></profiles>
        <users><default><password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks>
            <grants>{"".join(f"<query>GRANT {grant}</query>" for grant in grants)}</grants>
        </default></users>
    </clickhouse>""")
    command = [sys.executable, ROOT / "tests/support/clickhouse_http.py", f"data?config-file={home}/config.xml"]
    with services.serving([*command, services.port_of(address), "secret"], home, f"http://{address}/ping"):
        yield f"clickhouse://triton_trace:secret@{address}"


@pytest.fixture
def filled(server, tmp_path, later):  # noqa: F811
    """Gives a database's index, which holds one compile from two days ago."""

    def fill(name):
        store = Store(clickhouse.open_index(f"{server}/{name}"), sqlite.open_blobs(str(tmp_path)))
        stack.callback(store.close)
        job = Process()
        job.replay(job.compile())
        send(Collector(store), job)
        later(48 * HOUR)
        return store.index

    with contextlib.ExitStack() as stack:
        yield fill


def test_the_docs_list_the_grants_that_errors_ask_for():
    required = connection.required_grants(clickhouse.parse_address("clickhouse://db?cluster=main"))
    assert [grant.replace("`", "") for grant in required] == documented_grants()


def test_an_account_with_rights_on_only_its_database_prunes(filled, monkeypatch):
    sent, select = [], connection.Database.select
    monkeypatch.setattr(connection.Database, "select", lambda self, sql: sent.append(sql) or select(self, sql))
    index = filled("triton_trace")
    before_us, usage = clock.now_us() - HOUR, index.usage()
    assert index.remove_traces(before_us).compiles == 1
    assert index.remove_attachments(before_us) == usage.attachments > 0
    assert index.usage().index_bytes == 0 < usage.index_bytes
    assert set(re.findall(r"system\.(\w+)", " ".join(sent))) == OPEN_SYSTEM_TABLES


def test_an_account_that_cannot_delete_is_told_what_to_grant(filled):
    with pytest.raises(UnavailableError, match=r"needs these grants: SELECT, INSERT, ALTER .* ON `append_only`\.\*$"):
        filled("append_only").remove_traces(clock.now_us())


def test_retention_outlasts_the_timeout_of_other_statements(server, monkeypatch):
    with contextlib.closing(clickhouse.open_index(server)) as index, monkeypatch.context() as patch:
        patch.setattr(connection, "_TIMEOUT_SECONDS", 1)
        slow, number = "SELECT sleep(1.5)", connection.Database.number
        patch.setattr(connection.Database, "number", lambda self, sql: number(self, slow) + number(self, sql))
        assert index.remove_traces(0).compiles == 0
        with pytest.raises(UnavailableError, match="timed out"):
            clickhouse.open_index(server)
