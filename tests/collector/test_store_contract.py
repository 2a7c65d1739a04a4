"""What every index and every blob store must do. tests/support/stores.py names the engines."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import spans
from tests.support.spans import MS, START_NS, Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, SECOND, everything, opened, rows, send, spans_in
from tests.support.stores import *  # noqa: F403
from triton_trace_collector.base import clock, limits
from triton_trace_collector.errors import NotFoundError, TooLargeError, TraceError, UnavailableError
from triton_trace_collector.ingest.collector import Collector, Observer
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.store import retention, sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.reading import trace_view
from triton_trace_collector.store.reading.search import TraceSearch
from triton_trace_collector.store.records import TooSlowError
from triton_trace_collector.store.settings import Policy
from triton_trace_proto import attachments, ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names


@pytest.fixture
def another(open_index, tmp_path):
    """Makes collectors that share one store."""
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        yield lambda: Collector(Store(open_index(), blobs))


@pytest.fixture
def collector(another):
    return another()


def test_any_order_twice_and_two_collectors_give_one_result(another, tmp_path):
    with opened(tmp_path / "reference") as reference:
        send(reference, *spans.eventful_job())
        expected = everything(reference)
    assert [(row.kernel, row.status, row.launches) for row in expected["details"] if row.rank == 0] == [
        ("gemm", "ok", 9),
        ("broken", "failed", 0),
        ("tuned", "ok", 0),
        ("tuned", "failed", 0),
    ]
    draw, processes = random.Random(7), spans.eventful_job()
    singles = [one for process in processes for one in spans.singly(process.request())] * 2
    draw.shuffle(singles)
    requests = [
        type(singles[0])(resource_spans=[one.resource_spans[0] for one in singles[start::16]]) for start in range(16)
    ]
    pair = another(), another()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda place: pair[place % 2].export(requests[place]), range(16)))
    for process in processes:  # the attachments come last
        pair[0].put(process.attachments().attachments)
    assert everything(pair[1]) == expected
    gemm = next(detail for detail in expected["details"] if (detail.kernel, detail.rank) == ("gemm", 1))
    assert pair[1].reader.attachment(gemm.stages[2].ir) == spans.ir_text("gemm", 0, "ttgir", "/home/train-1")


def test_a_write_returns_the_rows_that_it_changed(collector):
    seen = []

    class Spy(Observer):
        def spans_stored(self, request, batch, changes):
            seen.append(changes)

    collector.observers.append(Spy())
    process = Process(with_ir=False)
    compiled = process.compile()
    first = process.request()
    process.replay(compiled)
    for request in (first, first, process.request()):
        collector.export(request)
    states = [[(one.before and one.before.passes_state, one.after.passes_state) for one in each] for each in seen]
    assert states == [[(None, "pending")], [], [("pending", "verified")]]


def test_lists_filters_names_and_jobs(collector):
    early, late = Process("early", None), Process("late's \\ 任务", 3, start_ns=START_NS + 5000 * MS)
    add, odd = early.compile("add"), early.compile("k[0]'%_\\")
    early.replay(add)
    hit = late.compile("add", cache="hit")
    broken = late.compile("add_norm", status="crashed", stage="llir", attributes={names.TARGET: "hip:gfx942"})
    send(collector, late, early)

    def listed(**filters):
        return [row.id for row in rows(collector, **filters)]

    assert listed() == [add.id, odd.id, hit.id, broken.id]
    assert listed(limit=2) == listed(job="late's \\ 任务") == listed(rank=3) == [hit.id, broken.id]
    assert listed(limit=2, offset=1) == [odd.id, hit.id]
    assert listed(offset=3) == listed(job="early", offset=1) == listed(kernel="add", limit=5, offset=1) == [add.id]
    assert listed(kernel="add") == listed(passes_state="verified") == [add.id, hit.id]
    assert listed(hash=rows(collector)[0].hash) == listed(kernel="a?[a-d]") == [add.id, hit.id]
    assert listed(kernel="add*") == listed(kernel="[!k]*") == [add.id, hit.id, broken.id]
    assert listed(job="early", kernel="add") == listed(kernel="a*", until_us=add.start_ns // 1000) == [add.id]
    assert (
        listed(job="late's \\ 任务", rank=3, since_us=broken.start_ns // 1000) == listed(kernel="*norm") == [broken.id]
    )
    assert listed(job="early", rank=3) == listed(kernel="z*") == []
    assert listed(kernel="ADD") == listed(job="") == listed(limit=0) == listed(kernel="%") == []
    assert listed(kernel=odd.kernel) == [odd.id]
    assert listed(status="crashed") == listed(target="hip:gfx942") == [broken.id]
    assert listed(cache="hit") == listed(since_us=hit.start_ns // 1000, until_us=hit.start_ns // 1000) == [hit.id]
    assert listed(passes_state="pending", job="early") == [odd.id]

    resolve = collector.reader.resolve
    assert [resolve(one) for one in ("add", odd.kernel, odd.id[:8].upper(), add.id)] == [hit.id, odd.id, odd.id, add.id]
    for unknown in ("add*", "", "f" * 32, "'"):
        with pytest.raises(NotFoundError):
            resolve(unknown)

    summed = [(job.name, job.compiles, job.ranks, job.failed, job.compile_ms) for job in collector.reader.jobs()]
    assert summed == [("early", 2, 1, 0, 124.0), ("late's \\ 任务", 2, 1, 1, 44.0)]
    assert [collector.reader.jobs(newest) for newest in (0, 1)] == [[], collector.reader.jobs()[1:]]
    assert collector.reader.jobs()[0].end_us == early.now_ns // 1000
    assert [collector.reader.ranks(job) for job in ("early", "late's \\ 任务", "other")] == [[None], [3], []]


def test_an_ambiguous_prefix_names_its_matches(collector):
    process = Process(with_ir=False)
    firsts = [process.compile(cache="hit").id[0] for _ in range(17)]
    collector.export(process.request())
    with pytest.raises(TraceError, match="give more of the id"):
        collector.reader.resolve(max(firsts, key=firsts.count))


def test_search(collector):
    first, second = Process(rank=0), Process(rank=1, start_ns=START_NS + 9000 * MS)
    gemm, broken = first.compile("gemm"), first.compile("broken", status="failed", stage="ttgir")
    first.replay(gemm)
    hit, stuck = second.compile("gemm", cache="hit"), second.compile("stuck", status="running", stage="llir")
    web = Process("web", None, **{common.SERVICE_NAME: "web"})
    page = web.new_id()
    span = web.span("GET /", None, page, attributes={"code": 200, "ratio": 0.25, "ok": True, "path": "a b"}, ms=1500)
    span.kind = span.SPAN_KIND_SERVER
    span.events.add(name="retry", attributes=spans.pairs({"attempt": 2}))
    send(collector, first, second, web)
    recipe = ids.recipe_trace_id(gemm.recipe)

    def found(tags=(), service="triton", **search):
        traces = collector.view.search(TraceSearch(service=service, tags=dict(tags), **search), "http://here")
        return [spans_in(trace)[0].trace_id.hex() for trace in traces]

    assert collector.view.services() == ["triton", "web"]
    assert collector.view.operations("web") == [("GET /", span.SPAN_KIND_SERVER)]
    assert ("pass tritongpu-coalesce", 1) in collector.view.operations("triton")
    assert found() == [stuck.id, hit.id, recipe, broken.id, gemm.id]
    assert found(limit=2) == found({common.RANK: "1"}) == found(since_us=hit.start_ns // 1000) == [stuck.id, hit.id]
    assert found(until_us=START_NS // 1000) == found(min_duration_us=62_000) == [gemm.id]
    assert found(operation="compile gemm") == found({common.KERNEL_NAME: "gemm"}) == [hit.id, gemm.id]
    assert found(operation="compile gemm", max_duration_us=2000) == found({names.CACHE: "hit"}) == [hit.id]
    assert found(operation="pass inline") == found({names.PASS_NAME: "inline"}) == [hit.id, gemm.id]
    assert found({names.PASS_INDEX: "2", common.RANK: "0"}) == [gemm.id]
    assert found({"error": "true"}) == found({names.STATUS: "failed"}) == [broken.id]
    assert found({names.STATUS: "running"}) == found(operation="compile stuck") == [stuck.id]
    assert found({names.IR_DIGEST: ids.digest(gemm.stages["ptx"])}) == [gemm.id]
    assert found(operation="pass nothing") == found({common.KERNEL_NAME: "gem"}) == found(service="none") == []
    assert found({common.KERNEL_NAME: "gemm"}, operation="stage ttir") == [], "one span must match all of it"
    tags = {"code": "200", "ratio": "0.25", "ok": "true", "path": "a b", "attempt": "2", "span.kind": "server"}
    assert found(tags, service=None) == [page]
    for key in tags:
        assert found(tags | {key: "7"}, service="web") == []


def test_a_search_for_an_earlier_time_finds_a_span_that_came_with_much_later_ones(collector):
    process = Process()
    long, short = process.new_id(), process.new_id()
    for trace_id, label, minutes in [(long, (), 0), (long, ("late",), 90), (short, (), 1), (process.new_id(), (), 3)]:
        process.span("step", None, trace_id, label, start_ns=START_NS + minutes * 60_000 * MS)
    send(collector, process)
    for operation in (None, "step"):
        found = collector.view.search(TraceSearch(operation=operation, until_us=START_NS // 1000 + 120 * SECOND), "")
        assert [spans_in(trace)[0].trace_id.hex() for trace in found] == [short, long]


def test_a_running_compile_is_found_among_older_ones_with_later_spans(collector, monkeypatch):
    monkeypatch.setattr(trace_view, "_TRACES_AT_ONCE", 2)
    process = Process()
    older = [process.compile("gemm", variant).id for variant in range(3)]
    running = process.compile("gemm", 3, status="running", stage="llir").id
    for compile_id in older:
        process.span("late", None, compile_id, ("late",), start_ns=process.now_ns + 5000 * MS)
    send(collector, process)
    found = collector.view.search(TraceSearch(tags={common.KERNEL_NAME: "gemm"}, limit=3), "")
    assert [spans_in(trace)[0].trace_id.hex() for trace in found] == [running, older[2], older[1]]


def test_a_search_whose_traces_hold_too_many_spans_is_refused(collector, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_SPANS", 20)
    process = Process()
    for _ in range(3):
        process.compile()  # 7 spans
    send(collector, process)
    assert len(collector.view.search(TraceSearch(limit=2), "")) == 2
    with pytest.raises(TooLargeError, match="20 spans: ask for at most 2 traces"):
        collector.view.search(TraceSearch(limit=3), "")


def test_a_scan_that_finds_nothing_stops_at_its_deadline(collector):
    process = Process()
    for _ in range(1000):
        process.span("step", None, process.new_id())
    send(collector, process)
    search, index = TraceSearch(tags={"rare": "tag"}), collector.store.index
    with pytest.raises(TooSlowError, match="narrow its time range"):
        list(index.find_traces(search.chunk_query(deadline=time.monotonic())))
    assert list(index.find_traces(search.chunk_query(deadline=time.monotonic() + 3600))) == []


def test_claims_and_pending_recipes(another, later):
    one, two = another(), another()
    process = Process()
    loser = process.compile("loser", attributes={names.AUTOTUNE_ID: "a" * 32})
    used, broken = process.compile("used"), process.compile("broken", status="failed", stage="llir")
    process.compile("used", cache="hit")
    send(one, process)

    def pending(build=None):
        return [recipe.kernel for recipe in two.reader.pending_recipes(10, build)]

    assert pending() == pending(spans.BUILD) == ["broken", "used", "loser"]
    assert pending("another") == []
    assert two.reader.pending_recipes(1)[0].paths == [process.folder]
    with ThreadPoolExecutor(4) as pool:
        granted = list(
            pool.map(lambda n: (one, two)[n % 2].claim([broken.recipe], f"worker {n}", 60).granted, range(4))
        )
    assert sorted(granted) == ["", "", "", broken.recipe]
    holder = f"worker {granted.index(broken.recipe)}"
    assert two.claim([broken.recipe, used.recipe], "other", 60).granted == used.recipe
    assert pending() == ["loser"]
    later(50 * SECOND)
    assert one.claim([broken.recipe], holder, 60).granted == broken.recipe, "a holder renews its lease"
    later(20 * SECOND)
    assert pending() == ["used", "loser"]
    process.replay(used)
    send(two, process)
    answer = one.claim([used.recipe, "nonsense", broken.recipe, loser.recipe], "late", 60)
    assert (answer.granted, answer.done) == (loser.recipe, [used.recipe])


@pytest.mark.parametrize("may_retry", [False, True])
def test_a_temporary_failure_of_replay_is_final_only_for_those_who_waited_for_it(collector, may_retry):
    process = Process()
    compiled = process.compile("gemm")
    process.replay(compiled, "gave_up", may_retry=may_retry)
    send(collector, process)
    before, after = ({compiled.recipe: START_NS // 1000 + offset} for offset in (0, HOUR))
    assert collector.claim([compiled.recipe], "waited", 60, before).done == [compiled.recipe]
    assert bool(collector.claim([compiled.recipe], "next", 60, after).granted) == may_retry
    process.replay(compiled)
    send(collector, process)
    assert collector.claim([compiled.recipe], "next", 60, after).done == [compiled.recipe]


def test_the_recipe_of_a_compile_with_inline_passes_is_pending_until_it_is_replayed(collector):
    process = Process()
    waiting, replayed = process.compile("waiting"), process.compile("replayed")
    for compiled in (waiting, replayed):
        process.replay(compiled, inline=True)
    send(collector, process)
    assert [each.kernel for each in collector.reader.pending_recipes(10)] == ["waiting", "replayed"]
    process.replay(replayed)
    send(collector, process)
    assert [each.kernel for each in collector.reader.pending_recipes(10)] == ["waiting"]
    assert [row.replay_state for row in rows(collector, passes_state="inline")] == ["pending", "verified"]
    assert collector.claim([waiting.recipe], "worker", 60).granted and not collector.reader.pending_recipes(10)


def test_only_an_attribute_that_names_attachments_keeps_them(collector, later):
    one, listed, mentioned = sent = [attachments.whole(text) for text in (b"one", b"listed", b"mentioned")]
    process = Process()
    named = {"a.digest": one.digest, "b.digests": ["no digest", listed.digest], "note": mentioned.digest}
    process.span("first", None, trace_id := process.new_id(), attributes={"c.digest": 7, "d.digests": [1, 2]})
    process.span("second", None, trace_id, ("second",), named)
    collector.put(sent)
    send(collector, process)
    later(2 * HOUR)
    collector.store.index.remove_attachments(clock.now_us() - HOUR)
    assert collector.attachments.missing([each.digest for each in sent]) == [mentioned.digest]


def test_attachments_are_checked_and_stored_once(collector):
    base, text = b"module {}\n" * 50, b"module {}\n" * 50 + b"// here"
    forged, orphan = attachments.whole(b"one thing"), attachments.delta(b"text", b"absent")
    forged.digest = ids.digest(b"another")
    sent = [attachments.whole(base), attachments.delta(text, base), forged, orphan]
    for _ in range(2):
        refused = collector.put(sent).refused
        assert [(one.digest, one.reason) for one in refused] == [
            (forged.digest, "its content does not match its digest"),
            (orphan.digest, f"its base {orphan.base[:12]} is missing"),
        ]
    assert collector.store.index.usage().attachments == len(list(collector.store.blobs.keys())) == 2
    assert collector.attachments.missing([one.digest for one in sent] + ["x"]) == [forged.digest, orphan.digest, "x"]
    assert not collector.put([attachments.delta(text + b"!", text)]).refused, "its base came as a delta"
    assert [collector.reader.attachment(ids.digest(one)) for one in (text, text + b"!")] == [text, text + b"!"]
    with pytest.raises(NotFoundError):
        collector.reader.attachment(forged.digest)


def test_retention_keeps_what_a_kept_compile_or_an_upload_needs(collector, later):
    old = Process("old")
    shared, gone, busy = old.compile("shared"), old.compile("gone"), old.compile("busy")
    results = [old.replay(one) for one in (shared, gone)]
    old.mark("warm")
    resent = old.compile("resent")
    send(collector, old)
    later(48 * HOUR)
    new = Process("new")
    kept = new.compile("shared", cache="hit")
    old.summary(busy, 5)
    send(collector, new, old)
    later(2 * HOUR)
    uploading = Process("uploading")
    coming = uploading.compile("coming")
    collector.put(uploading.attachments().attachments)
    assert collector.attachments.missing([ids.digest(resent.stages["ptx"])]) == []

    pruned = retention.prune(collector.store, Policy(24 * 3600, None))

    assert (pruned.compiles, pruned.traces) == (3, 5)
    assert {row.id for row in rows(collector)} == {kept.id, busy.id}
    assert [(job.name, job.compiles) for job in collector.reader.jobs()] == [("new", 1), ("old", 1)]
    assert collector.reader.marks("old") == [] and collector.view.get(gone.id, "") is None
    assert "compile gone" not in dict(collector.view.operations("triton"))
    assert collector.reader.detail(kept.id).passes_state == "verified"
    read = collector.reader.attachment
    for text in [*kept.stages.values(), *busy.stages.values(), *coming.stages.values(), resent.stages["ptx"]]:
        assert read(ids.digest(text)) == text
    assert all(read(step.ir) for step in results[0].passes)
    unused = [ids.digest(shared.stages["ptx"]), ids.digest(gone.stages["ptx"]), results[1].passes[0].ir, gone.recipe]
    assert collector.attachments.missing(unused) == unused
    assert collector.claim([gone.recipe], "worker", 1).granted == gone.recipe
    assert len(list(collector.store.blobs.keys())) == pruned.kept.attachments

    later(48 * HOUR)
    kept = retention.prune(collector.store, Policy(24 * 3600, None)).kept
    assert (kept.traces, kept.compiles, kept.attachments, list(collector.store.blobs.keys())) == (0, 0, 0, [])
    assert collector.view.services() == collector.reader.jobs() == []


def test_retention_by_size_removes_the_oldest(collector, later):
    draw, made = random.Random(1), []
    for number in range(6):
        process, large = Process(f"job {number}"), attachments.whole(draw.randbytes(1 << 20))
        made.append(process.compile(attributes={"large.digest": large.digest}).id)
        collector.put([large])
        send(collector, process)
        later(2 * HOUR)
    assert collector.store.index.received_cutoff(0.01) < clock.now_us() - 11 * HOUR
    kept = retention.prune(collector.store, Policy(None, 4 << 20)).kept
    assert kept.index_bytes + kept.attachment_bytes <= 4 << 20
    assert {row.id for row in rows(collector)} in (set(made[3:]), set(made[4:]))


def test_blobs(open_blobs):
    one, two = open_blobs(), open_blobs()
    blobs = {f"{ids.digest(bytes([n]))}-{n}": bytes([n]) * n for n in range(40)} | {"large": random.randbytes(6 << 20)}
    one.put(blobs)
    two.put(dict(list(blobs.items())[:5]))
    one.put({})
    assert sorted(two.keys()) == sorted(blobs)
    assert {key: two.get(key) for key in blobs} == blobs
    assert one.get("absent") is None
    two.delete([*list(blobs)[1:], "absent"])
    assert list(one.keys()) == list(blobs)[:1] and one.get("large") is None


def test_a_second_index_cannot_share_a_prefix_that_is_still_empty(tmp_path, s3_url, later):
    first, second = TraceFolder(str(tmp_path / "first")), TraceFolder(str(tmp_path / "second"))
    with contextlib.closing(first.open_store(None, s3_url)) as store:
        later(48 * HOUR)
        first.prune(store, Policy(3600, None))
    for for_pruning in (False, True):
        with pytest.raises(TraceError, match="--blobs belongs to another index"):
            second.open_store(None, s3_url, for_pruning=for_pruning)
    with contextlib.closing(first.open_store(None, s3_url)) as store:
        store.blobs.delete(["owner"])
    second.open_store(None, s3_url).close()


def test_a_put_that_stalls_until_its_blob_is_pruned_fails(collector, later, monkeypatch):
    real, digest = collector.store.blobs.put, ids.digest(b"text")

    def slow(blobs):
        real(blobs)
        later(2 * HOUR)
        retention.prune(collector.store, Policy())

    monkeypatch.setattr(collector.store.blobs, "put", slow)
    with pytest.raises(UnavailableError, match="send again"):
        collector.put([attachments.whole(b"text")])
    assert collector.attachments.missing([digest]) == [digest]
