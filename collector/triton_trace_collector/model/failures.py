"""Failures around a compile: a launch that raised, and the ptxas that a failed compile used."""

from typing import Annotated, Literal

import msgspec

from triton_trace_collector.base.attributes import FromAttribute
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import launches as launch_names


class LaunchError(msgspec.Struct, kw_only=True):
    """The launches of one compile that raised the same exception at the same line, with the same labels."""

    type: Annotated[str, FromAttribute(names.ERROR_TYPE)] = "unknown"
    message: Annotated[str, FromAttribute(names.ERROR_MESSAGE)] = ""
    count: Annotated[int, FromAttribute(launch_names.COUNT)] = 1
    file: Annotated[str | None, FromAttribute(names.ERROR_FILE)] = None
    line: Annotated[int | None, FromAttribute(names.ERROR_LINE)] = None
    cause: Annotated[Literal["no_allocator", "large_grid"] | None, FromAttribute(names.ERROR_CAUSE)] = None
    labels: dict[str, str] = {}
    advice: str | None = None  # `show` fills it in


class Ptxas(msgspec.Struct, kw_only=True):
    """The ptxas program that a compile used."""

    path: str
    version: str  # of its CUDA release, such as 12.9
    variable: str  # the one that replaces it for this target
