"""What a bundle holds."""

from typing import Literal

import msgspec

from triton_trace_collector.model.compiles import CompileDetail

# attachment: content that the spans name by digest. pack: the same, holding pass IR. document: for people only.
Role = Literal["document", "attachment", "pack", "spans"]


class BundleFile(msgspec.Struct, kw_only=True):
    path: str
    role: Role
    description: str
    size: int
    sha256: str


class Manifest(msgspec.Struct, kw_only=True):
    """A bundle's table of contents."""

    triton_trace_bundle: int  # the format
    compile_id: str
    kernel: str
    stripped: bool  # of paths and host names
    files: list[BundleFile]
    left_out: list[str] = []  # each with its reason


class ImportResult(msgspec.Struct, kw_only=True):
    compile: CompileDetail
    already_here: bool
    left_out: list[str]  # what the bundle lacks, each with its reason
