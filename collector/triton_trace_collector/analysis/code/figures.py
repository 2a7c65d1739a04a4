"""Gives a compile's code figures: those that replay stored for its recipe, or else those read from its own IR."""

from collections.abc import Sequence

import msgspec

from triton_trace_collector.analysis.code.parameters import names_without_ir, original_of, parameter_names
from triton_trace_collector.model.compiles import CompileDetail, replay_state_of
from triton_trace_collector.model.reader import Reader, attachment_or_none, stage_output
from triton_trace_proto.code.figures import ROLE, CodeFigures
from triton_trace_proto.code.mlir import MlirError, Module
from triton_trace_proto.code.reader import STAGES, read_figures
from triton_trace_proto.ir.lines import module_line
from triton_trace_proto.ir.portable import placeholders
from triton_trace_proto.recipe import ReplayResult


def figures_of(reader: Reader, detail: CompileDetail) -> CodeFigures:
    """Return a compile's figures, with its own paths and argument names."""
    return figures_of_many(reader, [detail])[detail.id]


def figures_of_many(reader: Reader, details: Sequence[CompileDetail]) -> dict[str, CodeFigures]:
    """Return the figures of several compiles, by id. IR is parsed only for those that replay has not verified."""
    verified = {detail.id: detail.recipe for detail in details if detail.recipe and _has_replays_code(detail)}
    stored = {recipe: stored_figures(reader, result) for recipe, result in reader.replays({*verified.values()}).items()}
    parsed: dict[tuple[str | None, ...], CodeFigures] = {}
    found = {}
    for detail in details:
        if figures := stored.get(verified.get(detail.id, "")):
            figures = figures.relocated(placeholders(len(detail.paths)), detail.paths)
            if ttgir := _stage_text(reader, detail, "ttgir"):
                figures = figures.with_module_at(module_line(ttgir))
        else:
            texts = tuple(stage.ir for stage in detail.stages if stage.name in STAGES)
            figures = parsed[texts] = parsed.get(texts) or _read_own_texts(reader, detail)
        found[detail.id] = _with_known_strides(reader, _with_argument_names(reader, figures, detail), detail)
    return found


def stored_figures(reader: Reader, result: ReplayResult) -> CodeFigures | None:
    """Return the figures of a replay or a trial, if it has any in today's format. Their folders are placeholders."""
    content = attachment_or_none(reader, result.extras[ROLE]) if ROLE in result.extras else None
    try:
        figures = msgspec.json.decode(content or b"", type=CodeFigures)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    return figures if figures.format == CodeFigures.FORMAT else None


def _has_replays_code(detail: CompileDetail) -> bool:
    """Return whether replay reached this compile's code, or the job kept none of its own to compare or to read."""
    state = replay_state_of(detail)
    has_own = any(stage.ir for stage in detail.stages if stage.name in STAGES)
    return (state == "verified" or (state == "unverified" and not has_own)) and not detail.overridden


def _read_own_texts(reader: Reader, detail: CompileDetail) -> CodeFigures:
    return read_figures({stage: text for stage in STAGES if (text := _stage_text(reader, detail, stage))})


def _stage_text(reader: Reader, detail: CompileDetail, name: str) -> str | None:
    content = stage_output(reader, detail, name)
    return content.decode(errors="replace") if content else None


def _parameter_names(reader: Reader, detail: CompileDetail) -> dict[int | None, str | None]:
    names = names_without_ir(detail.inputs.arguments)
    if names is None:
        try:
            names = parameter_names(Module(_stage_text(reader, detail, "ttir") or ""), detail.inputs.arguments)
        except MlirError:
            return {}
    return dict(enumerate(names))


def _with_known_strides(reader: Reader, figures: CodeFigures, detail: CompileDetail) -> CodeFigures:
    """Take back "not coalesced" where a stride may be 1, as under `do_not_specialize` or with a type annotation."""
    if not any(access.stride_parameters for access in figures.accesses):
        return figures
    launched = [each for launch in original_of(reader, detail).first_launches for each in launch.arguments]
    never_one = {each.name for each in launched} - {each.name for each in launched if each.value == 1}
    never_one |= {each.name for each in detail.inputs.arguments if "tt.divisibility" in each.attributes}
    names = _parameter_names(reader, detail)
    accesses = (
        access
        if all(names.get(each) in never_one for each in access.stride_parameters)
        else msgspec.structs.replace(access, coalesced=None)
        for access in figures.accesses
    )
    return msgspec.structs.replace(figures, accesses=tuple(accesses))


def _with_argument_names(reader: Reader, figures: CodeFigures, detail: CompileDetail) -> CodeFigures:
    """Name each access's argument as the compile's signature does. The IR has no names in Triton 3.4."""
    if all(access.argument or access.parameter is None for access in figures.accesses):
        return figures
    by_index = _parameter_names(reader, detail)
    accesses = (
        msgspec.structs.replace(access, argument=access.argument or by_index.get(access.parameter))
        for access in figures.accesses
    )
    return msgspec.structs.replace(figures, accesses=tuple(accesses))
