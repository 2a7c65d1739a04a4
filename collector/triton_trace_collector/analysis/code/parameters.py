"""Match a kernel's arguments with its launches, and with its TTIR's parameters, which have no names in Triton 3.4."""

import contextlib
import re
from collections.abc import Sequence

from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import Argument, CompileDetail
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.code.mlir import MlirError, Module, Type

_DESCRIPTOR = re.compile(r"tensordesc\w*<\w+\[([^\]]*)\]")
_INTEGER = re.compile(r"[iu](\d{1,2})")
_NOT_PASSED = ("constexpr", "()")


def parameter_names(module: Module, arguments: Sequence[Argument]) -> list[str | None]:
    """The argument behind each parameter, or None for what a tensor descriptor adds. Raises MlirError."""
    types = [each.type or Type("", (), "") for each in module.kernel.regions[0][0].arguments]
    names: list[str | None] = []
    for argument in arguments:
        if argument.type in _NOT_PASSED:
            continue
        rest = types[len(names) :]
        if not rest or not _fits(argument.type, rest[0]):
            raise MlirError(f"the kernel has no parameter for {argument.name}")
        names.append(argument.name)
        if descriptor := _DESCRIPTOR.match(argument.type):
            names += [None] * _added_by_descriptor(descriptor[1].count(",") + 1, rest)
    if len(names) != len(types):
        raise MlirError("the kernel's parameters are not those of its signature")
    return names


def names_without_ir(arguments: Sequence[Argument]) -> list[str | None] | None:
    """Return the name of each parameter, without reading IR. None if a descriptor prevents that."""
    if any(_DESCRIPTOR.match(argument.type) for argument in arguments):
        return None
    return [each.name for each in arguments if each.type not in _NOT_PASSED]


def original_of(reader: Reader, detail: CompileDetail) -> CompileDetail:
    """Return the compile that `recompile` made this one from, which has the launches, or else the compile itself."""
    seen = set()
    with contextlib.suppress(NotFoundError):
        while detail.recompiled_from and detail.id not in seen:
            seen.add(detail.id)
            detail = reader.detail(detail.recompiled_from)
    return detail


def _fits(declared: str, parameter: Type) -> bool:
    """Return whether an argument of this Triton type can be this TTIR parameter."""
    if integer := _INTEGER.fullmatch(declared):
        return parameter.integer_bits == int(integer[1])
    return parameter.is_pointer or not declared.startswith("*")


def _added_by_descriptor(rank: int, parameters: list[Type]) -> int:
    """Return how many more parameters follow the first one of a tensor descriptor.

    Its shape and strides follow it. For a GPU without TMA it becomes a pointer, a shape, strides and flags.
    """
    if not parameters[0].is_pointer:
        return 2 * rank
    flags = next((count for count, each in enumerate(parameters[1 + 2 * rank :]) if each.integer_bits != 1), 0)
    return 4 * rank + flags
