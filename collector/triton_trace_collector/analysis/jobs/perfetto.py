"""A job as Trace Event JSON, which Perfetto opens. A rank is a process, and its slices are packed into threads.

Perfetto wants the slices of a thread to nest perfectly. So times are whole microseconds, slices that overlap get
threads of their own, and a child is cut to its parent.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from triton_trace_collector.analysis.jobs import configs, end_us
from triton_trace_collector.analysis.jobs.scheduler_ids import read_jobs
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import Autotune
from triton_trace_collector.model.reader import Reader
from triton_trace_proto import timeline
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

DETAILED = 500
_COMPILE_FIELDS = ("id", "status", "cache", "target", "stage", "passes_state", "registers", "launches", "host")


class _Event(msgspec.Struct, omit_defaults=True, gc=False):
    ph: str
    name: str
    ts: int
    dur: int | None = None
    cat: str | None = None
    args: dict[str, Any] | None = None
    pid: int = 0
    tid: int = 0
    s: str | None = None  # an instant's scope


_Tree = list[_Event]  # a slice, then all that lies inside it, parents first


def trace(reader: Reader, job: str, compiles: Sequence[Compile], detailed: int) -> bytes:
    """Return a job's Trace Event JSON. Only the `detailed` longest compiles get their stages and passes."""
    longest = {each.id for each in heapq.nlargest(detailed, compiles, key=lambda each: each.duration_ms)}
    tracks: defaultdict[int | None, defaultdict[str, list[_Tree]]] = defaultdict(lambda: defaultdict(list))
    for compile in compiles:
        inner = _stages_and_passes(reader, compile) if compile.id in longest else ()
        tracks[compile.rank]["compiles"].append([_compile_slice(compile), *inner])
    for autotune in read_jobs(reader, job, lambda name: reader.autotunes(job=name)):
        tracks[autotune.rank]["autotuning"].append([_autotune_slice(autotune)])
    for mark in read_jobs(reader, job, reader.marks):
        tracks[mark.rank]["marks"].append([_Event("i", mark.name, mark.time_us, cat="mark", s="t")])

    # From the job's start: a double, which is what the format's readers use, cannot hold nanoseconds since 1970.
    origin = min(tree[0].ts for kinds in tracks.values() for trees in kinds.values() for tree in trees)
    events: list[_Event] = []
    thread = len(tracks)  # thread ids follow the process ids, since an equal one would mean the main thread
    for process, rank in enumerate(sorted(tracks, key=lambda rank: (rank is None, rank)), 1):
        events.append(
            _Event("M", "process_name", 0, args={"name": job if rank is None else f"rank {rank}"}, pid=process)
        )
        for kind, trees in tracks[rank].items():
            for index, packed in enumerate(_pack_into_threads(trees)):
                thread += 1
                name = f"{kind} {index + 1}" if index else kind
                events.append(_Event("M", "thread_name", 0, args={"name": name}, pid=process, tid=thread))
                for event in packed:
                    event.ts, event.pid, event.tid = event.ts - origin, process, thread
                events += packed
    about = {"job": job, "origin_unix_us": origin, "compiles": len(compiles), "detailed": len(longest)}
    return msgspec.json.encode({"traceEvents": events, "displayTimeUnit": "ms", "otherData": about})


def _pack_into_threads(trees: list[_Tree]) -> list[list[_Event]]:
    """Spread the slices over the fewest threads in which none overlap."""
    threads: list[list[_Event]] = []
    ends: list[tuple[int, int]] = []  # a heap of each thread's end, with its index
    for tree in sorted(trees, key=lambda tree: tree[0].ts):
        if ends and ends[0][0] <= tree[0].ts:
            index = heapq.heappop(ends)[1]
        else:
            index = len(threads)
            threads.append([])
        threads[index] += tree
        heapq.heappush(ends, (tree[0].ts + (tree[0].dur or 0), index))
    return threads


def _compile_slice(compile: Compile) -> _Event:
    args = {name: value for name in _COMPILE_FIELDS if (value := getattr(compile, name)) is not None}
    name = compile.kernel if compile.status == "ok" else f"{compile.kernel} ({compile.status})"
    category = "compile" if compile.cache != "hit" else "cache hit"
    return _Event("X", name, compile.start_us, end_us(compile) - compile.start_us, category, args)


def _autotune_slice(autotune: Autotune) -> _Event:
    winner = configs.winner(autotune)
    args = {"key": autotune.key, "configs": len(autotune.configs), "winner": winner and winner.config}
    return _Event(
        "X", f"autotune {autotune.kernel}", autotune.start_us, int(autotune.duration_ms * 1000), "autotune", args
    )


def _stages_and_passes(reader: Reader, compile: Compile) -> Iterator[_Event]:
    """Yield the slices of a compile's stages and passes. A cache hit has none."""
    stages = _stage_windows(reader, compile.id)
    result = reader.replay_of(compile.id) if stages and compile.passes_state != "diverged" else None
    placed = timeline.place_passes(compile.id, (0, 0), stages, result) if result else []
    passes = [span for span in placed if span.attributes[common.KIND] == common.KIND_PASS]
    free, last = compile.start_us, end_us(compile)
    for stage, (start_ns, end_ns) in sorted(stages.items(), key=lambda item: item[1]):
        start, end = max(start_ns // 1000, free), min(end_ns // 1000, last)
        if start >= end:
            continue
        yield _Event("X", stage, start, end - start, "stage")
        for span in passes:
            first, until = max(span.start_ns // 1000, start), min(span.end_ns // 1000, end)
            if span.attributes[names.STAGE] == stage and first < until:
                args = {
                    "measured_ms": span.attributes[names.PASS_DURATION_MS],
                    "timing": span.attributes[names.PASS_TIMING],
                }
                yield _Event("X", str(span.attributes[names.PASS_NAME]), first, until - first, "pass", args)
        free = end


def _stage_windows(reader: Reader, compile_id: str) -> dict[str, timeline.Window]:
    """Return the start and end of each stage's span, in nanoseconds."""
    windows = {}
    for group in reader.spans(compile_id).resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            attributes = {each.key: each.value.string_value for each in span.attributes}
            if attributes.get(common.KIND) == common.KIND_STAGE and span.trace_id.hex() == compile_id:
                windows[attributes.get(names.STAGE, span.name)] = span.start_time_unix_nano, span.end_time_unix_nano
    return windows
