"""A store's limits: what is deleted without being asked for, and what `prune` does when asked."""

import contextlib
import json
import random
import shutil
from unittest import mock

import pytest

from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.programs import ROOT
from tests.support.spans import Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, opened, rows
from tests.support.stores import *  # noqa: F403
from tests.support.terminal import Cli, on_terminal, read_until
from triton_trace_collector.ingest import collector as in_process
from triton_trace_collector.ingest import trace_folder
from triton_trace_collector.ingest.automatic_retention import AutomaticRetention
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.store import retention, sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.settings import Policy
from triton_trace_collector.store.sqlite import schema
from triton_trace_proto import attachments
from triton_trace_proto import folder as layout
from triton_trace_proto.outbox import Outbox

DAY = 24 * HOUR


def compiled(kernel, megabytes=0):
    """The requests of a job with one compile."""
    process, large = Process(kernel), attachments.whole(random.randbytes(megabytes << 20))
    process.replay(process.compile(kernel, attributes={"large.digest": large.digest}))
    put = process.attachments()
    put.attachments.append(large)
    return put, process.request()


def store(collector, kernel, megabytes=0):
    put, spans = compiled(kernel, megabytes)
    collector.put(put.attachments)
    collector.export(spans)


def fill(folder, later, days_ago, *kernels, megabytes=0):
    later(-days_ago * DAY)
    with opened(folder) as collector:
        for kernel in kernels:
            store(collector, kernel, megabytes)
    later(days_ago * DAY)


def run_job(folder, kernel, megabytes=0):
    outbox, (put, spans) = Outbox(layout.Spool.of_this_host(str(folder)).outbox), compiled(kernel, megabytes)
    outbox.put_attachments(put)
    outbox.put_spans(spans)


def listed(job):
    return sorted(row["kernel"] for row in Cli(job).json("ls"))


def held(folder):
    with opened(folder) as collector:
        return sorted(row.kernel for row in rows(collector))


def served(server):
    """Starts `serve`, lets it check its limits once, and returns its log."""
    with server:
        wait_until((server.folder / "store/reserve").exists, "the first round of retention")
    return server.log()


def test_nothing_goes_for_its_age_unless_the_user_set_that(job, later):
    fill(job.dir, later, 4000, "old")
    # What release 0.1 left after a plain `serve`.
    (job.dir / "store/retention.json").write_text('{"max_age_seconds":2592000,"max_bytes":21474836480}')
    for days, kernel in enumerate(["a", "b", "c"]):
        later(days * DAY)
        run_job(job.dir, kernel)
        assert "old" in listed(job)
    assert Cli(job).json("prune")["traces"] == 0
    server = Collector(job.home / "collector")
    shutil.copytree(job.dir, server.folder)
    assert "Keeping at most 20.0 GiB in" in served(server)
    assert held(server.folder) == ["a", "b", "c", "old"]


@pytest.mark.parametrize(("max_bytes", "walks"), [(None, False), (1, True)])
def test_retention_walks_the_store_only_if_it_has_a_limit(collector, tmp_path, max_bytes, walks):
    folder, index = TraceFolder(str(tmp_path / "traces")), collector.store.index
    store(collector, "add")
    folder.remember(collector.store, {"max_age_seconds": None, "max_bytes": max_bytes})
    with (
        mock.patch.object(index, "usage", wraps=index.usage) as measure,
        mock.patch.object(folder, "prune", wraps=folder.prune) as prune,
    ):
        AutomaticRetention(folder, collector.store).run()
    assert (measure.called, prune.called) == (walks, walks)


def test_serve_remembers_each_limit_until_it_is_lifted(job, later):
    home = job.home / "collector"
    fill(home / "traces", later, 400, "ancient")
    fill(home / "traces", later, 40, "old")
    assert "Deleted the oldest 2 traces (1 compile)" in served(Collector(home, "--max-age", "365d"))
    assert "Keeping at most 365 d and 1.0 GiB in" in served(Collector(home, "--max-size", "1GiB"))
    assert held(home / "traces") == ["old"]
    lifted = Cli(job)("prune", "--dir", home / "traces", "--max-age", "off", "--remember")
    assert "The store's own limits keep at most 1.0 GiB" in lifted.stdout


def test_a_store_that_was_put_aside_or_restored_keeps_everything_for_a_day(job, later, caplog):
    marker = job.dir / layout.Spool.of_this_host(str(job.dir)).replayed
    fill(job.dir, later, 0, "old")
    with opened(job.dir) as collector:
        marker.mkdir(parents=True)
        (marker := marker / collector.reader.detail(rows(collector)[0].id).recipe).touch()
    Cli(job)("prune", "--max-age", "7d", "--remember")
    later(40 * DAY)
    for kernel in ("a", "b"):
        run_job(job.dir, kernel)
        assert "old" in listed(job)
    assert "put aside or restored" in caplog.text
    later(DAY + HOUR)
    assert "old" in listed(job), "reading alone deletes nothing"
    run_job(job.dir, "c")
    assert listed(job) == ["a", "b", "c"] and not marker.exists()


def test_limits_that_the_user_gave_to_the_first_release_still_hold(tmp_path):
    with opened(tmp_path) as collector:
        (tmp_path / "store/retention.json").write_text('{"max_age_seconds":31536000,"max_bytes":null}')
        assert TraceFolder(str(tmp_path)).limits(collector.store) == Policy(365 * 86400, None)


@pytest.mark.parametrize(("megabytes", "kept"), [(2, ["new", "old 1", "old 2"]), (1, ["new", "old 2"])])
def test_the_default_size_limit_spares_a_store_that_was_already_larger(job, later, monkeypatch, megabytes, kept):
    monkeypatch.setattr(trace_folder, "DEFAULT_MAX_BYTES", 3 << 20)
    fill(job.dir, later, 40, "old 1", "old 2", megabytes=megabytes)
    run_job(job.dir, "tiny")
    listed(job)
    run_job(job.dir, "new", 1)
    assert [kernel for kernel in listed(job) if kernel != "tiny"] == kept


@pytest.mark.parametrize(
    ("left_by_its_retention", "keeps_limit"), [("pruned", True), ("retention.json", True), ("", False)]
)
def test_a_full_store_of_the_first_release_keeps_its_limit_though_migrating_enlarges_it(
    tmp_path, monkeypatch, left_by_its_retention, keeps_limit
):
    shutil.unpack_archive(ROOT / "tests/data/format-1.folder.tar.xz", tmp_path)
    folder = tmp_path / "trace"
    (folder / "store/pruned").unlink(missing_ok=True)
    if left_by_its_retention:
        (folder / "store" / left_by_its_retention).write_text('{"max_age_seconds":2592000,"max_bytes":21474836480}')
    with mock.patch.object(schema, "MIGRATIONS", schema.MIGRATIONS[:1]), opened(folder) as collector:
        full = collector.store.index.usage().total_bytes
    monkeypatch.setattr(trace_folder, "DEFAULT_MAX_BYTES", full)
    with opened(folder) as collector:
        assert collector.store.index.usage().total_bytes > full
        assert TraceFolder(str(folder)).limits(collector.store) == Policy(None, full if keeps_limit else None)


def test_what_the_size_limit_deletes_is_logged_and_counted(job, later):
    server = Collector(job.home / "collector")
    fill(server.folder, later, 2, "old 1", "old 2", "old 3", megabytes=1)
    with opened(server.folder) as collector:
        TraceFolder(str(server.folder)).remember(collector.store, {"max_bytes": 3 << 20})
    with server, server.traces() as traces:
        wait_until((server.folder / "store/reserve").exists, "the first round of retention")
        assert len(traces.compiles()) == 3, "a store that is over its limit is opened whole"
        put, spans = compiled("new")
        server.send(attachments=[put], spans=[spans])
        wait_until(lambda: "(--max-size)" in server.log(), "the size limit")
        assert sorted(row.kernel for row in traces.compiles()) == ["new", "old 2", "old 3"]
        assert "(1 compile)" in server.log()
        assert 'triton_trace_size_limit_deleted_total{kind="compiles"} 1.0' in server.http.get("/metrics").text
    assert "Dropped compiles (1): the oldest were deleted" in Cli(job)("ls", "--dir", server.folder).stderr


def test_new_uploads_do_not_make_the_size_limit_delete_every_trace(collector):
    for number in range(6):
        store(collector, f"kernel {number}", 1)
    retention.prune(collector.store, Policy(None, 4 << 20))
    assert sorted(row.kernel for row in rows(collector)) == ["kernel 3", "kernel 4", "kernel 5"]


def test_collectors_share_the_limits_and_a_preview_tells_what_goes(open_index, tmp_path, later):
    folder = TraceFolder(str(tmp_path / "traces"))
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        one, other = Store(open_index(), blobs), Store(open_index(), blobs)
        collector = in_process.Collector(one)
        for number in range(4):
            store(collector, f"kernel {number}", 1)
            later(DAY)
        for policy in (Policy(3.5 * 86400, None), Policy(None, 5 << 19)):
            planned = retention.preview(one, policy)
            pruned = retention.prune(one, policy)
            counts = [(each.traces, each.compiles, each.attachments, each.kept.compiles) for each in (planned, pruned)]
            assert counts[0] == counts[1] and pruned.compiles == 1
        folder.remember(one, {"max_age_seconds": 1.5 * 86400})
        AutomaticRetention(folder, other).run()
        assert [row.kernel for row in rows(collector)] == ["kernel 3"]
        folder.remember(other, {"max_age_seconds": None})
        assert folder.limits(one).max_age_seconds is None


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--max-age=6M", "6min for minutes, or 180d for months"),
        ("--max-age=6m", "ambiguous"),
        ("--max-age=6mo", "180d"),
        ("--max-age=0", "with its unit"),
        ("--max-size=0", "with its unit"),
        ("--max-size=1Gb", "bits"),
    ],
)
def test_an_ambiguous_limit_is_refused(job, flag, said):
    assert all(said in Cli(job).refusal(command, flag) for command in ("prune", "serve"))


def test_prune_removes_nothing_in_a_dry_run_or_without_consent(job, later):
    fill(job.dir, later, 40, "old")
    fill(job.dir, later, 20, "newer")
    dry = Cli(job)("prune", "--max-age", "30d", "--dry-run", "--remember").stdout
    assert "Would remove 2 traces (1 compile)" in dry and "own limits keep at most 20.0 GiB" in dry
    for answer, code, left in [("\n", 1, ["newer", "old"]), ("y\n", 0, ["newer"])]:
        with on_terminal(job, "prune", "--max-age", "30d") as (process, terminal):
            assert "Would remove 2 traces (1 compile)" in read_until(terminal, "[y/N]")
            terminal.write(answer.encode())
            assert (process.wait(60), held(job.dir)) == (code, left)
    with on_terminal(job, "prune", "--max-age", "10d", "--yes", "--json") as (process, terminal):
        assert json.loads(read_until(terminal))["compiles"] == 1
