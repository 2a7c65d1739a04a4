"""Selects one autotuning for each key of Triton's tuning cache, so that all ranks get the same config."""

import math
from collections.abc import Hashable

from triton_trace_collector.analysis.jobs import configs, grouped
from triton_trace_collector.analysis.recompiles.variants import Variant, gave_code, read_variants
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import Autotune
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.warm import Cause, NotWarmed, PlannedChoice, WarmPlan


def add_choices(
    plan: WarmPlan, reader: Reader, rows: list[Compile], autotunes: list[Autotune], altered: set[str | None]
) -> None:
    """Add the choices to the plan. `altered` are the hashes of compiles whose code was not that of their source."""
    compiled = _Compiled(reader, rows)

    def leave_out(autotune: Autotune, cause: Cause, reason: str) -> None:
        plan.not_warmed.append(
            NotWarmed(item="choice", id=autotune.id, kernel=autotune.kernel, cause=cause, reason=reason)
        )

    own = (autotune for autotune in autotunes if autotune.tuner == "triton")
    for alike in grouped(own, lambda each: (each.cache_key or (each.kernel, each.key), each.no_gpu)).values():
        last = alike[-1]
        if all(each.winner is None for each in alike):
            leave_out(last, "failed", "It ended without a choice.")
        elif last.cache_key is None:
            reason = (
                "Its key in the tuning cache was not recorded: the trace is from release 0.1, "
                "or its key or a config holds an object that cannot be built again."
            )
            leave_out(last, "not_recorded", reason)
        elif not (fit := [each for each in alike if not compiled.hashes_of(each) & altered]):
            leave_out(last, "overridden", "It measured code that was overridden, or compiled with passes left out.")
        else:
            by_winner = grouped(fit, lambda each: repr((won := configs.winner(each)) and won.config)).values()
            best, lacking = compiled.settle(list(by_winner))
            chosen, winner = best[-1], compiled.winner_of(best[-1])
            plan.choices.append(PlannedChoice(id=chosen.id, winner_hash=winner.hash if winner else None))
            plan.disagreements += len(by_winner) > 1
            if lacking:
                reason = (
                    f"Its processes chose different configs, and the one that all get was never compiled for "
                    f"{counted(len(lacking), 'specialization')} that others launched. Trace a run with this cache, "
                    "and warm again."
                )
                leave_out(chosen, "other_winner", reason)


def _best_time(autotunes: list[Autotune]) -> float:
    return min((winner.time_ms or math.inf) if (winner := configs.winner(each)) else math.inf for each in autotunes)


class _Compiled:
    """The specializations, such as alignments, for which each config of a kernel was compiled and launched."""

    def __init__(self, reader: Reader, rows: list[Compile]) -> None:
        self._reader = reader
        self._by_id = {row.id: row for row in rows}
        self._by_kernel = grouped(rows, lambda row: row.kernel)
        self._with_same_config: dict[str, list[Variant]] = {}  # by compile; read only for a kernel that needs it

    def hashes_of(self, autotune: Autotune) -> set[str | None]:
        found = (self._by_id.get(config.compile_id or "") for config in autotune.configs)
        return {row.hash for row in found if row}

    def winner_of(self, autotune: Autotune) -> Compile | None:
        winner = configs.winner(autotune)
        return self._by_id.get(winner.compile_id or "") if winner else None

    def settle(self, by_winner: list[list[Autotune]]) -> tuple[list[Autotune], set[str]]:
        """Return the autotunings whose winner all get, and the launched specializations that it lacks."""
        if len(by_winner) == 1:
            return by_winner[0], set()
        # Only a process's own winner was compiled for the arguments that came after its tuning.
        launched = set().union(*(self._launched_with(same[0]) for same in by_winner))
        best = min(by_winner, key=lambda same: (len(launched - self._built_for(same[0])), -len(same), _best_time(same)))
        return best, launched - self._built_for(best[-1])

    def _built_for(self, autotune: Autotune) -> set[str]:
        return {_specialization(each) for each in self._like_winner(autotune) if gave_code(each.compile)}

    def _launched_with(self, autotune: Autotune) -> set[str]:
        return {_specialization(each) for each in self._like_winner(autotune) if each.compile.launches != 0}

    def _like_winner(self, autotune: Autotune) -> list[Variant]:
        if (winner := self.winner_of(autotune)) is None:
            return []
        if rows := self._by_kernel.pop(winner.kernel, None):
            for alike in grouped(read_variants(self._reader, rows), _config_of).values():
                self._with_same_config |= {each.compile.id: alike for each in alike}
        return self._with_same_config.get(winner.id, [])


def _config_of(variant: Variant) -> Hashable:
    """Return what is equal for the compiles of one config, with the same constexprs and types of tensor."""
    inputs = variant.inputs
    fixed = [(each.type, each.value) for each in inputs.arguments if each.declared_constexpr or "*" in each.type]
    return repr((variant.compile.target, [each.digest for each in inputs.functions], inputs.options, fixed))


def _specialization(variant: Variant) -> str:
    return repr([each for each in variant.inputs.arguments if not each.declared_constexpr])
