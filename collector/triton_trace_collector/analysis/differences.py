"""How the inputs of two compiles differ, in the user's words.

Triton looks a kernel up by each argument's type and specialization and by its options. On disk the key also covers
the source of the kernel and its callees with their line numbers, constexpr globals, some variables, the target, the
assembler and the Triton build.
"""

import os
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from triton_trace_collector.model.compiles import Argument, Compile, Inputs, Reason, SourceFunction

_DIVISIBILITY = "tt.divisibility"
_POINTER_RANGE = "tt.pointer_range"
_INTEGER = re.compile(r"[iu](8|16|32|64)")
# Triton sets these from the target.
_TARGET_OPTIONS = frozenset(
    {
        "allowed_dot_input_precisions",
        "arch",
        "backend_name",
        "base_arch",
        "deprecated_fp8_dot_operand_dtypes",
        "max_num_imprecise_acc_default",
        "supported_fp8_dtypes",
        "warp_size",
    }
)
# What users tune. The other options have defaults that change with the Triton build and the backend.
TUNING_OPTIONS = frozenset({"num_warps", "num_stages", "num_ctas", "maxnreg"})
# Variables that reach the cache key through an option that they set.
_OPTION_VARIABLES = {
    "arch": "TRITON_OVERRIDE_ARCH",
    "debug": "TRITON_DEBUG",
    "enable_fp_fusion": "TRITON_DEFAULT_FP_FUSION",
    "extern_libs": "TRITON_LIBDEVICE_PATH",
    "instrumentation_mode": "TRITON_INSTRUMENTATION_MODE",
    "ptx_options": "PTXAS_OPTIONS",
}
UNSET = "unset"

Facets = dict[tuple[str, str], Hashable]


@dataclass(frozen=True)
class Variant:
    """A compile, with what went into it."""

    compile: Compile
    inputs: Inputs

    def facets(self) -> Facets:
        """Everything that Triton keys on, each part under a name, for finding the variant that differs least."""
        inputs = self.inputs
        found: Facets = {
            ("target", ""): self.compile.target,
            ("build", ""): inputs.triton_build,
            ("toolchain", ""): inputs.toolchain,
            ("line", ""): inputs.first_line,
        }
        for argument in inputs.arguments:
            found["argument", argument.name] = (
                argument.type,
                argument.value,
                *sorted(map(str, argument.attributes.items())),
            )
        for name, value in inputs.options.items():
            found["option", name] = str(value)
        for name in inputs.cache_variables:
            found["variable", name] = inputs.environment.get(name)
        for name, function in _by_name(inputs.functions).items():
            found["function", name] = (function.digest, function.line)
        for name, value in inputs.globals.items():
            found["global", name] = value
        return found

    def is_same_kernel(self, other: "Variant") -> bool:
        """False for two functions that only share a name."""
        if not (self.inputs.functions and other.inputs.functions):
            return True
        mine, theirs = self.inputs.functions[0], other.inputs.functions[0]
        if mine.digest == theirs.digest:
            return True
        if [a.name for a in self.inputs.arguments] == [a.name for a in other.inputs.arguments]:
            return True
        # Within a process a file is not edited, so there it holds two functions.
        return self.compile.process != other.compile.process and _file_name(mine) == _file_name(theirs)


def distance(a: Facets, b: Facets) -> tuple[int, int]:
    """How many inputs differ, and then in how many respects: `n` turning from i32 to i64 is one, to 1 is more."""
    differing = {key for key, _ in a.items() ^ b.items()}
    respects = 0
    for key in differing:
        first, second = a.get(key), b.get(key)
        both_tuples = isinstance(first, tuple) and isinstance(second, tuple)
        respects += len(set(first) ^ set(second)) if both_tuples else 2  # type: ignore[call-overload]
    return len(differing), respects


def differences(before: Variant, after: Variant) -> list[Reason]:
    """Every cause, without advice. What merely follows from another cause is left out."""
    return [*_arguments(before, after), *_options(before, after), *_source(before, after), *_setting(before, after)]


def is_pointer(argument: Argument) -> bool:
    return argument.type.startswith("*")


def is_integer(type_name: str | None) -> bool:
    return bool(type_name and _INTEGER.fullmatch(type_name))


def _arguments(before: Variant, after: Variant) -> Iterator[Reason]:
    earlier = {argument.name: argument for argument in before.inputs.arguments}
    same_backend = _backend(before) == _backend(after)
    for new in after.inputs.arguments:
        old = earlier.get(new.name)
        if old is not None and old != new:
            yield from _argument(old, new, same_backend)
    # A tuple is recorded element by element, so one of another length has other names.
    old_lengths, new_lengths = _tuple_lengths(before.inputs), _tuple_lengths(after.inputs)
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
    return re.split(r"[\[.]", name, maxsplit=1)[0]


def _argument(old: Argument, new: Argument, same_backend: bool) -> Iterator[Reason]:
    name = new.name
    if old.type == new.type == "constexpr":
        if old.value != new.value:
            yield Reason(kind="constexpr", name=name, before=old.value, after=new.value)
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


def _options(before: Variant, after: Variant) -> Iterator[Reason]:
    old, new = before.inputs.options, after.inputs.options
    names = old.keys() | new.keys()
    if before.compile.hash is None or after.compile.hash is None:
        # Options that Triton refused are recorded as given, without the defaults.
        names = set((new if after.compile.hash is None else old).keys())
    if _backend(before) != _backend(after):
        names &= {"num_warps"}
    elif before.inputs.triton_build != after.inputs.triton_build:
        names &= TUNING_OPTIONS
    elif before.compile.target != after.compile.target:
        names -= _TARGET_OPTIONS
    elif old.get("arch") != new.get("arch"):
        names -= _TARGET_OPTIONS - {"arch"}
    for name in sorted(names):
        if old.get(name) == new.get(name):
            continue
        variable = _OPTION_VARIABLES.get(name, "")
        if before.inputs.environment.get(variable) == after.inputs.environment.get(variable):
            # NVIDIA keys on the libraries' content, so their paths alone are no cause.
            if name != "extern_libs" or _libraries(old) != _libraries(new):
                yield Reason(
                    kind="option", name=name, before=str(old.get(name, UNSET)), after=str(new.get(name, UNSET))
                )
        elif variable not in (*before.inputs.cache_variables, *after.inputs.cache_variables):
            yield _variable(variable, before, after)


def _libraries(options: dict[str, Any]) -> str:
    return re.sub(r"/[^\"']*/", "", str(options.get("extern_libs")))


def _source(before: Variant, after: Variant) -> Iterator[Reason]:
    old, new = _by_name(before.inputs.functions), _by_name(after.inputs.functions)
    if before.inputs.triton_build != after.inputs.triton_build:
        new = {name: function for name, function in new.items() if not is_tritons_own(function)}
    pairs = [(old[name], function) for name, function in new.items() if name in old]
    edited = [(a, b) for a, b in pairs if a.digest != b.digest]
    for a, b in edited:
        yield Reason(kind="source", name=b.name, before=f"text {a.digest[:8]}", after=f"text {b.digest[:8]}")
    # An edit moves whatever is below it in its file.
    moved = [
        (a, b)
        for a, b in pairs
        if a.digest == b.digest
        and a.line != b.line
        and not any(e.file == b.file and e.line < b.line for _, e in edited)
    ]
    for a, b in moved:
        yield Reason(kind="source", name=b.name, before=f"line {a.line}", after=f"line {b.line}")
    was, now = before.inputs.first_line, after.inputs.first_line
    if pairs and pairs[0][0].line == pairs[0][1].line and not edited and None not in (was, now) and was != now:
        yield Reason(kind="source", name=pairs[0][1].name, before=f"line {was}", after=f"line {now}")
    for name, value in after.inputs.globals.items():
        if before.inputs.globals.get(name, value) != value:
            yield Reason(kind="constexpr", name=name, before=before.inputs.globals[name], after=value)


def is_tritons_own(function: SourceFunction) -> bool:
    return bool(re.search(r"/triton/(language|experimental)/", function.file))


def _by_name(functions: list[SourceFunction]) -> dict[str, SourceFunction]:
    """Callees from different modules can share a name; they are told apart by their order."""
    found: dict[str, SourceFunction] = {}
    for function in functions:
        name = function.name
        while name in found:
            name += "'"
        found[name] = function
    return found


def _file_name(function: SourceFunction) -> str:
    return os.path.basename(function.file)


def _setting(before: Variant, after: Variant) -> Iterator[Reason]:
    old, new = before.inputs, after.inputs
    for name in sorted({*old.cache_variables, *new.cache_variables}):
        if old.environment.get(name) != new.environment.get(name):
            yield _variable(name, before, after)
    if before.compile.target != after.compile.target:
        yield Reason(kind="target", name="target", before=before.compile.target, after=after.compile.target)
    if old.triton_build != new.triton_build and old.triton_build and new.triton_build:
        was, now = before.compile.triton_version, after.compile.triton_version
        if was == now:
            was, now = f"{was} (build {old.triton_build[:8]})", f"{now} (build {new.triton_build[:8]})"
        yield Reason(kind="version", name="triton", before=was, after=now)
    elif (
        before.compile.target == after.compile.target
        and old.toolchain
        and new.toolchain
        and old.toolchain != new.toolchain
    ):
        name = "ptxas" if _backend(after) == "cuda" else "toolchain"
        yield Reason(kind="version", name=name, before=_release(old.toolchain), after=_release(new.toolchain))


def _variable(name: str, before: Variant, after: Variant) -> Reason:
    was, now = (variant.inputs.environment.get(name, UNSET) for variant in (before, after))
    return Reason(kind="environment", name=name, before=was, after=now)


def _release(toolchain: str) -> str:
    version = re.search(r"\bV\d+(\.\d+)+", toolchain)
    return version[0] if version else " ".join(toolchain.split())


def _backend(variant: Variant) -> str:
    return (variant.compile.target or "").partition(":")[0]
