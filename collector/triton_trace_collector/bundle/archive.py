"""The file format of a bundle: a zip of one folder, whose manifest lists every file with its digest.

A bundle comes from someone else. It is checked whole before any of it is used, and is never unpacked to disk.
"""

import io
import os
import re
import stat
import struct
import zipfile
import zlib
from dataclasses import dataclass

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.base.otlp_limits import spans_of
from triton_trace_collector.base.units import size
from triton_trace_collector.bundle.spans import kind_of
from triton_trace_collector.errors import TooLargeError, TraceError
from triton_trace_collector.model.bundle import BundleFile, Manifest, Role
from triton_trace_proto import attachments, ids
from triton_trace_proto.names import common
from triton_trace_proto.v1.attachments_pb2 import PutRequest

FORMAT = 1
MAX_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 1 << 30
MAX_FILES = 2000
_MAX_SPANS_BYTES = 16 << 20
_MAX_MANIFEST_BYTES = 2 << 20
_MANIFEST = "manifest.json"
_ZIP_START = b"PK\x03\x04"
_ZIP_ENTRY = b"PK\x01\x02"
# Every exception that zipfile raises for a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError, RuntimeError)
_COMPILE_KINDS = (common.KIND_COMPILE, common.KIND_PROGRESS, common.KIND_INTERPRETED)
_ASK_FOR_COPY = "Ask the sender for a new copy."


@dataclass(frozen=True)
class Member:
    """A file to write into a bundle."""

    path: str
    role: Role
    description: str
    content: bytes


@dataclass(frozen=True)
class Contents:
    """A checked bundle, as the requests that store it."""

    manifest: Manifest
    spans: list[ExportTraceServiceRequest]
    attachments: list[PutRequest]


class _Version(msgspec.Struct):
    triton_trace_bundle: int


def plain_name(name: str) -> str:
    """Turn a recorded name into a file name that is safe on any file system."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name).strip(".-")[:80] or "_"


def stem(kernel: str, compile_id: str) -> str:
    """The name of the bundle's folder, and of its file without `.zip`."""
    return plain_name(f"{kernel[:60]}-{compile_id[:12]}")


def write(compile_id: str, kernel: str, members: list[Member], *, stripped: bool, left_out: list[str]) -> bytes:
    files = [
        BundleFile(
            path=m.path, role=m.role, description=m.description, size=len(m.content), sha256=ids.digest(m.content)
        )
        for m in members
    ]
    manifest = Manifest(
        triton_trace_bundle=FORMAT,
        compile_id=compile_id,
        kernel=kernel,
        stripped=stripped,
        files=files,
        left_out=left_out,
    )
    contents = {_MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)), **{m.path: m.content for m in members}}
    packs = {member.path for member in members if member.role == "pack"}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in contents.items():
            entry = zipfile.ZipInfo(f"{stem(kernel, compile_id)}/{path}")
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, content, zipfile.ZIP_STORED if path in packs else zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_bundle(path: str | os.PathLike[str]) -> Contents:
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            length = os.fstat(file.fileno()).st_size
            if length > MAX_BYTES:
                raise TooLargeError(f"{name} has {size(length)}, and a bundle may have {size(MAX_BYTES)}.")
            data = file.read(length or MAX_BYTES)  # a pipe has no length
    except OSError as error:
        raise TraceError(f"Cannot read the bundle {name}: {error.strerror}.") from None
    return parse(data, name)


def parse(data: bytes, name: str = "This") -> Contents:
    """Check and read a bundle. Raises TraceError, whose message starts with `name`, if any part is damaged."""
    if not data.startswith(_ZIP_START):
        raise TraceError(f"{name} is not a triton-trace bundle, which is a zip file made by `triton-trace bundle`.")
    if data.count(_ZIP_ENTRY) > 2 * MAX_FILES:  # zipfile would build an object for each before we could count them
        raise TooLargeError(f"{name} has more files than the {MAX_FILES:,} that a bundle may have.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _contents(archive, name)
    except (*_DAMAGE, DecodeError) as error:
        cause = ascii(str(error))[1:-1][:200] if zipfile.is_zipfile(io.BytesIO(data)) else "it has no end"
        raise TraceError(f"{name} is cut short or damaged ({cause}). {_ASK_FOR_COPY}") from None


def _contents(archive: zipfile.ZipFile, name: str) -> Contents:
    entries = _entries(archive, name)
    # People repack bundles, and their tools add or drop the folder and leave files of their own.
    place = min((path for path in entries if path.rpartition("/")[2] == _MANIFEST), key=len, default=None)
    if place is None or entries[place].file_size > _MAX_MANIFEST_BYTES:
        raise TraceError(f"{name} is a zip file, but not a triton-trace bundle: it has no manifest.")
    manifest = _manifest(_read(archive, entries[place]), name)
    contents = Contents(manifest, [], [])
    spans_bytes = sum(file.size for file in manifest.files if file.role == "spans")
    if spans_bytes > _MAX_SPANS_BYTES:
        raise TooLargeError(f"{name} has {size(spans_bytes)} of spans, and a bundle may have {size(_MAX_SPANS_BYTES)}.")
    for file in manifest.files:
        _check_path(file.path, name)
        entry = entries.pop(place.removesuffix(_MANIFEST) + file.path, None)
        if entry is None:
            raise TraceError(f"{name} lacks {file.path[:200]!r}, which its manifest lists. {_ASK_FOR_COPY}")
        content = _read(archive, entry) if entry.file_size == file.size else None
        if content is None or ids.digest(content) != file.sha256:
            raise TraceError(f"{name} was changed: {file.path[:200]!r} does not match its digest. {_ASK_FOR_COPY}")
        if file.role == "spans":
            contents.spans.append(ExportTraceServiceRequest.FromString(content))
        elif file.role == "pack":
            attachments.checked_members(content)
            contents.attachments.append(PutRequest(attachments=[attachments.packed(content)]))
        elif file.role == "attachment":
            contents.attachments.append(PutRequest(attachments=[attachments.whole(content)]))
    spans = [span for request in contents.spans for span in spans_of(request.resource_spans)]
    if any(len(span.trace_id) != 16 or len(span.span_id) != 8 for span in spans):
        raise TraceError(f"{name} has a span with a malformed id. {_ASK_FOR_COPY}")
    compiles = {span.trace_id.hex() for span in spans if kind_of(span) in _COMPILE_KINDS}
    if manifest.compile_id not in compiles:
        raise TraceError(f"{name} does not hold the compile that its manifest names. {_ASK_FOR_COPY}")
    if len(compiles) > 1:
        raise TraceError(
            f"{name} holds compiles that its manifest does not name, which no bundle does. {_ASK_FOR_COPY}"
        )
    return contents


def _entries(archive: zipfile.ZipFile, name: str) -> dict[str, zipfile.ZipInfo]:
    """Return the archive's files by path, after refusing links, unsafe paths and excessive sizes."""
    entries = archive.infolist()
    for entry in entries:
        _check_path(entry.filename, name)
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise TraceError(f"{name} holds a link, {entry.filename[:200]!r}, which no bundle does. Do not unpack it.")
    sizes = [entry.file_size for entry in entries]
    if (
        len(sizes) > MAX_FILES
        or sum(sizes) > MAX_UNPACKED_BYTES
        or max(sizes, default=0) > attachments.MAX_CONTENT_BYTES
    ):
        raise TooLargeError(
            f"{name} unpacks to {size(sum(sizes))} in {len(sizes):,} files. A bundle may have {MAX_FILES:,} files, "
            f"{size(attachments.MAX_CONTENT_BYTES)} in one and {size(MAX_UNPACKED_BYTES)} in all."
        )
    by_path = {entry.filename: entry for entry in entries}
    if len(by_path) != len(entries):
        raise TraceError(f"{name} holds two files of one name, which no bundle does. {_ASK_FOR_COPY}")
    return by_path


def _check_path(path: str, name: str) -> None:
    if re.match(r"[/\\]|[A-Za-z]:", path) or ".." in re.split(r"[/\\]", path):
        raise TraceError(f"{name} holds a path that leaves the archive, {path[:200]!r}. Do not unpack it.")


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("its compression is not deflate")
    with archive.open(entry) as file:
        return file.read(entry.file_size)  # without a size, zipfile inflates all before it looks at the stated one


def _manifest(content: bytes, name: str) -> Manifest:
    try:
        version = msgspec.json.decode(content, type=_Version).triton_trace_bundle
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise TraceError(f"{name} is a zip file, but not a triton-trace bundle: its manifest is not ours.") from None
    if version > FORMAT:
        raise TraceError(f"{name} has format {version}, and this release reads up to {FORMAT}: upgrade triton-trace.")
    try:
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise TraceError(f"{name} has a damaged manifest ({ascii(str(error))[1:-1][:200]}). {_ASK_FOR_COPY}") from None
