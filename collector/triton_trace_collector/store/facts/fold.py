"""Compute a compile's row from its facts. Neither their order nor repeats can change the result."""

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.model.compiles import Compile, PassesState, is_alarm, replay_state_of
from triton_trace_collector.model.launches import Autotune, AutotuneConfig, Slowdown
from triton_trace_collector.store.facts import payloads
from triton_trace_collector.store.facts.launch_times import Readings
from triton_trace_collector.store.facts.payloads import FirstLaunch, FirstLaunches, Head, Loaded, Replayed, Totals
from triton_trace_collector.store.records import Fact, FactKind, Row

FactSource = Callable[[FactKind, Collection[str]], list[Fact]]


class Parts:
    """The decoded facts about one compile."""

    def __init__(self, facts: Iterable[Fact] = ()) -> None:
        self.head: Head | None = None
        self.loaded: Loaded | None = None
        self.has_inline_passes = False
        self.failed_launches = 0
        self.first_launches: dict[bytes, FirstLaunch] = {}
        self.totals: list[Totals] = []
        self.version = 0
        for fact in facts:
            self.add(fact)

    def add(self, fact: Fact) -> None:
        self.version += fact.version + 1
        part = payloads.decode.decode(fact.data)
        if isinstance(part, Head):
            self.head = part
        elif isinstance(part, Totals):
            self.totals.append(part)
        elif isinstance(part, Loaded):
            self.loaded = part
        elif isinstance(part, payloads.Raised):
            self.failed_launches += part.count
        elif isinstance(part, FirstLaunches):
            self.first_launches.update({launch.span_id: launch for launch in part.launches})
        elif isinstance(part, Replayed):
            self.has_inline_passes = True


def refold(written: Collection[Fact], facts: FactSource) -> list[Row]:
    """Recompute the row of every compile that the `written` facts affect. `facts` must already return them."""
    compile_ids = {fact.subject for fact in written if fact.kind == "compile"}
    decided = {fact.subject for fact in written if fact.kind == "outcome"}
    if decided:
        compile_ids.update(user.slot for user in facts("user", decided))
    if not compile_ids:
        return []
    compiles = {compile_id: Parts() for compile_id in compile_ids}
    for fact in facts("compile", compile_ids):
        compiles[fact.subject].add(fact)
    heads = [(compile_id, parts.head, parts) for compile_id, parts in compiles.items() if parts.head]
    awaited = {subject for _, head, _ in heads for subject in awaited_by(head)}
    outcomes = {fact.subject: fact for fact in facts("outcome", awaited)} if awaited else {}
    return [_fold_row(compile_id, head, parts, outcomes) for compile_id, head, parts in heads]


def awaited_by(head: Head) -> list[str]:
    """Return the ids of the recipe and the autotuning whose outcome changes this compile's row."""
    return [subject for subject in (head.recipe, head.autotune) if subject]


def has_own_figures(row: Compile) -> bool:
    """Return whether the registers, spills and warnings that replay found hold for the job's own code."""
    state = replay_state_of(row)
    return state == "verified" or (state == "unverified" and row.status == "ok")


def merge_autotunes(facts: Iterable[Fact]) -> list[Autotune]:
    """Join the parts of autotunings, oldest first. One whose root span has not arrived yet is left out."""
    roots: dict[str, Autotune] = {}
    configs: dict[str, dict[int, AutotuneConfig]] = {}
    for fact in sorted(facts, key=lambda fact: fact.slot):
        if part := from_json(fact.data, payloads.TuningPart):
            configs.setdefault(fact.trace_id, {}).update({config.index: config for config in part.configs})
            if part.root is not None:
                roots[fact.trace_id] = part.root
    for trace_id, root in roots.items():
        root.configs = [config for _, config in sorted(configs[trace_id].items())]
    return sorted(roots.values(), key=lambda root: (root.start_us, root.id))


def _fold_row(compile_id: str, head: Head, parts: Parts, outcomes: dict[str, Fact]) -> Row:
    version = parts.version
    replayed, tuned = None, False
    for subject in awaited_by(head):
        if fact := outcomes.get(subject):
            version += fact.version + 1
            outcome = payloads.decode.decode(fact.data)
            if isinstance(outcome, Replayed):
                replayed = outcome
            else:
                tuned = True
    loaded = parts.loaded
    load_failed = head.status == "ok" and loaded is not None and loaded.failed
    status = "failed" if load_failed else head.status
    launches, complete = _launches(head, parts, failed=status in ("failed", "crashed"))
    state = _passes_state(head, replayed)
    row = Compile(
        id=compile_id,
        trace_id=compile_id,
        kernel=head.kernel,
        hash=head.hash,
        status=status,
        cache=head.cache,
        target=head.target,
        job=head.job,
        rank=head.rank,
        duration_ms=head.duration_ms,
        launches=launches,
        launches_complete=complete,
        passes_state="inline" if parts.has_inline_passes else state,
        replay_state=state if parts.has_inline_passes else None,
        start_us=head.start_us,
        host=head.host,
        process=head.process,
        frontend=head.frontend,
        stage="load" if load_failed else head.stage,
        recipe=head.recipe,
        instructions=head.instructions,
        triton_version=head.triton_version,
        autotune=head.autotune,
        rejected=status == "failed" and (tuned or head.skippable),
        shared_bytes=head.shared_bytes,
        benchmark_launches=sum(process.benchmark for process in parts.totals),
        failed_launches=parts.failed_launches,
        launch_size=max((process.launch_size for process in parts.totals), default=0) or None,
        slowdown=_slowdown(parts.totals),
        heard_us=head.heard_us,
        imported=head.imported,
        labels=head.labels,
        constexprs=head.constexprs,
        options=head.options,
        request_trace_id=head.request_trace_id,
        after_warm=head.after_warm,
        recompiled_from=head.recompiled_from,
        recompile_role=head.recompile_role,
    )
    if replayed and has_own_figures(row):
        row.registers, row.spill_store_bytes = replayed.registers, replayed.spill_store_bytes
        row.warnings = replayed.warnings
    if loaded:
        row.registers = loaded.registers or row.registers
        row.shared_bytes = loaded.shared_bytes if row.shared_bytes is None else row.shared_bytes
    if launches and (readings := Readings.best(parts.totals, parts.first_launches.values())):
        row.gpu_median_us, row.gpu_reading = readings.percentile_us(0.5), readings.reading
        weighed = [each for each in parts.totals if each.mean_ns is not None]
        weighed_us = sum(each.total * (each.mean_ns or 0) for each in weighed) / 1000
        others = launches - sum(each.total for each in weighed)
        row.gpu_total_ms = (weighed_us + others * readings.mean_us()) / 1000
    return Row(
        row, version, head.build, 0 if is_alarm(row) else 1 if launches or not (head.autotune or head.skippable) else 2
    )


def _launches(head: Head, parts: Parts, *, failed: bool) -> tuple[int | None, bool | None]:
    """Return the compile's launch count, and whether that count is final."""
    if head.interpreted:
        return 1, True
    if not head.counted:
        return None, None
    seen = sum(not launch.benchmark for launch in parts.first_launches.values())
    total = sum(process.total for process in parts.totals)
    if failed and not seen and not total:
        return 0, True
    return max(total, seen), total >= seen and bool(parts.totals) and all(process.final for process in parts.totals)


def _slowdown(totals: list[Totals]) -> Slowdown | None:
    """Return the latest slowdown of the compile's processes. One that lasts comes before those that ended."""
    found = [process.slowdown for process in totals if process.slowdown]
    if not found:
        return None
    latest = max(found, key=lambda each: (each.end_us is None, each.start_us, each.slow_us))
    return replace(latest, number=sum(each.number for each in found))


def _passes_state(head: Head, replayed: Replayed | None) -> PassesState:
    if head.passes_off or (head.recipe is None and head.status != "running"):
        return "off"
    if replayed is None:
        return "pending"
    if replayed.outcome == "gave_up":
        return "failed"
    if head.code and replayed.code and head.code != replayed.code:
        return "diverged"
    if head.status == "ok":
        if replayed.outcome != "ok":
            return "diverged"
        return "verified" if head.code and replayed.code else "unverified"
    if replayed.outcome == head.status and replayed.error_stage == head.stage:
        return "verified"
    # Triton 3.4 does not verify the front end's IR, and fails or crashes on it in the first stage.
    if (replayed.outcome, replayed.error_stage, head.stage) == (
        "failed",
        "source",
        "ttir",
    ) and head.status != "running":
        return "verified"
    # Stopped from outside, or not over yet: the job has no end of its own to compare with.
    if head.status == "running" or (replayed.outcome == "ok" and (head.status == "crashed" or head.interrupted)):
        return "unverified"
    return "diverged"
