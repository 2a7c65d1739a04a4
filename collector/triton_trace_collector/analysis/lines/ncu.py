"""Reads the CSV export of Nsight Compute's source page."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import charset_normalizer

from triton_trace_collector.errors import TooLargeError, TraceError
from triton_trace_collector.model.lines import ProfileCounts

MAX_BYTES = 64 << 20
EXPORT = "`ncu --import REPORT --page source --csv`"
_NOT_A_PROFILE = f"the profile has no SASS instructions with addresses, as CSV; export it with {EXPORT}"
# As the versions of Nsight Compute name the column, the best first.
_SAMPLES = (
    "warp stall sampling (all samples)",
    "warp stall sampling (all cycles)",
    "sampling data (all)",
    "# samples",
    "smsp pcsamp sample buffer",
)
_EXECUTED = ("instructions executed", "inst executed")
_STALL = re.compile(r"(?:stall|smsp pcsamp warps issue stalled) ([a-z ]{1,40})(?<! not issued)")
_HEADER = re.compile(r'(?:^|([,;\t|]))[ "]{0,9}address[ "]{0,9}(?:([,;\t|])|$)', re.IGNORECASE | re.MULTILINE)
_ADDRESS = re.compile(r"0x[0-9a-f]{1,16}|(?=[a-f]*\d)[0-9a-f]{4,16}")
# Counts are whole numbers, so in every locale a mark before three digits separates thousands.
_COUNT = re.compile(r"([0-9]{1,18}|[1-9][0-9]{0,2}([^\w-])[0-9]{3}(?:\2[0-9]{3}){0,4})(?:[.,]0{1,2})?")
_EXPONENT = re.compile(r"\d(?:[.,](\d{1,17}))?e\+?(\d\d?)", re.ASCII | re.IGNORECASE)
_HEADINGS = frozenset({"address", "line no"})
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "latin_1"]
_NO_VALUE = ("", "-", "n/a")


class Row(NamedTuple):
    """One SASS instruction of a profile, with its line in the CSV file."""

    line: int
    instruction: str
    counts: ProfileCounts


@dataclass
class Launch:
    """The instructions of one profiled kernel launch."""

    kernel: str | None
    rows: dict[int, Row] = field(default_factory=dict)  # by address


class _Columns(NamedTuple):
    names: list[str]
    address: int
    instruction: int
    samples: int | None
    executed: int | None
    stalls: dict[str, int]


def launches(content: bytes) -> list[Launch]:
    """Parse the profiled launches. With `--print-source cuda,sass`, a launch has a table for each source file."""
    found: list[Launch] = []
    columns: _Columns | None = None
    kernel = file = None
    files: set[str | None] = set()
    for line, cells in _csv_rows(content):
        title = [cell for cell in cells if cell]
        if not _HEADINGS.isdisjoint(map(str.lower, title)):
            columns = _find_columns(cells)
            if not found or file is None or file in files or kernel != found[-1].kernel:
                found.append(Launch(kernel))
                files = set()
            files.add(file)
        elif len(title) == 2 and title[0].lower() in ("kernel name", "function name"):
            kernel = title[1]
        elif len(title) == 2 and title[0].lower() in ("file path", "file name"):
            file = title[1]
        elif columns is not None and len(cells) > max(columns.address, columns.instruction):
            address = "".join(cells[columns.address].lower().split())
            if _ADDRESS.fullmatch(address):
                found[-1].rows.setdefault(int(address, 16), _parse_row(line, cells, columns))
    if not (found := [launch for launch in found if launch.rows]):
        raise TraceError(_NOT_A_PROFILE)
    return found


def _csv_rows(content: bytes) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells, split at the delimiter that stands beside the Address heading."""
    if len(content) > MAX_BYTES:
        raise TooLargeError(f"a profile may have {MAX_BYTES >> 20} MiB; export fewer launches, with `--launch-count`")
    # The program's own output may come first, so no text is too messy (`threshold`).
    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf).best()
    text = re.sub(r"\r\n?", "\n", str(decoded or ""))
    if (header := _HEADER.search(text)) is None:
        raise TraceError(_NOT_A_PROFILE)
    # Line by line, so that a stray quote in the program's own output, which ncu may print first, swallows no row.
    for number, line in enumerate(text.split("\n"), 1):
        try:
            cells = next(csv.reader([line], delimiter=header[1] or header[2] or ",", skipinitialspace=True), [])
        except csv.Error as error:
            raise TraceError(f"line {number} of the profile is not CSV: {error}") from None
        yield number, [cell.strip() for cell in cells]


def _find_columns(cells: list[str]) -> _Columns | None:
    """Find the needed columns in a heading row. Return None for a table without SASS."""
    names = [" ".join(cell.lower().replace("_", " ").split()) for cell in cells]
    sources = [index for index, name in enumerate(names) if name in ("source", "sass")]
    if "address" not in names or not sources:
        return None
    samples, executed = (next((names.index(n) for n in known if n in names), None) for known in (_SAMPLES, _EXECUTED))
    stalls = {
        stall[1].replace(" ", "_"): index for index, name in enumerate(names) if (stall := _STALL.fullmatch(name))
    }
    return _Columns(cells, names.index("address"), sources[-1], samples, executed, stalls)


def _parse_row(line: int, cells: list[str], columns: _Columns) -> Row:
    def count(index: int) -> int:
        if index >= len(cells):
            raise TraceError(f"line {line} of the profile is cut short; export it again with {EXPORT}")
        if cells[index] == "0" or cells[index].lower() in _NO_VALUE:
            return 0
        # A spreadsheet's exponent form is exact only if it has kept every digit.
        if (power := _EXPONENT.fullmatch(cells[index])) and len(power[1] or "") >= int(power[2]):
            return round(float(cells[index].replace(",", ".")))
        if (number := _COUNT.fullmatch(cells[index])) is None:
            raise TraceError(
                f"line {line} of the profile has {cells[index][:40]!r} under {columns.names[index][:60]!r}, "
                f"which is not an exact count; export it with {EXPORT}"
            )
        return int(re.sub(r"\D", "", number[1]))

    if columns.samples is None:
        raise TraceError("the profile has no samples; take it with `ncu --set full` or `ncu --section SourceCounters`")
    stalls = {reason: samples for reason, index in columns.stalls.items() if (samples := count(index))}
    executed = None if columns.executed is None else count(columns.executed)
    counts = ProfileCounts(samples=count(columns.samples), executed=executed, stalls=stalls)
    return Row(line, cells[columns.instruction], counts)
