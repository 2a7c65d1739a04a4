"""Finds the TTGIR operations that touch global memory, and the roles of their operands."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from triton_trace_proto.code.figures import AccessKind
from triton_trace_proto.code.graph import Node, Value, keeps_base
from triton_trace_proto.code.mlir import Type, parse_type

LOAD, STORE, ATOMIC = AccessKind.LOAD, AccessKind.STORE, AccessKind.ATOMIC


class Form(NamedTuple):
    """What an operation does, and which of its operands have which role."""

    kind: AccessKind
    pointer: int = 0
    offsets: int = 0  # the operand that holds a number for each element
    mask: int | None = None
    asynchronous: bool = False
    tma: bool = False


# By name without the dialect, since AMD's was renamed.
_FORMS = {
    "load": Form(LOAD, mask=1),
    "store": Form(STORE, mask=2),
    "atomic_rmw": Form(ATOMIC, mask=2),
    "atomic_cas": Form(ATOMIC),
    "atomic_load": Form(ATOMIC, mask=1),
    "atomic_store": Form(ATOMIC, mask=2),
    "atomic_poll": Form(ATOMIC),
    "async_copy_global_to_local": Form(LOAD, mask=2, asynchronous=True),
    "async_copy_local_to_global": Form(STORE, 1, 1, mask=2, asynchronous=True),
    "buffer_load": Form(LOAD, 0, 1, mask=2),
    "buffer_load_to_local": Form(LOAD, 0, 1, asynchronous=True),
    "buffer_store": Form(STORE, 1, 2, mask=3),
    "buffer_atomic_rmw": Form(ATOMIC, 1, 2, mask=3),
    "buffer_atomic_cas": Form(ATOMIC, 2, 3),
    **dict.fromkeys(
        ("async_tma_copy_global_to_local", "async_tma_gather", "async_tdm_copy_global_to_local", "async_tdm_gather"),
        Form(LOAD, asynchronous=True, tma=True),
    ),
    **dict.fromkeys(
        ("async_tma_copy_local_to_global", "async_tma_scatter", "async_tdm_copy_local_to_global", "async_tdm_scatter"),
        Form(STORE, asynchronous=True, tma=True),
    ),
    "async_tma_reduce": Form(ATOMIC, asynchronous=True, tma=True),
}
_DIALECTS = ("tt", "ttg", "ttng", "amdg", "amdgpu")
_POINTEE = re.compile(r"!tt\.ptr<(!tt\.ptr|\w+)")
_TILE = re.compile(r"tensordesc\w*<(?:tensor<)?((?:\d{1,9}x){1,8})(\w+)")
_TENSOR = re.compile(r"tensor<[^#]{0,200}(?:#\w+>|#.{0,2000}?\}>>)")


class MemoryOperation(NamedTuple):
    node: Node
    form: Form

    def operand(self, index: int | None) -> Value | None:
        return self.node.operands[index] if index is not None and index < len(self.node.operands) else None

    @property
    def parameter(self) -> int | None:
        """The kernel's parameter that the address derives from, if there is exactly one."""
        base = pointer.base() if (pointer := self.operand(self.form.pointer)) else None
        return base.parameter if base else None

    @property
    def is_masked(self) -> bool:
        mask = self.operand(self.form.mask)
        is_always_true = (
            mask and mask.node and mask.node.name == "arith.constant" and "true" in mask.node.operation.text
        )
        return (mask is not None and not is_always_true) or " mask = " in self.node.operation.text

    @property
    def tensor(self) -> Type | None:
        """The shape, layout and element type of what is read or written."""
        text = self.node.operation.text
        if self.form.tma:
            return parse_type(f"tensor<{tile[1]}{tile[2]}>") if (tile := _TILE.search(text)) else None
        types = text.rpartition(" : ")[2]
        found = parse_type(match[0] if (match := _TENSOR.search(types)) else types)
        if pointee := _POINTEE.search(types):
            return found._replace(element=pointee[1])
        return found if match else None

    @property
    def buffer(self) -> Value | None:
        """The allocation in shared memory that a load fills, if it fills one."""
        if self.form.kind is not LOAD:
            return None
        views = self.node.operands[1:] if self.form.asynchronous else self._stored_to(self.node.results)
        buffers = [base for view in views if (base := view.base()) and _is_data_buffer(base)]
        return buffers[0] if buffers else None

    def _stored_to(self, values: list[Value]) -> list[Value]:
        users = [user for value in values for user in value.users]
        copies = [result for user in users if keeps_base(user) for result in user.results]
        users += [user for value in copies for user in value.users]
        return [view for user in users if user.name == "ttg.local_store" for view in user.operands[1:]]


def _is_data_buffer(value: Value) -> bool:
    """Return whether a value is an allocation in shared memory, other than one of barriers."""
    if value.node is None or value.node.name != "ttg.local_alloc":
        return False
    return re.search(r"memdesc<(?:\d+x)?\dxi64", value.node.operation.text) is None


def memory_operations(nodes: Iterable[Node]) -> list[MemoryOperation]:
    named = ((node, node.name.partition(".")) for node in nodes)
    return [
        MemoryOperation(node, _FORMS[name])
        for node, (dialect, _, name) in named
        if dialect in _DIALECTS and name in _FORMS
    ]
