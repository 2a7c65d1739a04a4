"""Why a kernel was compiled: how it differs from the earlier compile that differs least."""

import glob
import os

import msgspec

from triton_trace_collector.analysis.configs import tuned_names
from triton_trace_collector.analysis.recompiles.advice import advised, sentences
from triton_trace_collector.analysis.recompiles.differences import Variant, differences, distance, identical_code
from triton_trace_collector.model.compiles import Compile, CompileDetail, Reason
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_collector.model.why import Why

# `show` asks too, so the search is bounded: the newest compiles of the kernel, and the newest variants among them.
_MAX_COMPILES = 5000
_MAX_VARIANTS = 500


def why(reader: Reader, id: str) -> Why:
    """Why a compile happened, what it cost, and the cure. `id` is an id, a unique prefix or a kernel's name."""
    return _explain(reader, reader.detail(reader.resolve(id)))


def reasons(reader: Reader, detail: CompileDetail) -> list[Reason]:
    return _explain(reader, detail).reasons


def _explain(reader: Reader, detail: CompileDetail) -> Why:
    row = Compile(**{name: getattr(detail, name) for name in Compile.__struct_fields__})
    this = Variant(row, detail.inputs)
    if row.frontend == "interpreter":
        return Why(compile=row, summary="Nothing was compiled: the interpreter ran this launch.")
    in_job = _earlier(reader, row, CompileFilter(job=row.job, kernel=glob.escape(row.kernel))) if row.job else []
    in_process = [other for other in in_job if other.process == row.process]
    if row.cache == "hit":
        return _explain_hit(reader, this, in_process)
    if row.imported:
        return Why(compile=row, summary="The cause is not known: a bundle does not hold the compiles that came before.")
    twins = _earlier(reader, row, CompileFilter(hash=row.hash)) if row.hash else []
    nearest = _nearest(reader, this, in_job + [twin for twin in twins if twin.job == row.job])
    nearest = nearest or _nearest(
        reader, this, _earlier(reader, row, CompileFilter(kernel=glob.escape(row.kernel))) + twins
    )
    if nearest is None:
        return Why(
            compile=row, summary="This is the first compile of this kernel on record.", reasons=[Reason(kind="first")]
        )
    found = _reasons(reader, nearest, this)
    answer = Why(
        compile=row,
        summary=f"Compiled again because {sentences(found)}.",
        earlier=nearest.compile,
        reasons=found,
        seconds_lost=row.duration_ms / 1000,
        identical_code=identical_code(nearest, this),
    )
    if found[0].kind == "cache" and nearest.compile.process != row.process:
        sibling = _nearest(reader, this, [other for other in in_process if other.hash != row.hash])
        answer.variant_reasons = _reasons(reader, sibling, this) if sibling else []
    return answer


def _explain_hit(reader: Reader, this: Variant, in_process: list[Compile]) -> Why:
    row, summary = this.compile, "Not compiled: Triton's cache had it."
    is_new = all(other.hash != row.hash for other in in_process)
    sibling = _nearest(reader, this, in_process) if is_new else None
    if sibling is None:
        return Why(compile=row, summary=summary)
    found = _reasons(reader, sibling, this)
    return Why(
        compile=row,
        summary=f"{summary} The process needed another variant because {sentences(found)}.",
        earlier=sibling.compile,
        reasons=found,
        identical_code=identical_code(sibling, this),
    )


def _earlier(reader: Reader, row: Compile, where: CompileFilter) -> list[Compile]:
    rows = reader.compiles(msgspec.structs.replace(where, until_us=row.start_us + 1, limit=_MAX_COMPILES))
    return [
        other
        for other in rows
        if (other.start_us, other.id) < (row.start_us, row.id)
        and other.frontend != "interpreter"
        and not other.imported
    ]


def _nearest(reader: Reader, this: Variant, rows: list[Compile]) -> Variant | None:
    """Among equals, one of the same process is the most telling, and then the newest."""
    by_hash: dict[str, Compile] = {}
    # Of one that failed before it had a hash, too little is known: it would seem to differ least.
    rows = [row for row in rows if row.hash or not this.compile.hash]
    for row in sorted(rows, key=lambda row: (row.process == this.compile.process, row.start_us), reverse=True):
        if len(by_hash) < _MAX_VARIANTS or row.hash == this.compile.hash:
            by_hash.setdefault(row.hash or row.id, row)
    inputs = reader.inputs([row.id for row in by_hash.values()]) if by_hash else {}
    variants = [Variant(row, inputs[row.id]) for row in by_hash.values() if row.id in inputs]
    facets = this.facets()

    def closeness(other: Variant) -> tuple[bool, bool, int, bool, bool, tuple[int, int]]:
        twin = this.compile.hash is not None and other.compile.hash == this.compile.hash
        # A config that was compiled before, for other arguments, tells more than the config that was tried before it.
        rival = this.compile.autotune is not None and other.compile.autotune == this.compile.autotune
        causes, apart = len(differences(other, this)), distance(other.facets(), facets)
        return not twin, not this.is_same_copy(other), causes, rival, not other.compile.hash, apart

    return min(filter(this.is_same_kernel, variants), key=closeness, default=None)


def _reasons(reader: Reader, before: Variant, after: Variant) -> list[Reason]:
    old, new = before.compile, after.compile
    if old.hash is not None and old.hash == new.hash:
        return [cache_reason(before, after)]
    found = differences(before, after)
    if not found:
        return [cache_reason(before, after) if old.hash is None or new.hash is None else unknown_reason(after)]
    tuned = frozenset[str]().union(*map(tuned_names, reader.autotunes(id=new.autotune) if new.autotune else []))
    return advised(found, after, identical_code(before, after), tuned)


def unknown_reason(after: Variant) -> Reason:
    """The keys differ, though nothing that we record does."""
    if after.compile.frontend == "file":
        return Reason(kind="source", name=after.compile.kernel, after="the IR file has other content")
    return Reason(
        kind="source",
        name=after.compile.kernel,
        after="a part of Triton's cache key that is not recorded has changed",
        advice="Look at the decorators of its callees, a library in extern_libs, or a hook that edits the pipeline.",
    )


def cache_reason(before: Variant, after: Variant) -> Reason:
    """Why the cache did not have what was compiled before. `after` says it in words."""
    old, new, folder = before.compile, after.compile, after.inputs.cache_dir
    name, was, advice = "TRITON_CACHE_DIR", before.inputs.cache_dir, None
    if after.inputs.cache_forced:
        name, was, now = "TRITON_ALWAYS_COMPILE", None, "TRITON_ALWAYS_COMPILE is set"
        advice = "Unset it, and Triton uses its cache."
    elif old.status in ("failed", "crashed") and old.stage != "load":
        name, was, now = new.kernel, None, f"the earlier compile {old.status}, and Triton caches no failure"
    elif folder is None:
        name, was, now = new.kernel, None, "its front end does not use Triton's cache"
    elif was is None:
        name, now = new.kernel, "the earlier compile did not go to Triton's cache"
    elif was != folder:
        now = f"the cache folder {folder} did not have it"
        advice = f"The earlier compile went to {was}. Point TRITON_CACHE_DIR at one folder that outlives the run."
        # Inductor has a folder for each device, unless TRITON_CACHE_DIR is set.
        if new.frontend == "inductor" and not (
            folder[-1:].isdigit() and os.path.dirname(was) == os.path.dirname(folder)
        ):
            advice = f"The earlier compile went to {was}. Keep TORCHINDUCTOR_CACHE_DIR between runs."
    elif old.status in ("running", "lost") or old.start_us + old.duration_ms * 1000 > new.start_us:
        other = (
            "another thread"
            if old.process == new.process
            else "another process"
            if old.rank is None
            else f"rank {old.rank}"
        )
        name, was, now = new.kernel, None, f"{other} had not finished compiling it"
        advice = "Fill the cache before the job starts, or let one rank compile first."
    elif old.host != new.host:
        now = f"the cache folder {folder} on {new.host} did not have it"
        advice = f"The earlier compile ran on {old.host}. Share the folder between hosts, or put it in the image."
    else:
        now = f"the cache folder {folder} no longer had it"
        advice = "Something emptied the folder. Keep it between runs."
    return Reason(kind="cache", name=name, before=was, after=now, advice=advice)
