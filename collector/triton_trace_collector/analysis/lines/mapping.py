"""Maps each line of a compile's IR and machine code to its Python line and its TTGIR operation."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from triton_trace_collector.analysis.ir import machine_code
from triton_trace_collector.analysis.lines import profiles, texts
from triton_trace_collector.analysis.lines.python_lines import NOWHERE, Origin, PythonLines
from triton_trace_collector.analysis.lines.texts import Text
from triton_trace_collector.base.units import short_id
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.lines import CallSite, InlinedCode, LineMap, OperationLine, Pane, ProfileCounts
from triton_trace_collector.model.reader import Reader

_TRAILING_LOCATION = re.compile(r" loc\((?:#loc\w*|unknown)\)$")
_NO_LINE_INFO = "There are no Python lines: the job ran with TRITON_DISABLE_LINE_INFO."


def line_map(reader: Reader, id: str, ncu: bytes | None = None) -> LineMap:
    """Every text of a compile, each line with its Python line and its TTGIR operation.

    `ncu` is the CSV export of Nsight Compute's source page, whose samples are then added.
    """
    return _build_map(reader, id, ncu)[0]


def lines(reader: Reader, id: str, ncu: bytes | None = None) -> list[OperationLine]:
    """The TTGIR operations of a compile, each with its Python line and the instructions that it produced."""
    found, problem = _build_map(reader, id, ncu)
    if problem:
        raise TraceError(f"compile {short_id(found.id)} of {found.kernel} has no lines by TTGIR operation: {problem}")
    return found.operations


def _build_map(reader: Reader, id: str, ncu: bytes | None) -> tuple[LineMap, str | None]:
    """Return the line map, and the reason if instructions could not be mapped to TTGIR operations."""
    detail = reader.detail(reader.resolve(id))
    loaded, python = texts.load(reader, detail), PythonLines(reader, detail)
    ttgir = loaded.by_stage.get("ttgir")
    origin_of = (
        {each.line: python.origin(ttgir.frames.get(each.line, ())) for each in ttgir.instructions} if ttgir else {}
    )
    origins = {stage: _origins(text, python, origin_of) for stage, text in loaded.by_stage.items()}
    machine = loaded.by_stage.get("sass") or loaded.by_stage.get("amdgcn")
    found = LineMap(
        id=detail.id,
        kernel=detail.kernel,
        panes=[*python.panes(detail), *(_pane(text, origins[stage]) for stage, text in loaded.by_stage.items())],
        sources=python.found,
        calls=[list(chain) for chain in python.chains],
        machine_stage=machine.stage if machine else None,
        notes=loaded.notes,
    )
    if not python.found and loaded.by_stage:
        disabled = "TRITON_DISABLE_LINE_INFO" in detail.inputs.environment
        found.notes.insert(0, _NO_LINE_INFO if disabled else "There are no Python lines: the IR has no locations.")

    def origins_in(text: Text | None, operations: list[int] | None) -> list[Origin] | None:
        if text is not None:
            return origins[text.stage]
        return None if operations is None else [origin_of.get(line, NOWHERE) for line in operations]

    ptx_origins = origins_in(loaded.by_stage.get("ptx"), loaded.ptx_operations) or []
    machine_origins = origins_in(machine, loaded.machine_operations)
    samples = None if ncu is None else _samples(reader, detail, loaded, ncu)
    found.ptx, found.machine = len(ptx_origins), None if machine_origins is None else len(machine_origins)
    found.profile = None if samples is None else profiles.total(samples)
    if machine_origins is not None and not any(origin.source for origin in machine_origins):
        machine_origins = None
    _count_by_source(found, origin_of.values(), ptx_origins, machine_origins, samples)
    if ttgir is not None and not loaded.problem:
        by_operation = _InstructionCounts(loaded.ptx_operations or [], loaded.machine_operations, samples)
        content = ttgir.content.split("\n")
        for line, (number, chain) in origin_of.items():
            ptx, count, profile = by_operation.of([line])
            callers = [found.sources[each - 1] for each in found.calls[chain - 1]] if chain else []
            operation = OperationLine(
                stage="ttgir",
                line=line,
                text=_TRAILING_LOCATION.sub("", content[line - 1].strip()),
                source_line=python.found[number - 1].line if number else None,
                source_file=python.found[number - 1].file if number else None,
                source_text=python.found[number - 1].text if number else None,
                called_from=[CallSite(file=each.file, line=each.line) for each in callers],
                ptx=ptx,
                machine=count,
                profile=profile,
            )
            found.operations.append(operation)
    return found, loaded.problem


def _count_by_source(
    found: LineMap,
    operations: Collection[Origin],
    ptx: list[Origin],
    machine: list[Origin] | None,
    samples: list[ProfileCounts] | None,
) -> None:
    """Give each Python line its own counts, and those of the code that its calls inlined."""
    by_source = _InstructionCounts(
        (each.source for each in ptx), None if machine is None else [each.source for each in machine], samples
    )
    by_chain = _InstructionCounts(
        (each.chain for each in ptx), None if machine is None else [each.chain for each in machine], samples
    )
    own_operations = Counter(each.source for each in operations)
    chain_operations = Counter(each.chain for each in operations)
    chains_through: dict[int, list[int]] = defaultdict(list)
    for chain, callers in enumerate(found.calls, 1):
        for caller in callers:
            chains_through[caller].append(chain)
    for number, source in enumerate(found.sources, 1):
        source.operations = own_operations[number]
        source.ptx, source.machine, source.profile = by_source.of([number])
        if chains := chains_through[number]:
            in_ptx, in_machine, profile = by_chain.of(chains)
            count = sum(chain_operations[chain] for chain in chains)
            source.inlined = InlinedCode(operations=count, ptx=in_ptx, machine=in_machine, profile=profile)


class _InstructionCounts:
    """Counts instructions and profile samples by the Python line, chain of calls or operation that they belong to."""

    def __init__(
        self, ptx: Iterable[int], machine: Sequence[int] | None, samples: Sequence[ProfileCounts] | None
    ) -> None:
        self._ptx = Counter(ptx)
        self._machine = None if machine is None else Counter(machine)
        self._samples: dict[int, list[ProfileCounts]] | None = None
        if machine is not None and samples is not None:
            self._samples = defaultdict(list)
            for owner, counts in zip(machine, samples, strict=False):  # The samples go on over the padding.
                self._samples[owner].append(counts)

    def of(self, owners: Collection[int]) -> tuple[int, int | None, ProfileCounts | None]:
        """Return the PTX count, machine instruction count and samples of these owners together."""
        machine = None if self._machine is None else sum(self._machine[owner] for owner in owners)
        samples = None if self._samples is None else [each for owner in owners for each in self._samples[owner]]
        return sum(self._ptx[owner] for owner in owners), machine, None if samples is None else profiles.total(samples)


def _operations(text: Text) -> list[int] | None:
    return [each.line for each in text.instructions] if text.stage == "ttgir" else text.operations


def _origins(text: Text, python: PythonLines, origin_of: dict[int, Origin]) -> list[Origin]:
    """Return where in the Python source each instruction of a text comes from."""
    # An operation's location has the whole chain of callers, which the later stages often lose.
    known = [origin_of.get(owner, NOWHERE) for owner in _operations(text) or [0] * len(text.instructions)]
    return [
        origin if origin.source else python.origin(text.frames.get(each.line, ()))
        for origin, each in zip(known, text.instructions, strict=True)
    ]


def _pane(text: Text, origins: list[Origin]) -> Pane:
    """Return a text's pane, with the Python line, its callers and the TTGIR operation of each of its lines."""

    def by_line(values: list[int]) -> list[int]:
        spread = [0] * max((each.last_line for each in text.instructions), default=0)
        for each, value in zip(text.instructions, values, strict=True):
            for line in range(each.line, each.last_line + 1):
                spread[line - 1] = value
        return spread

    operations, chains = _operations(text), [origin.chain for origin in origins]
    return Pane(
        stage=text.stage,
        digest=text.digest,
        source=by_line([origin.source for origin in origins]),
        operation=by_line(operations) if operations else [],
        calls=by_line(chains) if any(chains) else [],
    )


def _samples(reader: Reader, detail: CompileDetail, loaded: texts.Texts, ncu: bytes) -> list[ProfileCounts]:
    """Return the profile's counts for each SASS instruction."""
    name = f"compile {short_id(detail.id)} of {detail.kernel}"
    if (sass := loaded.by_stage.get("sass")) is None:
        why = machine_code.why_no_sass(reader, detail) or "its text was dropped, or has not arrived"
        raise TraceError(f"{name} has no SASS to match a profile with: {why}")
    return profiles.samples_of(sass.content, ncu, name, loaded.notes)
