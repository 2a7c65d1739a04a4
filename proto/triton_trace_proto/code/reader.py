"""Reads a compile's figures from the texts of its stages."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import msgspec

from triton_trace_proto.backends import ASSEMBLY_STAGES
from triton_trace_proto.code.accesses import accesses
from triton_trace_proto.code.assembly import Assembly, without_folder
from triton_trace_proto.code.conversions import conversions
from triton_trace_proto.code.dots import dots
from triton_trace_proto.code.figures import CodeFigures, InstructionClass, LineCounts
from triton_trace_proto.code.kernel import TTGIR, Kernel
from triton_trace_proto.code.memory_operations import memory_operations
from triton_trace_proto.code.mlir import MlirError, Module
from triton_trace_proto.code.pipelining import find_pipelines, loops
from triton_trace_proto.ir.lines import MAX_TEXT_BYTES, module_line
from triton_trace_proto.ir.locations import Place, users_place

STAGES = (TTGIR, *ASSEMBLY_STAGES)  # those that the reader uses
_NEEDS_TTGIR = "Accesses, loops, dots and layout conversions are not known"
_NEEDS_ASSEMBLY = "The widths of accesses and the instruction counts are not known"


def read_figures(texts: Mapping[str, str]) -> CodeFigures:
    """Return the figures that a compile's texts show. `texts` holds them by stage, and may lack any."""
    usable = {stage: text for stage, text in texts.items() if len(text) <= MAX_TEXT_BYTES}
    notes = [
        f"The {stage} has more than {MAX_TEXT_BYTES >> 20} MiB." for stage in STAGES if stage in texts.keys() - usable
    ]
    assembly = next((Assembly(stage, usable[stage]) for stage in ASSEMBLY_STAGES if stage in usable), None)
    kernel, figures = None, CodeFigures()
    try:
        if TTGIR in usable:
            kernel = Kernel(Module(usable[TTGIR]), assembly)
            figures = _ttgir_figures(kernel, module_line(usable[TTGIR]))
        else:
            notes.append(f"{_NEEDS_TTGIR}: there is no TTGIR to read.")
    except MlirError as error:
        notes.append(f"{_NEEDS_TTGIR}: the TTGIR cannot be read, since {error}.")
    if assembly is None:
        notes.append(f"{_NEEDS_ASSEMBLY}: there is no PTX or AMDGCN to read.")
        return msgspec.structs.replace(figures, not_examined=tuple(notes))
    if kernel and not any(map(kernel.positions, kernel.nodes)):
        notes.append("The code has no line information, so lines are not known, nor are all widths and conversions.")
    return msgspec.structs.replace(
        figures,
        stages=(*figures.stages, assembly.stage),
        num_warps=assembly.threads // 32 if assembly.threads else figures.num_warps,
        tensor_memory_columns=assembly.tensor_memory_columns,
        waves_per_simd=assembly.waves_per_simd,
        instructions=_line_counts(assembly, kernel),
        not_examined=tuple(notes),
    )


def _ttgir_figures(kernel: Kernel, start: int) -> CodeFigures:
    operations = memory_operations(kernel.nodes)
    pipelines = find_pipelines(kernel, operations)
    is_specialized = any(node.is_specialized for node in kernel.nodes)
    return CodeFigures(
        stages=(TTGIR,),
        module_line=start,
        num_warps=kernel.attribute("ttg.total-num-warps" if is_specialized else "ttg.num-warps"),
        warp_size=kernel.attribute("ttg.threads-per-warp"),
        accesses=accesses(kernel, operations, pipelines),
        loops=loops(kernel, pipelines),
        dots=dots(kernel),
        conversions=conversions(kernel),
    )


def _line_counts(assembly: Assembly, kernel: Kernel | None) -> tuple[LineCounts, ...]:
    """Count the instructions of each line of the user's code. The folders of its files are those in the TTGIR."""
    positions = {at for node in kernel.nodes for at in kernel.positions(node)} if kernel else set()
    files = {
        file.rpartition("/")[2]: file for file in (*assembly.files.values(), *sorted(at.place.file for at in positions))
    }
    places = {without_folder(at): at.place for at in sorted(positions, key=lambda at: at.place)}
    counts: dict[tuple[Place, bool], Counter[InstructionClass]] = defaultdict(Counter)
    for origin, instructions in assembly.by_origin.items():
        frames = (places.get(at) or Place(files.get(at.place.file, at.place.file), at.place.line) for at in origin)
        place = users_place(frames) or Place("", 0)
        for each in instructions:
            counts[place, each.in_loop][each.kind] += each.occurrences
    return tuple(
        LineCounts(file=place.file or None, line=place.line or None, in_loop=in_loop, counts=dict(found.most_common()))
        for (place, in_loop), found in sorted(counts.items())
    )
