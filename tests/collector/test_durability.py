"""What the collector has acknowledged survives SIGKILL and a failing disk, and retention beside an upload."""

import itertools
import os
import random
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.collector import Collector
from tests.support.programs import ROOT, program
from tests.support.spans import Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, opened, rows
from triton_trace_collector.store import retention
from triton_trace_collector.store.settings import Policy
from triton_trace_collector.store.sqlite import removal
from triton_trace_proto import attachments, ids

long = pytest.mark.long


def assert_whole(collector, compiled):
    detail = collector.reader.detail(compiled.id)
    assert (detail.passes_state, detail.launches) == ("verified", 3)
    assert {stage.name: collector.reader.attachment(stage.ir) for stage in detail.stages} == compiled.stages
    assert all(ids.digest(collector.reader.attachment(step.ir)) == step.ir for step in detail.passes)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kills", [5, pytest.param(200, marks=long)])
def test_sigkill_during_ingest_loses_nothing_acknowledged(tmp_path, kills):
    draw, numbers, acknowledged, unanswered = random.Random(kills), itertools.count(), [], []
    server = Collector(tmp_path)

    def sender(under_way):
        while True:
            process = Process(f"job {next(numbers)}")
            compiled = process.compile(f"kernel {process.name}")
            process.replay(compiled)
            process.summary(compiled, 3)
            messages = {"attachments": [process.attachments()], "spans": [process.request()]}
            try:
                server.send(**messages)
            except (httpx.TransportError, RuntimeError):  # the latter from a client that kill() has closed
                return unanswered.append((compiled, messages))
            acknowledged.append(compiled)
            under_way.set()

    for _ in range(kills):
        server.start()
        under_way = threading.Event()
        with ThreadPoolExecutor(3) as pool:
            try:
                senders = [pool.submit(sender, under_way) for _ in range(3)]
                assert under_way.wait(120)
                time.sleep(draw.uniform(0, 0.15))
            finally:
                server.process.kill()
            [one.result() for one in senders]
        server.kill()

    with opened(server.folder) as collector:
        for compiled in acknowledged:
            assert_whole(collector, compiled)
        for _, messages in unanswered:
            for attachment in messages["attachments"][0].attachments:
                if not collector.attachments.missing([attachment.digest]):
                    assert ids.digest(collector.reader.attachment(attachment.digest)) == attachment.digest
        for compiled, messages in unanswered:
            collector.put(messages["attachments"][0].attachments)
            collector.export(messages["spans"][0])
            assert_whole(collector, compiled)
        assert len(rows(collector)) == sum(job.compiles for job in collector.reader.jobs())
        assert len(rows(collector)) == len(acknowledged) + len(unanswered)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=long)])
def test_the_nth_write_sync_or_rename_fails(tmp_path, stride):
    library = tmp_path / "failing_disk.so"
    source = ROOT / "tests/support/failing_disk.c"
    subprocess.run([program("cc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    command = [sys.executable, "-m", "tests.support.failing_disk", library, tmp_path, str(stride)]
    ended = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"LD_PRELOAD": str(library)}, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    assert int(ended.stdout) > 100


def test_a_compile_that_arrives_during_a_prune_keeps_its_ir(collector, later, monkeypatch):
    process, asker = Process(), Process("asker")
    compiled, asked = process.compile("late"), asker.compile("asked about")
    process.replay(compiled)
    process.summary(compiled, 3)
    collector.put([*process.attachments().attachments, *asker.attachments().attachments])
    later(48 * HOUR)
    database, writing = collector.store.index._database, removal.Database.writing
    remove_attachments = removal.remove_attachments

    def arrive_between_scan_and_removal():
        del database.writing
        collector.export(process.request())
        assert collector.attachments.missing([ids.digest(asked.stages["ptx"])]) == []
        return writing(database)

    def racing(*arguments):
        database.writing = arrive_between_scan_and_removal
        return remove_attachments(*arguments)

    monkeypatch.setattr(removal, "remove_attachments", racing)
    assert retention.prune(collector.store, Policy(3600, None)).attachments == 12
    assert_whole(collector, compiled)
    assert collector.reader.attachment(ids.digest(asked.stages["ptx"])) == asked.stages["ptx"]


def test_pruning_gives_the_disk_back(collector, later, tmp_path):
    collector.put([attachments.whole(random.randbytes(1 << 20)) for _ in range(20)])
    later(2 * HOUR)
    assert retention.prune(collector.store, Policy(0, None)).freed_bytes > 20 << 20
    assert (tmp_path / "traces/store/blobs.db").stat().st_size < 1 << 20


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_50_mb_text_takes_memory_in_proportion(collector):
    for megabytes in (5, 50):
        base = b"".join(b"%%%d = arith.addi %%a, %%b : i32 loc(#loc7)\n" % n for n in range(25_000)) * megabytes
        sent = [attachments.whole(base), attachments.delta(base + b"// here", base)]

        def round_trip(sent=sent, base=base):
            assert not collector.put(sent).refused
            assert len(collector.reader.attachment(sent[1].digest)) == len(base) + 7

        assert peak_bytes(round_trip) < 4 * len(base)


@pytest.mark.parametrize("kernels", [150, pytest.param(1000, marks=long)])
def test_ten_times_the_kernels_take_ten_times_the_work(tmp_path, kernels):
    """Work is counted in steps of SQLite's machine, which other load does not change."""

    def steps(count):
        taken = itertools.count()
        with opened(tmp_path / str(count)) as collector:
            collector.store.index._database._writer.set_progress_handler(lambda: next(taken) < 0, 100)
            process = Process(with_ir=False)
            for number in range(count):
                compiled = process.compile(f"kernel_{number}", cache="hit")
                process.replay(compiled)
                process.summary(compiled, 3)
                if number % 50 == 49:
                    collector.export(process.request())
            assert len(rows(collector, job="train", passes_state="verified")) == count
        return next(taken)

    assert 5 < steps(10 * kernels) / steps(kernels) < 12
