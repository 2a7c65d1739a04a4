"""A reader for a group of compiles gives the same answers as any other, with few queries to the index."""

import contextlib
from collections import Counter

import pytest

from tests.support import spans
from tests.support.spans import Process
from tests.support.stored import rows, send
from tests.support.stores import *  # noqa: F403
from triton_trace_collector.analysis.ir.search import search
from triton_trace_collector.analysis.report import report
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import sqlite
from triton_trace_collector.store.interfaces import Store


@pytest.fixture
def collector(open_index, tmp_path):
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        yield Collector(Store(open_index(), blobs))


def test_the_answers_are_the_same_inside_and_outside_the_group(collector):
    send(collector, *spans.eventful_job())
    ids, unknown = [row.id for row in rows(collector)], "f" * 32

    def answers(reader):
        details = list(map(reader.detail, ids))
        digests = [each.ir for detail in details for each in (*detail.stages, *detail.passes) if each.ir]
        for read, key in ((reader.detail, unknown), (reader.attachment, unknown * 2)):
            with pytest.raises(NotFoundError):
                read(key)
        return details, list(map(reader.replay_of, ids)), list(map(reader.attachment, digests))

    group = collector.reader.for_group([*ids[::2], unknown])
    group.row(ids[0]).kernel = "changed by a caller"
    assert answers(group) == answers(collector.reader)


def test_more_variants_take_no_more_queries(collector, monkeypatch):
    """Only opening the pack of a variant's passes is left to each."""
    for job, kernels in (("few", 2), ("many", 12)):
        process = Process(job)
        for number in range(kernels):
            compiled = process.compile(f"{job}{number}")
            process.replay(compiled, spill_store_bytes=0)
            process.summary(compiled, 5, held=[10])
            process.compile(f"{job}{number}", 1, status="failed", stage="llir")
        send(collector, process)
    index, queries = collector.store.index, Counter()
    for table, name in ((index, "facts"), (index, "chunks"), (index.compiles, "by_id"), (index.attachments, "find")):
        real = getattr(table, name)
        monkeypatch.setattr(table, name, lambda *keys, real=real: queries.update([job] * bool(keys[-1])) or real(*keys))

    for analyse, each_variant in ((report, 0), (lambda reader, job: search(reader, "nowhere", job), 1)):
        queries.clear()
        for job in ("few", "many"):
            analyse(collector.reader, job)
        assert 0 < queries["few"] <= queries["many"] <= queries["few"] + 10 * each_variant


def test_a_malformed_id_or_digest_does_not_harm_the_rest_of_the_group(collector):
    process = Process()
    good, odd = process.compile("good"), process.compile("odd")
    process.replay(odd, extras={"log": "not a digest"})
    send(collector, process)
    for ids in ([good.id, odd.id], [good.id, "not an id"]):
        assert collector.reader.for_group(ids).detail(good.id) == collector.reader.detail(good.id)
