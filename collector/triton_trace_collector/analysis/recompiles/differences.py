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

from triton_trace_collector.analysis.recompiles.arguments import argument_differences
from triton_trace_collector.model.compiles import Compile, Inputs, Reason, SourceFunction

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
TUNING_OPTIONS = frozenset(
    {"num_warps", "num_stages", "num_ctas", "maxnreg", "waves_per_eu", "matrix_instr_nonkdim", "kpack"}
)
# Variables that reach the cache key through an option that they set.
OPTION_VARIABLES = {
    "arch": "TRITON_OVERRIDE_ARCH",
    "debug": "TRITON_DEBUG",
    "enable_fp_fusion": "TRITON_DEFAULT_FP_FUSION",
    "extern_libs": "TRITON_LIBDEVICE_PATH",
    "instrumentation_mode": "TRITON_INSTRUMENTATION_MODE",
    "ptx_options": "PTXAS_OPTIONS",
}
_SWITCHES = {"1": "true", "on": "true", "true": "true", "0": "false", "off": "false", "false": "false"}
_CELL = re.compile(r"^<|/ipykernel_\d+/|/ipython-input-|/__marimo__")
UNSET = "unset"
IN_FILE = " in "
GENERATED_ANEW = "Inductor generated other code under this name"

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
                argument.keyed_as or argument.value,
                *sorted(map(str, argument.attributes.items())),
            )
        for name, value in inputs.options.items():
            found["option", name] = str(value)
        for name in inputs.cache_variables:
            found["variable", name] = _keyed(inputs, name)
        for name, function in _by_name(inputs.functions).items():
            found["function", name] = (function.digest, function.line)
        for name, value in inputs.globals.items():
            found["global", name] = value
        return found

    def is_same_kernel(self, other: "Variant") -> bool:
        """False for two functions that only share a name."""
        if not (self.inputs.functions and other.inputs.functions):
            return (self.compile.frontend == "file") == (other.compile.frontend == "file")
        mine, theirs = self.inputs.functions[0], other.inputs.functions[0]
        if mine.digest == theirs.digest:
            return True
        names, others = ({argument.name for argument in each.inputs.arguments} for each in (self, other))
        if mine.file == theirs.file:
            # Within a process a file is not edited, so there it holds two functions. Or they are generated.
            return self.compile.process != other.compile.process or mine.line == theirs.line
        # A copy of the project, or a notebook's cell that ran again, has another path.
        alike = _file_name(mine) == _file_name(theirs) and len(names & others) > len(names ^ others)
        return names == others or (alike and not self.may_be_namesake(other))

    def is_same_copy(self, other: "Variant") -> bool:
        """Inductor writes a user's kernel into a file of its own, and chooses its options."""
        return (self.compile.frontend == "inductor") == (other.compile.frontend == "inductor")

    def may_be_namesake(self, other: "Variant") -> bool:
        """Whether their files may hold two kernels as well as two versions of one."""
        mine, theirs = self.inputs.functions[0], other.inputs.functions[0]
        if mine.file == theirs.file or not (self._is_in_a_module() and other._is_in_a_module()):
            return False
        return self.compile.process == other.compile.process or _file_name(mine) != _file_name(theirs)

    def _is_in_a_module(self) -> bool:
        """Not in a file that is made anew for each version of the kernel."""
        return self.compile.frontend != "inductor" and not _CELL.search(self.inputs.functions[0].file)


def distance(a: Facets, b: Facets) -> tuple[int, int]:
    """How many inputs differ, and then in how many respects: `n` turning from i32 to i64 is one, to 1 is more."""
    differing = {key for key, _ in a.items() ^ b.items()}
    respects = 0
    for key in differing:
        first, second = a.get(key), b.get(key)
        respects += len(set(first) ^ set(second)) if isinstance(first, tuple) and isinstance(second, tuple) else 2
    return len(differing), respects


def differences(before: Variant, after: Variant) -> list[Reason]:
    """Every cause, without advice. What merely follows from another cause is left out."""
    if not after.is_same_copy(before):
        return [Reason(kind="source", name=after.compile.kernel, after="torch.compile compiles a copy of its own")]
    arguments = argument_differences(before.inputs, after.inputs, same_backend=_backend(before) == _backend(after))
    return [*arguments, *_options(before, after), *_source(before, after), *_setting(before, after)]


def identical_code(before: Variant, after: Variant) -> bool | None:
    """None when either made no code, and for one PTX that ptxas was set to treat in two ways."""
    old, new = before.compile.instructions, after.compile.instructions
    if not (old and new):
        return None
    if old != new:
        return False
    return True if _backend(after) != "cuda" or _assembler(before.inputs) == _assembler(after.inputs) else None


def _assembler(inputs: Inputs) -> tuple[Any, ...]:
    options = inputs.options
    unoptimized = _keyed(inputs, "DISABLE_PTXAS_OPT") == "true"
    return inputs.toolchain, options.get("ptx_options") or None, options.get("enable_fp_fusion"), unoptimized


def chosen_options(inputs: Inputs) -> dict[str, Any]:
    """Without those that follow from the target, or that name files of the machine."""
    derived = _TARGET_OPTIONS | {"extern_libs", "ir_override"}
    return {name: value for name, value in inputs.options.items() if name not in derived}


def _options(before: Variant, after: Variant) -> Iterator[Reason]:
    old, new = before.inputs.options, after.inputs.options
    if old == new:
        return
    names = old.keys() | new.keys()
    if before.compile.hash is None or after.compile.hash is None:
        # Options that Triton refused are recorded as given, without the defaults.
        names = set((new if after.compile.hash is None else old).keys())
    if _backend(before) != _backend(after):
        names &= {"num_warps"}
    elif before.inputs.triton_build != after.inputs.triton_build:
        names &= TUNING_OPTIONS & old.keys() & new.keys()
    elif before.compile.target != after.compile.target:
        names -= _TARGET_OPTIONS
    elif old.get("arch") != new.get("arch"):
        names -= _TARGET_OPTIONS - {"arch"}
    for name in sorted(names):
        if old.get(name) == new.get(name):
            continue
        variable = OPTION_VARIABLES.get(name, "")
        is_alike = before.inputs.environment.get(variable) == after.inputs.environment.get(variable)
        if is_alike or not _have_variables(before, after):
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
    pairs = [(old[name], function) for name, function in new.items() if name in old]
    edited = [(a, b) for a, b in pairs if a.digest != b.digest]
    if after.compile.frontend == "inductor" and any((a.digest, a.line) != (b.digest, b.line) for a, b in pairs):
        yield Reason(kind="source", name=after.compile.kernel, after=GENERATED_ANEW)
        return
    for a, b in edited:
        is_unsure = b is after.inputs.functions[0] and after.may_be_namesake(before)
        old_text, new_text = (f"text {each.digest[:8]}" + f"{IN_FILE}{each.file}" * is_unsure for each in (a, b))
        yield Reason(kind="source", name=b.name, before=old_text, after=new_text)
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
    for name in sorted({*old.cache_variables, *new.cache_variables}) if _have_variables(before, after) else ():
        if _keyed(old, name) != _keyed(new, name):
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


def _have_variables(*variants: Variant) -> bool:
    """They are recorded with the hash. A compile that failed before it has none, though they may have been set."""
    return all(variant.compile.hash for variant in variants)


def _keyed(inputs: Inputs, name: str) -> str | None:
    """A variable as Triton keys on it: all spellings of a switch are one, but off is not the same as unset."""
    value = inputs.environment.get(name)
    return value and _SWITCHES.get(value.lower(), value)


def _variable(name: str, before: Variant, after: Variant) -> Reason:
    was, now = (variant.inputs.environment.get(name, UNSET) for variant in (before, after))
    return Reason(kind="environment", name=name, before=was, after=now)


def _release(toolchain: str) -> str:
    version = re.search(r"\bV\d+(\.\d+)+", toolchain)
    return version[0] if version else " ".join(toolchain.split())


def _backend(variant: Variant) -> str:
    return (variant.compile.target or "").partition(":")[0]
