import itertools
import os
import shutil
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from triton_trace.base import guard
from triton_trace.journal import format
from triton_trace.journal.reader import Gap, JournalReader, NewerJournalError, StoredRecord
from triton_trace.journal.writer import JournalWriter
from triton_trace_proto.folder import Spool

RECORDS = 5


class Journal:
    def __init__(self, home, max_disk=1 << 30):
        self.spool = Spool.of_this_host(str(home))
        self.writer = JournalWriter(self.spool, max_disk)
        self.writer.describe({"resource": {}})

    def append(self, value, size=12):
        self.writer.append({"type": "test", "value": value}, [format.MAGIC + bytes([value % 256]) * size, b""])

    @property
    def path(self):
        (path,) = Path(self.spool.journals).iterdir()
        return path


def read(reader, alive=False):
    """The values of the whole records, and how many records were counted as lost."""
    items = list(reader.read(alive=alive))
    records = [item for item in items if isinstance(item, StoredRecord) and item.fields["type"] == "test"]
    for record in records:
        assert set(record.blobs[0].removeprefix(format.MAGIC)) == {record.fields["value"] % 256}
    return [record.fields["value"] for record in records], sum(item.count for item in items if isinstance(item, Gap))


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(guard, "warn", said.append)
    return said


@pytest.fixture
def written(tmp_path):
    """A dead process's journal, its only segment, and the offset at which each record ends."""
    journal, ends = Journal(tmp_path), []
    for value in range(RECORDS):
        journal.append(value)
        ends.append((journal.path / format.segment_name(1)).stat().st_size)
    journal.writer.close()
    return str(journal.path), journal.path / format.segment_name(1), ends


def test_cut_at_every_byte(written):
    path, segment, ends = written
    data = segment.read_bytes()
    boundaries = {0, data.index(format.MAGIC, 1), *ends}
    for length in range(len(data) + 1):
        segment.write_bytes(data[:length])
        whole = [value for value, end in enumerate(ends) if end <= length]
        assert read(JournalReader(path)) == (whole, 0 if length in boundaries else 1), length


def test_flip_every_bit(written):
    path, segment, ends = written
    data = segment.read_bytes()
    first = data.index(format.MAGIC, 1)
    for position in range(first, len(data)):
        hit = sum(end <= position for end in ends)
        for bit in range(8):
            segment.write_bytes(data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :])
            assert read(JournalReader(path)) == ([value for value in range(RECORDS) if value != hit], 1), position


def test_a_growing_journal_is_read_once_wherever_the_reader_looks(written):
    path, segment, _ = written
    data, reader, seen = segment.read_bytes(), JournalReader(path), []
    for length in range(len(data) + 1):
        segment.write_bytes(data[:length])
        values, lost = read(reader, alive=True)
        seen += values
        assert not lost
    assert seen == list(range(RECORDS))


def fuzz(examples):
    return settings(
        max_examples=examples, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
    )


@pytest.mark.parametrize("examples", [150, pytest.param(15_000, marks=pytest.mark.long)])
def test_any_bytes_between_records_harm_none(written, examples):
    path, segment, ends = written
    data = segment.read_bytes()
    json = st.recursive(st.none() | st.integers() | st.text(max_size=4), st.lists, max_leaves=4)
    odd_record = st.dictionaries(st.sampled_from(["sizes", "next", "gap"]), json).map(
        lambda fields: b"".join(format.encode({**fields, "type": "other"}))
    )
    noise = st.lists(st.binary(max_size=40) | st.just(format.MAGIC) | odd_record, max_size=6).map(b"".join)

    @fuzz(examples)
    @given(noise, st.sampled_from(ends))
    def check(inserted, at):
        segment.write_bytes(data[:at] + inserted + data[at:])
        assert read(JournalReader(path))[0] == list(range(RECORDS))

    check()


def test_a_head_that_claims_gigabytes_takes_no_memory(written):
    import zlib

    path, segment, ends = written
    head = format.HEAD.pack(format.MAGIC, format.FORMAT, 2**32 - 1, 2**32 - 1, 0)
    data = segment.read_bytes()
    segment.write_bytes(data[: ends[0]] + head + format.HEAD_CHECK.pack(zlib.crc32(head)) + data[ends[0] :])
    tracemalloc.start()
    try:
        assert read(JournalReader(path))[0] == list(range(RECORDS))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def interrupted(action, at, handler):
    """Runs `handler` before that line of the writer's, as a signal would. False if `action` has too few lines."""
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_filename != JournalWriter.append.__code__.co_filename:
            return None
        if event == "line" and next(lines) == at:
            handler()
        return trace

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(None)
    return next(lines) > at


@pytest.mark.parametrize("before", [[], [0]])
def test_a_record_in_the_middle_of_a_record_harms_neither(tmp_path, before):
    for at in itertools.count():
        journal = Journal(tmp_path / str(at))
        for value in before:
            journal.append(value)
        happened = interrupted(partial(journal.append, 1, size=1 << 20), at, partial(journal.append, 2))
        journal.writer.close()
        if not happened:
            break
        values, lost = read(JournalReader(str(journal.path)))
        assert (sorted(values), lost) == ([*before, 1, 2], 0), at
    assert at > 30


def test_the_records_of_a_handler_that_ends_the_process_are_written_or_counted(tmp_path):
    outcomes = set()

    def handler():
        journal.append(2)
        values, lost = read(JournalReader(str(journal.path)))  # what os._exit would leave
        assert 2 in values or lost, at
        assert len(values) + lost <= 3, at
        outcomes.add(2 in values)

    for at in itertools.count():
        journal = Journal(tmp_path / str(at))
        journal.append(0)
        happened = interrupted(partial(journal.append, 1), at, handler)
        journal.writer.close()
        if not happened:
            break
    assert outcomes == {True, False}


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    journal = Journal(tmp_path)
    with monkeypatch.context() as later:
        later.setattr(format, "FORMAT", format.FORMAT + 1)
        journal.append(0)
    journal.writer.close()
    with pytest.raises(NewerJournalError, match="upgrade triton-trace"):
        read(JournalReader(str(journal.path)))


def test_the_cap_holds_and_every_drop_is_counted(tmp_path, warnings):
    journal = Journal(tmp_path, max_disk=100_000)
    for value in range(200):
        journal.append(value, size=900)
    journal.writer.close()
    assert sum(file.stat().st_size for file in journal.path.iterdir()) <= 50_000
    values, lost = read(JournalReader(str(journal.path)))
    assert values == list(range(len(values)))
    assert 0 < lost == 200 - len(values)
    assert "TRITON_TRACE_MAX_DISK" in warnings[0]


def test_a_record_too_large_for_the_cap_drops_no_other(tmp_path, warnings):
    journal = Journal(tmp_path, max_disk=100_000)
    for value, size in enumerate([10, 1_000_000, 10]):
        journal.append(value, size)
    journal.writer.close()
    assert read(JournalReader(str(journal.path))) == ([0, 2], 1)


def test_removed_segments_are_not_taken_for_lost_records(tmp_path):
    journal = Journal(tmp_path, max_disk=640_000)
    for value in range(30):
        journal.append(value, size=2000)
    journal.writer.close()
    JournalReader(str(journal.path)).remove_before(3)
    values, lost = read(JournalReader(str(journal.path)))
    assert values == list(range(values[0], 30))
    assert (values[0] > 0, lost) == (True, 0)


def test_a_removed_folder_is_made_again(tmp_path):
    journal = Journal(tmp_path / "trace")
    journal.append(0)
    shutil.rmtree(tmp_path / "trace")
    journal.append(1)
    journal.writer.close()
    assert read(JournalReader(str(journal.path))) == ([1], 0)


def test_a_descriptor_that_the_job_closed_and_reused_is_left_alone(tmp_path):
    journal = Journal(tmp_path / "trace")
    journal.append(0)
    with open(tmp_path / "results", "wb") as results:
        taken = journal.writer._segment.fd
        os.dup2(results.fileno(), taken)
        journal.append(1)
        journal.writer.close()
        os.write(taken, b"the job's")
        os.close(taken)
    assert (tmp_path / "results").read_bytes() == b"the job's"
    assert read(JournalReader(str(journal.path))) == ([0, 1], 0)


def test_a_description_that_comes_in_the_middle_of_a_record_holds_for_the_next(tmp_path):
    for at in itertools.count():
        journal, ranked = Journal(tmp_path / str(at)), {"resource": {"rank": 3}}
        happened = interrupted(partial(journal.append, 1), at, partial(journal.writer.describe, ranked))
        journal.append(2)
        journal.writer.close()
        if not happened:
            break
        resources = [record.fields.get("resource") for record in JournalReader(str(journal.path)).read(alive=False)]
        assert ranked["resource"] in resources, at
    assert at > 30
