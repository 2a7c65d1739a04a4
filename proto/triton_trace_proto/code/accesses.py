"""Describes each load, store and atomic of a kernel. Its width is that of the instructions that it became."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from triton_trace_proto.code.coalescing import Addresses
from triton_trace_proto.code.figures import Access, AccessKind
from triton_trace_proto.code.figures import InstructionClass as Class
from triton_trace_proto.code.graph import Node
from triton_trace_proto.code.kernel import Kernel, element_bytes, innermost
from triton_trace_proto.code.memory_operations import MemoryOperation
from triton_trace_proto.code.pipelining import Pipelines
from triton_trace_proto.ir.locations import unescape

_PARAMETER = re.compile(r"%[\w$.-]+: ")
_PARAMETER_NAME = re.compile(r' loc\("([^"]*)"[()]')
_TUPLE_INDEX = re.compile(r"\.(\d+)")
_CLASSES = {
    AccessKind.LOAD: (Class.GLOBAL_LOAD,),
    AccessKind.STORE: (Class.GLOBAL_STORE,),
    AccessKind.ATOMIC: (Class.ATOMIC,),
}


def accesses(kernel: Kernel, operations: Sequence[MemoryOperation], pipelines: Pipelines) -> tuple[Access, ...]:
    by_node = {each.node: each for each in operations}
    copies: dict[Hashable, list[Node]] = defaultdict(list)
    for node, operation in by_node.items():
        source = kernel.positions(node) or pipelines.prologue.get(node, node)
        copies[source, operation.form.kind, operation.parameter].append(node)
    names = _parameter_names(kernel)
    addresses = Addresses()
    found = []
    for nodes in copies.values():
        node = innermost([each for each in nodes if each in pipelines.prefetched] or nodes)
        found.append(_access(kernel, by_node[node], names, addresses, node in pipelines.prefetched))
    return tuple(sorted(found, key=lambda access: access.evidence[0].line))


def _parameter_names(kernel: Kernel) -> dict[int | None, str]:
    """Return the Python names of the kernel's parameters by index, which Triton records from 3.5."""
    declarations = _PARAMETER.split(kernel.module.kernel.text)[1:]
    names = map(_PARAMETER_NAME.search, declarations)
    return {index: _TUPLE_INDEX.sub(r"[\1]", unescape(name[1])) for index, name in enumerate(names) if name}


def _access(
    kernel: Kernel, operation: MemoryOperation, names: dict[int | None, str], addresses: Addresses, prefetched: bool
) -> Access:
    node, form, tensor = operation.node, operation.form, operation.tensor
    size = element_bytes(tensor.element) if tensor else None
    shape = tensor.shape if tensor else ()
    layout = kernel.layout(tensor) if tensor and shape else None
    offsets = operation.operand(form.offsets)
    classes = (Class.TMA,) if form.tma else (Class.ASYNC_COPY,) if form.asynchronous else _CLASSES[form.kind]
    is_placed = bool(shape) or kernel.instructions(node, *classes)  # On AMD a scalar may go through another unit.
    instruction = kernel.main_instruction(node, *classes) if is_placed else None
    coalesced, strides = None, []
    if layout and offsets and size:
        coalesced = addresses.is_coalesced(offsets, layout, len(shape), size)
        strides = addresses.deciding_strides(offsets, layout, len(shape), size) if coalesced is False else []
    parameters = tuple(each.parameter for each in strides if each.parameter is not None)
    access = Access(
        kind=form.kind,
        argument=names.get(operation.parameter),
        parameter=operation.parameter,
        element=tensor.element if tensor else None,
        element_bytes=size,
        shape=shape,
        elements_per_thread=layout.elements_per_thread(shape) if layout and kernel.num_ctas == 1 else None,
        width_bytes=instruction.width_bytes if instruction else None if shape or form.tma else size,
        instruction=instruction.opcode if instruction else None,
        coalesced=coalesced if len(parameters) == len(strides) else None,  # A loaded stride may be 1.
        stride_parameters=parameters,
        gather=node.name.endswith(("gather", "scatter"))
        or bool(shape and offsets and not form.tma and offsets.is_loaded),
        masked=operation.is_masked,
        asynchronous=form.asynchronous,
        tma=form.tma,
        prefetched=prefetched,
    )
    buffer = None if kernel.has_own_position(node) else operation.buffer  # A load's buffer is given the load's line.
    return kernel.placed(access, node, instruction, buffer.node if buffer else None)
