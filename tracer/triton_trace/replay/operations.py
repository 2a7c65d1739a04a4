"""Joins the two lowerings of a replay into the map from instructions to TTGIR operations."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from triton_trace.replay.child.protocol import JOB_CUBIN, LOCATED, SNAPSHOT
from triton_trace_proto import backends
from triton_trace_proto.ir import lines, locations, portable

_PTX_LINE = re.compile(r'\s*//## File "[^"]*", line (\d{1,9})')
_SASS_LINE = re.compile(r"\s*(/\*[0-9a-f]{4,}\*/)\s+(@\S+)?\s*(.*)")
_SASS_WGMMA = re.compile(r"\b[A-Z]GMMA\.(\d+)x(\d+)x(\d+)")
_PTX_WGMMA = re.compile(r"wgmma\.mma_async[\w.]*?\.m(\d+)n(\d+)k(\d+)")
_LABEL = re.compile(r"(?!\.text\.)\S+:")


def extras(folder: Path) -> dict[str, bytes]:
    """Build a replay's instruction map and SASS, by role. Stages whose two lowerings differ are left out."""
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}

    def content(name: str) -> bytes:
        return (folder / name).read_bytes() if 0 < sizes.get(name, 0) <= lines.MAX_TEXT_BYTES else b""

    def text(name: str) -> str:
        return content(name).decode(errors="replace")

    ttgir = text(LOCATED + "ttgir")
    module = locations.mlir_frames(ttgir).get(lines.module_line(ttgir))
    real = {stage: lines.instructions(stage, text(stage)) for stage in ("llir", *backends.ASSEMBLY_STAGES)}
    listings = {}
    for stage, wanted in real.items():
        located = text(LOCATED + stage)
        found = lines.instructions(stage, located)
        if module and found and (shape := lines.shape(found)) == lines.shape(wanted):
            frames = locations.frames(stage, located)
            operations = [_ttgir_line_offset(frames.get(each.line, ()), module[0].line) for each in found]
            listings[stage] = lines.Listing(shape, operations)

    from_same_ptx = portable.embedded_ptx(content(JOB_CUBIN)) == portable.embedded_ptx(content("cubin"))
    cubin = JOB_CUBIN if from_same_ptx and text(JOB_CUBIN + ".sass") else "cubin"
    machine = portable.machine_fingerprint(content(cubin) or content("hsaco"))
    sass, ptx_lines = _read_disassembly(text(cubin + ".sass"))
    ptx = real["ptx"]
    if not any(ptx_lines) and "ptx" in listings and portable.machine_fingerprint(content(LOCATED + "cubin")) == machine:
        sass, ptx_lines = _read_disassembly(text(LOCATED + "cubin.sass"))
        ptx = lines.instructions("ptx", text(LOCATED + "ptx"))
    at_line = {line: index for index, each in enumerate(ptx, 1) for line in range(each.line, each.last_line + 1)}
    code = lines.without_padding(lines.instructions("sass", sass)) if any(ptx_lines) else ()
    made = lines.OperationMap(
        too_large=max(sizes.values()) > lines.MAX_TEXT_BYTES,
        ttgir=lines.shape(lines.instructions("ttgir", ttgir)) if module else None,
        stages=listings,
        machine=machine,
        sass=_assign_wgmma([at_line.get(line, 0) for line in ptx_lines[: len(code)]], code, ptx),
    )
    return {lines.MAP_ROLE: msgspec.json.encode(made), **({lines.SASS_ROLE: sass.encode()} if sass else {})}


def _assign_wgmma(
    ptx_indices: list[int], sass: Sequence[lines.Instruction], ptx: Sequence[lines.Instruction]
) -> list[int]:
    """Map each warp-group matrix instruction of the SASS to its PTX instruction, for which ptxas 12.8 notes no line.

    ptxas keeps their order, so they pair up when the shapes agree. Otherwise they are mapped to nothing.
    """
    made = {at: shape.groups() for at, each in enumerate(sass) if (shape := _SASS_WGMMA.search(each.text))}
    asked = {at: shape.groups() for at, each in enumerate(ptx, 1) if (shape := _PTX_WGMMA.search(each.text))}
    paired = dict(zip(made, asked, strict=True)) if [*made.values()] == [*asked.values()] else {}
    return [paired.get(at, 0) if at in made and noted not in asked else noted for at, noted in enumerate(ptx_indices)]


def _ttgir_line_offset(frames: locations.Frames, module_line: int) -> int:
    lines_in_ttgir = (frame.line for frame in frames if frame.file.endswith(SNAPSHOT) and frame.line > module_line)
    return next(lines_in_ttgir, module_line) - module_line


def _read_disassembly(listing: str) -> tuple[str, list[int]]:
    """Return the labels and instructions of nvdisasm's output as text, and the PTX line of each instruction."""
    kept, ptx_lines, current = [], [], 0
    for line in listing.split("\n"):
        if noted := _PTX_LINE.match(line):
            current = int(noted[1])
        elif instruction := _SASS_LINE.match(line):
            kept.append(f"    {instruction[1]} {instruction[2] or '':>6} {instruction[3]}\n")
            ptx_lines.append(current)
        elif _LABEL.fullmatch(line):
            kept.append(line + "\n")
    return "".join(kept), ptx_lines
