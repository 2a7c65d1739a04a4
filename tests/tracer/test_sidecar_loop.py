"""When the sidecar takes up work, and when it leaves. It is driven tick by tick, in the test's own process."""

import contextlib
import fcntl
import math
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.scripted_backend import ScriptedBackend
from triton_trace.replay.queue import ReplayQueue
from triton_trace.replay.task import Task
from triton_trace.sidecar import main
from triton_trace.sidecar.outbox.drops import Losses
from triton_trace.spool import locks
from triton_trace.spool.destination import Destination
from triton_trace_proto import folder
from triton_trace_proto.outbox import Outbox
from triton_trace_proto.recipe import Recipe


@pytest.fixture
def spool(tmp_path, monkeypatch):
    spool = folder.Spool.of_this_host(str(tmp_path), "remote")
    folder.make_private(spool.path)
    with contextlib.closing(locks.try_lock(spool.lock_file)) as lock:
        monkeypatch.setattr(main, "LOCK_FD", lock.fd)
        yield spool


@pytest.fixture
def refused(spool, monkeypatch):
    """A sidecar whose collector has refused its token, and which would linger for ever."""
    monkeypatch.setattr(main, "_LINGER_SECONDS", math.inf)
    monkeypatch.setattr(main, "_CONVERT_SECONDS", 0)
    with ScriptedBackend(lambda request: 401) as backend:
        sidecar = main.Sidecar(spool, Destination(backend.url, is_collector=True), 1 << 30)
        sidecar._sender.send_all()
        yield sidecar


def test_it_lingers_for_a_destination_in_trouble_only_while_it_has_something_to_send(spool, refused):
    message = Outbox(spool.outbox).put_spans(ExportTraceServiceRequest())
    assert not refused._tick()
    message.remove()  # as when `flush` hands it to the spool of a better token
    assert refused._tick()


def add_recipe(spool):
    target = {"backend": "cuda", "arch": 90, "warp_size": 32, "triton_version": "3.9.0", "triton_build": ""}
    recipe = Recipe(source="", source_stage="source", language="triton", options={}, env={}, **target)
    ReplayQueue(spool, None, None).add(Task(recipe_id="ab" * 32, compile_id="cd" * 16, kernel="k"), recipe, b"")


def waiting_for(spool, goal):
    folder.make_private(spool.waiters)
    return contextlib.closing(locks.create_locked(os.path.join(spool.waiters, f"0.{goal}"), b""))


def test_flush_waits_for_recipes_that_were_moved_into_the_spool_of_a_running_sidecar(spool, refused):
    add_recipe(spool)
    with waiting_for(spool, "replay"):
        refused._tick()
        [waiter] = refused._waiters.refresh()
    assert (waiter.reported.done, waiter.reported.recipes) == (False, 1)


def test_flush_waits_for_the_count_of_what_was_dropped_while_it_waited(spool, refused):
    outbox, losses = Outbox(spool.outbox), Losses()
    message = outbox.put_spans(ExportTraceServiceRequest())
    losses.add("spans", "the destination refused them")
    with waiting_for(spool, "deliver"):
        refused._tick()
        [waiter] = refused._waiters.refresh()
        refused._writer.drops.record(losses, {message: []})
        refused._tick()
        assert (waiter.reported.done, waiter.reported.messages) == (False, 1)
        [count] = outbox.messages()
        count.remove()
        refused._tick()
    assert (waiter.reported.done, waiter.reported.dropped) == (True, 1)


def test_flush_is_told_of_a_drop_however_quickly_a_new_sidecar_sends(spool, monkeypatch):
    Outbox(spool.outbox).put_spans(ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{}]}]}]))
    partly = (200, {"content-type": "application/json"}, b'{"partialSuccess": {"rejectedSpans": 1}}')

    def thread_that_wins(target, daemon):
        return SimpleNamespace(start=target.__self__.send_all)

    monkeypatch.setattr(main, "threading", SimpleNamespace(Thread=thread_that_wins))
    with ScriptedBackend(lambda request: partly) as backend, waiting_for(spool, "deliver"):
        sidecar = main.Sidecar(spool, Destination(backend.url + "/v1/traces"), 1 << 30)
        sidecar.stopping = True
        sidecar.run()
        [waiter] = sidecar._waiters.refresh()
    assert waiter.reported.dropped == 1


def test_flush_is_not_told_of_a_disk_that_was_full_before_it_began(spool, refused, monkeypatch):
    add_recipe(spool)
    refused._disk_problem, reports = "it was full", []
    monkeypatch.setattr(main.Waiter, "report", lambda waiter, progress: reports.append(progress))
    with waiting_for(spool, "replay"):
        refused._tick()
    assert {(progress.recipes, progress.stuck) for progress in reports} == {(1, False)}


def test_it_removes_nothing_once_the_next_sidecar_may_have_started(spool, monkeypatch):
    next_sidecars_file = Path(spool.path, "scratch", "recipe")

    def flock(fd, operation, real=fcntl.flock):
        real(fd, operation)
        if operation == fcntl.LOCK_UN:
            next_sidecars_file.parent.mkdir()  # which fails if the first has left its own folder behind
            next_sidecars_file.touch()

    monkeypatch.setattr(fcntl, "flock", flock)
    sidecar = main.Sidecar(spool, Destination(), 1 << 30)
    next_sidecars_file.parent.mkdir(exist_ok=True)
    sidecar.run()
    assert next_sidecars_file.exists()
