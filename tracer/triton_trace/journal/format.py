"""The journal's file format.

A journal is a folder of numbered segments and the file `alive`, which its process keeps locked. A segment is a series
of records, the first of which describes the process, so that each segment can be read alone. A record is

    MAGIC, format (1 byte), the lengths of its JSON and of its blobs, the CRC-32 of both, the CRC-32 of all that so far
    JSON: an object with `type`, and `sizes` when there are blobs
    the blobs, joined

records.py lists the types. All but `process` are numbered by `n`, dropped ones too, so a gap in the numbers counts what
was lost; the record after a gap gives the reason as `gap`. `process` has `next`, the number after the last record
written. While records are being dropped, `alive` holds `[number after the last one dropped, reason]`: it is overwritten
in place, which works even on a full disk.

The empty file `stamp` is never changed, and `process` holds its inode and change time. No copy or archive can set
those, so they show that the journal was written where it lies. The sidecar signs only the records of such a journal.
"""

import json
import os
import struct
import zlib
from collections.abc import Mapping, Sequence

from triton_trace.journal import records

FORMAT = 1
MAGIC = b"\xf5TTJ"  # \xf5 occurs in no UTF-8 text
HEAD = struct.Struct("<4sBIII")
HEAD_CHECK = struct.Struct("<I")
HEAD_BYTES = HEAD.size + HEAD_CHECK.size
ALIVE = "alive"
ALIVE_BYTES = 128
STAMP = "stamp"
SEGMENT_SUFFIX = ".segment"


def _as_json_value(value: object) -> object:
    # Not isinstance: after a test has restored sys.modules, there can be two copies of records.py.
    return vars(value) if type(value).__module__ == records.__name__ else repr(value)


_encode_json = json.JSONEncoder(separators=(",", ":"), default=_as_json_value).encode


def encode(fields: Mapping[str, object], blobs: Sequence[bytes] = ()) -> list[bytes]:
    """Returns a record's bytes, in parts that are to be written one after another."""
    if blobs:
        fields = {**fields, "sizes": [len(blob) for blob in blobs]}
    text = _encode_json(fields).encode()
    check = zlib.crc32(text)
    for blob in blobs:
        check = zlib.crc32(blob, check)
    head = HEAD.pack(MAGIC, FORMAT, len(text), sum(map(len, blobs)), check)
    return [head + HEAD_CHECK.pack(zlib.crc32(head)) + text, *blobs]


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_ctime_ns}"


def segment_name(number: int) -> str:
    return f"{number:08d}{SEGMENT_SUFFIX}"
