"""The changes that a trial can make to a recipe. Each kind edits the options, the source IR or the TTIR.

To add a kind, write a subclass of `_Change` with a tag of its own, and list it in `Change`. The tags and fields are
stored, and are part of a trial's id.
"""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from triton_trace_proto.code.mlir import MlirError, Module, Operation
from triton_trace_proto.trials.ttir_edits import Edit, Site, site_of

_KERNEL = re.compile(r"^\s*tt\.func public @[^(\n]+\((.*)", re.MULTILINE)
_PARAMETER = re.compile(r"(?:^|, )%[\w.$-]+: ")
_PARAMETER_PARTS = re.compile(r"(.*?)(?: \{(tt\.[^{}]*)\})?((?: loc\(.*|\).*)?)", re.DOTALL)
_LOOP_STAGES = re.compile(r"(?<=\btt\.num_stages = )\d{1,9}(?= : i32)")
_IEEE_DOT = re.compile(r"(?<=\btt\.dot )%\S+, %\S+, %[^\s,]+(?= [:{])")  # MLIR leaves out the default precision.


class NotApplicableError(ValueError):
    """The source IR does not hold what a change is about."""


class _Change(msgspec.Struct, frozen=True, tag_field="kind"):
    def edit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        return options

    def edit_source(self, source: str) -> str:
        """Return the source IR with this change made. Raises NotApplicableError."""
        return source


class SetOption(_Change, frozen=True, tag="option"):
    """Compile with another value of an option, such as num_warps."""

    name: str
    value: int

    def edit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {self.name: self.value}


class SetParameterAttribute(_Change, frozen=True, tag="parameter_attribute"):
    """Set an attribute of a kernel's parameter, such as tt.divisibility, or with None remove it."""

    parameter: int  # an index into the parameters of the kernel's IR
    name: str
    value: int | None

    def edit_source(self, source: str) -> str:
        start, end = parameter_span(source, self.parameter)
        parts = _PARAMETER_PARTS.fullmatch(source, start, end)
        assert parts is not None
        attributes = [each for each in (parts[2] or "").split(", ") if each and each.split()[0] != self.name]
        attributes += [] if self.value is None else [f"{self.name} = {self.value} : i32"]
        written = f" {{{', '.join(sorted(attributes))}}}" if attributes else ""
        return source[:start] + parts[1] + written + parts[3] + source[end:]


class LimitLoopStages(_Change, frozen=True, tag="loop_stages"):
    """Lower the num_stages of each loop that sets its own, as `tl.range` can, to at most `value`."""

    value: int

    def edit_source(self, source: str) -> str:
        return _LOOP_STAGES.sub(lambda stages: str(min(int(stages[0]), self.value)), source)


class PipelineLoops(_Change, frozen=True, tag="pipeline_loops"):
    """Give `stages` to each loop that turns pipelining off for itself, as `tl.range(num_stages=1)` does."""

    stages: int

    def edit_source(self, source: str) -> str:
        return _changed(source, _LOOP_STAGES.sub(lambda old: old[0] if int(old[0]) > 1 else str(self.stages), source))


class SetParameterToOne(_Change, frozen=True, tag="parameter_is_one"):
    """Make an integer parameter the constant 1, as Triton does for an argument of 1."""

    parameter: int

    def edit_source(self, source: str) -> str:
        start, end = parameter_span(source, self.parameter)
        declared = re.match(r"(%\S+): (i\d+)", source[start:end])
        if not declared:
            raise NotApplicableError(f"parameter {self.parameter} is no integer")
        signature, _, body = source[start + len(declared[1]) :].partition("\n")
        constant = f"{declared[1]} = arith.constant 1 : {declared[2]}"
        return f"{source[:start]}%unused.{self.parameter}{signature}\n    {constant}\n{body}"


class ReplaceInteger(_Change, frozen=True, tag="integer"):
    """Replace every integer constant that has one value, as another value of a constexpr would."""

    old: int
    new: int

    def edit_source(self, source: str) -> str:
        pattern = rf"(arith\.constant (?:dense<)?){self.old}(?=>? : (?:tensor<[\dx]+)?i(?:32|64))"
        return _changed(source, re.sub(pattern, rf"\g<1>{self.new}", source))


class DeclareMultiple(_Change, frozen=True, tag="multiple_of"):
    """Declare that the scalar result of the operation at one place is a multiple of 16, as `tl.multiple_of` does."""

    operation: str
    line: int
    column: int | None

    def edit_source(self, source: str) -> str:
        try:
            module = Module(source)
        except MlirError as error:
            raise NotApplicableError(str(error)) from error
        lines, hint = source.split("\n"), "tt.divisibility = dense<16> : tensor<1xi32>"
        for each in (each for top in module.operations for each in top.walk() if each.name == self.operation):
            if (place := module.place(each)) and (place.line, module.column(each)) == (self.line, self.column):
                old, new = (" {", f" {{{hint}, ") if " {" in each.text else (" : ", f" {{{hint}}} : ")
                lines[each.line - 1] = lines[each.line - 1].replace(old, new, 1)
        return _changed(source, "\n".join(lines))


class UseTf32(_Change, frozen=True, tag="tf32"):
    """Give each dot whose input precision is ieee the precision tf32."""

    def edit_source(self, source: str) -> str:
        return _changed(source, _IEEE_DOT.sub(r"\g<0>, inputPrecision = tf32", source))


class EditOperation(_Change, frozen=True, tag="operation"):
    """Edit an operation of the TTIR, which the replay process does once it has made that stage."""

    edit: Edit
    site: Site

    @classmethod
    def of(cls, edit: Edit, module: Module, operation: Operation) -> "EditOperation | None":
        """Return the change for an operation of a module, or None if the operation has no line to be found by."""
        return cls(edit, site) if (site := site_of(module, operation)) else None


Change = (
    SetOption
    | SetParameterAttribute
    | LimitLoopStages
    | PipelineLoops
    | SetParameterToOne
    | ReplaceInteger
    | DeclareMultiple
    | UseTf32
    | EditOperation
)


def together(changes: Iterable[Change | None]) -> tuple[Change, ...]:
    """Return each of these changes once, or none at all if one of them cannot be made."""
    distinct = dict.fromkeys(changes)
    return () if None in distinct else tuple(filter(None, distinct))


def _changed(source: str, edited: str) -> str:
    if edited == source:
        raise NotApplicableError("the source IR has nothing that the change applies to")
    return edited


def parameter_span(source: str, parameter: int) -> tuple[int, int]:
    """Return where a kernel's parameter stands in the source IR. The last one's span runs to the end of its line."""
    kernel = _KERNEL.search(source)
    marks = list(_PARAMETER.finditer(kernel[1])) if kernel else []
    if kernel is None or not 0 <= parameter < len(marks):
        raise NotApplicableError(f"the kernel has no parameter {parameter}")
    end = marks[parameter + 1].start() if parameter + 1 < len(marks) else len(kernel[1])
    return kernel.start(1) + marks[parameter].start() + 2 * bool(parameter), kernel.start(1) + end


def own_loop_stages(source: str) -> int | None:
    """Return the largest num_stages that a loop of the source IR sets for itself, or None if no loop does."""
    return max(map(int, _LOOP_STAGES.findall(source)), default=None)
