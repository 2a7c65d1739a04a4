"""Searches a job's IR and machine code for a text, and finds the pass that introduced it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from triton_trace_collector.analysis.ir import machine_code, snapshots
from triton_trace_collector.analysis.jobs import find_job
from triton_trace_collector.analysis.jobs.scheduler_ids import skim_job
from triton_trace_collector.base.paging import check_page
from triton_trace_collector.errors import NotFoundError, TooLargeError, TraceError
from triton_trace_collector.model.compiles import Compile, CompileDetail
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_collector.model.texts import Introduction, Match, NotSearched, Search, Turn, Version
from triton_trace_proto.backends import MLIR_STAGES, SASS

MAX_TEXT = 1000
MAX_BYTES = 2 << 30  # of IR in one search, which holds a thread of the collector
_GROUP = 50
_SHOWN_LINES = 3
_SHOWN_WIDTH = 400


@dataclass(frozen=True)
class _MatchingLines:
    count: int
    lines: list[tuple[int, str]]


class _TextSearcher:
    """Searches stored IR for one string, reading each text once however many passes and compiles share it."""

    def __init__(self, text: str, ignore_case: bool) -> None:
        if not text.strip() or "\n" in text:
            raise TraceError("give a text to search for, on one line")
        if len(text) > MAX_TEXT:
            raise TooLargeError(f"the text to search for has {len(text):,} characters; the limit is {MAX_TEXT:,}")
        wanted = text.encode(errors="replace")
        self._ignore_case = ignore_case
        self._wanted = wanted.lower() if ignore_case else wanted
        self.bytes = 0
        self.seen: dict[tuple[str, ...], _MatchingLines | None] = {}

    def find(self, detail: CompileDetail, read: Callable[[str], bytes], version: Version) -> _MatchingLines | None:
        """Return the matching lines, or None if the text was dropped or has not arrived."""
        key = version.digest, *detail.paths  # each compile sees a replayed pass with its own folders
        if key not in self.seen:
            try:
                self.seen[key] = self._scan(read(version.digest))
            except NotFoundError:
                self.seen[key] = None
        return self.seen[key]

    def _scan(self, content: bytes) -> _MatchingLines:
        self.bytes += len(content)
        haystack = content.lower() if self._ignore_case else content
        count, lines, at = 0, [], haystack.find(self._wanted)
        while at >= 0:
            end = haystack.find(b"\n", at)
            end = len(haystack) if end < 0 else end
            count += 1
            if count <= _SHOWN_LINES:
                start = haystack.rfind(b"\n", 0, at) + 1
                lines.append((haystack.count(b"\n", 0, start) + 1, _excerpt(content[start:end], at - start)))
            at = haystack.find(self._wanted, end)
        return _MatchingLines(count, lines)


def search(
    reader: Reader,
    text: str,
    job: str | None = None,
    kernel: str | None = None,
    stage: str | None = None,
    passes: bool = True,
    ignore_case: bool = False,
    limit: int = 100,
    offset: int = 0,
) -> Search:
    """The stages of a job's compiles that hold `text`, and the first pass after which each compile does.

    The default job is the newest. The search stops after `limit` distinct compiles with a match, or MAX_BYTES of IR.
    The first `offset` such compiles are left out, and do not count towards the limit.
    """
    check_page(limit, offset)
    searcher = _TextSearcher(text, ignore_case)
    job = find_job(reader, job)
    copies = Counter[tuple[str | None, ...]]()
    distinct: dict[tuple[str | None, ...], Compile] = {}
    for row in skim_job(reader, job, CompileFilter(kernel=kernel or None), Compile):
        copies[key := _ir_identity(row)] += 1
        distinct.setdefault(key, row)
    if not distinct:
        raise NotFoundError(f"job {job} compiled no kernel named {kernel}; `triton-trace ls` lists what it did")
    matches: list[Match] = []
    stages: dict[str, None] = {}
    matched, complete = 0, True
    gaps: dict[tuple[str, str], NotSearched] = {}
    for group_reader, row in _in_groups(reader, list(distinct.values())):
        if matched >= offset + limit or searcher.bytes >= MAX_BYTES:
            complete = False
            break
        compiles, earlier, introduced_here = copies[_ir_identity(row)], len(matches), False
        detail = group_reader.detail(row.id)
        read = snapshots.own_text_reader(group_reader, detail)
        versions, lacking = _texts(group_reader, detail, passes, stage)
        for gap in lacking:
            gaps.setdefault((gap.what, gap.why), replace(gap, compiles=0)).compiles += compiles
        for version in versions:
            stages[version.stage] = None
            is_pass = version.pass_index is not None
            if stage not in (None, version.stage) or (is_pass and introduced_here):
                continue
            found = searcher.find(detail, read, version)
            if found and found.count:
                introduced_here = True
                matches.append(_match(row, compiles, version, found))
        if machine_code.has_cubin(detail):
            stages[SASS.name] = None
        matched += len(matches) > earlier
        if matched <= offset:
            matches.clear()
    if stage and complete and stage not in stages:
        raise NotFoundError(f"no compile there has text for stage {stage}; they have {', '.join(stages) or 'none'}")
    missing = sum(found is None for found in searcher.seen.values())
    return Search(
        job=job,
        matches=matches,
        texts=len(searcher.seen) - missing,
        missing=missing,
        complete=complete,
        not_searched=list(gaps.values()),
    )


def introduced(reader: Reader, id: str, text: str, ignore_case: bool = False) -> Introduction:
    """The steps of a compile that changed how many lines hold `text`. The first of them introduced it."""
    searcher = _TextSearcher(text, ignore_case)
    reader = reader.for_group([id := reader.resolve(id)])
    detail = reader.detail(id)
    history, lacking = _texts(reader, detail)
    if not history:
        raise NotFoundError(f"{snapshots.label(detail)} has no IR")
    turns: list[Turn] = []
    count, passes_known = 0, snapshots.has_own_passes(detail)
    read = snapshots.own_text_reader(reader, detail)
    for version in history:
        found = searcher.find(detail, read, version)
        if found is None:
            # Without this text, the next pass could be blamed for what this one did.
            raise NotFoundError(
                f"the IR after {version.pass_name or version.stage} of {snapshots.label(detail)} is not stored: "
                "it was dropped or has not arrived; `triton-trace ls` shows drops"
            )
        if found.count != count:
            line, excerpt = found.lines[0] if found.lines else (None, None)
            turns.append(
                Turn(
                    stage=version.stage,
                    pass_index=version.pass_index,
                    pass_name=version.pass_name,
                    count_before=count,
                    count=found.count,
                    line=line,
                    text=excerpt,
                )
            )
            count = found.count
    first = turns[0] if turns else None
    return Introduction(
        id=detail.id, kernel=detail.kernel, first=first, turns=turns, passes_known=passes_known, not_searched=lacking
    )


def _in_groups(reader: Reader, rows: list[Compile]) -> Iterator[tuple[Reader, Compile]]:
    """Yield each compile with a reader that reads ahead for it and the next few."""
    for start in range(0, len(rows), _GROUP):
        group = rows[start : start + _GROUP]
        group_reader = reader.for_group([row.id for row in group])
        yield from ((group_reader, row) for row in group)


def _texts(
    reader: Reader, detail: CompileDetail, passes: bool = True, stage: str | None = None
) -> tuple[list[Version], list[NotSearched]]:
    """Return a compile's texts in order, and what it lacks of those that a search of `stage` should cover."""
    versions, lacking = snapshots.history(detail, passes), []
    if versions and passes and stage in (None, *MLIR_STAGES, "llir") and not snapshots.has_own_passes(detail):
        lacking.append(NotSearched(what="passes", why=snapshots.why_without_passes(detail)))
    if stage in (None, SASS.name) and machine_code.has_cubin(detail):
        try:
            versions.append(machine_code.sass_version(reader, detail))
        except machine_code.NoSassError as error:
            lacking.append(NotSearched(what="sass", why=error.why))
    return versions, lacking


def _match(row: Compile, compiles: int, version: Version, found: _MatchingLines) -> Match:
    return Match(
        id=row.id,
        kernel=row.kernel,
        compiles=compiles,
        stage=version.stage,
        pass_index=version.pass_index,
        pass_name=version.pass_name,
        count=found.count,
        lines=found.lines,
    )


def _ir_identity(row: Compile) -> tuple[str | None, ...]:
    """Return a key that is equal for compiles whose IR differs at most in paths, as on the ranks of one job."""
    return row.hash or row.id, row.recipe, row.instructions, row.status


def _excerpt(line: bytes, at: int) -> str:
    """Shorten a long line to the part around position `at`."""
    start = max(at - _SHOWN_WIDTH // 4, 0) if len(line) > _SHOWN_WIDTH else 0
    end = start + _SHOWN_WIDTH
    return "…" * (start > 0) + line[start:end].decode(errors="replace").strip() + "…" * (end < len(line))
