"""Lists the optional passes of a run's kernels in one sequence, and plans a run that stops at a place in it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.jobs.configs import losing_compiles
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.model.compiles import CompileDetail, Pass
from triton_trace_proto.code.mlir import MlirError, Module
from triton_trace_proto.code.symptoms.values import DOTS
from triton_trace_proto.skipped_passes import OPTIONAL, optional_from

# NVIDIA cannot lower a scaled dot, or one whose operands are narrower than its result, without this pass. The search
# would find that out by compiling, but at the cost of several runs for each such kernel.
_LOWERS_MIXED_DOTS = "tritongpu-accelerate-matmul"


class Step(NamedTuple):
    """An optional pass of one compile."""

    compile: CompileDetail
    pass_: Pass

    def __str__(self) -> str:
        return f"{self.pass_.name} (pass {self.pass_.index} of {self.compile.kernel})"


class Plan(NamedTuple):
    """Which passes each compile of a run leaves out, as `skipped_passes.write_plan` takes it."""

    default: str
    by_variant: dict[str, str]


@dataclass
class StepSequence:
    """The steps of the first run, in order. A *cut* at n runs the first n of them, and no optional pass after those."""

    steps: list[Step] = field(default_factory=list)
    kept: list[Step] = field(default_factory=list)  # those that turned out to be needed
    compiles: dict[str, CompileDetail] = field(default_factory=dict)  # by variant key, in order
    not_examined: list[str] = field(default_factory=list)  # kernels of which no pass is left out
    untouched: set[str] = field(default_factory=set)  # the variant keys of those that have one
    losers: set[str] = field(default_factory=set)  # the variant keys of configs that lost an autotuning

    @classmethod
    def of_job(cls, traces: Traces, job: str) -> "StepSequence":
        sequence, losers = cls(), losing_compiles(traces.autotunes(job=job))
        for alike in grouped(traces.compiles(job=job), lambda row: row.hash or row.id).values():
            has_lost = all(row.id in losers and not row.launches for row in alike)
            # Other processes only repeat these. One process can give a hash several keys, by spelling out a default.
            for row in (row for row in alike if row.process == alike[0].process):
                sequence._add_compile(traces, traces.show(row.id), has_lost=has_lost)
        return sequence

    def _add_compile(self, traces: Traces, compile: CompileDetail, *, has_lost: bool) -> None:
        if compile.variant_key is None:
            self.not_examined += [compile.kernel] * (compile.stage != "options")
        elif compile.variant_key not in self.compiles:
            self.compiles[compile.variant_key] = compile
            if has_lost:
                self.losers.add(compile.variant_key)
            else:
                self._add_steps(traces, compile)

    def _add_steps(self, traces: Traces, compile: CompileDetail) -> None:
        for each in compile.passes:
            if each.name in OPTIONAL:
                is_needed = each.name == _LOWERS_MIXED_DOTS and _has_mixed_dot(
                    traces.ir(compile.id, pass_index=each.index - 1)
                )
                (self.kept if is_needed else self.steps).append(Step(compile, each))

    def keep(self, index: int) -> None:
        """Note that a step's kernel does not compile without it."""
        self.kept.append(self.steps.pop(index))

    def is_listed(self, compile: CompileDetail) -> bool:
        """Return whether a later run's compile is one whose passes are steps."""
        return compile.variant_key in self.compiles and compile.variant_key not in self.losers

    def leave_untouched(self, compile: CompileDetail) -> None:
        """Note that a compile that is not listed needs some optional pass, so that it gets all of them."""
        self.untouched.add(compile.variant_key or "")
        self.not_examined.append(compile.kernel)

    def plan(self, cut: int) -> Plan:
        first_left_out: dict[str, int] = {}
        for step in self.steps[cut:]:
            first_left_out.setdefault(step.compile.id, step.pass_.index)
        by_variant = {
            key: optional_from(first_left_out[compile.id], self._kept_indexes(compile))
            if compile.id in first_left_out
            else ""
            for key, compile in self.compiles.items()
            if key not in self.losers
        } | dict.fromkeys(self.untouched, "")
        # The first run may have ended before other kernels that the same pass breaks.
        return Plan(optional_from(0, {_LOWERS_MIXED_DOTS, *(step.pass_.name for step in self.kept)}), by_variant)

    def _kept_indexes(self, compile: CompileDetail) -> list[int]:
        return [step.pass_.index for step in self.kept if step.compile is compile]

    def describe(self, cut: int) -> str:
        """Say which passes a cut leaves out."""
        if cut == len(self.steps):
            return "none"
        return f"from {self.steps[cut]} on" if cut else "all optional passes"


def _has_mixed_dot(ir: bytes) -> bool:
    try:
        operations = [each for top in Module(ir.decode(errors="replace")).operations for each in top.walk()]
    except MlirError:
        return False  # the search finds out whether the pass is needed
    return any(
        each.name == "tt.dot_scaled" or len({type.element for type in (*each.types[:1], *each.result_types)}) > 1
        for each in operations
        if each.name in DOTS
    )
