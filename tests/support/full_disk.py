"""`python -m tests.support.full_disk SCENARIO`, in a mount namespace of its own and an empty working folder.

Each scenario uses a trace folder on a small tmpfs that has not one byte free.
"""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

from tests.support.collector import Collector
from tests.support.jobs import Job, wait_until
from tests.support.programs import ROOT
from tests.support.spans import Process
from tests.support.stored import HOUR, opened
from tests.support.terminal import Cli
from triton_trace_collector.base import clock
from triton_trace_proto import attachments, disk
from triton_trace_proto import folder as layout
from triton_trace_proto.outbox import Outbox

HOME = Path.cwd()
DISK = HOME / "disk"
FOLDER = DISK / "traces"


def fill_up():
    with contextlib.suppress(OSError), open(DISK / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))
    assert disk.free_bytes(str(DISK)) == 0


def store_old(count):
    """Returns the digest of the first one's large attachment."""
    now_us, digests = clock.now_us, []
    clock.now_us = lambda: now_us() - 48 * HOUR
    with opened(FOLDER) as collector:
        for number in range(count):
            process, large = Process(f"old{number}"), attachments.whole(random.randbytes(100_000))
            process.replay(process.compile(f"old{number}", attributes={"large.digest": large.digest}))
            collector.put([large, *process.attachments().attachments])
            collector.export(process.request())
            digests.append(large.digest)
    clock.now_us = now_us
    return digests[0]


def jobs(cli):
    return sorted(row["job"] for row in cli.json("ls", "--dir", FOLDER))


def assert_intact():
    for database in FOLDER.glob("store/*.db"):
        with contextlib.closing(sqlite3.connect(database)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def prune(cli):
    """A message waits in the outbox, and uses IR that only an old compile brought."""
    shared, process = store_old(60), Process("waiting")
    process.compile("waiting", attributes={"large.digest": shared})
    outbox = Outbox(layout.Spool.of_this_host(str(FOLDER)).outbox)
    outbox.put_attachments(process.attachments())
    outbox.put_spans(process.request())
    fill_up()
    assert len(jobs(cli)) == 61
    assert cli("ir", "old7", "--dir", FOLDER).stdout and cli("ir", "waiting", "--dir", FOLDER).stdout
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, disk, "scratch_folder", disk.scratch_folder)
        disk.scratch_folder = lambda needed=0: None  # no other disk has room
        assert len(jobs(cli)) == 60 and cli("ir", "old7", "--dir", FOLDER).stdout
    assert cli.json("prune", "--dir", FOLDER, "--max-age", "1d", "--dry-run")["compiles"] == 60
    assert len(outbox.messages()) == 2 and disk.free_bytes(str(DISK)) == 0
    assert cli.json("prune", "--dir", FOLDER, "--max-age", "1d")["compiles"] == 60
    assert disk.free_bytes(str(DISK)) > 5_900_000
    assert jobs(cli) == ["waiting"] and outbox.messages() == []
    with opened(FOLDER) as collector:
        assert len(collector.reader.attachment(shared)) == 100_000
    assert_intact()


def first_release(cli):
    """Its folder has a store, an outbox and a journal. Then the same without a store, as before the first `ls`."""
    for expected in (["journal", "outbox", "stored"], ["journal", "outbox"]):
        shutil.unpack_archive(ROOT / "tests/data/format-1.folder.tar.xz", DISK)
        (DISK / "trace").rename(FOLDER)
        if "stored" not in expected:
            shutil.rmtree(FOLDER / "store")
        fill_up()
        assert jobs(cli) == expected
        assert "tt.func" in cli("ir", "double", "--stage", "ttir", "--dir", FOLDER).stdout
        (DISK / "filler").unlink()
        assert jobs(cli) == expected and cli("ls", "--dir", FOLDER).stderr == ""
        assert_intact()
        shutil.rmtree(FOLDER)


def serving(cli):
    """Another program fills the disk while a collector has the store open."""
    store_old(60)
    with Collector(HOME / "collector", "--dir", FOLDER) as server:
        wait_until((FOLDER / "store/reserve").exists, "the reserve")
        fill_up()
        process = Process("new")
        process.compile("new")
        headers = {"content-type": "application/x-protobuf"}
        refused = server.http.post("/v1/traces", content=process.request().SerializeToString(), headers=headers)
        assert refused.status_code == 503 and len(jobs(cli)) == 60
        assert cli.json("prune", "--dir", FOLDER, "--max-age", "1d")["compiles"] == 60
        process.compile("new")
        server.send(attachments=[process.attachments()], spans=[process.request()])
    assert jobs(cli) == ["new"] and disk.free_bytes(str(DISK)) > 9_000_000
    assert_intact()


if __name__ == "__main__":
    DISK.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", DISK], check=True)
    os.mkdir(HOME / "job")
    with Job(HOME / "job") as job:
        {"prune": prune, "first_release": first_release, "serving": serving}[sys.argv[1]](Cli(job))
