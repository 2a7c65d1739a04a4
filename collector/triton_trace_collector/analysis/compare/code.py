"""Reads what `compare` needs of a compile's code, and tells whether two compiles made the same code."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from triton_trace_collector.analysis.code.figures import figures_of
from triton_trace_collector.analysis.diff.dialects import language_of
from triton_trace_collector.analysis.diff.listing import Listing
from triton_trace_collector.analysis.ir import machine_code, snapshots
from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.recompiles.differences import differences, identical_code, same_assembler
from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.baseline import Code
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.reader import Reader, stage_output
from triton_trace_proto import backends
from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.ir.portable import portable

T = TypeVar("T")

_CHANGE_THE_LOWERING = ("option", "environment", "version", "target")


def read_code(reader: Reader, compile_id: str) -> Code | None:
    """Return a compile's fingerprints and figures, or None if it has no PTX or AMDGCN."""
    detail = reader.detail(compile_id)
    stage = next((name for name in snapshots.stage_versions(detail) if name in backends.ASSEMBLY_STAGES), None)
    if stage is None or (assembly := stage_output(reader, detail, stage)) is None:
        return None
    ttgir = stage_output(reader, detail, "ttgir") or b""
    has_assertion = b"tt.assert " in ttgir and not detail.overridden
    figures = figures_of(reader, detail)
    sources = Sources(reader, detail.inputs.functions)
    lines = {place: line for place in _places(figures) if (line := sources.line([place]))}
    # The IR of a cache hit names the folder of whoever compiled it first.
    own_files = {file: line.file for (file, _), line in lines.items() if line.text is not None}
    return Code(
        assembly=Listing(portable(stage, assembly, detail.paths), language_of(stage)).fingerprint(),
        ttgir=Listing(ttgir, "mlir").fingerprint() if has_assertion else None,
        sass=_sass_digest(reader, detail),
        figures=with_files(figures, lambda file: own_files.get(file, file)),
        lines=[line for line in lines.values() if line.text is not None],
    )


def has_same_text(before: Variant, after: Variant, old: Code, new: Code) -> bool:
    """Return whether the PTX or AMDGCN is the same, apart from names, versions and where assertions stand."""
    if old.assembly == new.assembly:
        return True
    # AMD's backend turns an assertion's place into instructions, so only the TTGIR can show that nothing else changed.
    if old.ttgir is None or old.ttgir != new.ttgir:
        return False
    return not any(reason.kind in _CHANGE_THE_LOWERING for reason in differences(before, after))


def is_identical(before: Variant, after: Variant, old: Code | None, new: Code | None) -> bool | None:
    """Return whether two compiles gave the same code, or None if that is not known."""
    if old is None or new is None:
        return identical_code(before, after)
    if not has_same_text(before, after, old, new):
        return False
    return True if same_assembler(before, after) or (old.sass and old.sass == new.sass) else None


def with_files(record: T, rename: Callable[[str], str]) -> T:
    """Return a copy of a record in which each field named `file`, at any depth, is renamed."""

    def visit(value: Any) -> Any:
        if isinstance(value, msgspec.Struct):
            fields = {name: visit(each) for name, each in msgspec.structs.asdict(value).items()}
            if fields.get("file"):
                fields["file"] = rename(fields["file"])
            return type(value)(**fields)
        return type(value)(map(visit, value)) if type(value) in (list, tuple) else value

    renamed: T = visit(record)
    return renamed


def _sass_digest(reader: Reader, detail: CompileDetail) -> str | None:
    try:
        return machine_code.sass_version(reader, detail).digest
    except NotFoundError:
        return None


def _places(figures: CodeFigures) -> list[tuple[str, int]]:
    items = (*figures.accesses, *figures.loops, *figures.dots, *figures.conversions)
    places = [(each.file, each.line) for each in items] + [(each.file, each.line) for each in figures.instructions]
    places += [(caller.file, caller.line) for each in items for caller in each.callers]
    return sorted({(file, line) for file, line in places if file and line})
