"""Explains one compile by comparing it with the most similar earlier compile of its kernel."""

import glob

from msgspec.structs import replace

from triton_trace_collector.analysis.cache import cache_problems, read_builders
from triton_trace_collector.analysis.cache.problems import Problem
from triton_trace_collector.analysis.jobs.configs import tuned_names
from triton_trace_collector.analysis.recompiles import dynamo
from triton_trace_collector.analysis.recompiles.advice import as_finding, with_advice
from triton_trace_collector.analysis.recompiles.cache_misses import cache_miss_reason
from triton_trace_collector.analysis.recompiles.differences import (
    differences,
    different_code,
    identical_code,
    unrecorded_difference,
)
from triton_trace_collector.analysis.recompiles.nearest import distance, nearest
from triton_trace_collector.analysis.recompiles.specialized_code import losses_without_specialization
from triton_trace_collector.analysis.recompiles.variants import Variant, read_variants
from triton_trace_collector.base.units import short_id
from triton_trace_collector.model.compiles import Compile, CompileDetail, is_from_own_job
from triton_trace_collector.model.jobs import GraphRecompile
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_collector.model.reasons import Reason, summarize
from triton_trace_collector.model.why import Why

# `show` asks too, so the search is bounded: the newest compiles of the kernel, and the newest variants among them.
_MAX_COMPILES = 5000
_MAX_VARIANTS = 500


def why(reader: Reader, id: str) -> Why:
    """Why a compile happened, what it cost, and how to avoid it. `id` is an id, a unique prefix or a kernel's name."""
    return _explain(reader, reader.detail(reader.resolve(id)))


def reasons(reader: Reader, detail: CompileDetail) -> list[Reason]:
    """Return the reasons that `why` gives for this compile."""
    return _explain(reader, detail).reasons


def _explain(reader: Reader, detail: CompileDetail) -> Why:
    row = Compile(**{name: getattr(detail, name) for name in Compile.__struct_fields__})
    this = Variant(row, detail.inputs)
    if row.frontend == "interpreter":
        return Why(compile=row, summary="Nothing was compiled: the interpreter ran this launch.")
    if row.recompiled_from:
        return Why(compile=row, summary=f"`triton-trace recompile` made it from {short_id(row.recompiled_from)}.")
    answer = _compare_with_earlier(reader, this, detail.torch.recompile if detail.torch else None)
    _add_cache_problems(answer, this, cache_problems(reader, this, read_builders(reader, this)))
    return answer


def _compare_with_earlier(reader: Reader, this: Variant, recompile: GraphRecompile | None) -> Why:
    """Find the most similar earlier compile, first in the same job, and explain this one by how it differs."""
    row = this.compile
    of_kernel = CompileFilter(kernel=glob.escape(row.kernel))
    in_job = _earlier_compiles(reader, row, replace(of_kernel, job=row.job)) if row.job else []
    in_process = [other for other in in_job if other.process == row.process]
    if row.cache == "hit":
        return _explain_cache_hit(reader, this, in_process)
    if row.imported:
        return Why(compile=row, summary="The cause is not known: a bundle does not hold the compiles that came before.")
    same_hash = _earlier_compiles(reader, row, CompileFilter(hash=row.hash)) if row.hash else []
    in_job += [other for other in same_hash if other.job == row.job]
    candidates = _read_candidates(reader, this, _worked(in_job, row))
    if (earlier := nearest(this, candidates)) is None:
        in_any_job = _earlier_compiles(reader, row, of_kernel) + same_hash
        candidates = _read_candidates(reader, this, _worked(in_any_job, row))
        earlier = nearest(this, candidates) or nearest(this, _read_candidates(reader, this, in_any_job))
    if recompile and (earlier is None or earlier.compile.hash != row.hash):
        return _explain_graph_recompile(row, recompile)
    if earlier is None:
        first = Reason(kind="first", cause="first", summary="it is the first compile of this kernel on record")
        return Why(compile=row, summary="This is the first compile of this kernel on record.", reasons=[first])
    found = _reasons_between(reader, earlier, this, candidates)
    summary, lost = f"Compiled again because {summarize(found)}.", row.duration_ms / 1000
    if found[0].kind == "code":
        summary, lost = f"Triton's cache key is the same as before, but {summarize(found)}.", 0.0
    answer = Why(
        compile=row,
        summary=summary,
        earlier=earlier.compile,
        reasons=found,
        findings=[replace(as_finding(found, this, summary), seconds_lost=lost, compiles=[row.id])],
        seconds_lost=lost,
        identical_code=identical_code(earlier, this),
    )
    if found[0].kind == "cache" and earlier.compile.process != row.process:
        others = _read_candidates(reader, this, [other for other in in_process if other.hash != row.hash])
        own = nearest(this, others)
        answer.variant_reasons = _reasons_between(reader, own, this, others) if own else []
    return answer


def _worked(rows: list[Compile], asked: Compile) -> list[Compile]:
    """Return the compiles that did not fail. A failure stays only as the cause of a cache miss of the same key."""
    worked = [row for row in rows if row.status not in ("failed", "crashed")]
    if (asked.status in ("failed", "crashed") and not asked.rejected) or any(row.hash == asked.hash for row in worked):
        return worked
    return worked + [row for row in rows if row.hash and row.hash == asked.hash]


def _add_cache_problems(answer: Why, this: Variant, problems: list[Problem]) -> None:
    """Add what the job recorded about its cache entry and override. It replaces a cause that was only inferred."""
    row = this.compile
    for problem in problems:
        reason, finding = problem.reason, problem.as_finding(this)
        if reason.cause == "forced" and answer.reasons and answer.reasons[0].kind in ("cache", "code"):
            continue
        if problem.kind == "cache" and row.cache != "hit" and row.stage != "cache":
            # The entry was there, so this variant had been compiled before, whether or not that is on record.
            answer.summary, answer.reasons, answer.findings = f"Compiled again because {reason.summary}.", [], []
            answer.seconds_lost = finding.seconds_lost = row.duration_ms / 1000
        else:
            answer.summary += f" {reason.summary[0].upper()}{reason.summary[1:]}."
        answer.reasons.append(reason)
        answer.findings.append(finding)


def _explain_graph_recompile(row: Compile, recompile: GraphRecompile) -> Why:
    reason, lost = dynamo.reason_for(recompile), row.duration_ms / 1000
    summary = f"Compiled because {reason.summary}."
    finding = replace(dynamo.finding_for([recompile], summary), kernel=row.kernel, seconds_lost=lost, compiles=[row.id])
    return Why(compile=row, summary=summary, reasons=[reason], findings=[finding], seconds_lost=lost)


def _explain_cache_hit(reader: Reader, this: Variant, in_process: list[Compile]) -> Why:
    """Say that nothing was compiled, and why the process needed this variant if it already had another."""
    row, summary = this.compile, "Not compiled: Triton's cache had it."
    is_new = all(other.hash != row.hash for other in in_process)
    candidates = _read_candidates(reader, this, _worked(in_process, row)) if is_new else []
    if (earlier := nearest(this, candidates)) is None:
        return Why(compile=row, summary=summary)
    found = _reasons_between(reader, earlier, this, candidates)
    return Why(
        compile=row,
        summary=f"{summary} The process needed another variant because {summarize(found)}.",
        earlier=earlier.compile,
        reasons=found,
        identical_code=identical_code(earlier, this),
    )


def _earlier_compiles(reader: Reader, row: Compile, where: CompileFilter) -> list[Compile]:
    """Return the matching compiles of the user's own jobs that began before `row`, without interpreted launches."""
    rows = reader.compiles(replace(where, until_us=row.start_us + 1, limit=_MAX_COMPILES))
    return [
        other
        for other in rows
        if (other.start_us, other.id) < (row.start_us, row.id)
        and other.frontend != "interpreter"
        and is_from_own_job(other)
    ]


def _read_candidates(reader: Reader, this: Variant, rows: list[Compile]) -> list[Variant]:
    """Read the inputs of one compile per variant. Those of this process come first, then the newest."""
    by_hash: dict[str, Compile] = {}
    # Of one that failed before it had a hash, too little is known: it would seem to differ least.
    rows = [row for row in rows if row.hash or not this.compile.hash]
    for row in sorted(rows, key=lambda row: (row.process == this.compile.process, row.start_us), reverse=True):
        if len(by_hash) < _MAX_VARIANTS or row.hash == this.compile.hash:
            by_hash.setdefault(row.hash or row.id, row)
    return read_variants(reader, by_hash.values())


def _reasons_between(reader: Reader, before: Variant, after: Variant, others: list[Variant]) -> list[Reason]:
    """Return why `after` was needed although `before` existed, with advice. `others` are more of its variants."""
    old, new = before.compile, after.compile
    if old.hash is not None and old.hash == new.hash:
        builders = read_builders(reader, before)
        return different_code(builders[-1] if builders else before, after) or [cache_miss_reason(before, after)]
    found = differences(before, after)
    if not found:
        return [unrecorded_difference(after) if old.hash and new.hash else cache_miss_reason(before, after)]
    tuned = tuned_names(reader.autotunes(id=new.autotune) if new.autotune else [])
    losses = {}
    if any(reason.kind == "specialization" for reason in found):
        neighbors = [other for other in others if distance(before, other)[0] == 1]
        losses = losses_without_specialization(reader, [(before, each) for each in (after, *neighbors)])
    return with_advice(found, after, identical_code(before, after), losses, tuned)
