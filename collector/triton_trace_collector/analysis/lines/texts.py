"""Loads a compile's texts, and gives each instruction the TTGIR operation that replay found for it."""

from dataclasses import dataclass, field

from triton_trace_collector.analysis.ir import machine_code
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.reader import Reader, attachment_or_none
from triton_trace_proto import backends
from triton_trace_proto.ir import lines, locations
from triton_trace_proto.recipe import ReplayResult

_SHOWN = [stage for stage in backends.TEXT_STAGES if stage != "source"]
_LOWERED = [stage for stage in _SHOWN if stage not in backends.MLIR_STAGES]


@dataclass
class Text:
    """One stage's text, parsed into instructions and their source locations."""

    stage: str
    digest: str
    content: str
    instructions: list[lines.Instruction]
    frames: dict[int, locations.Frames]
    operations: list[int] | None = None  # for each instruction, a line of the TTGIR or 0; None when unknown


@dataclass
class Texts:
    """All texts of a compile, with notes on what is missing."""

    by_stage: dict[str, Text] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ptx_operations: list[int] | None = None  # known also where the job kept no PTX
    machine_operations: list[int] | None = None
    problem: str | None = None  # why no instruction has an operation


def load(reader: Reader, detail: CompileDetail) -> Texts:
    """Load a compile's texts. Replay's map is used only where it fits the job's own text or binary."""
    texts = Texts()
    digests = {stage.name: stage.ir for stage in detail.stages if stage.ir}
    # Not `replay_of`: inline passes come with no map, and their recipe is replayed all the same.
    result = reader.replays([detail.recipe]).get(detail.recipe) if detail.recipe else None
    last_ttgir = next((step.ir for step in reversed(detail.passes) if step.stage == "ttgir"), None)
    if "ttgir" not in digests and last_ttgir and detail.status == "ok":
        digests["ttgir"] = last_ttgir
        texts.notes.append("The job's cache held no TTGIR, so this one is replay's.")
    for stage in _SHOWN:
        if stage in digests and (text := _read_text(reader, texts, stage, digests[stage])):
            texts.by_stage[stage] = text
    found = machine_code.operation_map(reader, result)
    if result is not None and found is not None:
        same_binary = found.machine is not None and machine_code.binary_fingerprint(reader, detail) == found.machine
        _assign_operations(texts, found, same_binary)
        if lines.SASS_ROLE in result.extras and same_binary:
            _add_sass(reader, texts, found, result.extras[lines.SASS_ROLE])
        elif "cubin" in digests:
            texts.notes.append(f"There is no SASS: {machine_code.why_no_sass(reader, detail)}.")
    if texts.ptx_operations is None and texts.machine_operations is None:
        texts.problem = _why_unmapped(detail, result, found)
        texts.notes.append(f"Instructions are not mapped to TTGIR operations: {texts.problem}.")
    return texts


def _why_unmapped(detail: CompileDetail, result: ReplayResult | None, found: lines.OperationMap | None) -> str:
    if detail.frontend == "interpreter":
        return "an interpreted launch compiles nothing"
    if not any(stage.ir for stage in detail.stages if stage.name in backends.BINARY_STAGES):
        return "it is still compiling" if detail.status == "running" else "it made no machine code"
    if detail.recipe is None or detail.passes_state == "off":
        return "it is not replayed, as under TRITON_TRACE_PASSES=off"
    if result is None:
        return "its replay is still pending; `triton-trace flush` or `triton-trace replay` finishes it"
    if found is None:
        return "the map has not arrived, or was dropped" if result.outcome == "ok" else "its replay did not finish"
    if found.too_large:
        return f"one of its texts has more than {lines.MAX_TEXT_BYTES >> 20} MiB"
    if found.ttgir is None:
        return "replay had no TTGIR to start from, or was stopped before it had lowered it again"
    if detail.passes_state == "diverged":
        return "replay did not reach the job's code"
    return "with TTGIR locations the compiler made different instructions, as it does for device_assert on AMD"


def _assign_operations(texts: Texts, found: lines.OperationMap, same_binary: bool) -> None:
    """Copy replay's operations to each text whose instructions equal replay's."""
    ttgir = texts.by_stage.get("ttgir")
    if ttgir is None or lines.shape(ttgir.instructions) != found.ttgir:
        return
    module, starts = lines.module_line(ttgir.content), {operation.line for operation in ttgir.instructions}
    for stage, listing in found.stages.items():
        operations = [module + offset if module + offset in starts else 0 for offset in listing.operations]
        if (text := texts.by_stage.get(stage)) is not None:
            if (lines.shape(text.instructions), len(text.instructions)) != (listing.shape, len(operations)):
                continue
            text.operations = operations
        elif not same_binary:
            continue
        if stage == "ptx":
            texts.ptx_operations = operations
        elif stage == "amdgcn":
            texts.machine_operations = operations
    if texts.ptx_operations is not None or texts.machine_operations is not None:
        unmapped = (stage for stage, text in texts.by_stage.items() if stage in _LOWERED and text.operations is None)
        texts.notes += [f"The {backends.STAGES[stage].title} could not be mapped to operations." for stage in unmapped]


def _add_sass(reader: Reader, texts: Texts, found: lines.OperationMap, digest: str) -> None:
    """Add the SASS text, mapped through the PTX instruction behind each SASS instruction."""
    if (sass := _read_text(reader, texts, "sass", digest)) is None:
        return
    texts.by_stage["sass"] = sass
    sass.instructions = list(lines.without_padding(sass.instructions))
    if len(found.sass) != len(sass.instructions):
        texts.notes.append("The SASS is not mapped: the binary has no line information.")
        return
    if ptx := texts.by_stage.get("ptx"):
        frames = {index: ptx.frames.get(each.line, ()) for index, each in enumerate(ptx.instructions, 1)}
        sass.frames = {each.line: frames.get(at, ()) for each, at in zip(sass.instructions, found.sass, strict=True)}
    if texts.ptx_operations is not None:
        operations = dict(enumerate(texts.ptx_operations, 1))
        texts.machine_operations = sass.operations = [operations.get(at, 0) for at in found.sass]


def _read_text(reader: Reader, texts: Texts, stage: str, digest: str) -> Text | None:
    if (content := attachment_or_none(reader, digest)) is None:
        texts.notes.append(f"The text of {stage} has not arrived, or was dropped.")
        return None
    text = content.decode(errors="replace")
    return Text(stage, digest, text, lines.instructions(stage, text), locations.frames(stage, text))
