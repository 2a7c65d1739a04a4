"""Reading a trace folder: its outboxes, its store's format, copies of it, and its retention."""

import contextlib
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import triton_trace_collector
from tests.support import examples
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.spans import Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, opened, rows, send
from tests.support.terminal import Cli
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.ingest import mirror
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.store import sqlite
from triton_trace_collector.store.attachments import Attachments
from triton_trace_collector.store.settings import Policy
from triton_trace_collector.store.sqlite import schema
from triton_trace_proto import attachments
from triton_trace_proto import folder as layout
from triton_trace_proto.outbox import Outbox


def spool_of(folder, destination=layout.LOCAL):
    return layout.Spool(str(folder / "spool" / f"node@{destination}"))


def put(folder, kernel, destination=layout.LOCAL, **how):
    process, outbox = Process(kernel), Outbox(spool_of(folder, destination).outbox)
    compiled = process.compile(kernel, **how)
    process.replay(compiled)
    outbox.put_attachments(process.attachments())
    outbox.put_spans(process.request())
    return compiled


def kernels(folder):
    with triton_trace_collector.open(folder) as traces:
        return sorted(row.kernel for row in traces.compiles() if traces.ir(row.id, "ttir"))


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_the_output_is_taken_in_and_a_retry_queue_left_alone(tmp_path):
    put(tmp_path, "first")
    put(tmp_path, "queued", "0123abcd")
    with triton_trace_collector.open(tmp_path) as traces:
        assert [row.kernel for row in traces.compiles()] == ["first"]
        put(tmp_path, "second")
        assert len(traces.compiles()) == 2
    assert [len(os.listdir(spool.outbox)) for spool in layout.spools(str(tmp_path))] == [2, 0]


def test_the_store_is_private_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        put(tmp_path / "new", "add")
        with triton_trace_collector.open(tmp_path / "new") as traces:
            traces.compiles()
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    finally:
        os.umask(before)
    assert {"index.db-wal", "blobs.db"} <= set(modes) and set(modes.values()) == {0o600, 0o700}


def test_a_missing_folder_is_not_made(tmp_path):
    with pytest.raises(NotFoundError, match="there is no folder"):
        triton_trace_collector.open(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_a_damaged_message_is_counted_and_a_newer_one_left(tmp_path):
    put(tmp_path, "lost")
    outbox = Outbox(spool_of(tmp_path).outbox)
    outbox.messages()[-1].path.write_bytes(b"rubbish")
    put(tmp_path, "whole")
    assert kernels(tmp_path) == ["whole"]
    with triton_trace_collector.open(tmp_path) as traces:
        assert [(drop.reason, drop.count) for drop in traces.drops()] == [("damaged on disk", 1)]
    newer = outbox.path / f"{1:020d}-ab.99.spans"
    newer.write_bytes(b"from the future")
    with pytest.raises(TraceError, match=r"has format 99.*upgrade triton-trace"):
        kernels(tmp_path)
    assert newer.exists()


def test_a_journal_may_be_removed_while_the_folder_is_read(tmp_path, monkeypatch):
    put(tmp_path, "add")
    (journal := Path(spool_of(tmp_path).journals, "converted")).mkdir(parents=True)

    def scandir(path, real=os.scandir):
        if str(path) == str(journal):
            journal.rmdir()
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert (kernels(tmp_path), journal.exists()) == (["add"], False)


def test_a_heartbeat_that_waited_in_the_outbox_is_old(tmp_path, later):
    put(tmp_path, "stuck", status="running", stage="llir")
    later(HOUR)
    with triton_trace_collector.open(tmp_path) as traces:
        assert traces.show("stuck").status == "lost"


def test_readers_and_a_collector_share_a_folder(tmp_path):
    program = "import sys, triton_trace_collector as t; r = t.open(sys.argv[1])\n"
    program += "print(len([r.ir(c.id) for c in r.compiles()]))"
    server = Collector(tmp_path)
    for number in range(30):
        put(server.folder, f"k{number}")
    readers = [
        subprocess.Popen([sys.executable, "-c", program, server.folder], stdout=subprocess.PIPE) for _ in range(3)
    ]
    with server, server.traces() as traces:
        assert [reader.communicate()[0] for reader in readers] == [b"30\n"] * 3
        put(server.folder, "late")
        wait_until(lambda: len(traces.compiles()) == 31, "the collector to take in the outbox")
        assert traces.drops() == []


@pytest.mark.parametrize("kind", ["read-only", "nfs"])
def test_a_folder_that_cannot_hold_a_store_is_left_untouched(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder = tmp_path / "copied földer"
    put(folder, "stored")
    assert kernels(folder) == ["stored"]
    put(folder, "waiting")
    if kind == "nfs":
        assert mirror.file_system("/proc/self") == "proc"
        monkeypatch.setattr(mirror, "file_system", lambda path: "nfs4")
    else:  # root may write whatever the mode says
        access = os.access
        monkeypatch.setattr(os, "access", lambda path, mode: str(folder) not in str(path) and access(path, mode))
    before = snapshot(folder)
    assert kernels(folder) == kernels(folder) == ["stored", "waiting"]
    assert snapshot(folder) == before
    put(folder, "later")
    assert kernels(folder) == ["later", "stored", "waiting"]


def test_a_mirror_that_was_written_to_outlasts_a_change_of_its_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder, process = tmp_path / "shared", Process()
    process.compile("imported")
    folder.mkdir()
    with monkeypatch.context() as on_nfs:
        on_nfs.setattr(mirror, "file_system", lambda path: "nfs4")
        with triton_trace_collector.open(folder) as traces:
            traces.take_in(attachments=[process.attachments()], spans=[process.request()])
    put(folder, "stored")
    assert kernels(folder) == ["stored"]
    monkeypatch.setattr(mirror, "file_system", lambda path: "nfs4" if path == str(folder) else "ext4")
    assert kernels(folder) == ["stored"]
    assert kernels(caplog.messages[0].rpartition("--dir ")[2]) == ["imported"]


def test_an_older_store_migrates_and_a_newer_one_is_refused(tmp_path, monkeypatch, caplog):
    put(tmp_path, "add")
    assert kernels(tmp_path) == ["add"]
    index = tmp_path / "store" / "index.db"
    with monkeypatch.context() as later_release:
        later_release.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ["CREATE TABLE added (x)", "NONSENSE"]])
        assert kernels(tmp_path) == ["add"]
        assert 'stays in format 2: upgrading failed (near "NONSENSE"' in caplog.text
        schema.MIGRATIONS[-1].pop()  # had the failed attempt left its table, this one would fail too
        assert kernels(tmp_path) == kernels(tmp_path) == ["add"]
    before = index.read_bytes()
    with pytest.raises(TraceError, match="has format 3, and this release reads up to 2: upgrade triton-trace"):
        kernels(tmp_path)
    assert index.read_bytes() == before
    index.write_bytes(b"not a database" * 500)
    with pytest.raises(TraceError, match=r"is damaged .*restore a backup"):
        kernels(tmp_path)


def test_prune_and_serve_apply_retention(job, later):
    server = Collector(job.home / "collector", "--max-age", "1d")
    later(-100 * HOUR)
    with opened(server.folder) as collector:
        for kernel in ("oldest", "old", "new"):
            process = Process(kernel)
            process.compile(kernel)
            send(collector, process)
            later(48 * HOUR)
    pruned = job.json("prune", "--dir", server.folder, "--max-age", "3d")
    assert (pruned["compiles"], pruned["attachments"], pruned["kept"]["compiles"]) == (1, 14, 2)
    with server, server.traces() as traces:
        wait_until(lambda: [row.kernel for row in traces.compiles()] == ["new"], "retention")
        assert traces.ir("new")


def test_prune_says_where_it_cannot_work(job):
    refusal = Cli(job).refusal
    assert "not through the collector" in refusal("prune", TRITON_TRACE_ENDPOINT="127.0.0.1")
    assert "not through the collector" in refusal("prune", "--endpoint", "127.0.0.1")
    assert "there is no folder" in refusal("prune", "--dir", job.home / "typo")
    assert not (job.home / "typo").exists()


def test_retention_never_deletes_the_blobs_of_another_index(tmp_path, monkeypatch, later):
    """Other SQLite files stand in for the fleet's engines."""
    for engine, opener in (("clickhouse", "open_index"), ("s3", "open_blobs")):
        module = pytest.importorskip(f"triton_trace_collector.store.{engine}")
        monkeypatch.setattr(module, opener, getattr(sqlite, opener))
    put(tmp_path / "own", "mine")
    assert kernels(tmp_path / "own") == ["mine"]
    folder, index, bucket = TraceFolder(str(tmp_path / "own")), str(tmp_path / "index"), str(tmp_path / "bucket")
    with contextlib.closing(folder.open_store(index, bucket)) as store:
        Attachments(store).put([attachments.whole(b"%d" % number) for number in range(100)])
    later(2 * HOUR)
    with contextlib.closing(folder.open_store(index)) as store:
        folder.prune(store, Policy())
    assert kernels(tmp_path / "own") == ["mine"]
    for wrong in (None, str(tmp_path / "misspelled")):
        with pytest.raises(TraceError, match="--blobs holds attachments that this index does not know"):
            folder.open_store(wrong, bucket)
    folder.open_store(index, bucket).close()


def test_blobs_outlast_an_index_that_is_yet_to_be_restored(tmp_path, later):
    put(tmp_path, "mine")
    assert kernels(tmp_path) == ["mine"]
    (tmp_path / "store/index.db").rename(tmp_path / "saved.db")
    later(2 * HOUR)
    with opened(tmp_path) as collector:
        TraceFolder(str(tmp_path)).prune(collector.store, Policy(3600, None))
    (tmp_path / "saved.db").rename(tmp_path / "store/index.db")
    assert kernels(tmp_path) == ["mine"]


def test_the_documented_backup_of_a_store_in_use_restores(tmp_path):
    script = next(block for block in examples.blocks("collector.md", "python") if "backup" in block)
    with opened(tmp_path / "live") as collector:
        process = Process()
        process.compile("saved")
        send(collector, process)
        TraceFolder(str(tmp_path / "live")).remember(collector.store, {"max_bytes": 1 << 40})
        subprocess.run([sys.executable, "-c", script, tmp_path / "live", tmp_path / "backup"], check=True)
        assert len(rows(collector)) == 1
    assert kernels(tmp_path / "backup") == ["saved"]
    with opened(tmp_path / "backup") as restored:
        assert TraceFolder(str(tmp_path / "backup")).limits(restored.store) == Policy(None, 1 << 40)


@pytest.mark.replay
def test_python_reads_a_job_that_has_just_ended_and_the_docs_examples_run(job):
    job.run("""
        from tests.support import kernels
        from triton_trace import nogpu
        nogpu.install("cuda:90")
        kernels.launch("add")
        kernels.launch("add", BLOCK=512)
    """, TRITON_TRACE_JOB="train")  # fmt: skip
    with triton_trace_collector.open(job.dir) as traces:
        assert [(row.kernel, row.launches) for row in traces.compiles()] == [("add", 1)] * 2
    job.flush()
    examples.assert_shows(job.run(examples.script("queries.md"), traced=False).stdout, "queries.md")
