"""`LD_PRELOAD=LIBRARY python -m tests.support.failing_disk LIBRARY HOME STRIDE`

Takes an outbox into a store again and again, with every Nth write, sync and rename failing in turn, first with an
error and then with SIGKILL. Prints how many such calls there are.
"""

import contextlib
import ctypes
import os
import shutil
import sqlite3
import sys
import traceback
from pathlib import Path

from tests.support.spans import Process
from tests.support.stored import everything, opened
from triton_trace_collector.errors import TraceError
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_proto import folder as layout
from triton_trace_proto.outbox import Outbox


def prepare(path):
    process, outbox = Process(), Outbox(layout.Spool.of_this_host(str(path)).outbox)
    compiled = process.compile()
    process.replay(compiled)
    outbox.put_attachments(process.attachments())
    outbox.put_spans(process.request())
    outbox.put_spans(process.request()).path.write_bytes(b"damaged, so that it is renamed")


def take_in(path):
    """A message is acknowledged by its removal, so whatever is neither stored nor left is lost for good."""
    folder = TraceFolder(str(path))
    with opened(path) as collector:
        folder.remember(collector.store)
        folder.take_in(collector)
        state = everything(collector)
        digests = [one.ir for detail in state["details"] for one in (*detail.stages, *detail.passes)]
        return state, [collector.reader.attachment(digest) for digest in digests]


def attempt(library, path, number, kill):
    """In a child. An error must be one that is shown in a line, and that makes a sender try again."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        library.arm(bytes(path), number, kill)
        with contextlib.suppress(TraceError):
            take_in(path)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def main(library, home, stride):
    template, path = home / "template", home / "traces"
    prepare(template)
    shutil.copytree(template, path)
    library.arm(bytes(path), 0, False)
    expected, calls = take_in(path), library.calls()
    library.arm(b"", 0, False)
    assert len(expected[1]) == 10 and expected[0]["drops"]
    for kill in (False, True):
        for number in range(1 + kill % stride, calls + 1, stride):
            shutil.rmtree(path)
            shutil.copytree(template, path)
            assert attempt(library, path, number, kill) == (-9 if kill else 0), f"call {number}, kill={kill}"
            assert take_in(path) == expected, f"call {number}, kill={kill}"
            for database in path.glob("store/*.db"):
                with contextlib.closing(sqlite3.connect(database)) as connection:
                    assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(calls)


if __name__ == "__main__":
    main(ctypes.CDLL(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
