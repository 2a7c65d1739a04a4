"""`Reader.skim` gives what `Reader.compiles` does, from whichever table an engine reads."""

import contextlib
import shutil
import signal
import sqlite3

import pytest
from msgspec.structs import asdict

from tests.support import spans
from tests.support.programs import ROOT
from tests.support.spans import Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, opened, rows, send
from tests.support.stores import *  # noqa: F403
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.model.compiles import Brief, Compile
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.store import retention, row_formats, sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.settings import Policy
from triton_trace_collector.store.sqlite import database
from triton_trace_proto import disk


def skimmed_alike(collector, **filters):
    """Returns how many rows fit the filters, having checked each field that a skim promises."""
    whole = [asdict(row) for row in rows(collector, **filters)]
    for kind in (Brief, Compile):
        names = set(kind.__struct_fields__) - {"trace_id", "constexprs", "options"}
        found = collector.reader.skim(CompileFilter(**filters), kind)
        assert [{name: getattr(row, name) for name in names} for row in found] == [
            {name: row[name] for name in names} for row in whole
        ]
    return len(whole)


def test_through_every_change_of_a_row(open_index, tmp_path, later):
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        collector = Collector(Store(open_index(), blobs))
        jobless, first = Process(None), Process("train", 7)
        jobless.compile()
        launched = first.compile("launched")
        send(collector, jobless, first)
        assert skimmed_alike(collector, job="train") == 1
        later(48 * HOUR)
        first.replay(launched)
        first.summary(launched, 5, held=[10])
        send(collector, first, *spans.eventful_job())
        listed = rows(collector, job="train")
        assert [row.launches for row in listed if row.id == launched.id] == [5]
        assert skimmed_alike(collector, job="train") == skimmed_alike(collector) - 1 == len(listed)
        for narrower in ({"since_us": listed[-1].start_us}, {"rank": 1}, {"status": "failed"}, {"limit": 2}):
            assert 0 < skimmed_alike(collector, job="train", **narrower) < len(listed)
        later(48 * HOUR)
        retention.prune(collector.store, Policy(3600, None))
        assert skimmed_alike(collector, job="train") == 0


def test_a_store_of_the_first_format_is_read_alike_before_and_after_there_is_room_to_migrate(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/format-1.folder.tar.xz", tmp_path)
    folder, process = tmp_path / "trace", Process("stored")
    with contextlib.closing(sqlite3.connect(folder / "store/index.db", isolation_level=None)) as first_release:
        for free_bytes, expected_format, compiles in ((disk.LOW_BYTES + 1000, 1, 2), (1 << 30, 2, 3)):
            monkeypatch.setattr(disk, "free_bytes", lambda _, free_bytes=free_bytes: free_bytes)
            with opened(folder) as collector:
                process.compile()
                collector.export(process.request())
                assert skimmed_alike(collector, job="stored") == compiles
            assert first_release.execute("PRAGMA user_version").fetchone() == (expected_format,)
        with pytest.raises(sqlite3.OperationalError, match="no such function"):  # it would leave the packed row behind
            first_release.execute("UPDATE compiles SET data = data")


def test_a_store_of_the_first_format_opens_under_a_quota_that_free_space_does_not_show(tmp_path, monkeypatch, caplog):
    shutil.unpack_archive(ROOT / "tests/data/format-1.folder.tar.xz", tmp_path)
    monkeypatch.setattr(database, "_WRITER_PRAGMAS", "PRAGMA max_page_count = 1")  # it may not grow
    with opened(tmp_path / "trace") as collector:
        assert skimmed_alike(collector, job="stored") == 1
        assert (tmp_path / "trace/store/index.db-wal").stat().st_size == 0
    assert "stays in format 1" in caplog.text


def test_ctrl_c_ends_a_migration_and_the_next_opening_repeats_it(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/format-1.folder.tar.xz", tmp_path)
    with monkeypatch.context() as interrupted, pytest.raises(KeyboardInterrupt):
        interrupted.setattr(row_formats, "decode_compile", lambda _: signal.default_int_handler(signal.SIGINT, None))
        sqlite.open_index(str(tmp_path / "trace/store"))
    with opened(tmp_path / "trace") as collector:
        assert skimmed_alike(collector, job="stored") == 1


def test_fields_keep_the_places_at_which_stores_hold_them():
    stored = """id kernel status cache target rank start_us duration_ms launches launches_complete passes_state frontend
        rejected registers spill_store_bytes shared_bytes gpu_median_us gpu_total_ms gpu_reading gpu_role heard_us
        trace_id hash job host process stage recipe instructions triton_version autotune warnings benchmark_launches
        failed_launches replay_state imported launch_size slowdown labels constexprs options request_trace_id after_warm
        recompiled_from recompile_role"""
    assert list(Compile.__struct_fields__[: len(stored.split())]) == stored.split()
