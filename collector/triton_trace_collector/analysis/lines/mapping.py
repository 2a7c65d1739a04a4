"""Maps each line of a compile's IR and machine code to its Python line and its TTGIR operation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.analysis.lines import profiles, texts
from triton_trace_collector.analysis.lines.texts import Text
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.lines import LineMap, OperationLine, Pane, ProfileCounts, SourceLine
from triton_trace_collector.model.reader import Reader
from triton_trace_proto import backends
from triton_trace_proto.ir import locations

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
        raise TraceError(f"compile {found.id[:12]} of {found.kernel} has no lines by TTGIR operation: {problem}")
    return found.operations


class _PythonLines:
    """Collects the Python lines that IR locations refer to, and numbers them from 1."""

    def __init__(self, reader: Reader, detail: CompileDetail) -> None:
        self.found: list[SourceLine] = []
        self._sources = Sources(reader, detail.inputs.functions)
        self._is_python = detail.frontend != "file"
        self._by_place: dict[locations.Place | None, int] = {None: 0}
        self._numbers: dict[tuple[str, int], int] = {}

    def number(self, frames: locations.Frames) -> int:
        """Return the number of the user's line among these frames, or 0 if there is none."""
        place = locations.users_place(frames)
        if place not in self._by_place:
            assert place is not None
            # Under USE_IR_LOC the later stages point into an IR file.
            if self._is_python and place.file.rpartition(".")[2] in backends.MLIR_STAGES:
                return 0
            code = self._sources.line([place])
            key = (code.file, code.line) if code else place
            if key not in self._numbers:
                self.found.append(SourceLine(file=key[0], line=key[1], text=code.text if code else None))
                self._numbers[key] = len(self.found)
            self._by_place[place] = self._numbers[key]
        return self._by_place[place]

    def panes(self, detail: CompileDetail) -> list[Pane]:
        """Return a pane with the Python source of each of the user's functions."""
        panes = []
        for function in detail.inputs.functions:
            name, file, line = function.name, function.file, function.line
            if not locations.is_tritons_own(file) and (count := len(self._sources.lines_of(function))):
                source = [self._numbers.get((file, line + at), 0) for at in range(count)]
                panes.append(
                    Pane(
                        stage="python", digest=function.digest, source=source, function=name, file=file, first_line=line
                    )
                )
        return panes


def _build_map(reader: Reader, id: str, ncu: bytes | None) -> tuple[LineMap, str | None]:
    """Return the line map, and the reason if instructions could not be mapped to TTGIR operations."""
    detail = reader.detail(reader.resolve(id))
    loaded, python = texts.load(reader, detail), _PythonLines(reader, detail)
    ttgir = loaded.by_stage.get("ttgir")
    source_of = (
        {each.line: python.number(ttgir.frames.get(each.line, ())) for each in ttgir.instructions} if ttgir else {}
    )
    panes = {stage: _pane(text, python, source_of) for stage, text in loaded.by_stage.items()}
    machine = loaded.by_stage.get("sass") or loaded.by_stage.get("amdgcn")
    found = LineMap(
        id=detail.id,
        kernel=detail.kernel,
        panes=[*python.panes(detail), *panes.values()],
        sources=python.found,
        machine_stage=machine.stage if machine else None,
        notes=loaded.notes,
    )
    if not python.found and loaded.by_stage:
        disabled = "TRITON_DISABLE_LINE_INFO" in detail.inputs.environment
        found.notes.insert(0, _NO_LINE_INFO if disabled else "There are no Python lines: the IR has no locations.")

    def sources(text: Text | None, operations: list[int] | None) -> list[int] | None:
        """Return the Python line of each instruction."""
        if text is not None:
            return [panes[text.stage].source[each.line - 1] for each in text.instructions]
        return None if operations is None else [source_of.get(line, 0) for line in operations]

    ptx_sources = sources(loaded.by_stage.get("ptx"), loaded.ptx_operations) or []
    machine_sources = sources(machine, loaded.machine_operations)
    samples = None if ncu is None else _samples(detail, loaded, ncu)
    found.ptx, found.machine = len(ptx_sources), None if machine_sources is None else len(machine_sources)
    found.profile = None if samples is None else profiles.total(samples)
    if machine_sources is not None and not any(machine_sources):
        machine_sources = None

    by_source = _InstructionCounts(ptx_sources, machine_sources, samples)
    operation_counts = Counter(source_of.values())
    for number, source in enumerate(python.found, 1):
        source.operations = operation_counts[number]
        source.ptx, source.machine, source.profile = by_source.of(number)
    if ttgir is not None and not loaded.problem:
        by_operation = _InstructionCounts(loaded.ptx_operations or [], loaded.machine_operations, samples)
        content = ttgir.content.split("\n")
        for line, number in source_of.items():
            ptx, count, profile = by_operation.of(line)
            operation = OperationLine(
                stage="ttgir",
                line=line,
                text=_TRAILING_LOCATION.sub("", content[line - 1].strip()),
                source_line=python.found[number - 1].line if number else None,
                source_file=python.found[number - 1].file if number else None,
                source_text=python.found[number - 1].text if number else None,
                ptx=ptx,
                machine=count,
                profile=profile,
            )
            found.operations.append(operation)
    return found, loaded.problem


class _InstructionCounts:
    """Counts instructions and profile samples by the Python line or operation that they belong to."""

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

    def of(self, owner: int) -> tuple[int, int | None, ProfileCounts | None]:
        """Return the PTX count, machine instruction count and samples of one line or operation."""
        machine = None if self._machine is None else self._machine[owner]
        return self._ptx[owner], machine, None if self._samples is None else profiles.total(self._samples[owner])


def _pane(text: Text, python: _PythonLines, source_of: dict[int, int]) -> Pane:
    """Return a text's pane, with the Python line and the TTGIR operation of each of its lines."""
    count = text.content.count("\n") + 1
    source, operation = [0] * count, [0] * count
    operations = [each.line for each in text.instructions] if text.stage == "ttgir" else text.operations
    for index, each in enumerate(text.instructions):
        owner = operations[index] if operations else 0
        # An operation's location has the whole chain of callers, which the later stages often lose.
        number = source_of.get(owner) or python.number(text.frames.get(each.line, ()))
        for line in range(each.line, each.last_line + 1):
            source[line - 1], operation[line - 1] = number, owner
    end = text.instructions[-1].last_line if text.instructions else 0
    return Pane(
        stage=text.stage, digest=text.digest, source=source[:end], operation=operation[: end * bool(operations)]
    )


def _samples(detail: CompileDetail, loaded: texts.Texts, ncu: bytes) -> list[ProfileCounts]:
    """Return the profile's counts for each SASS instruction."""
    if (sass := loaded.by_stage.get("sass")) is None:
        why = f"it is for {detail.target}" if backends.of_target(detail.target) is backends.HIP else loaded.problem
        why = why or "replay's machine instructions could not be shown to equal the job's"
        raise TraceError(f"compile {detail.id[:12]} of {detail.kernel} has no SASS to match a profile with: {why}")
    return profiles.samples_of(sass.content, ncu, f"compile {detail.id[:12]} of {detail.kernel}", loaded.notes)
