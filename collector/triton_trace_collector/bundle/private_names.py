"""Finds the folders, host names and user names that a record holds."""

import os
import re
from collections.abc import Iterator

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.base.otlp_limits import spans_of
from triton_trace_collector.bundle.masking import HOST, USER, Mask, identifiers
from triton_trace_collector.bundle.record import Record
from triton_trace_proto.ir.locations import unescape
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recipe import ReplayResult

# The tracer records no user name, but home folders and Inductor's default cache folder are named after the user.
_USER_IN_FOLDER = re.compile(r"(?:/home\d*/|/[Uu]sers/|/torchinductor_|/pytest-of-)([^/]+)")
_QUOTED_PATH = re.compile(r"""(["'])(/[^\n]*?)\1""")
# These identify nobody, and are ordinary words in a compiler's messages.
_COMMON_NAMES = {"", HOST, USER, "root", "localhost", "triton", "torch", "python", "nvidia", "amd", "cuda"}


def mask_for(record: Record) -> Mask:
    folders = list(_folders(record))
    hosts = set(_hosts(record))
    users = {user for folder in folders for user in _USER_IN_FOLDER.findall(folder)}
    # A name that the kernel also uses as an identifier must stay, or the IR and the script would no longer match it.
    sources = (record.attachments.get(function.digest, b"") for function in record.detail.inputs.functions)
    kept = _COMMON_NAMES | identifiers(b"\n".join([record.detail.kernel.encode(), *sources]).decode(errors="replace"))
    return Mask(folders, hosts - kept, users - kept)


def _hosts(record: Record) -> Iterator[str]:
    for group in record.spans.resource_spans:
        host = Attributes.of(group.resource.attributes).text(common.HOST_NAME) or ""
        yield host
        if not (without_domain := host.partition(".")[0]).isdigit():  # as the start of an IP address is
            yield without_domain


def _folders(record: Record) -> Iterator[str]:
    """The paths that are known to be folders. Unlike others, they are found whatever characters their names have."""
    detail, error = record.detail, record.detail.error
    yield from map(unescape, detail.paths)
    recompile = detail.torch.recompile if detail.torch else None
    lines = [detail.call_site, *(detail.torch.model_lines if detail.torch else ())]
    files = [*(function.file for function in detail.inputs.functions), *(line.file for line in lines if line)]
    files += [*detail.command, *detail.inputs.environment.values(), (error and error.file) or ""]
    files += [each.file or "" for each in detail.launch_errors]
    files += [detail.ptxas.path if detail.ptxas else "", (recompile and recompile.file) or ""]
    quoting = [str(detail.inputs.options), *detail.inputs.globals.values()]
    quoting += [argument.value or "" for argument in detail.inputs.arguments]
    quoting += [error.message, error.diagnostics or ""] if error else []
    quoting += [each.message for each in detail.launch_errors] + (recompile.guards if recompile else [])
    files += [path for text in quoting for _, path in _QUOTED_PATH.findall(text)]
    for event in detail.gpu_events:
        sites = [event.seen_at, *(site for suspect in event.suspects for site in suspect.call_sites)]
        files += [place.file for place in (*sites, *(event.dump.frames if event.dump else ())) if place]
    yield from map(os.path.dirname, files)
    yield detail.inputs.cache_dir or ""
    if entry := detail.inputs.cache_entry:
        yield from (
            entry.folder or "",
            (entry.path if entry.state == "moved" else os.path.dirname(entry.path or "")) or "",
        )
    if override := detail.inputs.override:
        yield from (override.folder, *map(os.path.dirname, override.files))
    # A cache hit's IR and a replay's texts have the folders of whoever compiled first.
    for span in spans_of(record.spans.resource_spans):
        if result := Attributes.of(span.attributes).json(names.REPLAY_RESULT, ReplayResult):
            yield from map(unescape, result.paths)
