"""Prunes that fall between two statements of a writer, and writes that fall between two of a prune."""

import contextlib
import itertools

import pytest

from tests.support.spans import Process
from tests.support.stored import HOUR, later, rows, send  # noqa: F401
from tests.support.stores import clickhouse_engine, clickhouse_url  # noqa: F401
from triton_trace_collector.base import clock
from triton_trace_collector.errors import UnavailableError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import retention, sqlite
from triton_trace_collector.store.attachments import TooLateError
from triton_trace_collector.store.interfaces import Store
from triton_trace_proto import attachments, ids
from triton_trace_proto.attachments.pack import Pack

pytest.importorskip("clickhouse_connect")

from triton_trace_collector.store import clickhouse
from triton_trace_collector.store.clickhouse import schema
from triton_trace_collector.store.clickhouse.database import ErrorCode, StatementError


@pytest.fixture
def pair(clickhouse_url, tmp_path):  # noqa: F811
    """Two collectors that share a store."""
    with contextlib.ExitStack() as stack:
        blobs = stack.enter_context(contextlib.closing(sqlite.open_blobs(str(tmp_path))))
        indexes = [stack.enter_context(contextlib.closing(clickhouse.open_index(clickhouse_url))) for _ in range(2)]
        yield [Collector(Store(index, blobs)) for index in indexes]


@contextlib.contextmanager
def stalled(collector, place, meanwhile):
    """Calls `meanwhile` before the collector's statement with this number, or the first that has this text.

    Yields a list that is empty if there was no such statement.
    """
    index, numbers, reached = collector.store.index, itertools.count(), []

    def stalling(real):
        def call(statement, *rest):
            text = statement if isinstance(statement, str) else f"INSERT INTO {statement.name}"
            if not reached and all(rest) and (place in text if isinstance(place, str) else place == next(numbers)):
                reached.append(text)
                meanwhile()
            return real(statement, *rest)

        return call

    with pytest.MonkeyPatch.context() as patch:
        databases = [index._database, index._for_retention()]
        for database, method in itertools.product(databases, ("select", "columns", "run", "insert")):
            patch.setattr(database, method, stalling(getattr(database, method)))
        yield reached


def cut_short():
    raise UnavailableError("down")


def deny():
    raise StatementError("not enough privileges", ErrorCode.ACCESS_DENIED)


def family():
    """A pack, a delta on one of its members, and the texts of that delta and of another member."""
    process = Process()
    process.replay(process.compile())
    [pack] = [one for one in process.attachments().attachments if one.encoding == attachments.ENCODING_PACK]
    content = attachments.decode(pack)
    base, other = map(Pack(content).read, list(attachments.checked_members(content))[:2])
    return pack, attachments.delta(base + b"!", base), [base + b"!", other]


def put(collector, *sent):
    for one in sent:
        assert not collector.put([one]).refused


def read(collector, texts):
    return [collector.reader.attachment(ids.digest(text)) for text in texts]


def prune_attachments(collector):
    settled_us = clock.now_us() - retention.UPLOAD_GRACE_US
    collector.store.index.remove_attachments(settled_us)
    retention._delete_unnamed_blobs(collector.store, settled_us)


def prune_traces(collector):
    return collector.store.index.remove_traces(clock.now_us() - 24 * HOUR)


def land_a_deletion(collector):
    """A prune that chose the attachments before anyone asked for them."""
    chosen = f"blob != '' AND touched_us < {clock.now_us() - HOUR}"
    collector.store.index._database.run(f"DELETE FROM attachments WHERE {chosen}")
    prune_attachments(collector)


def empty(collector, *tables):
    database = collector.store.index._database
    return not any(database.number(f"SELECT count() FROM {table.name}") for table in tables)


def test_a_touch_that_stalls_across_a_prune_claims_only_what_can_be_read(pair, later):  # noqa: F811
    (asker, pruner), (pack, delta, texts), answers = pair, family(), set()
    for place in itertools.count(3):
        put(asker, pack, delta)
        later(48 * HOUR)
        with stalled(asker, place, lambda: land_a_deletion(pruner)) as reached:
            missing = asker.attachments.missing([delta.digest])
        if not reached:
            break
        answers.add(bool(missing))
        if missing:
            assert len(asker.attachments.missing([pack.digest, *map(ids.digest, texts)])) == 3, reached
        else:
            assert read(asker, texts) == texts and asker.reader.attachment(pack.digest), reached
    assert answers == {False, True}
    prune_attachments(pruner)
    assert read(asker, texts) == texts
    later(48 * HOUR)
    prune_attachments(pruner)
    assert empty(asker, schema.ATTACHMENTS, schema.MEMBERS) and not list(asker.store.blobs.keys())


@pytest.mark.parametrize("action", ["put", "touch"])
def test_an_insert_that_hangs_for_days_never_names_a_deleted_blob(pair, later, action):  # noqa: F811
    (sender, pruner), outcomes = pair, []
    for hanging in ("pin", "row"):
        text = f"{action} {hanging}".encode()
        digest, database = ids.digest(text), sender.store.index._database
        if action == "touch":
            put(sender, attachments.whole(text))
            later(48 * HOUR)

        def insert(table, rows, hanging=hanging, real=database.insert):
            if table is schema.ATTACHMENTS and rows and ("row" if rows[0][1] else "pin") == hanging:
                later(72 * HOUR)
                prune_attachments(pruner)
            real(table, rows)

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(TooLateError):
            patch.setattr(database, "insert", insert)
            sender.put([attachments.whole(text)]) if action == "put" else sender.attachments.missing([digest])
        outcomes.append("missing" if sender.attachments.missing([digest]) else read(sender, [text]) == [text])
    assert outcomes == ["missing", True]
    later(31 * 24 * HOUR)
    prune_attachments(pruner)
    assert empty(sender, schema.ATTACHMENTS) and not list(sender.store.blobs.keys())


def test_a_dry_run_counts_what_the_removal_takes(pair, later):  # noqa: F811
    (collector, _), old, new = pair, Process("old"), Process("new")
    for kernel in ("shared", "gone"):
        old.replay(old.compile(kernel))
    send(collector, old)
    later(48 * HOUR)
    new.compile("shared")
    send(collector, new)
    index, before_us = collector.store.index, clock.now_us() - HOUR
    usage, planned = index.usage(), index.removable(before_us, before_us)
    removed, unused = index.remove_traces(before_us), index.remove_attachments(before_us)
    assert (planned.traces, planned.compiles) == (removed.traces, removed.compiles) == (3, 2)
    assert planned.attachments == unused > 0
    assert planned.attachment_bytes == usage.attachment_bytes - index.usage().attachment_bytes


def test_a_deletion_that_failed_earlier_does_not_block_later_prunes(pair, later):  # noqa: F811
    collector, _ = pair
    put(collector, attachments.whole(b"old"))
    later(48 * HOUR)
    with pytest.raises(UnavailableError, match="cannot ever succeed"):
        collector.store.index._database.run("DELETE FROM attachments WHERE throwIf(blob != '', 'cannot ever succeed')")
    denied = stalled(collector, "FROM system.mutations", deny)
    with denied, pytest.raises(UnavailableError, match=r"run: KILL MUTATION WHERE .* table = 'attachments'"):
        prune_attachments(collector)
    prune_attachments(collector)
    assert empty(collector, schema.ATTACHMENTS) and not list(collector.store.blobs.keys())


def test_a_touch_does_not_bring_back_the_old_blob_of_what_was_pruned_and_sent_again(pair, later):  # noqa: F811
    (asker, pruner), (pack, delta, texts) = pair, family()
    put(asker, pack, delta)
    later(48 * HOUR)

    def meanwhile():
        prune_attachments(pruner)
        put(pruner, pack, delta)

    with stalled(asker, "INSERT INTO attachments", meanwhile):
        assert asker.attachments.missing([delta.digest]) == []
    assert read(asker, texts) == texts


def test_a_prune_that_is_cut_short_leaves_no_claim_on_what_depends_on_a_removed_pack(pair, later):  # noqa: F811
    (asker, pruner), (pack, delta, texts) = pair, family()
    put(asker, pack, delta)
    later(48 * HOUR)
    pruner.store.index._database.run(f"DELETE FROM attachments WHERE digest = '{pack.digest}'")
    digests = list(map(ids.digest, texts))
    assert asker.attachments.missing(digests) == digests
    retention._delete_unnamed_blobs(pruner.store, clock.now_us() - HOUR)
    put(asker, pack)
    assert asker.attachments.missing(digests) == [] and read(asker, texts) == texts


@pytest.mark.parametrize("table", ["job_compiles", "compiles"])
def test_the_next_prune_takes_a_row_that_a_stalled_replay_wrote_again(pair, later, table):  # noqa: F811
    (writer, pruner), job = pair, Process()
    compiled = job.compile()
    writer.export(job.request())
    later(48 * HOUR)
    job.replay(compiled)
    with stalled(writer, f"INSERT INTO {table}", lambda: prune_traces(pruner)) as reached:
        writer.export(job.request())
    assert reached and prune_traces(pruner).compiles == 1
    assert empty(pruner, schema.COMPILES, schema.JOB_COMPILES, schema.LISTS) and not pruner.reader.jobs()
    assert pruner.store.index.facts("result", [compiled.recipe]), "the replay's own trace is new"


def test_the_next_prune_takes_spans_whose_receipt_expired_while_they_were_written(pair, later):  # noqa: F811
    (writer, pruner), job = pair, Process()
    job.mark("warm")
    with stalled(writer, "INSERT INTO chunks", lambda: (later(48 * HOUR), prune_traces(pruner))):
        writer.export(job.request())
    assert prune_traces(pruner).traces == 1 and empty(pruner, schema.CHUNKS, schema.FACTS)


def test_a_trace_that_is_written_to_during_a_prune_stays_and_the_next_prune_finishes(pair, later):  # noqa: F811
    (writer, pruner), job = pair, Process()
    busy, gone = job.compile("busy"), job.compile("gone")
    for compiled in (busy, gone):
        job.replay(compiled)
    writer.export(job.request())
    later(48 * HOUR)
    job.summary(busy, 5)
    with (
        stalled(pruner, "DELETE FROM facts", lambda: writer.export(job.request())),
        stalled(pruner, "DELETE FROM lists", cut_short),
        pytest.raises(UnavailableError),
    ):
        prune_traces(pruner)
    assert prune_traces(pruner).recipes == [gone.recipe]
    assert [(row.id, row.launches, row.passes_state) for row in rows(writer)] == [(busy.id, 5, "verified")]
    assert writer.view.get(gone.id, "") is None and writer.reader.detail(busy.id).passes_state == "verified"
