"""The compile whose code is examined, with what each kind of finding needs to word it."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from triton_trace_collector.analysis.code.occupancy import shared_limit
from triton_trace_collector.analysis.code.parameters import original_of, parameter_names
from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.report.authors import can_edit, is_generated
from triton_trace_collector.analysis.report.slow_code.expressions import GRID_SIZES
from triton_trace_collector.analysis.trials import trials_of
from triton_trace_collector.base.units import short_place
from triton_trace_collector.model.compiles import CompileDetail, SourceFunction
from triton_trace_collector.model.findings import Finding, FindingKind
from triton_trace_collector.model.launches import LaunchArgument
from triton_trace_collector.model.reader import Reader, attachment_or_none
from triton_trace_proto.code.figures import CodeFigures, Item
from triton_trace_proto.code.mlir import MlirError
from triton_trace_proto.code.symptoms.values import Ttir
from triton_trace_proto.trials.changes import Change
from triton_trace_proto.trials.records import TrialResult

_ItemT = TypeVar("_ItemT", bound=Item)
_OTHER_PLACES = 4


class Subject:
    """One compile, with its figures. Its IR, source and trials are read only when a symptom calls for them."""

    def __init__(self, reader: Reader, detail: CompileDetail, figures: CodeFigures) -> None:
        self.reader, self.detail, self.figures = reader, detail, figures
        self.is_generated = is_generated(detail)
        self.bytes_read = 0
        self._sources = Sources(reader, detail.inputs.functions)

    def text(self, stage: str) -> str:
        """Return a stage's text, which is empty if the store does not have it."""
        digest = next((each.ir for each in self.detail.stages if each.name == stage), None)
        content = (attachment_or_none(self.reader, digest) if digest else None) or b""
        self.bytes_read += len(content)
        return content.decode(errors="replace")

    @cached_property
    def ttir(self) -> Ttir | None:
        """The TTIR that the code came from. Gluon has none, and an override may have replaced what it became."""
        try:
            return None if set(self.detail.overridden) - {"ttir"} else Ttir(self.text("ttir"))
        except MlirError:
            return None

    @cached_property
    def parameter_names(self) -> dict[int | None, str | None]:
        try:
            return dict(enumerate(parameter_names(self.ttir.module, self.detail.inputs.arguments) if self.ttir else ()))
        except MlirError:
            return {}

    def launched_with(self, name: str) -> list[LaunchArgument]:
        """Return an argument as it was in each recorded launch."""
        return [each for launch in self._original.first_launches for each in launch.arguments if each.name == name]

    @cached_property
    def launches(self) -> list[dict[str, int]]:
        """The integer arguments, constexprs and grid of each recorded launch, by name."""
        return [
            {each.name: each.value for each in launch.arguments if isinstance(each.value, int)}
            | {name: size for name, size in zip(GRID_SIZES, launch.grid or (), strict=False) if size}
            | self.constexprs
            for launch in self._original.first_launches
        ]

    def do_not_specialize(self, name: str) -> str | None:
        """Return what the decorator hides of an argument: its `value` or its `alignment`."""
        return next((each.do_not_specialize for each in self._original.inputs.arguments if each.name == name), None)

    @cached_property
    def _original(self) -> CompileDetail:
        return original_of(self.reader, self.detail)

    @cached_property
    def constexprs(self) -> dict[str, int]:
        """The constexpr arguments that are integers above 1. Flags and strides of 1 say nothing about a size."""
        values = {each.name: each.value or "" for each in self.detail.inputs.arguments if each.type == "constexpr"}
        return {
            name: int(text) for name, text in values.items() if text.isdecimal() and len(text) < 20 and int(text) > 1
        }

    @cached_property
    def constant_strides(self) -> dict[str, int]:
        """The constexprs that are named as strides."""
        return {name: value for name, value in self.constexprs.items() if "stride" in name.lower()}

    def annotation(self, name: str) -> str | None:
        """Return the type annotation of one of the kernel's parameters, as it is written."""
        nodes = self._syntax(self.detail.inputs.functions[:1])
        written = next((each.annotation for each in nodes if isinstance(each, ast.arg) and each.arg == name), None)
        return ast.unparse(written) if written else None

    @cached_property
    def arithmetic(self) -> list[ast.BinOp]:
        """The binary operations in the source of the kernel and its callees, each before those inside it."""
        return [each for each in self._syntax(self.detail.inputs.functions) if isinstance(each, ast.BinOp)]

    def _syntax(self, functions: Sequence[SourceFunction]) -> Iterator[ast.AST]:
        for function in functions:
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                yield from ast.walk(ast.parse("\n".join(self._sources.lines_of(function))))

    def can_edit(self, item: Item) -> bool:
        return can_edit(self.detail, item.file)

    def trial(self, changes: Sequence[Change]) -> TrialResult | None:
        """Return the trial of these changes, if it got as far as the compiler's answer."""
        ended = (each for each in self._trials if each.outcome in ("ok", "failed")) if changes else ()
        return next((each for each in ended if each.trial.changes == tuple(changes)), None)

    def shared_memory_excess(self, trial: TrialResult) -> str | None:
        """Say how much shared memory a trial's kernel needs, if that is more than the GPU has."""
        needed, limit = trial.shared_bytes or 0, shared_limit(self.detail.target)
        return f"{needed:,} bytes of shared memory, and the GPU has {limit:,}" if limit and needed > limit else None

    @cached_property
    def _trials(self) -> list[TrialResult]:
        return trials_of(self.reader, self.detail)

    def finding(self, kind: FindingKind, item: Item, problem: str, name: str | None) -> Finding:
        """Return an `info` finding at an item's place, with its line of source and its callers as details."""
        finding = Finding(
            kind=kind,
            severity="info",
            title=f"{self.detail.kernel}: {problem}",
            kernel=self.detail.kernel,
            name=name,
            compiles=[self.detail.id],
            evidence=list(item.evidence),
        )
        if item.file and item.line:
            own = self._sources.line([(item.file, item.line)])
            finding.file, finding.line = own.file if own else item.file, item.line
            finding.details = [self.quote(item.file, item.line)]
            finding.details += [f"called from {self.quote(each.file, each.line)}" for each in item.callers]
        if self.is_generated:  # The model's line is what the user can open.
            model = self.detail.torch.model_lines[:1] if self.detail.torch else []
            finding.details += [f"generated for {each.file}:{each.line}" for each in model]
        return finding

    def words_on(self, file: str, line: int) -> list[str]:
        """Return the names and numbers on a line of the kernel's source."""
        found = self._sources.line([(file, line)])
        return re.findall(r"\w+", found.text or "") if found else []

    def quote(self, file: str, line: int) -> str:
        """Format a place as `file:line`, followed by its source where that was recorded."""
        found = self._sources.line([(file, line)])
        return f"{found.file}:{line}: {found.text}" if found and found.text else f"{file}:{line}"


def same_place(item: Item, others: Sequence[_ItemT]) -> _ItemT | None:
    """Return the item of a trial that stands where this one does."""

    def place(each: Item) -> tuple[object, ...]:
        return each.line, each.column, [caller.line for caller in each.callers]

    return next((each for each in others if place(each) == place(item)), None)


def other_places(first: Item, others: Sequence[Item]) -> str:
    """List where other items stand, as in `line 7, helpers.py:20`."""

    def place(item: Item) -> str:
        return f"line {item.line}" if item.file == first.file else short_place(item.file, item.line)

    in_order = sorted(others, key=lambda each: (each.file != first.file, each.file or "", each.line or 0))
    places = list(dict.fromkeys(place(each) for each in in_order if each.line))
    return ", ".join(places[:_OTHER_PLACES]) + (" and elsewhere" if len(places) > _OTHER_PLACES else "")


def listed(words: Sequence[str]) -> str:
    """Join words as in `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def tile(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))
