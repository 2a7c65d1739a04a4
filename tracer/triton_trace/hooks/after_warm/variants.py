"""Says how the variant that a launch needs differs from the nearest one that this process has."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from triton_trace.hooks.after_warm import Cause
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of, facts
from triton_trace.recording.tracer import Tracer
from triton_trace_proto.names import compiles as names

_MAX_VARIANTS = 256  # the newest are compared
_MAX_TIES = 32
_MAX_SHOWN = 4
# The backend fills these in or changes them as it compiles.
_DERIVED_OPTIONS = ("arch", "extern_libs", "cluster_dims", "backend_name")


class _Argument(NamedTuple):
    type: str
    value: str | None
    attributes: dict[str, Any]
    is_declared: bool


def cause(tracer: Tracer, source: Any, options: Mapping[str, object]) -> Cause:
    function = getattr(source, "fn", None)
    if function is None:
        return Cause("triton.compile was called on a file")
    if facts.frontend_of(source) == "inductor":  # Helion loads its kernels through Inductor's code cache
        return asked_by("Helion" if source.name.startswith("_helion_") else "Inductor", source)
    others = compiles_of(tracer).kernels()
    kernels = _variants_of(function, others)
    if not kernels:
        if any(_place(getattr(each.src, "fn", None)) == _place(function) for each in others):
            return Cause("the kernel was defined again, and the new function has no variant yet")
        return Cause("this process has no variant of it yet")
    wanted = _arguments(source)
    compared = [(_arguments(kernel.src), kernel) for kernel in kernels]
    # An integer that only changed its divisibility is nearer than one that was a constant.
    compared.sort(
        key=lambda pair: sum(name in wanted and wanted[name].type != old.type for name, old in pair[0].items())
    )
    ranked = [(list(_argument_changes(had, wanted)), kernel) for had, kernel in compared]
    fewest = min(len(changes) for changes, _ in ranked)
    ties = [(changes, kernel) for changes, kernel in ranked if len(changes) == fewest][:_MAX_TIES]
    changes = min((changes + list(_option_changes(kernel, options)) for changes, kernel in ties), key=len)
    if not changes:
        return Cause("it was asked for again with the same arguments and options, such as for another device")
    more = [f"{len(changes) - _MAX_SHOWN} more differ"] if len(changes) > _MAX_SHOWN else []
    text = "; ".join([*(change.text for change in changes[:_MAX_SHOWN]), *more])
    return Cause(text, changes[0].name)


def asked_by(front_end: str, source: Any) -> Cause:
    """Returns the cause for a front end that keeps no CompiledKernels, so that there are none to compare with."""
    return Cause(f"{front_end} asked for it with ({facts.argument_attributes(source)[names.SIGNATURE]})")


def _variants_of(function: Any, others: list[Any]) -> list[Any]:
    """Returns the function's CompiledKernels, newest first: those in its own cache, and those compiled directly."""
    caches = [entry[0] for entry in list(getattr(function, "device_caches", {}).values())]
    found = [each for each in others if getattr(each.src, "fn", None) is function]
    found += [each for cache in caches for each in list(cache.values())]
    compiled = {id(each): each for each in found if issubclass(type(each), compat.compiler_module().CompiledKernel)}
    return list(compiled.values())[::-1][:_MAX_VARIANTS]


def _place(function: Any) -> tuple[str, int] | None:
    code = getattr(getattr(function, "fn", None), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)


def _arguments(source: Any) -> dict[str, _Argument]:
    return {
        each["name"]: _Argument(
            each["type"],
            each.get("keyed_as") or each.get("value"),
            each.get("attributes", {}),
            "declared_constexpr" in each,
        )
        for each in json.loads(str(facts.argument_attributes(source)[names.ARGUMENTS]))
    }


def _argument_changes(had: dict[str, _Argument], wanted: dict[str, _Argument]) -> Iterator[Cause]:
    # A tuple is listed element by element, so one of another length has other names.
    for name in dict.fromkeys(name.partition("[")[0] for name in sorted(had.keys() ^ wanted.keys())):
        yield Cause(f"{name} has another number of elements", name)
    for name, new in wanted.items():
        if (old := had.get(name, new)) == new:
            continue
        if old.type == new.type != "constexpr":
            keys = [
                key
                for key in {**old.attributes, **new.attributes}
                if old.attributes.get(key) != new.attributes.get(key)
            ]
            yield Cause(f"{name} is {' and '.join(_specialization(key, old, new) for key in keys)}", name)
        elif _is_one(new) and old.type[0] in "iu":
            yield Cause(f"{name} is equal to 1", name)
        elif _is_one(old) and new.type[0] in "iu":
            yield Cause(f"{name} is not equal to 1", name)
        else:
            yield Cause(f"{name} changed from {old.value or old.type} to {new.value or new.type}", name)


def _is_one(argument: _Argument) -> bool:
    return argument.value == "1" and not argument.is_declared


def _specialization(key: str, old: _Argument, new: _Argument) -> str:
    has, value = key in new.attributes, new.attributes.get(key, old.attributes.get(key))
    if key == "tt.pointer_range":
        return "within 2 GB" if has else "not known to be within 2 GB"
    if key != "tt.divisibility":
        return f"marked {key}={value}" if has else f"not marked {key}"
    return ("" if has else "not ") + (f"aligned to {value} bytes" if new.type[0] == "*" else f"divisible by {value}")


def _option_changes(kernel: Any, wanted: Mapping[str, object]) -> Iterator[Cause]:
    had = facts.options_from_metadata(kernel.metadata._asdict(), kernel.metadata.target, kernel.asm)
    for name, value in wanted.items():
        if name in had and name not in _DERIVED_OPTIONS and facts.as_json(had[name]) != facts.as_json(value):
            yield Cause(f"{name} changed from {had[name]} to {value}", name)
