"""A kernel's arguments, and how Triton specialized them, in the user's words."""

import re
from collections.abc import Iterator
from typing import Any

from triton_trace_collector.model.compiles import Argument, Inputs, Reason

_DIVISIBILITY = "tt.divisibility"
_POINTER_RANGE = "tt.pointer_range"
_INTEGER = re.compile(r"[iu](8|16|32|64)")


def is_pointer(argument: Argument) -> bool:
    return argument.type.startswith("*")


def is_integer(type_name: str | None) -> bool:
    return bool(type_name and _INTEGER.fullmatch(type_name))


def argument_words(argument: Argument) -> str:
    """`BLOCK=128`, `n: i32 (divisible by 16)`."""
    if argument.type == "constexpr":
        return f"{argument.name}={argument.value}"
    traits = [_attribute_words(argument, key, value, None) for key, value in sorted(argument.attributes.items())]
    return f"{argument.name}: {argument.type}" + (f" ({', '.join(traits)})" if traits else "")


def argument_differences(before: Inputs, after: Inputs, *, same_backend: bool) -> Iterator[Reason]:
    earlier = {argument.name: argument for argument in before.arguments}
    for new in after.arguments:
        old = earlier.get(new.name)
        if old is not None and old != new:
            yield from _argument(old, new, same_backend)
    # A tuple is recorded element by element, so one of another length has other names.
    old_lengths, new_lengths = _tuple_lengths(before), _tuple_lengths(after)
    for name in sorted(old_lengths.keys() & new_lengths.keys()):
        if old_lengths[name] != new_lengths[name]:
            yield Reason(
                kind="dtype", name=name, before=_tuple_words(old_lengths[name]), after=_tuple_words(new_lengths[name])
            )


def _tuple_lengths(inputs: Inputs) -> dict[str, int]:
    """By parameter; 0 for one that is no tuple."""
    lengths: dict[str, int] = {}
    for argument in inputs.arguments:
        name = parameter(argument.name)
        lengths[name] = lengths.get(name, 0) + (name != argument.name)
    return lengths


def _tuple_words(length: int) -> str:
    return f"a tuple of {length}" if length else "no tuple"


def parameter(name: str) -> str:
    """The kernel's parameter that holds an argument, which may be an element of a tuple."""
    return name.partition("[")[0]


def _argument(old: Argument, new: Argument, same_backend: bool) -> Iterator[Reason]:
    name = new.name
    if old.type == new.type == "constexpr":
        if old.value != new.value:
            yield Reason(kind="constexpr", name=name, before=old.value, after=new.value)
        elif old.keyed_as != new.keyed_as:
            yield Reason(kind="constexpr", name=name, before=old.keyed_as or old.value, after=new.keyed_as or new.value)
    elif _is_one(old) and is_integer(new.type):
        yield Reason(kind="specialization", name=name, before="equal to 1", after="not equal to 1")
    elif _is_one(new) and is_integer(old.type):
        yield Reason(kind="specialization", name=name, before="not equal to 1", after="equal to 1")
    elif "constexpr" in (old.type, new.type):
        declared = old.declared_constexpr or new.declared_constexpr
        yield Reason(
            kind="constexpr" if declared else "dtype", name=name, before=_type_words(old), after=_type_words(new)
        )
    else:
        if old.type != new.type:
            yield Reason(kind="dtype", name=name, before=old.type, after=new.type)
        if is_pointer(old) != is_pointer(new) or is_integer(old.type) != is_integer(new.type):
            return
        for key in sorted(old.attributes.keys() | new.attributes.keys()):
            was, now = old.attributes.get(key), new.attributes.get(key)
            if was != now and (same_backend or key != _POINTER_RANGE):
                words = _attribute_words(new, key, was, now), _attribute_words(new, key, now, was)
                yield Reason(kind="specialization", name=name, before=words[0], after=words[1])


def _is_one(argument: Argument) -> bool:
    return argument.type == "constexpr" and argument.value == "1" and not argument.declared_constexpr


def _type_words(argument: Argument) -> str:
    return str(argument.value) if argument.type == "constexpr" else argument.type


def _attribute_words(argument: Argument, key: str, value: Any, other: Any) -> str:
    if key == _POINTER_RANGE:
        return "not known to be within 2 GB" if value is None else "within 2 GB"
    if key != _DIVISIBILITY:
        return f"no {key}" if value is None else f"{key} = {value}"
    negation, by = ("not ", other) if value is None else ("", value)
    return f"{negation}aligned to {by} bytes" if is_pointer(argument) else f"{negation}divisible by {by}"
