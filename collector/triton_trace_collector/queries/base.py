"""How a function over a Reader becomes a method of `Traces` and a route `GET /api/v1/<name>`.

Parameters are strings, numbers, booleans or None, and travel in the query string. A `bytes` parameter, at most one,
travels as the body of a POST. A result is `bytes`, or anything that msgspec can encode.
"""

import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from triton_trace_collector.reader import Reader

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Query:
    name: str
    function: Callable[..., Any]  # takes a Reader first
    signature: inspect.Signature  # without that Reader
    types: dict[str, Any]  # of each parameter, and of "return"


class Transport(Protocol):
    def call(self, query: Query, arguments: dict[str, Any]) -> Any: ...

    def close(self) -> None: ...


class QuerySet:
    """A group of queries. `Traces` inherits them all."""

    transport: Transport


QUERIES: dict[str, Query] = {}


def query(name: str, function: Callable[Concatenate[Reader, P], R]) -> Callable[Concatenate[QuerySet, P], R]:
    signature = inspect.signature(function)
    signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    QUERIES[name] = described = Query(name, function, signature, typing.get_type_hints(function))

    @functools.wraps(function)
    def method(self: QuerySet, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return typing.cast(R, self.transport.call(described, dict(signature.bind(*args, **kwargs).arguments)))

    return method
