"""A variant: one compile of a kernel, with the inputs that Triton keys its caches on.

Triton looks a kernel up by each argument's type and specialization and by its options. On disk the key also covers
the source of the kernel and its callees with their line numbers, constexpr globals, some variables, the target, the
assembler and the Triton build.
"""

import base64
import os
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from triton_trace_collector.model.compiles import Compile, Inputs, SourceFunction
from triton_trace_collector.model.reader import Reader

# Triton sets these from the target.
TARGET_OPTIONS = frozenset(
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
_NOTEBOOK_CELL = re.compile(r"^<|/ipykernel_\d+/|/ipython-input-|/__marimo__")

KeyPart = tuple[str, str]  # the category and name of one part of the cache key


@dataclass(frozen=True)
class Variant:
    """A compile together with its inputs."""

    compile: Compile
    inputs: Inputs

    @property
    def backend(self) -> str:
        return (self.compile.target or "").partition(":")[0]

    @property
    def definition(self) -> SourceFunction | None:
        """The kernel's own function. A compile of an IR file has none."""
        return self.inputs.functions[0] if self.inputs.functions else None

    @cached_property
    def functions(self) -> dict[str, SourceFunction]:
        """The kernel and its callees by name. Callees of different modules can share a name, so repeats get a `'`."""
        found: dict[str, SourceFunction] = {}
        for function in self.inputs.functions:
            name = function.name
            while name in found:
                name += "'"
            found[name] = function
        return found

    @cached_property
    def key_parts(self) -> dict[KeyPart, Hashable]:
        """The value of each part of Triton's cache key."""
        inputs = self.inputs
        parts: dict[KeyPart, Hashable] = {
            ("target", ""): self.compile.target,
            ("build", ""): inputs.triton_build,
            ("toolchain", ""): inputs.toolchain,
            ("line", ""): inputs.first_line,
        }
        for argument in inputs.arguments:
            attributes = sorted(map(str, argument.attributes.items()))
            parts["argument", argument.name] = (argument.type, argument.keyed_as or argument.value, *attributes)
        parts |= {("option", name): str(value) for name, value in inputs.options.items()}
        parts |= {("variable", name): self.variable(name) for name in inputs.cache_variables}
        parts |= {("function", name): (function.digest, function.line) for name, function in self.functions.items()}
        parts |= {("global", name): value for name, value in inputs.globals.items()}
        return parts

    @cached_property
    def unkeyed(self) -> dict[tuple[str, str], str]:
        """The values that the kernel reads and Triton's cache key leaves out, by function and dotted name."""
        by_function = zip(self.functions, self.inputs.unkeyed, strict=False)
        return {(function, name): text for function, values in by_function for name, text in values.items()}

    @property
    def reads_own_values(self) -> bool:
        """Whether any value outside the key is more than a name that was imported from Triton, such as `rsqrt`."""
        return any(not text.endswith(f".{name}") for (_, name), text in self.unkeyed.items())

    @property
    def entry_folder(self) -> str:
        """The folder of its entry in Triton's cache, or words for it where that is not known."""
        entry, hash = self.inputs.cache_entry, self.compile.hash or ""
        if (entry and entry.manager) or not (self.inputs.cache_dir and re.fullmatch("[0-9a-f]{64}", hash)):
            return (entry and entry.folder) or "its cache entry"
        return os.path.join(self.inputs.cache_dir, base64.b32encode(bytes.fromhex(hash)).decode().rstrip("="))

    def variable(self, name: str) -> str | None:
        """Return a variable's value as Triton keys on it: 1, on and true are the same, but off differs from unset."""
        value = self.inputs.environment.get(name)
        return value and _SWITCHES.get(value.lower(), value)

    def is_same_kernel(self, other: "Variant") -> bool:
        """Return whether two variants of one name are of the same kernel, and not of two unrelated functions."""
        mine, theirs = self.definition, other.definition
        if not (mine and theirs):
            return (self.compile.frontend == "file") == (other.compile.frontend == "file")
        if mine.digest == theirs.digest:
            return True
        if mine.file == theirs.file:
            # Within a process a file is not edited, so there it holds two functions. Or they are generated.
            return self.compile.process != other.compile.process or mine.line == theirs.line
        # A copy of the project, or a notebook's cell that ran again, has another path.
        names, others = ({argument.name for argument in each.inputs.arguments} for each in (self, other))
        is_similar = _has_same_file_name(mine, theirs) and len(names & others) > len(names ^ others)
        return names == others or (is_similar and not self.may_be_another_kernel(other))

    def is_same_copy(self, other: "Variant") -> bool:
        """Return False if only one of the two is Inductor's copy of the kernel, which has its own file and options."""
        return (self.compile.frontend == "inductor") == (other.compile.frontend == "inductor")

    def may_be_another_kernel(self, other: "Variant") -> bool:
        """Return whether the two are defined in two modules, and so may only share a name."""
        mine, theirs = self.inputs.functions[0], other.inputs.functions[0]
        if mine.file == theirs.file or self._is_in_a_generated_file() or other._is_in_a_generated_file():
            return False
        return self.compile.process == other.compile.process or not _has_same_file_name(mine, theirs)

    def _is_in_a_generated_file(self) -> bool:
        return self.compile.frontend == "inductor" or bool(_NOTEBOOK_CELL.search(self.inputs.functions[0].file))


def gave_code(row: Compile) -> bool:
    """Return whether the compiler succeeded, even if the GPU then refused to load the kernel."""
    return row.status == "ok" or row.stage == "load"


def read_variants(reader: Reader, rows: Iterable[Compile]) -> list[Variant]:
    """Read the compiles' inputs in one request. A compile that was pruned meanwhile is left out."""
    by_id = {row.id: row for row in rows}
    inputs = reader.inputs(list(by_id)) if by_id else {}
    return [Variant(row, inputs[id]) for id, row in by_id.items() if id in inputs]


def chosen_options(inputs: Inputs) -> dict[str, Any]:
    """Return the options, without those that follow from the target or that name files of the machine."""
    derived = TARGET_OPTIONS | {"extern_libs", "ir_override"}
    return {name: value for name, value in inputs.options.items() if name not in derived}


def _has_same_file_name(a: SourceFunction, b: SourceFunction) -> bool:
    return os.path.basename(a.file) == os.path.basename(b.file)
