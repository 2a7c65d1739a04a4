"""Lets the hosts of one torchrun agree on a name, through the key-value store that torchrun runs for the job.

This is the only connection that the tracer makes from a job: one request in each process, which waits for no other
rank. It has a connection of its own, so it never queues behind the job's. The protocol is that of PyTorch's TCPStore
(torch/csrc/distributed/c10d/TCPStoreBackend.hpp), whose own client retries for minutes and logs to the job's stderr.
"""

import functools
import os
import socket
import struct

_VALIDATE, _COMPARE_SET = 0, 2
_MAGIC = 0x3C85F7CE
_SIZE = struct.Struct("=Q")
_KEY = b"/triton_trace/job"
_LONGEST_NAME = 1024
_TIMEOUT_SECONDS = 2.0


@functools.cache
def agree(host: str, port: int, proposal: str) -> str | None:
    """Proposes a name, and returns the first that any rank proposed. None if the store does not answer."""
    # COMPARE_SET with an empty expected value sets a key that is absent, and answers with the key's value.
    fields = (_KEY, b"", os.fsencode(proposal))
    request = struct.pack("=BIB", _VALIDATE, _MAGIC, _COMPARE_SET)
    request += b"".join(_SIZE.pack(len(field)) + field for field in fields)
    try:
        with socket.create_connection((host, port), _TIMEOUT_SECONDS) as connection, connection.makefile("rb") as reply:
            connection.sendall(request, socket.MSG_NOSIGNAL)
            (size,) = _SIZE.unpack(reply.read(_SIZE.size))
            name = reply.read(min(size, _LONGEST_NAME))
    except Exception:  # not only OSError: a test suite may have replaced `socket` with something that raises
        return None
    return os.fsdecode(name) if len(name) == size else None
