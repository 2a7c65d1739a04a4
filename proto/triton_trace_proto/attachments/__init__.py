"""Encodes content as attachments (whole, as a delta, or as a pack), and decodes and verifies them."""

import zstandard

from triton_trace_proto import ids
from triton_trace_proto.attachments.pack import Pack, PackError
from triton_trace_proto.v1.attachments_pb2 import ENCODING_DELTA, ENCODING_PACK, ENCODING_ZSTD, Attachment

MAX_CONTENT_BYTES = 64 << 20  # checking a delta takes over three times its size in memory
MAX_PASS_TEXT_BYTES = 256 << 20
MAX_PACK_TEXT_BYTES = 8 << 30
_LEVEL = 3
_MAX_WINDOW_LOG = 27


class AttachmentError(ValueError):
    """The attachment is not what its digest says, or is past a limit."""


def whole(content: bytes) -> Attachment:
    """Compress content into an attachment that needs no base."""
    data = zstandard.ZstdCompressor(level=_LEVEL).compress(content)
    return Attachment(digest=ids.digest(content), encoding=ENCODING_ZSTD, data=data)


def delta(content: bytes, base: bytes) -> Attachment:
    """Compress content into an attachment that holds only its differences from `base`."""
    window_log = min(max((len(content) + len(base)).bit_length(), 10), _MAX_WINDOW_LOG)
    # The hash table must be able to hold the whole base, or matches in its first part are missed.
    hash_log = min(max(len(base).bit_length(), 12), 23)
    parameters = zstandard.ZstdCompressionParameters.from_level(
        6, window_log=window_log, hash_log=hash_log, chain_log=min(hash_log, 20)
    )
    data = zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=parameters).compress(content)
    return Attachment(digest=ids.digest(content), encoding=ENCODING_DELTA, data=data, base=ids.digest(base))


def packed(pack: bytes) -> Attachment:
    return Attachment(digest=ids.digest(pack), encoding=ENCODING_PACK, data=pack)


def decode(attachment: Attachment, base: bytes | None = None) -> bytes:
    """Return an attachment's content, verified against its digest. A delta needs its base; a pack stays packed."""
    if attachment.encoding == ENCODING_PACK:
        content = attachment.data
    elif attachment.encoding == ENCODING_ZSTD:
        content = _decompress(attachment.data, None)
    elif attachment.encoding == ENCODING_DELTA:
        if base is None:
            raise AttachmentError(f"its base {attachment.base[:12]} is missing")
        content = _decompress(attachment.data, _dictionary(base))
    else:
        raise AttachmentError(f"its encoding {attachment.encoding} is unknown")
    if ids.digest(content) != attachment.digest:
        raise AttachmentError("its content does not match its digest")
    return content


def checked_members(pack: bytes) -> dict[str, int]:
    """Verify every text of a pack, and return their sizes by digest."""
    try:
        opened = Pack(pack)
        sizes = opened.sizes.values()
        if max(sizes, default=0) > MAX_PASS_TEXT_BYTES or sum(sizes) > MAX_PACK_TEXT_BYTES:
            raise AttachmentError(
                f"a pack may hold {MAX_PACK_TEXT_BYTES >> 30} GiB, and one text {MAX_PASS_TEXT_BYTES >> 20} MiB"
            )
        opened.check()
        return opened.sizes
    except PackError as error:
        raise AttachmentError(str(error)) from None


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def _decompress(data: bytes, dictionary: zstandard.ZstdCompressionDict | None) -> bytes:
    try:
        size = zstandard.frame_content_size(data)
        if not 0 <= size <= MAX_CONTENT_BYTES:
            raise AttachmentError(f"its frame must state a size of at most {MAX_CONTENT_BYTES >> 20} MiB")
        return zstandard.ZstdDecompressor(dict_data=dictionary, max_window_size=1 << _MAX_WINDOW_LOG).decompress(data)
    except zstandard.ZstdError as error:
        raise AttachmentError(f"it cannot be decompressed: {error}") from None
