"""The finding about spilled registers: the line that spills, and what a trial with more warps showed."""

import re
from collections import Counter

from triton_trace_collector.analysis.code.occupancy import occupancy
from triton_trace_collector.analysis.lines.mapping import line_map
from triton_trace_collector.analysis.trials import trials_of
from triton_trace_collector.base.units import short_place
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.reader import Reader, attachment_or_none
from triton_trace_proto import backends
from triton_trace_proto.trials.changes import SetOption
from triton_trace_proto.trials.records import TrialResult

_MAX_NVIDIA_REGISTERS = 255
_SPILL_STORE = re.compile(r"\bSTL\b|; \d+-byte Folded Spill")
_WORTHWHILE_FACTOR = 4  # by which more warps must cut the spills that they do not remove


def add_spilling_line(finding: Finding, reader: Reader, row: Compile) -> None:
    """Move the finding to the Python line with the most spill stores, if the machine code shows one."""
    found = line_map(reader, row.id)
    pane = next((pane for pane in found.panes if pane.stage == found.machine_stage), None)
    text = pane and attachment_or_none(reader, pane.digest)
    if not (pane and text):
        return
    code = text.decode(errors="replace").split("\n")
    stores = Counter(source for source, line in zip(pane.source, code, strict=False) if _SPILL_STORE.search(line))
    if placed := [(source, count) for source, count in stores.most_common() if source]:
        source, count = found.sources[placed[0][0] - 1], placed[0][1]
        finding.file, finding.line = source.file, source.line
        place = short_place(source.file, source.line) + (f": {source.text.strip()}" if source.text else "")
        finding.details.append(f"{count:,} of the {stores.total():,} stores to local memory are at {place}")


def add_advice(finding: Finding, reader: Reader, row: Compile) -> None:
    """Advise more warps if a trial showed that they help, smaller blocks if it showed that they do not."""
    tried = _by_warps(trials_of(reader, row))
    usable = {warps: result for warps, result in tried.items() if _can_run(result, row)}
    best = min(usable, key=lambda warps: (usable[warps].spill_store_bytes, warps), default=None)
    spills = usable[best].spill_store_bytes or 0 if best else None
    if best is not None and spills is not None and spills * _WORTHWHILE_FACTOR <= (row.spill_store_bytes or 0):
        amount = f"only {spills:,} bytes" if spills else "nothing"
        fact = f"num_warps={best} spills {amount}, at {usable[best].registers} registers."
        if _lost_autotuning(reader, row, best):
            finding.details.append(f"{fact} The autotuner tried that config too, and chose this one.")
        else:
            finding.advice = fact + " Add it to the autotuner's configs." * bool(row.autotune)
            finding.remedy, finding.checked = "more_warps", True
    elif tried:
        finding.details.append(
            "More warps do not remove the spills: " + "; ".join(_refutation(*each, row) for each in tried.items())
        )
        finding.advice, finding.remedy = "Smaller blocks need fewer registers.", "smaller_blocks"
    elif row.registers == _MAX_NVIDIA_REGISTERS and backends.of_target(row.target) is backends.CUDA:
        finding.advice = "It has all the registers that a thread can get. More warps or smaller blocks need fewer."
        finding.remedy = "more_warps"


def _by_warps(results: list[TrialResult]) -> dict[int, TrialResult]:
    """Return the finished trials that changed only num_warps, fewest warps first."""
    found = {}
    for result in results:
        match result.trial.changes:
            case (SetOption("num_warps", warps),) if result.outcome == "failed" or result.spill_store_bytes is not None:
                found[warps] = result
    return dict(sorted(found.items()))


def _can_run(result: TrialResult, row: Compile) -> bool:
    """Whether the trial compiled, and its shared memory is known to fit on the GPU."""
    if result.code is None:
        return False
    fit = occupancy(row.target, result.code, result)
    return (result.shared_bytes or 0) <= (row.shared_bytes or 0) or (fit is not None and fit.programs > 0)


def _refutation(warps: int, result: TrialResult, row: Compile) -> str:
    if result.outcome == "failed":
        return f"with {warps} it does not compile"
    if not _can_run(result, row):
        return f"with {warps} it needs {result.shared_bytes:,} bytes of shared memory"
    return f"with {warps} it spills {result.spill_store_bytes:,} bytes"


def _lost_autotuning(reader: Reader, row: Compile, warps: int) -> bool:
    """Whether the autotuning that chose this compile also had its config with that many warps."""
    tunings = reader.autotunes(id=row.autotune) if row.autotune else []
    rivals = {config.compile_id for tuning in tunings for config in tuning.configs if config.compile_id}
    inputs = reader.inputs({row.id, *rivals}) if rivals else {}
    own = inputs.get(row.id)
    return own is not None and any(
        each.arguments == own.arguments and each.options == own.options | {"num_warps": warps}
        for each in inputs.values()
    )
