"""Describes each dot of a kernel, and the instruction that it became."""

import re
from collections.abc import Sequence

from triton_trace_proto.code.figures import Dot, DotUnit
from triton_trace_proto.code.figures import InstructionClass as Class
from triton_trace_proto.code.graph import Node
from triton_trace_proto.code.kernel import Kernel, innermost

# None where the layout of the result tells.
_DOTS = {
    "tt.dot": None,
    "tt.dot_scaled": None,
    "ttng.warp_group_dot": DotUnit.WGMMA,
    "ttng.tc_gen5_mma": DotUnit.TCGEN05,
    "ttng.tc_gen5_mma_scaled": DotUnit.TCGEN05,
}
_UNITS = {"nvidia_mma": DotUnit.MMA_SYNC, "amd_mfma": DotUnit.MFMA, "amd_wmma": DotUnit.WMMA, "blocked": DotUnit.FMA}
_OPERAND = re.compile(r"(?:tensor|memdesc)<((?:\d{1,9}x){2,8})(\w+)")
_SLICES = ("ttg.memdesc_subslice", "ttg.memdesc_subview")
_SCALED_FORMATS = re.compile(r"lhs = (\w+) rhs = (\w+)")


def dots(kernel: Kernel) -> tuple[Dot, ...]:
    groups = kernel.copies(node for node in kernel.nodes if node.name in _DOTS)
    return tuple(_dot(kernel, copies) for copies in groups)


def _dot(kernel: Kernel, copies: Sequence[Node]) -> Dot:
    node = innermost(copies)
    operation = node.operation
    unit = _DOTS[node.name]
    if unit is None and operation.result_types:
        unit = _UNITS.get(kernel.layout_kind(operation.result_types[0]) or "")
    instruction = kernel.main_instruction(node, Class.FLOAT if unit is DotUnit.FMA else Class.TENSOR_CORE)
    opcode = instruction.opcode if instruction else None
    types = operation.text.rpartition(" : ")[2]
    left, star, right = types.partition(" * ")  # A scaled dot lists each operand's scale beside it.
    found = _OPERAND.findall(left)[:1] + _OPERAND.findall(right)[:1] if star else _OPERAND.findall(types)[:2]
    shapes = [tuple(map(int, sizes.split("x")[:-1])) for sizes, _ in found]
    formats = _SCALED_FORMATS.search(operation.text)
    operands = formats.groups() if formats else tuple(element for _, element in found)
    # Two 4-bit elements share a byte, along an axis that the operation's attributes choose.
    is_plain = len(shapes) == 2 and "e2m1" not in operands
    dot = Dot(
        unit=unit,
        tensor_cores=None if unit is None else unit is not DotUnit.FMA,
        instruction=opcode,
        shape=(*shapes[0][:-1], shapes[1][-1], _depth(copies) or shapes[0][-1]) if is_plain else (),
        operands=operands,
        precision=_precision(unit, opcode) if "f32" in operands else None,
    )
    return kernel.placed(dot, node, instruction)


def _depth(copies: Sequence[Node]) -> int | None:
    """Return K for a dot that the compiler cut into slices, to fetch one from shared memory while it uses another."""
    for dot in copies if len(copies) > 1 else ():
        load = dot.operands[0].node if dot.operands else None
        view = load.operands[0].node if load and load.name == "ttg.local_load" and load.operands else None
        if view and view.name in _SLICES and (whole := _OPERAND.search(view.operation.text)):
            return int(whole[1].split("x")[-2])
    return None


def _precision(unit: DotUnit | None, opcode: str | None) -> str | None:
    """Return the precision in which f32 operands are multiplied, whatever the source asked for."""
    if unit is DotUnit.FMA:
        return "ieee"
    if unit in (DotUnit.MFMA, DotUnit.WMMA):
        return opcode and ("tf32" if "xf32" in opcode else "ieee")
    return unit and "tf32"
