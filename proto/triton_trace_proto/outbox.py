"""The outbox: a folder of messages that no store has acknowledged yet.

A message is one file, `<time>-<nonce>.<format>.<kind>`, which appears whole or not at all. Name order is sending
order, and attachments come before the spans that name them.

    spans        a gzip-compressed OTLP ExportTraceServiceRequest
    attachments  a PutRequest of the attachment service
    passes       the same, holding pass IR, which is dropped first when the disk cap is reached

The messages of one replay have its recipe's id as their nonce. They are dropped together.
"""

import contextlib
import gzip
import os
import re
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_proto.folder import make_private
from triton_trace_proto.v1.attachments_pb2 import PutRequest

FORMAT = 2  # adds launch records, whose counts a reader of format 1 would lose
Kind = Literal["spans", "attachments", "passes"]
_NAME = re.compile(r"(\d{20})-(?:([0-9a-f]{64})|[0-9a-f]+)\.(\d+)\.(spans|attachments|passes)")


class OutboxError(ValueError):
    """A message is damaged."""


class NewerOutboxError(Exception):
    """A message was written by a later release. It must be left where it is."""


@dataclass(frozen=True)
class Message:
    """Names one file of an outbox, and reads the spans or attachments in it."""

    path: Path
    kind: str
    written_ns: int
    format: int
    recipe_id: str | None = None  # of the replay whose result or IR it holds

    def spans(self) -> ExportTraceServiceRequest:
        try:
            return ExportTraceServiceRequest.FromString(gzip.decompress(self._read()))
        except (gzip.BadGzipFile, EOFError, zlib.error, DecodeError) as error:
            raise OutboxError(f"{self.path} is damaged: {error}") from None

    def attachments(self) -> PutRequest:
        try:
            return PutRequest.FromString(self._read())
        except DecodeError as error:
            raise OutboxError(f"{self.path} is damaged: {error}") from None

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _read(self) -> bytes:
        if self.format > FORMAT:
            raise NewerOutboxError(
                f"{self.path} has format {self.format}, and this release reads up to {FORMAT}: upgrade triton-trace"
            )
        return self.path.read_bytes()


class Outbox:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._last_ns = 0

    def messages(self) -> list[Message]:
        """List the messages, oldest first. Reading one raises FileNotFoundError if another process has removed it."""
        try:
            names = sorted(os.listdir(self.path))
        except FileNotFoundError:
            return []
        matches = filter(None, map(_NAME.fullmatch, names))
        return [Message(self.path / match[0], match[4], int(match[1]), int(match[3]), match[2]) for match in matches]

    def put_spans(self, request: ExportTraceServiceRequest, *, recipe_id: str | None = None) -> Message:
        return self._put("spans", gzip.compress(request.SerializeToString(), compresslevel=5, mtime=0), recipe_id)

    def put_attachments(self, request: PutRequest, *, pass_ir: bool = False, recipe_id: str | None = None) -> Message:
        return self._put("passes" if pass_ir else "attachments", request.SerializeToString(), recipe_id)

    def _put(self, kind: Kind, data: bytes, recipe_id: str | None) -> Message:
        self._last_ns = max(time.time_ns(), self._last_ns + 1)
        path = self.path / f"{self._last_ns:020d}-{recipe_id or os.urandom(4).hex()}.{FORMAT}.{kind}"
        try:
            write_durably(path, data)
        except OSError:
            with contextlib.suppress(OSError):
                path.unlink()
            if not os.path.exists(path):  # else it counts as put, or the caller would put it a second time
                raise
        return Message(path, kind, self._last_ns, FORMAT, recipe_id)


def write_durably(path: Path, data: bytes) -> None:
    """Writes a private file that is whole or absent after a crash, and on disk when this returns."""
    make_private(str(path.parent))
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
