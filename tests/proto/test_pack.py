import random
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triton_trace_proto import attachments, ids
from triton_trace_proto.attachments import pack
from triton_trace_proto.attachments.pack import Pack, PackError, PackWriter


def packed(texts):
    writer = PackWriter()
    assert [writer.add(text) for text in texts] == [ids.digest(text) for text in texts]
    return writer.finish()


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.binary(max_size=200), max_size=8))
def test_each_text_comes_back_by_its_digest(texts):
    opened = Pack(packed(texts))
    assert dict(opened) == {ids.digest(text): opened.read(ids.digest(text)) for text in texts}
    assert set(dict(opened).values()) == set(texts)


def test_texts_spread_over_frames(monkeypatch):
    monkeypatch.setattr(pack, "_FRAME_BYTES", 2500)
    texts = [random.Random(seed).randbytes(1000) for seed in range(7)]
    assert [Pack(packed(texts)).read(ids.digest(text)) for text in texts] == texts


def test_a_cut_or_changed_pack_never_gives_a_wrong_text():
    texts = [b"first " * 50, b"second " * 50]
    data = packed(texts)
    for at in range(len(data)):
        with pytest.raises(PackError):
            list(Pack(data[:at]))
        try:
            assert [text for _, text in Pack(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])] == texts
        except PackError:
            continue


def test_a_pack_is_checked_without_holding_its_texts():
    text = bytes(attachments.MAX_CONTENT_BYTES + 1)
    data = packed([b"small", text])
    tracemalloc.start()
    try:
        assert attachments.checked_members(data) == {ids.digest(b"small"): 5, ids.digest(text): len(text)}
        assert tracemalloc.get_traced_memory()[1] < len(text) / 10
    finally:
        tracemalloc.stop()
    for wrong in (data.replace(b'",5]', b'",4]'), data.replace(b"%d]" % len(text), b"%d]" % (len(text) + 1))):
        with pytest.raises(attachments.AttachmentError, match="does not match its digest"):
            attachments.checked_members(wrong)


@pytest.mark.parametrize(("frames", "words"), [(1, "table is damaged"), (1 << 20, "larger than 4 MiB")])
def test_a_table_of_empty_frames_is_refused(frames, words):
    table = b"[%s]" % b",".join([b"[0,[]]"] * frames)
    with pytest.raises(PackError, match=words):
        Pack(pack.MAGIC + struct.pack("<I", len(table)) + table)
