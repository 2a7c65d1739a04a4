"""How a function over a Reader becomes a method of `Traces` and a route `GET /api/v1/<name>`.

Parameters are strings, numbers, booleans or None, and travel in the query string. A `bytes` parameter, at most one,
travels as the body of a POST. A result is `bytes`, or anything that msgspec can encode. A list of strings repeats its
parameter.
"""

import functools
import inspect
import math
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.queries.cell_names import with_cell_names
from triton_trace_proto.v1.attachments_pb2 import PutRequest, PutResponse

P = ParamSpec("P")
R = TypeVar("R")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Query:
    """A function over a Reader, with the types by which its arguments and result are converted."""

    name: str
    function: Callable[..., Any]  # takes a Reader first
    signature: inspect.Signature  # without that Reader
    types: dict[str, Any]  # of each parameter, and of "return"
    names_lines: bool

    @property
    def body(self) -> str | None:
        """The name of the `bytes` parameter, which is sent as the body of a POST."""
        return next((name for name in self.signature.parameters if self.types[name] in (bytes, bytes | None)), None)

    def convert(self, name: str, value: object) -> Any:
        """Converts an argument to its parameter's type, also from text. Raises TraceError if that is not possible."""
        if type(value).__module__ == "numpy" and hasattr(value, "item"):
            value = value.item()
        if isinstance(value, float) and name.endswith("_us") and math.isfinite(value):
            value = int(value)
        try:
            # Strictly first, or a job that is named `null` would mean no job.
            return msgspec.convert(value, self.types[name])
        except msgspec.ValidationError:
            try:
                return msgspec.convert(value, self.types[name], strict=False)
            except msgspec.ValidationError as error:
                if choices := _choices(self.types[name]):
                    raise TraceError(f"{name} is {value!r:.60}, but must be one of {', '.join(choices)}") from None
                raise TraceError(f"{name} is {value!r:.60}, which {self.name} does not take: {error!s:.100}") from None

    def run(self, reader: Reader, arguments: dict[str, Any]) -> Any:
        for name, value in arguments.items():
            if isinstance(value, int) and abs(value) >= 1 << 63:
                raise TraceError(f"{name} is too large: it must fit in 64 bits")
            if isinstance(value, str) and _SURROGATE.search(value):
                raise TraceError(f"{name} is not valid UTF-8")
        result = self.function(reader, **arguments)
        if self.names_lines:
            return with_cell_names(reader, result, self.types["return"], arguments.get("id"))
        return result


class Transport(Protocol):
    """Reaches a store, either in this process or through a collector."""

    def call(self, query: Query, arguments: dict[str, Any]) -> Any: ...

    def send(self, message: ExportTraceServiceRequest | PutRequest) -> list[str]:
        """Stores spans or attachments, and returns why any were refused."""

    def lease(self, subject: str, holder: str, seconds: int) -> bool:
        """Takes the store's lease on a digest, or sets when it ends. Returns False if another holder has it."""

    def close(self) -> None: ...


class HasTransport(Protocol):
    transport: Transport


def query(
    function: Callable[Concatenate[Reader, P], R], *, names_lines: bool = False
) -> Callable[Concatenate[HasTransport, P], R]:
    """Makes a method that runs `function` through its object's transport. Its attribute `query` describes it.

    `names_lines` says that the result names lines of the user's source.
    """
    signature = inspect.signature(function)
    signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    declared = Query(function.__name__, function, signature, typing.get_type_hints(function), names_lines)

    @functools.wraps(function)
    def method(self: HasTransport, /, *args: P.args, **kwargs: P.kwargs) -> R:
        given = signature.bind(*args, **kwargs).arguments
        arguments = {name: declared.convert(name, value) for name, value in given.items()}
        return typing.cast(R, self.transport.call(declared, arguments))

    vars(method)["query"] = declared
    return method


def _choices(kind: object) -> list[str]:
    """The values that a Literal type allows, also inside `X | None`."""
    return [kind] if isinstance(kind, str) else [word for each in typing.get_args(kind) for word in _choices(each)]


def refusals(response: ExportTraceServiceResponse | PutResponse) -> list[str]:
    """One message for each part of a request that the store refused."""
    if isinstance(response, PutResponse):
        return [f"the attachment {refusal.digest[:12]} was refused: {refusal.reason}" for refusal in response.refused]
    partial = response.partial_success
    return [f"{partial.rejected_spans} spans were refused: {partial.error_message}"] if partial.rejected_spans else []
