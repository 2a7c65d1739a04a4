"""Records made = stored + waiting + counted as dropped, whatever fails."""

import contextlib
import errno
import itertools
import math
import os
import random
import time
import tracemalloc
from pathlib import Path

import pytest

from tests.support.jobs import spans_of, wait_until
from tests.support.scripted_backend import ScriptedBackend
from triton_trace.base import guard
from triton_trace.journal import Span, writer
from triton_trace.sidecar.convert.converter import Converter
from triton_trace.sidecar.export.sender import OutboxSender
from triton_trace.sidecar.outbox.drops import DropCounter, Losses, read_drop_totals
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace.spool.destination import Destination
from triton_trace_proto import ids
from triton_trace_proto.folder import Spool
from triton_trace_proto.outbox import Outbox, write_durably

CALLS = ("writev", "write", "fsync", "rename", "replace", "mkdir", "unlink")


class Pipeline:
    """A writer, a converter and an outbox in this process, so that a test can fail any system call of theirs."""

    def __init__(self, home, max_disk=1 << 30):
        self.spool = Spool.of_this_host(str(home))
        self.outbox = Outbox(self.spool.outbox)
        self.max_disk, self.made = max_disk, 0
        self.writer = writer.JournalWriter(self.spool, max_disk)
        self.writer.describe({"resource": {}, "settings": {"max_disk": max_disk}, "origin": {}})
        self.restart()

    def restart(self):
        self.drops = DropCounter(self.spool)
        outlet = OutboxWriter(self.outbox, drops=self.drops, cap=(self.spool.folder, self.max_disk))
        self.converter = Converter(self.spool, outlet, None)

    def record(self, padding=""):
        trace = ids.new_trace_id()
        span = Span(str(self.made), trace, ids.span_id(trace), None, 1, 2, {"padding": padding})
        self.made += 1
        self.writer.append({"type": "spans", "spans": [span], "draft": False})

    def convert(self):
        with contextlib.suppress(OSError):
            self.converter.convert()

    def waiting(self):
        return [pair for message in self.outbox.messages() for pair in spans_of(message.spans())]


def account(pairs):
    """How many records there are among these spans, and how many they say were dropped. A repeat has the same id."""
    spans = {span.span_id: span for _, span in pairs}.values()
    names = [span.name for span in spans if span.name != "dropped"]
    assert len(names) == len(set(names))
    counts = [each.value.int_value for span in spans for each in span.attributes if each.key == "triton.dropped.count"]
    return len(names), sum(counts)


def size_of(folder):
    with os.scandir(folder) as entries:
        return sum(size_of(entry) if entry.is_dir() else entry.stat().st_blocks * 512 for entry in entries)


@contextlib.contextmanager
def failing(should_fail):
    def breakable(name, real):
        def call(*args, **kwargs):
            if should_fail():
                if name == "writev":  # a full disk takes a part first
                    real(args[0], [args[1][0][:30]])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in CALLS:
            patch.setattr(os, name, breakable(name, getattr(os, name)))
        yield


@pytest.fixture(autouse=True)
def _no_pause_after_a_failure(monkeypatch):
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(guard, "warn", lambda message: None)


@pytest.fixture(autouse=True)
def _one_call_converts_everything(monkeypatch):
    monkeypatch.setattr("triton_trace.sidecar.convert.converter._TURN_SECONDS", math.inf)


@pytest.mark.parametrize("restarts", [False, True])
def test_fail_the_nth_write_sync_and_rename_for_every_n(tmp_path, restarts):
    for n in itertools.count():
        pipeline, calls = Pipeline(tmp_path / str(n)), itertools.count()
        with failing(lambda: next(calls) == n):  # noqa: B023
            for _ in range(3):
                pipeline.record()
                pipeline.record()
                pipeline.convert()
                if restarts:
                    pipeline.restart()
            pipeline.writer.close()
            pipeline.convert()
        pipeline.converter.convert()
        stored, dropped = account(pipeline.waiting())
        assert (stored + dropped, dropped <= 1, pipeline.converter.has_journals) == (6, True, False), n
        if next(calls) <= n:
            break
    assert n > 20


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(6, 300))])
def test_random_faults_everywhere(tmp_path, seed):
    chance = random.Random(seed)
    pipeline = Pipeline(tmp_path, max_disk=chance.choice([120_000, 300_000, 1 << 30]))

    def answer(request):
        statuses = [200, 200, 200, 401, 429, 500, 503]
        holds_counts = any(span.name == "dropped" for _, span in request.spans)
        return chance.choice(statuses if holds_counts else [*statuses, 400, 413])

    with ScriptedBackend(answer) as backend:
        sender = OutboxSender(pipeline.outbox, Destination(backend.url + "/v1/traces"), pipeline.drops)
        pipeline.record()
        with failing(lambda: chance.random() < 0.05):
            for _ in range(300):
                pipeline.record(chance.randbytes(chance.choice([10, 1000])).hex())
                if chance.random() < 0.1:
                    pipeline.convert()
                if chance.random() < 0.03:
                    with contextlib.suppress(OSError):
                        sender.send_all()
                assert size_of(tmp_path) <= pipeline.max_disk
        pipeline.writer.close()
        backend.answer = lambda request: 200
        sender.send_all()  # which also removes what is dealt with, and could not be removed then
        pipeline.converter.convert()
    stored, dropped = account(backend.accepted + pipeline.waiting())
    assert stored + dropped == pipeline.made
    assert stored > 0


class Killed(BaseException):
    pass


def test_a_sidecar_that_is_killed_at_any_step_counts_each_drop_once(tmp_path):
    def killing_at(n):
        calls = itertools.count()

        def should_fail():
            if next(calls) >= n:  # nor does a killed process clean up
                raise Killed

        return failing(should_fail)

    for n in itertools.count():
        pipeline = Pipeline(tmp_path / str(n))
        pipeline.writer.describe({"resource": {}, "settings": {"max_disk": 40_000}, "origin": {}})
        for _ in range(4):
            pipeline.record()
            pipeline.convert()
        was_killed = False
        for padding in ("", "x" * 30_000):  # the first evicts older messages, and the second does not fit at all
            pipeline.record(padding)
            try:
                with killing_at(n):
                    pipeline.converter.convert()
            except Killed:
                was_killed = True
            pipeline.restart()
            pipeline.converter.convert()
        pipeline.writer.close()
        stored, dropped = account(pipeline.waiting())
        assert (stored + dropped, sum(count for _, _, count in read_drop_totals(pipeline.spool))) == (6, dropped), n
        assert dropped > 1
        if not was_killed:
            break
    assert n > 8


def test_the_next_sidecar_does_not_send_again_what_the_last_had_converted(tmp_path):
    pipeline, sent = Pipeline(tmp_path), []
    for _ in range(3):
        pipeline.record()
        pipeline.convert()
        for message in pipeline.outbox.messages():
            sent += [span.name for _, span in spans_of(message.spans())]
            message.remove()
        pipeline.restart()
    pipeline.writer.close()
    assert sent == ["0", "1", "2"]


def test_many_small_messages_stay_within_the_cap_in_blocks(tmp_path):
    pipeline = Pipeline(tmp_path, max_disk=200_000)
    for _ in range(100):
        pipeline.record()
        pipeline.convert()
        assert size_of(tmp_path) <= pipeline.max_disk
    pipeline.writer.close()
    assert sum(account(pipeline.waiting())) == 100


def test_the_first_releases_counts_are_kept(tmp_path):
    spool = Spool.of_this_host(str(tmp_path))
    write_durably(Path(spool.path, "drops.json"), b'[["spans", "why", 3]]')
    (losses := Losses()).add("spans", "why")
    DropCounter(spool).record(losses)
    assert read_drop_totals(spool) == [("spans", "why", 4)]


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=pytest.mark.long)])
def test_killing_the_sidecar_loses_nothing(job, kills):
    chance = random.Random(0)
    program = """
        import select, sys, triton_trace
        made = 0
        while not select.select([sys.stdin], [], [], 0.005)[0]:
            triton_trace.mark(made := made + 1)
            if made % 20 == 0:
                triton_trace.flush(timeout=0)
        print(made)
    """
    with ScriptedBackend() as backend:
        process = job.start(program, TRITON_TRACE_ENDPOINT=backend.url)
        for _ in range(kills):
            seen = len(backend.requests)
            wait_until(lambda: len(backend.requests) > seen, "a sidecar at work")  # noqa: B023
            time.sleep(chance.random() * 0.1)
            job.stop_sidecars(kill=True)
        made = int(process.communicate("")[0])
        job.flush()
    assert account(backend.accepted) == (made, 0)


def test_a_command_with_a_smaller_cap_than_the_jobs_drops_nothing_of_its_backlog(tmp_path):
    pipeline = Pipeline(tmp_path, max_disk=10 << 30)
    for _ in range(5):
        pipeline.record(random.Random(0).randbytes(10_000).hex())
        pipeline.convert()
    pipeline.writer.close()
    pipeline.convert()
    flush = OutboxWriter(pipeline.outbox, drops=pipeline.drops, cap=(pipeline.spool.folder, 20_000))
    flush.add_span({}, Span("replay", "1" * 32, "1" * 16, None, 1, 2, {}))
    flush.commit()
    assert account(pipeline.waiting()) == (6, 0)


def test_a_job_with_the_default_cap_does_not_lower_a_larger_one(tmp_path):
    def cap_after(max_disk):
        OutboxWriter(Outbox(tmp_path / "outbox"), drops=DropCounter(), cap=(str(tmp_path), max_disk)).limit(max_disk)
        return int((tmp_path / "max-disk").read_text()) >> 30

    assert [cap_after(gib << 30) for gib in (10, 2, 1, 2)] == [10, 10, 1, 2]


def test_the_sidecars_memory_does_not_grow_with_the_journal(tmp_path):
    def peak(records):
        pipeline = Pipeline(tmp_path / str(records))
        for _ in range(records):
            pipeline.record("x" * 50_000)
        pipeline.writer.close()
        tracemalloc.start()
        try:
            while not pipeline.converter.convert():
                pass
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < 1.5 * peak(100)
