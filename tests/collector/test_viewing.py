"""The queries behind the viewer's job page, and the Perfetto export."""

import gzip
import json
from collections import defaultdict

import pytest
from msgspec.structs import replace

from tests.support.spans import MS, PASSES, STAGES, Process, eventful_job
from triton_trace_collector.analysis.overview.kernel_totals import KernelTotals, kernel_rows
from triton_trace_collector.analysis.overview.timeline import MOST_LANES
from triton_trace_collector.client.traces import open_traces


@pytest.fixture
def traces(job):
    with open_traces(job.dir, create=True) as traces:
        yield traces


def store(traces, *processes):
    traces.take_in(spans=[each.request() for each in processes], attachments=[each.attachments() for each in processes])


def test_kernels_are_summed_over_ranks(traces):
    store(traces, *eventful_job())
    found = traces.job_overview("train")
    gemm, broken, tuned = (
        next(row for row in found.kernels if row.kernel == name) for name in ("gemm", "broken", "tuned")
    )
    assert (found.ranks, gemm.compiles, gemm.cache_hits, gemm.launches, gemm.launches_complete) == (2, 2, 1, 18, True)
    assert (gemm.registers, gemm.gpu_reading) == (32, "held")
    assert gemm.gpu_total_ms == pytest.approx(18 * 0.035, rel=0.03)
    assert (broken.failed, broken.registers, broken.gpu_total_ms) == (1, None, None)
    assert tuned.failed == 0 and not traces.show(tuned.newest).rejected
    assert [[bar.kind for bar in lane.bars] for lane in found.timeline.lanes] == [
        ["miss", "failed", "miss", "rejected"],
        ["hit"],
    ]


def test_a_kernels_figures_leave_out_rejected_configs_and_keep_the_gravest_role(traces):
    store(traces, *eventful_job())
    like, totals = traces.compiles(kernel="gemm")[0], {kernel: KernelTotals(kernel) for kernel in ("gemm", "never")}
    rejected = {"status": "failed", "rejected": True, "registers": 255, "launches": None, "gpu_reading": None}
    for id, fields in {
        "a": rejected,
        "b": {"registers": 64, "gpu_reading": "held", "gpu_total_ms": 2.0, "gpu_role": "hung"},
        "c": {"registers": None, "gpu_reading": "exact", "gpu_total_ms": 1.0, "gpu_role": "fault_suspect"},
        "d": rejected,
        "e": rejected | {"kernel": "never"},
        "f": rejected | {"kernel": "never"},
    }.items():
        totals[fields.get("kernel", "gemm")].add(replace(like, id=id, **fields))
    assert [
        (row.newest, row.failed, row.registers, row.gpu_total_ms, row.gpu_reading, row.gpu_role)
        for row in kernel_rows(totals.values(), None)
    ] == [("c", 0, 64, 3.0, "held", "hung"), ("f", 0, None, None, None, None)]


def test_a_large_timeline_is_small_and_loses_no_compile(traces):
    ranks = [Process("wide", rank, with_ir=False) for rank in [*range(100), None]]
    for process in ranks:
        for variant in range(5):
            process.compile("add", variant, cache="hit")
    failed = ranks[77].compile("add", status="crashed", stage="ttir")
    traces.take_in(spans=[each.request() for each in ranks])
    lanes = traces.job_overview("wide").timeline.lanes
    assert len(lanes) <= MOST_LANES + 1 and lanes[-1].first_rank is None
    bars = [(lane, bar) for lane in lanes for bar in lane.bars]
    assert sum(bar.count for _, bar in bars) == 506 and len(bars) == len(lanes) + 1
    [(lane, bar)] = [(lane, bar) for lane, bar in bars if bar.kind == "failed"]
    assert bar.id == failed.id and lane.first_rank <= 77 <= lane.last_rank

    zoomed = traces.job_overview(
        "wide", since_us=bar.start_us + 1, first_rank=lane.first_rank, last_rank=lane.last_rank
    )
    assert [(lane.first_rank, lane.bars) for lane in zoomed.timeline.lanes] == [(77, [bar])]
    assert zoomed.kernels[0].compiles == 506


def slices_with_parents(trace):
    """Each slice's name under those of its parents, by process. Fails where slices overlap without nesting."""
    names = {event["pid"]: event["args"]["name"] for event in trace["traceEvents"] if event["name"] == "process_name"}
    stacks, found = defaultdict(list), defaultdict(list)
    for event in trace["traceEvents"]:
        if event["ph"] == "X":
            stack = stacks[event["pid"], event["tid"]]
            while stack and stack[-1]["ts"] + stack[-1]["dur"] <= event["ts"]:
                stack.pop()
            assert event["ts"] >= 0 and event["dur"] >= 0
            if stack:
                assert stack[-1]["ts"] <= event["ts"]
                assert event["ts"] + event["dur"] <= stack[-1]["ts"] + stack[-1]["dur"]
            stack.append(event)
            found[names[event["pid"]]].append(" > ".join(each["name"] for each in stack))
    return found


def test_the_export_nests_passes_in_stages_and_keeps_overlapping_compiles_apart(job, traces):
    worker = Process("train", 0, name="worker")
    worker.now_ns += 5 * MS
    worker.compile('"at once"')
    other = Process("train", 2)
    other.replay(other.compile("cached", cache="hit"))
    store(traces, *eventful_job(), worker, other)
    trace = json.loads(job.cli("export", "--perfetto").stdout)
    found = slices_with_parents(trace)
    assert found["rank 2"] == ["cached"]
    assert {'"at once"', "broken (failed)", "autotune tuned", *(f"gemm > {stage}" for stage in STAGES)} < set(
        found["rank 0"]
    )
    assert [name for name in found["rank 0"] if name.startswith("gemm") and name.count(">") == 2] == [
        f"gemm > {stage} > {name}" for stage, name in PASSES
    ]
    assert [event["name"] for event in trace["traceEvents"] if event["ph"] == "i"] == ["warm", "warm"]

    job.cli("export", "train", "--perfetto", "--detailed", "0", "-o", "plain.json.gz")
    plain = slices_with_parents(json.loads(gzip.decompress((job.home / "plain.json.gz").read_bytes())))
    assert plain == {rank: [name for name in names if ">" not in name] for rank, names in found.items()}

    for arguments, cause in (
        (["other", "--perfetto"], "other"),
        (["--perfetto", "-o", "no/file"], "no/file"),
        ([], "format"),
    ):
        result = job.cli("export", *arguments, check=False)
        assert result.returncode == 1 and cause in result.stderr and result.stderr.count("\n") == 1


def test_a_replayed_pass_names_the_folders_of_the_compile_that_is_shown(traces):
    replayed, other = Process(rank=0, folder="/rank0"), Process(rank=1, folder="/rank1")
    replayed.replay(replayed.compile("gemm"))
    shown = other.compile("gemm").id
    store(traces, replayed, other)
    for index in (0, 1):
        diff = traces.diff(shown, pass_index=index, exact=True, context=5)
        printed = "\n".join(line[3] for hunk in diff.hunks for line in hunk.lines)
        assert "/rank1/" in printed and "/rank0" not in printed
        for version in (diff.before, diff.after):
            assert b"/rank1/" in traces.attachment(version.digest, id=version.compile_id)
            assert b"/rank0/" in traces.attachment(version.digest)


def test_search_sees_a_replayed_pass_with_the_folders_of_its_own_compile(traces):
    replayed, other = Process(job="first", folder="/first"), Process(job="second", folder="/second")
    replayed.replay(replayed.compile("gemm"))
    shown = other.compile("gemm").id
    store(traces, replayed, other)
    assert traces.search("/first/", job="first").matches
    assert traces.search("/first/", job="second").matches == []
    assert traces.introduced(shown, "/first/").turns == []
    assert [turn.count_before for turn in traces.introduced(shown, "/second/").turns] == [0]
