"""A folder's small outbox messages are stored together, with the same result as one by one."""

import triton_trace_collector
from triton_trace_collector.base import limits
from triton_trace_proto import attachments, ids
from triton_trace_proto.folder import Spool
from triton_trace_proto.outbox import Outbox
from triton_trace_proto.v1.attachments_pb2 import PutRequest

FIRST, SECOND, THIRD = (b"module { %d }" % number for number in range(3))


def stored(folder, *messages):
    outbox = Outbox(Spool.of_this_host(str(folder)).outbox)
    for each in messages:
        outbox.put_attachments(PutRequest(attachments=each))
    with triton_trace_collector.open(folder) as traces:
        texts = [traces.attachment(ids.digest(text)) for text in (FIRST, SECOND, THIRD)]
        return texts, [(drop.reason, drop.count) for drop in traces.drops()], outbox.messages()


def test_a_base_may_have_been_a_delta_in_an_earlier_message(tmp_path):
    earlier = [attachments.whole(FIRST), attachments.delta(SECOND, FIRST)]
    later = [attachments.whole(SECOND), attachments.delta(THIRD, SECOND)]
    assert stored(tmp_path, earlier, later) == ([FIRST, SECOND, THIRD], [], [])


def test_a_group_may_be_larger_than_one_request(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DIGESTS_PER_REQUEST", 2)
    messages = ([attachments.whole(text)] for text in (FIRST, SECOND, THIRD))
    assert stored(tmp_path, *messages) == ([FIRST, SECOND, THIRD], [], [])


def test_only_what_is_refused_is_lost(tmp_path):
    messages = [[attachments.whole(FIRST)], [attachments.delta(b"lost", b"no base"), attachments.whole(SECOND)]]
    result = stored(tmp_path, *messages, [attachments.whole(THIRD)])
    assert result == ([FIRST, SECOND, THIRD], [("refused by the store", 1)], [])
