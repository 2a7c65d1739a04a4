"""Finds autotunings whose benchmarks changed an argument that nothing put back."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from triton_trace_collector.analysis.code.dataflow import Dataflow, Element
from triton_trace_collector.analysis.code.side_effects import Change, SideEffect, SideEffects, find_side_effects
from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.jobs import configs
from triton_trace_collector.analysis.report.tuning_code import MAX_COMPILES, CodeReader, KernelCode
from triton_trace_collector.base.units import listed, short_place
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import Autotune, AutotuneConfig
from triton_trace_collector.model.reader import Reader

_SAMPLED_SIZES = 4
_NAMED_KERNELS = 5
_VERBS = {
    Change.ACCUMULATES: "adds to {}",
    Change.UPDATES: "updates {} in place",
    Change.OVERWRITES: "reads {} and then overwrites it",
}


class TuningSideEffects(NamedTuple):
    findings: list[Finding]
    notes: list[str]  # what could not be decided


def search_for_side_effects(reader: Reader, rows: list[Compile], autotunes: list[Autotune]) -> TuningSideEffects:
    """Return a finding for each kernel and argument that autotuning's benchmarks changed and nothing put back."""
    benchmarks = list(_distinct_benchmarks(rows, autotunes))
    reader = reader.for_group([config.compile_id for _, config in benchmarks[:MAX_COMPILES] if config.compile_id])
    code_reader, findings = CodeReader(reader), dict[object, Finding]()
    unexamined = {each.kernel for each in autotunes if each.tuner == "triton" and not each.cached and not each.file}
    left_to_hooks: set[str] = set()
    for tuning, config in benchmarks:
        code = code_reader.code(config.compile_id) if config.compile_id else None
        tensors = {name: group[0] for group in tuning.aliases for name in group}
        effects, is_complete = _examine(code, tuning, config, tensors) if code else ({}, False)
        if not is_complete:
            unexamined.add(tuning.kernel)
        restored = {tensors.get(name, name) for name in tuning.reset_to_zero + tuning.restore_value}
        for name, effect in effects.items():
            place = (tuning.file, tuning.line, tuning.kernel, name)
            if tensors.get(name, name) in restored or place in findings:
                continue
            if tuning.hooks:
                left_to_hooks.add(tuning.kernel)
            elif code:
                findings[place] = _describe(reader, tuning, config, code, effect)
    notes = {
        "These kernels could not be fully examined for side effects of autotuning": unexamined,
        "These autotuned kernels change an argument, and putting it back is left to their hooks": left_to_hooks,
    }
    return TuningSideEffects(
        list(findings.values()), [f"{note}: {_listed(kernels)}." for note, kernels in notes.items() if kernels]
    )


def _examine(code: KernelCode, tuning: Autotune, config: AutotuneConfig, tensors: dict[str, str]) -> SideEffects:
    """Find the side effects of one config's code, with the arguments that it was benchmarked with."""
    scalars = {argument.name: argument.value for argument in tuning.arguments}

    def follow_edges() -> list[Dataflow]:
        """Follow the elements at the ends of a block, of the grid and of each size."""
        sizes = [value for value in scalars.values() if isinstance(value, int) and value > 1]
        programs = {0, tuning.grid[0] - 1} if tuning.grid and config.index == tuning.winner else {0}
        lanes = {0, 1, -1, *(size - 1 for size in sizes[:_SAMPLED_SIZES])}
        flows = (code.follow(scalars, tensors, Element(program, lane)) for program in programs for lane in lanes)
        return [flow for flow in flows if flow]

    flow = code.follow(scalars, tensors)
    return find_side_effects(flow, tensors, follow_edges) if flow else SideEffects({}, False)


def _listed(kernels: set[str]) -> str:
    return listed(sorted(kernels), _NAMED_KERNELS)


def _distinct_benchmarks(rows: list[Compile], autotunes: list[Autotune]) -> Iterator[tuple[Autotune, AutotuneConfig]]:
    """Yield the configs that ran, the winners first, without repeats such as those of other ranks."""
    hashes = {row.id: row.hash for row in rows} if autotunes else {}
    tunings = list(zip(autotunes, map(_settings, autotunes), strict=True))
    seen = set()
    for wins in (True, False):
        for tuning, settings in tunings:
            for config in (each for each in tuning.configs if each.ran and (each.index == tuning.winner) is wins):
                identity = (hashes.get(config.compile_id or "") or config.compile_id, settings)
                if identity not in seen:
                    seen.add(identity)
                    yield tuning, config


def _settings(tuning: Autotune) -> str:
    """Return a text that is equal for autotunings in which the same code has the same effects."""
    zeros = [argument.name for argument in tuning.arguments if argument.value == 0]  # they switch code off
    restored = tuning.reset_to_zero, tuning.restore_value, tuning.hooks
    return repr((tuning.kernel, tuning.file, tuning.aliases, restored, zeros))


def _describe(
    reader: Reader, tuning: Autotune, config: AutotuneConfig, code: KernelCode, effect: SideEffect
) -> Finding:
    name = str(effect.write.pointer.argument)
    places = (place for place in code.module.frames(effect.write.operation) if place.line)
    line = Sources(reader, code.detail.inputs.functions).line(places)
    details = [f"{line.file}:{line.line}: {line.text}"] if line and line.text else []
    if effect.load and effect.load.pointer.argument != name:
        details.append(f"{effect.load.pointer.argument} and {name} are the same tensor in this launch.")
    # A loser may do no harm, as when it adds to an output that the winner then stores anew.
    if is_wrong := config.index == tuning.winner:
        details.append("Each benchmark run does so again, so the first launch with each key gives a wrong result.")
    else:
        details.append(f"It does so with {configs.words(config)}. The result is wrong whenever that config wins.")
    what = f"{tuning.kernel}, which {_VERBS[effect.change].format(name)}"
    finding = Finding(
        kind="tuning_side_effect",
        severity="error" if is_wrong else "warning",
        title=f"Autotuning {'changes' if is_wrong else 'can change'} the result of {what}",
        kernel=tuning.kernel,
        name=name,
        file=line.file if line else tuning.file,
        line=line.line if line else tuning.line,
        details=details,
        compiles=[code.detail.id],
    )
    decorator = f"@triton.autotune at {short_place(tuning.file, tuning.line)}"
    is_pointer = any(each.name == name and each.type.startswith("*") for each in code.detail.inputs.arguments)
    if not (is_pointer and name.isidentifier()):
        finding.remedy = "restore_in_hook"
        finding.advice = (
            f"restore_value cannot reach a tensor in a descriptor or a tuple. Give {decorator} "
            f"a pre_hook that saves {name} and a post_hook that puts it back."
        )
    elif effect.change is Change.ACCUMULATES:
        finding.remedy = "reset_to_zero"
        finding.advice = (
            f"Add {name} to reset_to_zero in {decorator}, or to restore_value if it does not start at zero."
        )
        finding.snippet = f"reset_to_zero={json.dumps([*tuning.reset_to_zero, name])}"
    else:
        finding.remedy = "restore_value"
        finding.advice = f"Add {name} to restore_value in {decorator}."
        finding.snippet = f"restore_value={json.dumps([*tuning.restore_value, name])}"
    return finding
