"""Makes the bundle of a compile."""

import os
from collections.abc import Iterator

import msgspec

from triton_trace_collector.base.plain_text import clean_document, clean_json
from triton_trace_collector.base.units import counted, short_place
from triton_trace_collector.bundle import archive, issue, stripping
from triton_trace_collector.bundle.archive import Member, plain_name
from triton_trace_collector.bundle.record import Record, gather, is_pack
from triton_trace_collector.bundle.script import write_script
from triton_trace_collector.bundle.script.values import UnrepeatableError
from triton_trace_collector.model.reader import Reader

_EXTRAS = {
    "log": "what the compiler printed in replay",
    "machine": "the machine code",
    "lines": "the line map",
    "figures": "the figures of the code, as JSON",
}


def bundle(reader: Reader, id: str, strip: bool = True) -> bytes:
    """Return a zip file with all that is known of a compile. If `strip`, it names no folder, host or user."""
    record = gather(reader, reader.resolve(id))
    if strip:
        stripping.strip(record)
    detail = record.detail
    stored = list(_attachments(record))
    first_stage = _stage_path(record, detail.stages[0].name) if detail.stages else None
    first_ir = first_stage if any(member.path == first_stage for member in stored) else None
    documents = []
    try:
        script = write_script(record, first_ir)
        documents.append(_document("repro.py", "repeats it with Triton alone, and no GPU", script))
    except UnrepeatableError as error:
        script = None
        record.left_out.append(f"The script: {error}.")
    documents.insert(0, _document("REPORT.md", "a report to paste into an issue", issue.report(record, script)))
    if detail.error:
        text = f"{detail.error.type}: {detail.error.message}\n\n{detail.error.diagnostics or ''}\n"
        documents.append(_document("error.txt", "the error, with the compiler's diagnostics", clean_document(text)))
    shown = msgspec.json.format(clean_json(msgspec.json.encode(detail))).decode()
    documents.append(_document("compile.json", "signature, options, environment, command and versions", shown))
    spans = Member("trace/spans.otlp", "spans", "the spans, for `import`", record.spans.SerializeToString())
    members = [*documents, *stored, spans]
    return archive.write(detail.id, detail.kernel, members, stripped=strip, left_out=record.left_out)


def _document(path: str, description: str, text: str) -> Member:
    return Member(path, "document", description, text.encode(errors="replace"))


def _stage_path(record: Record, stage: str) -> str:
    return f"ir/{plain_name(record.detail.kernel)}.{plain_name(stage)}"


def _attachments(record: Record) -> Iterator[Member]:
    """Yield the record's attachments as files, with names such as ir/gemm.ptx where their role is known."""
    detail = record.detail
    named: list[tuple[str | None, str, str]] = [
        (f.digest, f"source/{plain_name(f.name)}.py", f"{f.name}, from {short_place(f.file, f.line)}")
        for f in detail.inputs.functions
    ]
    named += [(stage.ir, _stage_path(record, stage.name), f"the {stage.name} stage") for stage in detail.stages]
    if detail.error and detail.error.last_ir not in {stage.ir for stage in detail.stages}:
        named.append((detail.error.last_ir, "ir/last-good.mlir", "the last IR before the failure"))
    named += [
        (digest, f"replay/{plain_name(role)}.txt", _EXTRAS.get(role, role)) for role, digest in record.extras.items()
    ]
    named.append((detail.recipe, "trace/recipe.json", "the recipe, for `replay`"))
    seen = {digest for digest, _, _ in named}
    for digest, content in record.attachments.items():
        if is_pack(content):
            named.append(
                (digest, "trace/passes.pack", f"the IR of {counted(len(detail.passes), 'pass')}, for `import`")
            )
        elif digest not in seen:
            named.append((digest, f"trace/{digest[:12]}", "a further text that the spans or the recipe name"))
    taken = set()
    for name, path, description in named:
        if name in record.attachments:
            while path.lower() in taken:
                path = "{}_{}".format(*os.path.splitext(path))
            taken.add(path.lower())
            content = record.attachments[name]
            yield Member(path, "pack" if is_pack(content) else "attachment", description, content)
