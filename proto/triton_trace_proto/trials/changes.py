"""The changes that a trial can make to a recipe. Each kind edits the options or the source IR.

To add a kind, write a subclass of `_Change` with a tag of its own, and list it in `Change`. The tags and fields are
stored, and are part of a trial's id.
"""

import re
from typing import Any

import msgspec

_KERNEL = re.compile(r"^\s*tt\.func public @[^(\n]+\((.*)", re.MULTILINE)
_PARAMETER = re.compile(r"(?:^|, )%[\w.$-]+: ")
_PARAMETER_PARTS = re.compile(r"(.*?)(?: \{(tt\.[^{}]*)\})?((?: loc\(.*|\).*)?)", re.DOTALL)
_LOOP_STAGES = re.compile(r"(?<=\btt\.num_stages = )\d{1,9}(?= : i32)")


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


Change = SetOption | SetParameterAttribute | LimitLoopStages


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
