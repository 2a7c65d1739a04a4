"""A pack: a recipe's pass texts, compressed together, since each differs little from the one before.

Layout: MAGIC, the length of the table (4 bytes, little-endian), the table as JSON, then the zstd frames that it lists.
"""

import contextlib
import hashlib
import struct
from collections.abc import Iterator
from typing import Annotated

import msgspec
import zstandard

from triton_trace_proto import ids

MAGIC = b"TTPACK1\n"
# Reading a text decompresses its frame up to that text, so this bounds the time of a read.
_FRAME_BYTES = 24 << 20
_WINDOW_LOG = 25
_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(9, window_log=_WINDOW_LOG, enable_ldm=True)
_STEP_BYTES = 1 << 20
_MAX_TABLE_BYTES = 4 << 20


class PackError(ValueError):
    """The bytes are not a whole pack."""


class _Frame(msgspec.Struct, array_like=True):
    size: int
    members: Annotated[list[tuple[str, int]], msgspec.Meta(min_length=1)]  # digest, size


class PackWriter:
    """Compresses texts as they come, so that only the compressed pack is held in memory."""

    def __init__(self) -> None:
        self._frames: list[_Frame] = []
        self._chunks: list[bytes] = []
        self._seen: set[str] = set()
        self._stream: zstandard.ZstdCompressionObj | None = None
        self._text_bytes = 0

    def add(self, text: bytes) -> str:
        """Adds a text unless it is there already, and returns its digest."""
        digest = ids.digest(text)
        if digest not in self._seen:
            self._seen.add(digest)
            if self._text_bytes + len(text) > _FRAME_BYTES:
                self._end_frame()
            if self._stream is None:
                self._stream = zstandard.ZstdCompressor(compression_params=_PARAMETERS).compressobj()
                self._frames.append(_Frame(0, []))
            self._frames[-1].members.append((digest, len(text)))
            self._text_bytes += len(text)
            self._append(self._stream.compress(text))
        return digest

    def finish(self) -> bytes:
        self._end_frame()
        table = msgspec.json.encode(self._frames)
        return b"".join([MAGIC, struct.pack("<I", len(table)), table, *self._chunks])

    def _append(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._frames[-1].size += len(chunk)

    def _end_frame(self) -> None:
        if self._stream is not None:
            self._append(self._stream.flush())
        self._stream, self._text_bytes = None, 0


class Pack:
    """Reads the texts of a pack by their digests."""

    def __init__(self, data: bytes) -> None:
        start = len(MAGIC) + 4
        if not data.startswith(MAGIC) or len(data) < start:
            raise PackError("not a pack, or one of a newer format")
        end = start + struct.unpack_from("<I", data, len(MAGIC))[0]
        if end - start > _MAX_TABLE_BYTES:
            raise PackError(f"the pack's table is larger than {_MAX_TABLE_BYTES >> 20} MiB")
        try:
            self._frames = msgspec.json.decode(data[start:end], type=list[_Frame])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PackError(f"the pack's table is damaged: {error}") from None
        self._body = memoryview(data)[end:]
        self.sizes = {digest: size for frame in self._frames for digest, size in frame.members}
        lengths = [frame.size for frame in self._frames]
        if sum(lengths) != len(self._body) or min([0, *lengths, *self.sizes.values()]) < 0:
            raise PackError("the pack is not as long as its table says")
        if len(self.sizes) != sum(len(frame.members) for frame in self._frames):
            raise PackError("the pack lists a text twice")

    def read(self, digest: str) -> bytes:
        for _, size, stream in self._members(digest):
            return b"".join(_read_verified(stream, digest, size, size))
        raise KeyError(digest)

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        """Yield the digest and the verified content of every text."""
        return (
            (digest, b"".join(_read_verified(stream, digest, size, size))) for digest, size, stream in self._members()
        )

    def check(self) -> None:
        """Checks every text against its digest, without holding one whole."""
        for digest, size, stream in self._members():
            for _ in _read_verified(stream, digest, size, _STEP_BYTES):
                pass

    def _members(self, only: str | None = None) -> Iterator[tuple[str, int, zstandard.ZstdDecompressionReader]]:
        """Yield the digest and size of each text, with a stream positioned at its start."""
        offset = 0
        for frame in self._frames:
            data, offset = self._body[offset : offset + frame.size], offset + frame.size
            if only is not None and all(digest != only for digest, _ in frame.members):
                continue
            stream = zstandard.ZstdDecompressor(max_window_size=1 << _WINDOW_LOG).stream_reader(data)
            for digest, size in frame.members:
                if only in (None, digest):
                    yield digest, size, stream
                else:
                    with _as_pack_error():
                        stream.seek(size, 1)


def _read_verified(stream: zstandard.ZstdDecompressionReader, digest: str, size: int, step: int) -> Iterator[bytes]:
    found = hashlib.sha256()
    with _as_pack_error():
        while size and (piece := stream.read(min(size, step))):
            size -= len(piece)
            found.update(piece)
            yield piece
    if size or found.hexdigest() != digest:
        raise PackError(f"the text {digest[:12]} in the pack does not match its digest")


@contextlib.contextmanager
def _as_pack_error() -> Iterator[None]:
    try:
        yield
    except zstandard.ZstdError as error:
        raise PackError(f"the pack is damaged: {error}") from None
