"""What an interpreted launch did to memory, and where its values went wrong."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from triton_trace_collector.base.units import counted, short_id, short_place
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import CodeLine
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.interpreted import Access, Interpreted, Outside, ValueFinding
from triton_trace_collector.model.launches import LaunchArgument
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.names import common, compiles, launches
from triton_trace_proto.names import interpreter as names

T = TypeVar("T")

_VERBS = {"load": "loads", "store": "stores", "atomic": "updates"}
_VALUES = {"nan": "NaN", "inf": "infinity", None: ""}
_VALUE_SENTENCES = {
    "made": "is the first line to make {value} from finite input: {dtype} {operation}, in program {program}.",
    "from_infinity": "makes NaN from an infinity: {dtype} {operation}, first in program {program}.",
    "loaded": "loads {value} that was already in memory, first in program {program}.",
    "stored": "stores {value}, first in program {program}.",
    "bit_patterns": (
        "is computed wrongly by the interpreter, which does {dtype} {operation} on the values' bit patterns. "
        "A GPU does not; convert to float32 first to interpret it."
    ),
}


def interpreted(reader: Reader, id: str) -> Interpreted:
    """The loads, stores, NaNs and infinities of a launch that ran under TRITON_INTERPRET=1, by source line."""
    id = reader.resolve(id)
    attributes = reader.attributes(id)
    if attributes.get(common.KIND) != common.KIND_INTERPRETED:
        raise TraceError(f"{short_id(id)} is a compile, not an interpreted launch; run the job with TRITON_INTERPRET=1")
    try:
        result = _decode(attributes)
    except (msgspec.DecodeError, TypeError) as error:
        raise TraceError(f"the record of the interpreted launch {short_id(id)} is damaged: {error}") from None
    result.first_non_finite = next((each for each in result.values if each.kind == "made"), None)
    finished = attributes.get(compiles.STATUS) == "ok"
    found = launch_findings(result, finished=finished)
    result.findings = [sentence for finding in found for sentence in (finding.title, *finding.details)]
    return result


def launch_findings(launch: Interpreted, *, finished: bool) -> list[Finding]:
    """Return an interpreted launch's findings, the most serious first. `finished` is False if the launch raised."""
    return [*_out_of_bounds(launch), *_wrong_values(launch, finished)]


def _decode(attributes: dict[str, Any]) -> Interpreted:
    def listed(name: str, kind: type[T]) -> list[T]:
        return msgspec.json.decode(attributes.get(name, "[]"), type=list[kind])  # type: ignore[valid-type]

    return Interpreted(
        grid=msgspec.convert(attributes.get(launches.GRID, []), list[int]),
        arguments=listed(launches.ARGUMENTS, LaunchArgument),
        programs=msgspec.convert(attributes.get(names.PROGRAMS, 0), int),
        failed_program=msgspec.convert(attributes.get(names.PROGRAM), list[int] | None),
        accesses=listed(names.ACCESSES, Access),
        values=listed(names.VALUES, ValueFinding),
    )


def place(line: CodeLine) -> str:
    """Format a source line's location as `file.py:12`."""
    return short_place(line.file, line.line)


def coordinates(values: Sequence[int]) -> str:
    """Format a program id or an index as `(1, 0, 0)`."""
    return f"({', '.join(map(str, values))})"


def _out_of_bounds(launch: Interpreted) -> Iterator[Finding]:
    arguments = {argument.name: argument for argument in launch.arguments}
    for access in launch.accesses:
        if (first := access.first_outside) is not None:
            title = (
                f"{place(access)} {_VERBS[access.kind]} {counted(access.outside, 'unmasked lane')} outside "
                f"{access.tensor}, first in program {coordinates(first.program)}: lane "
                f"{first.lane[0] if len(first.lane) == 1 else coordinates(first.lane)} is at offset {first.offset}, "
                f"{_describe_position(first, arguments.get(first.tensor))}."
            )
            yield Finding(
                kind="out_of_bounds",
                severity="error",
                title=title,
                name=access.tensor,
                file=access.file,
                line=access.line,
            )


def _describe_position(outside: Outside, tensor: LaunchArgument | None) -> str:
    if outside.where == "before":
        return f"before the start of {outside.tensor}"
    shape = "" if tensor is None or tensor.shape is None else f" (shape {tensor.shape}, strides {tensor.strides})"
    if outside.where == "after":
        return f"past the end of {outside.tensor}{shape}"
    return f"between the elements of {outside.tensor}{shape}, which is not contiguous"


def _wrong_values(launch: Interpreted, finished: bool) -> Iterator[Finding]:
    first: dict[str, ValueFinding] = {value.kind: value for value in reversed(launch.values)}
    is_discarded = finished and "stored" not in first
    # Attention masks and running maxima hold infinities on purpose.
    only_infinities_pass_through = all(value.kind != "made" and value.value != "nan" for value in launch.values)
    for value_kind, sentence in _VALUE_SENTENCES.items():
        if (found := first.get(value_kind)) is None:
            continue
        words = {"value": _VALUES[found.value], "program": coordinates(found.program)}
        title = f"{place(found)} {sentence.format(dtype=found.dtype, operation=found.operation, **words)}"
        finding = Finding(kind="non_finite", severity="warning", title=title, file=found.file, line=found.line)
        if value_kind == "bit_patterns":
            finding.kind, finding.severity = "interpreter_bug", "error"
        elif is_discarded or only_infinities_pass_through:
            finding.severity = "info"
            if value_kind == "made":
                finding.details = ["No NaN or infinity was stored: those lanes may be masked off or discarded later."]
        yield finding
