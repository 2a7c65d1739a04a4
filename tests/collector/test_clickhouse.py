"""What the ClickHouse index must do without transactions. test_store_contract.py has what every index must do."""

import contextlib
import dataclasses
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.jobs import wait_until
from tests.support.spans import MS, Process, singly
from tests.support.stores import clickhouse_engine, clickhouse_url  # noqa: F401
from triton_trace_collector.base import clock
from triton_trace_collector.errors import TraceError, UnavailableError
from triton_trace_collector.ingest.batches import to_batch
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.store import sqlite
from triton_trace_collector.store.reading.search import TraceSearch
from triton_trace_collector.store.records import AttachmentRow, ChunkQuery, TooSlowError
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

pytest.importorskip("clickhouse_connect")

from triton_trace_collector.store import clickhouse
from triton_trace_collector.store.clickhouse import claims, compiles, schema
from triton_trace_collector.store.clickhouse import index as index_module
from triton_trace_collector.store.clickhouse.batcher import Batcher

LATER = 2**60  # rows with a time long past are refused
PACK = [AttachmentRow("pack", "key", "", 9, LATER), AttachmentRow("text", "", "pack", 0, LATER)]


@pytest.fixture
def opened(clickhouse_url):  # noqa: F811
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(clickhouse.open_index(clickhouse_url)))


def write(index, request, received_us=1):
    return index.write(to_batch(request, received_us, 1, sanitized=True))


def rows(index, **filters):
    return list(index.compiles.scan(CompileFilter(**filters)))


def around(monkeypatch, index, method, wrapper):
    """Puts `wrapper(call, first argument)` around a method of the index's connection."""
    real = getattr(index._database, method)
    monkeypatch.setattr(index._database, method, lambda *a, **k: wrapper(lambda: real(*a, **k), a[0]))


def test_collectors_that_want_a_recipe_at_the_same_moment_give_it_to_one(opened, monkeypatch):
    indexes = [opened() for _ in range(3)]
    monkeypatch.setattr(claims, "_CONTEST_TIMEOUT_SECONDS", 120)
    together, waited = threading.Barrier(3, timeout=120), threading.local()

    def all_write_before_any_reads(insert, _):
        first = not hasattr(waited, "once")
        waited.once = first and together.wait()
        insert()
        first and together.wait()

    for index in indexes:
        around(monkeypatch, index, "insert", all_write_before_any_reads)
    with ThreadPoolExecutor(3) as pool:
        granted = list(pool.map(lambda n: indexes[n].claim(["one", "two"], f"worker {n}", 1, 9), range(3)))
    assert sorted(granted, key=str) == [None, "one", "two"]


def test_a_row_from_fewer_facts_never_replaces_one_from_more(opened, monkeypatch):
    slow, quick, job = opened(), opened(), Process()
    gemm, ended = job.compile("gemm"), job.request()
    job.summary(gemm, 5)

    def overtaken(insert, table):
        if table is schema.JOB_COMPILES:
            write(quick, job.request())
        insert()

    around(monkeypatch, slow, "insert", overtaken)
    write(slow, ended)
    assert [row.launches for row in rows(quick) + quick.compiles.by_prefix(gemm.id, 2)] == [5, 5]


def test_a_write_that_fails_at_any_insert_is_mended_by_its_repeat(opened, monkeypatch):
    index, failing = opened(), []

    def fail(insert, table):
        if table in failing:
            raise UnavailableError("down")
        insert()

    around(monkeypatch, index, "insert", fail)
    for table in (
        schema.TRACES,
        schema.CHUNKS,
        schema.OPERATIONS,
        schema.FACTS,
        schema.COMPILES,
        schema.JOB_COMPILES,
        schema.LISTS,
        schema.JOBS,
    ):
        job, failing[:] = Process(job=table.name), [table]
        compiled, request = job.compile(table.name), job.request()
        with pytest.raises(UnavailableError):
            write(index, request)
        failing.clear()
        assert len(write(index, request)) == 1 and index.chunks([compiled.id])
        assert rows(index, job=table.name) == index.compiles.by_prefix(compiled.id, 2) != []
        assert ("triton", f"compile {table.name}", 1) in index.operations()


def test_a_row_follows_its_start_and_goes_on_after_retention_took_a_fact(opened):
    index, tuning = opened(), "a" * 32
    early, job = Process(), Process()
    early.compile(status="running", stage="ttir")
    job.now_ns += 5 * MS
    winner = job.compile(attributes={names.AUTOTUNE_ID: tuning})
    job.autotune(tuning, [winner])
    write(index, early.request())
    write(index, job.request())
    assert [(row.status, row.start_us) for row in rows(index)] == [("ok", winner.start_ns // 1000)]
    for sequence in (1, 2, 3):
        job.summary(winner, sequence * 100, sequence=sequence)
        write(index, job.request(), received_us=100)
        assert [row.launches for row in rows(index)] == [sequence * 100]
        assert sequence > 1 or index.remove_traces(50).traces == 1  # the autotuning's


def test_a_compile_that_two_collectors_see_begin_and_end_is_listed_and_counted_once(opened, monkeypatch):
    slow, quick, early, job = opened(), opened(), Process(), Process()
    early.compile(status="running", stage="ttir")
    job.now_ns += 5 * MS
    job.replay(job.compile())

    def overtaken(insert, table):
        if table is schema.JOB_COMPILES:
            write(quick, job.request())
        insert()

    around(monkeypatch, slow, "insert", overtaken)
    write(slow, early.request())
    for where in ({}, {"limit": 1}, {"job": "train"}, {"job": "train", "limit": 9}, {"kernel": "add"}):
        assert [row.status for row in rows(quick, **where)] == ["ok"], where
    assert rows(quick, status="running") == rows(quick, passes_state="pending") == []
    assert quick.compiles.pending_recipes(9, None, 1) == []
    assert [each.compiles for each in quick.compiles.jobs()] == [1]


def test_the_sums_of_jobs_follow_other_collectors_and_retention(opened):
    reader, writer = opened(), opened()
    job, other, moved = Process("job"), Process("other"), Process("other", name="job-0")

    def sums():
        return {each.name: (each.compiles, each.failed) for each in reader.compiles.jobs()}

    job.compile(status="running", stage="ttir")
    write(writer, job.request())
    assert sums() == {"job": (1, 0)}
    job.load(job.compile(), fails=True)
    other.compile()
    write(writer, job.request(), received_us=100)
    write(writer, other.request())
    assert sums() == {"job": (2, 1), "other": (1, 0)}
    moved.compile()
    write(writer, moved.request())
    assert sums() == {"job": (1, 1), "other": (2, 0)} and len(rows(reader, job="job")) == 1
    writer.remove_traces(50)
    assert sums() == {"job": (1, 1)}


def test_writes_and_lookups_read_little_of_a_large_store(opened, monkeypatch):
    index, job = opened(), Process()
    database, gemm = index._database, job.compile("gemm")
    write(index, job.request())
    index.attachments.add(PACK)
    [row] = rows(index)
    random_id = "lower(hex(sipHash128(number)))"
    others = {
        "traces (trace_id)": random_id,
        "chunks (last_start_us, trace_id)": f"number, {random_id}",
        "facts (topic)": f"['compile/', 'user/', 'outcome/'][1 + number % 3] || {random_id}",
        "compiles (id)": random_id,
        "job_compiles (job, id)": f"'other', {random_id}",
        "lists (list, minus_start_us, id)": f"['', 'job=other'][1 + number % 2], -number, {random_id}",
        "attachments (digest)": random_id,
        "members (pack)": random_id,
    }
    for table, values in others.items():
        database.run(f"INSERT INTO {table} SELECT {values} FROM numbers(100000)")
    sent = []
    around(monkeypatch, index, "select", lambda select, sql: sent.append(sql) or select())
    assert rows(index, limit=1) == [row]
    assert "InOrder" in "".join(database.column(f"EXPLAIN PIPELINE {sent[0]}")), "it stops at its limit"
    database._client.set_client_setting("max_rows_to_read", 10_000)

    job.replay(gemm)
    job.compile("add")
    assert len(write(index, job.request())) == 2
    for where in ({"job": "train"}, {"job": "train", "limit": 9}, {"kernel": "gemm"}, {"hash": row.hash}):
        assert rows(index, **where)[0].id == gemm.id
    assert rows(index, status="failed") == rows(index, status="running") == []
    assert gemm.id in index.find_traces(TraceSearch(tags={common.JOB: "train"}).chunk_query(math.inf))
    assert (
        index.chunks([gemm.id]) and index.compiles.by_prefix(gemm.id[:12], 4) and index.compiles.jobs()[0].compiles == 2
    )
    index.attachments.touch(["pack"], LATER + 100)
    assert index.attachments.find(["pack"])["pack"].touched_us == LATER + 100
    with pytest.raises(UnavailableError, match="TOO_MANY_ROWS"):
        database.number("SELECT uniqExact(trace_id) FROM traces")


def test_a_search_that_the_engine_stops_is_too_slow_and_no_outage(opened):
    with pytest.raises(TooSlowError):
        opened()._select_before(time.monotonic() + 0.5, "SELECT sleep(0.2) FROM system.numbers LIMIT 1e9 OFFSET 1e9")


def test_globs_and_pages_match_the_embedded_stores(opened, tmp_path, monkeypatch):
    job, index = Process(with_ir=False), opened()
    kernels = [
        "a",
        "b",
        "A",
        "ab",
        "a.b",
        "a-b",
        "a]",
        "a\nb",
        "é",
        "[a]",
        "a'; DROP TABLE chunks; --",
        "\\",
        "^",
        "a*",
    ]
    for number, kernel in enumerate(kernels):
        job.now_ns = number // 3 * MS  # ties
        job.compile(kernel, cache="hit")
    request = job.request()
    monkeypatch.setattr(index_module, "_FIRST_PAGE", 2)
    monkeypatch.setattr(compiles, "_LARGEST_PAGE", 4)
    monkeypatch.setattr(compiles, "_LONG_LIST", 7)
    with contextlib.closing(sqlite.open_index(str(tmp_path))) as reference:
        write(reference, request)
        write(index, request)
        globs = [
            "*",
            "?",
            "a?b",
            "a.b",
            "[a]",
            "[!a]",
            "[^a]",
            "[a-b]",
            "a[]]",
            "a[.-]b",
            "[",
            "a[*]",
            "[[]*",
            "*'*",
            "\\*",
        ]
        limited = [{"limit": limit, "job": job} for limit in (0, 1, 4, 7, 2**63 - 1) for job in (None, "train")]
        for where in [*({"kernel": glob} for glob in globs), *limited]:
            assert rows(index, **where) == rows(reference, **where), where
        assert sorted(index.find_traces(ChunkQuery())) == sorted(reference.find_traces(ChunkQuery()))


def test_writes_that_wait_together_are_one_insert(opened, monkeypatch):
    index, job, groups = opened(), Process(), []
    job.compile()
    requests = list(singly(job.request()))

    def slow_first(insert, table):
        if table is schema.CHUNKS:
            groups.append(table)
            wait_until(lambda: len(groups) > 1 or len(index._batcher._waiting) == len(requests) - 1, "the others")
        insert()

    around(monkeypatch, index, "insert", slow_first)
    with ThreadPoolExecutor(len(requests)) as pool:
        first = pool.submit(write, index, requests[0])
        wait_until(lambda: groups, "the first write")
        changes = [*pool.map(lambda request: write(index, request), requests[1:]), first.result()]
    assert len(groups) == 2 and sum(map(len, changes)) == 1 and len(index.chunks([rows(index)[0].id])) == len(requests)


def test_a_failed_group_fails_each_of_its_writers_and_no_later_one():
    batcher = Batcher(lambda items: [1 // item for item in items])
    with pytest.raises(ZeroDivisionError):
        batcher.submit(0)
    assert batcher.submit(1) == 1


def test_a_newer_database_is_refused(opened):
    opened()._database.insert(schema.FORMATS, [(99, 0)])
    with pytest.raises(TraceError, match=r"has format 99, and this release reads up to 2: upgrade triton-trace"):
        opened()


def test_a_setting_is_shared_and_the_last_write_wins_whatever_the_clocks(opened, monkeypatch):
    one, two = opened(), opened()
    assert one.setting("limits") is None
    one.set_setting("limits", b"\xff first")
    assert two.setting("limits") == b"\xff first"
    monkeypatch.setattr(clock, "now_us", lambda: 1)
    two.set_setting("limits", b"second")
    assert (one.setting("limits"), one.setting("other")) == (b"second", None)


def test_a_collector_starts_on_a_cluster_without_a_statement_that_needs_every_replica(opened, monkeypatch):
    """The engine has no cluster, so it fails ON CLUSTER, as a cluster does while one of its servers is down."""
    database = opened()._database
    monkeypatch.setattr(database, "address", dataclasses.replace(database.address, cluster="main"))
    monkeypatch.setattr(database, "catch_up", lambda *_: None)  # this one concerns only the replica that is asked
    schema.prepare(database)
    database.run("DROP TABLE settings")
    with pytest.raises(UnavailableError, match=r"(?i)cluster|zookeeper|DistributedDDL"):
        schema.prepare(database)


def test_clickhouse_parses_the_statements_for_a_cluster(clickhouse_engine):  # noqa: F811
    """Running them takes Keeper: see TEST_CLICKHOUSE_URL in tests/support/stores.py."""
    database, address = clickhouse_engine[0], clickhouse.parse_address("clickhouse://db/traces?cluster=main-1")
    sent = []
    stand_in = clickhouse.Database.__new__(clickhouse.Database)
    stand_in.address, stand_in.run = address, sent.append
    stand_in.number = lambda sql: database.number(sql) + 1  # a deletion is under way
    stand_in.catch_up_everywhere(schema.FACTS)
    stand_in.finish_deletions(schema.FACTS)
    assert sent[-2:] == ["SYSTEM SYNC REPLICA facts LIGHTWEIGHT", "SYSTEM SYNC REPLICA facts"]
    for statement in [*sent, *(schema.create_statement(table, address) for table in schema.TABLES)]:
        [(parsed,)] = database.select(f"SELECT formatQuerySingleLine(unhex('{statement.encode().hex()}'))")
        assert "SYNC REPLICA" in parsed or ("ON CLUSTER `main-1`" in parsed and "ReplicatedReplacing" in parsed)
    settings = clickhouse.database._CLUSTER_SETTINGS | clickhouse.database._CLUSTER_DDL_SETTINGS
    assert database.number(f"SELECT 1 SETTINGS {', '.join(f'{name} = {value!r}' for name, value in settings.items())}")


def test_addresses(monkeypatch):
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", "from the variable")
    plain, secure = map(
        clickhouse.parse_address, ["clickhouse://db", "clickhouses://me:p%40ss@[::1]/other/?ca=/ca.pem"]
    )
    assert (plain.place, plain.database, plain.client_options["password"]) == (
        "db:8123",
        "triton_trace",
        "from the variable",
    )
    assert (secure.place, secure.database, secure.client_options["password"]) == ("[::1]:8443", "other", "p@ss")
    assert secure.client_options["interface"] == "https" and "p@ss" not in repr(secure)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgres://me:hunter2@db", "must have the form"),
        ("clickhouse://me:hunter2@db:port", "must have the form"),
        ("clickhouse://db?clustre=a", "must have the form"),
        ("clickhouse://db:9000", "give its HTTP port"),
        ("clickhouse://db/a`b", "the database in --index"),
        ("clickhouse://db?cluster=a'b", "the cluster in --index"),
    ],
)
def test_a_bad_address_is_one_line_without_its_password(url, said):
    with pytest.raises(TraceError) as refusal:
        clickhouse.parse_address(url)
    assert said in str(refusal.value) and "hunter2" not in str(refusal.value)
