"""Describes a kernel's arguments, and how they differ between two compiles."""

import re
from collections.abc import Iterator
from typing import Any

from triton_trace_collector.model.compiles import Argument, Inputs
from triton_trace_collector.model.reasons import Cause, Reason, ReasonKind

_DIVISIBILITY = "tt.divisibility"
_POINTER_RANGE = "tt.pointer_range"
_INTEGER = re.compile(r"[iu](8|16|32|64)")


def describe_argument(argument: Argument) -> str:
    """Format an argument as `BLOCK=128` or `n: i32 (divisible by 16)`."""
    if argument.type == "constexpr":
        return f"{argument.name}={argument.value}"
    traits = [_describe_attribute(argument, key, value, None) for key, value in sorted(argument.attributes.items())]
    return f"{argument.name}: {argument.type}" + (f" ({', '.join(traits)})" if traits else "")


def parameter(name: str) -> str:
    """Return the parameter that holds an argument: `shape` for the tuple element `shape[0]`."""
    return name.partition("[")[0]


def changed(
    kind: ReasonKind, name: str, before: str | None, after: str | None, cause: Cause = "changed", subject: str = ""
) -> Reason:
    """Return the reason "NAME changed from BEFORE to AFTER". `subject` replaces the name in that sentence."""
    summary = f"{subject or name} changed from {before} to {after}"
    return Reason(kind=kind, cause=cause, summary=summary, name=name, before=before, after=after)


def argument_differences(before: Inputs, after: Inputs, *, same_backend: bool) -> Iterator[Reason]:
    """Yield a reason for each difference in the arguments' types, constexpr values and specializations."""
    earlier = {argument.name: argument for argument in before.arguments}
    for new in after.arguments:
        old = earlier.get(new.name)
        if old is not None and old != new:
            yield from _compare_argument(old, new, same_backend)
    # A tuple is recorded element by element, so one of another length has other names.
    old_lengths, new_lengths = _tuple_lengths(before), _tuple_lengths(after)
    for name in sorted(old_lengths.keys() & new_lengths.keys()):
        if old_lengths[name] != new_lengths[name]:
            was, now = (f"a tuple of {n}" if n else "no tuple" for n in (old_lengths[name], new_lengths[name]))
            yield changed("dtype", name, was, now, "tuple_length")


def _tuple_lengths(inputs: Inputs) -> dict[str, int]:
    """Return each parameter's number of tuple elements, which is 0 if it is not a tuple."""
    lengths: dict[str, int] = {}
    for argument in inputs.arguments:
        name = parameter(argument.name)
        lengths[name] = lengths.get(name, 0) + (name != argument.name)
    return lengths


def _compare_argument(old: Argument, new: Argument, same_backend: bool) -> Iterator[Reason]:
    name = new.name
    if old.type == new.type == "constexpr":
        if old.value != new.value:
            yield _constexpr_reason(name, old.value, new.value)
        elif old.keyed_as != new.keyed_as:
            yield _constexpr_reason(name, old.keyed_as or old.value, new.keyed_as or new.value)
    elif _is_specialized_to_one(old) and _is_integer(new):
        yield _specialization_reason(name, "equal_to_1", "equal to 1", "not equal to 1")
    elif _is_specialized_to_one(new) and _is_integer(old):
        yield _specialization_reason(name, "equal_to_1", "not equal to 1", "equal to 1")
    elif "constexpr" in (old.type, new.type):
        was, now = (str(each.value) if each.type == "constexpr" else each.type for each in (old, new))
        yield changed("constexpr" if old.declared_constexpr or new.declared_constexpr else "dtype", name, was, now)
    else:
        if old.type != new.type:
            types = {old.type, new.type}
            is_widened = _is_integer(old) and _is_integer(new) and "i64" in types and "u64" not in types
            yield changed("dtype", name, old.type, new.type, "integer_width" if is_widened else "changed")
        if _is_pointer(old) == _is_pointer(new) and _is_integer(old) == _is_integer(new):
            yield from _compare_attributes(old, new, same_backend)


def _compare_attributes(old: Argument, new: Argument, same_backend: bool) -> Iterator[Reason]:
    causes: dict[str, Cause] = {
        _DIVISIBILITY: "alignment" if _is_pointer(new) else "divisibility",
        _POINTER_RANGE: "pointer_range",
    }
    for key in sorted(old.attributes.keys() | new.attributes.keys()):
        was, now = old.attributes.get(key), new.attributes.get(key)
        if was != now and (same_backend or key != _POINTER_RANGE):
            before, after = _describe_attribute(new, key, was, now), _describe_attribute(new, key, now, was)
            yield _specialization_reason(new.name, causes.get(key, "changed"), before, after)


def _constexpr_reason(name: str, before: str | None, after: str | None) -> Reason:
    """Return the reason for a constexpr that changed. `before` and `after` are its texts in Triton's cache key."""
    if any(" at 0x" in (text or "") for text in (before, after)):
        return changed("constexpr", name, before, after, "address")
    is_wrapped = after == f"constexpr[{before}]" or before == f"constexpr[{after}]"
    return changed("constexpr", name, before, after, "wrapped" if is_wrapped else "changed")


def _specialization_reason(name: str, cause: Cause, before: str, after: str) -> Reason:
    summary = f"{name} is {after}"
    return Reason(kind="specialization", cause=cause, summary=summary, name=name, before=before, after=after)


def _is_pointer(argument: Argument) -> bool:
    return argument.type.startswith("*")


def _is_integer(argument: Argument) -> bool:
    return bool(_INTEGER.fullmatch(argument.type))


def _is_specialized_to_one(argument: Argument) -> bool:
    return argument.type == "constexpr" and argument.value == "1" and not argument.declared_constexpr


def _describe_attribute(argument: Argument, key: str, value: Any, other_value: Any) -> str:
    """Put a specialization in words. One that is absent (None) is described as the negation of `other_value`."""
    if key == _POINTER_RANGE:
        return "not known to be within 2 GB" if value is None else "within 2 GB"
    if key != _DIVISIBILITY:
        return f"no {key}" if value is None else f"{key} = {value}"
    negation, by = ("not ", other_value) if value is None else ("", value)
    return f"{negation}aligned to {by} bytes" if _is_pointer(argument) else f"{negation}divisible by {by}"
