"""Spans reach their own destination, once, whatever it answers in between."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.support.collector import Collector
from tests.support.jobs import spans_of, wait_until
from tests.support.scripted_backend import HANG, ScriptedBackend
from triton_trace.base.settings import Settings
from triton_trace.sidecar import control
from triton_trace.sidecar.export.sender import OutboxSender
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.spool.destination import Destination
from triton_trace_proto import ids
from triton_trace_proto.attachments import delta, whole
from triton_trace_proto.otlp.failures import Failure, SendError
from triton_trace_proto.outbox import Outbox
from triton_trace_proto.v1.attachments_pb2 import PutRequest

MARKS = "import sys, triton_trace; [triton_trace.mark(name) for name in sys.argv[1:]]; print('ran')"
HTML = {"content-type": "text/html"}
COMPILE = "from tests.support import kernels; kernels.compile_ahead('add')"


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


def drain(job, backend=None, **settings):
    return control.drain(Settings(str(job.dir), backend and backend.url, **settings))


@pytest.mark.parametrize(
    "answer",
    [401, pytest.param(404, marks=pytest.mark.long), 429, pytest.param(500, marks=pytest.mark.long), 503, HANG],
)
def test_a_collector_in_trouble_costs_the_job_nothing_and_loses_nothing(job, answer):
    with ScriptedBackend(lambda request: answer) as backend:
        # Were the exit to wait this long for such a collector, the test would time out.
        result = job.run(MARKS, "a", "b", TRITON_TRACE_ENDPOINT=backend.url, TRITON_TRACE_EXIT_WAIT="10h")
        assert (result.stdout, result.stderr) == ("ran\n", "")
        stuck = drain(job, backend)
        assert (stuck.done, stuck.messages > 0) == (False, True)
        assert ("does not answer" if answer == HANG else f"answered {answer}") in stuck.problem
        backend.answer = lambda request: 200
        assert control.drain(Settings(str(job.dir), backend.url), timeout=60).done
    assert backend.names() == ["mark a", "mark b"]


# On a busy machine the sidecar may be slow to report, which the exit cannot tell from a silent collector.
AFTER_THE_FIRST_REPORT = """
from triton_trace.spool import waiting

def wait(starter, goal, gives_up, real=waiting._wait):
    return real(starter, goal, lambda progress, elapsed: progress != waiting.Progress() and gives_up(progress, elapsed))

waiting._wait = wait
"""


def test_the_exit_waits_for_a_collector_that_answers(job):
    def answer(request):
        time.sleep(1.5 if request.spans else 0)  # longer than the exit waits for one that is silent
        return 200

    with ScriptedBackend() as backend:
        keeper = job.start(
            f"{MARKS}; assert triton_trace.flush(); print(flush=True); input()", "a", TRITON_TRACE_ENDPOINT=backend.url
        )
        assert [keeper.stdout.readline() for _ in range(2)] == ["ran\n", "\n"]  # so the sidecar is at work
        backend.answer = answer
        job.run(AFTER_THE_FIRST_REPORT + MARKS, "b", TRITON_TRACE_ENDPOINT=backend.url, TRITON_TRACE_EXIT_WAIT="10h")
        assert backend.names() == ["mark a", "mark b"]

        backend.answer = lambda request: HANG
        job.run(MARKS, "c", TRITON_TRACE_ENDPOINT=backend.url, TRITON_TRACE_EXIT_WAIT="1s")
        wait_until(lambda: any(span.name == "mark c" for _, span in backend.requests[-1].spans), "the request")
        assert sum(bool(request.spans) for request in backend.requests) == 3, "it left before that request timed out"


def test_retry_after_is_honoured(job):
    answers = iter([200, (429, {"retry-after": 2}, b"")])
    with ScriptedBackend(lambda request: next(answers, 200)) as backend:
        job.run(MARKS, "a", TRITON_TRACE_ENDPOINT=backend.url)
        assert drain(job, backend).done
    assert backend.requests[2].time - backend.requests[1].time >= 2
    assert backend.names() == ["mark a"]


def test_flush_does_not_sit_through_a_long_retry_after(job):
    with ScriptedBackend(lambda request: (503, {"retry-after": 600}, b"")) as backend:
        job.run(MARKS, "a", TRITON_TRACE_ENDPOINT=backend.url)
        assert "answered 503" in drain(job, backend).problem
    assert len(backend.requests) == 1


def test_too_large_is_split_and_what_is_still_too_large_is_kept(job):
    def answer(request):
        names = [span.name for _, span in request.spans]
        return 413 if len(names) > 2 or "mark huge" in names else 200

    with ScriptedBackend(answer) as backend:
        job.run(MARKS, *"abc", "huge", *"def", TRITON_TRACE_ENDPOINT=backend.url)
        assert "answered 413" in drain(job, backend).problem
        assert backend.names() == [f"mark {name}" for name in "abcdef"]
        job.stop_sidecars()
        backend.answer = lambda request: 200
        assert drain(job, backend).done
    assert backend.names() == [f"mark {name}" for name in [*"abcdef", "huge"]]


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param((400, HTML, b"<h1>400 Bad Request"), marks=pytest.mark.long),
        pytest.param((200, HTML, b"<p>Sign in"), marks=pytest.mark.long),
        pytest.param(400, marks=pytest.mark.long),
        413,
    ],
    ids=["400 in HTML", "200 in HTML", "400", "413"],
)
def test_what_is_refused_is_kept_for_a_redirect(job, answer):
    with ScriptedBackend(lambda request: answer) as backend:
        job.run(COMPILE, TRITON_TRACE_ENDPOINT=backend.url)
        refused = job.cli("flush", check=False)
        assert (refused.returncode, "--redirect" in refused.stderr) == (1, True)
        job.stop_sidecars()
        job.cli("flush", "--redirect", backend.url)
    with job.traces() as traces:
        assert (b"tt.func" in traces.ir("add", stage="ttir"), traces.drops()) == (True, [])


def test_what_another_backend_refused_goes_to_the_right_one(job):
    with ScriptedBackend(lambda request: 400) as wrong, ScriptedBackend() as right:
        job.run(MARKS + "; assert not triton_trace.flush()", "a", OTEL_EXPORTER_OTLP_ENDPOINT=wrong.url)
        job.stop_sidecars()
        job.cli("flush", "--redirect", wrong.url, OTEL_EXPORTER_OTLP_ENDPOINT=right.url)
    assert right.names() == ["mark a"]


@pytest.mark.replay
def test_a_refused_message_does_not_end_the_wait_for_a_later_replay(job):
    def answer(request):
        return 400 if any(span.name == "mark poison" for _, span in request.spans) else 200

    with ScriptedBackend(answer) as backend:
        program = f"{MARKS}; triton_trace.flush(); {COMPILE}; assert not triton_trace.flush()"
        job.run(program, "poison", OTEL_EXPORTER_OTLP_ENDPOINT=backend.url)
        assert "replay add" in backend.names()


def test_partial_success_is_counted_once(job):
    partial = {"partial_success": {"rejected_spans": 1, "error_message": "too old"}}
    reply = trace_service_pb2.ExportTraceServiceResponse(**partial).SerializeToString()
    with ScriptedBackend(lambda request: (200, {}, reply)) as backend:
        job.run(MARKS, "a", TRITON_TRACE_ENDPOINT=backend.url)
        assert drain(job, backend).done
    assert backend.names() == ["mark a", "dropped"]
    assert "too old" in attributes(backend.accepted[1][1])["triton.dropped.reason"]


def test_jobs_in_one_folder_never_send_each_others_data(job):
    with ScriptedBackend(lambda request: 503) as one, ScriptedBackend(lambda request: 503) as two:
        jobs = ((one, "alice"), (one, "bob"), (two, "alice"))
        for backend, token in jobs:
            name = f"{token}@{backend.url}"
            job.run(MARKS, name, TRITON_TRACE_ENDPOINT=backend.url, TRITON_TRACE_TOKEN=token, TRITON_TRACE_EXIT_WAIT=0)
        job.run(MARKS, "local", TRITON_TRACE_JOB="local")
        one.answer = two.answer = lambda request: 200
        for backend, token in jobs:
            drain(job, backend, token=token)
    assert len(one.accepted + two.accepted) == 3
    for backend in (one, two):
        for request in backend.requests:
            token = request.headers["authorization"].removeprefix("Bearer ")
            assert {span.name for _, span in request.spans} <= {f"mark {token}@{backend.url}"}
    wait_until(lambda: [span.name for _, span in job.outbox_spans()] == ["mark local"], "only the local job's span")


def test_flush_knows_the_endpoint_of_an_outbox_but_never_its_token(job):
    with ScriptedBackend(lambda request: 503) as backend:
        job.run(MARKS, "open", TRITON_TRACE_ENDPOINT=backend.url)
        job.run(MARKS, "guarded", TRITON_TRACE_ENDPOINT=backend.url, TRITON_TRACE_TOKEN="s3cret")
        wait_until(lambda: len(job.outbox_spans()) == 2, "conversion")
        job.stop_sidecars()
        backend.answer = lambda request: 200
        assert "needs the token" in drain(job).problem
        assert backend.names() == ["mark open"]
        assert drain(job, backend, token="s3cret").done
    assert backend.names() == ["mark open", "mark guarded"]


def test_flush_with_a_good_token_delivers_what_was_refused_for_a_bad_one(job):
    with ScriptedBackend(
        lambda request: 200 if request.headers.get("authorization") == "Bearer good" else 401
    ) as backend:
        for token in ("mistyped", None):
            job.run(MARKS, token, TRITON_TRACE_ENDPOINT=backend.url, TRITON_TRACE_TOKEN=token)
        wait_until(lambda: len(list(job.dir.glob("spool/*/refused"))) == 2, "the refusals")
        assert not drain(job).done
        # Were the time spent on the job without a token, the test would time out.
        assert control.drain(Settings(str(job.dir), backend.url, token="good"), timeout=36000).done
        assert drain(job).done
    assert sorted(backend.names()) == ["mark None", "mark mistyped"]


def test_a_failed_request_does_not_cost_the_deltas_of_its_bases(tmp_path):
    base = b"shared by all ranks " * 20
    outbox, drops = Outbox(tmp_path / "outbox"), DropCounter()
    outbox.put_attachments(PutRequest(attachments=[whole(base)]))
    outbox.put_attachments(PutRequest(attachments=[delta(base + b"rank 1", base)]))
    with Collector(tmp_path / "collector") as collector:
        sender = OutboxSender(outbox, Destination(collector.url, is_collector=True), drops)
        client, puts = sender._collector, itertools.count()

        def put(attachments, real=client.put):
            if next(puts) == 0:
                raise SendError("answered 500", Failure.SERVER_ERROR)
            return real(attachments)

        client.put = put
        sender.send_all()
        sender.send_all()
        assert client.get(ids.digest(base + b"rank 1")) == base + b"rank 1"
        client.close()
    assert (outbox.messages(), drops.total) == ([], 0)


def test_a_password_or_key_in_a_backends_address_is_sent_and_not_kept(job):
    with ScriptedBackend() as backend:
        address = backend.url.replace("://", "://me:s3cret@") + "/v1/traces?key=s3cret"
        job.run(MARKS + "; assert triton_trace.flush()", "a", OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=address)
    assert {(each.path, each.headers["authorization"]) for each in backend.requests} == {
        ("/v1/traces?key=s3cret", "Basic bWU6czNjcmV0")
    }
    assert not [path for path, content in job.files().items() if b"s3cret" in content]


def test_a_mistyped_backend_gives_a_warning_and_the_folder_has_the_spans(job):
    result = job.run(MARKS + "; triton_trace.flush()", "a", OTEL_EXPORTER_OTLP_ENDPOINT="http://127.0.0.1:4318x")
    assert "OTEL_EXPORTER_OTLP_ENDPOINT must look like" in result.stderr
    assert [span.name for _, span in job.outbox_spans()] == ["mark a"]


@pytest.mark.replay
def test_another_backend_gets_the_spans_and_the_ir_stays_in_the_folder(job):
    parent = "00-" + "ab" * 16 + "-" + "cd" * 8 + "-01"
    with ScriptedBackend() as backend:
        otel = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": backend.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "api-key=k",
            "OTEL_SERVICE_NAME": "trainer",
            "OTEL_RESOURCE_ATTRIBUTES": "team=ml%20infra",
        }
        job.run(f"{COMPILE}; kernels.compile_ahead('add')", TRACEPARENT=parent, **otel)
        job.flush(**otel)
    assert {(each.path, each.headers["api-key"]) for each in backend.requests} == {("/v1/traces", "k")}
    assert {(attributes(r)["service.name"], attributes(r)["team"]) for r, _ in backend.accepted} == {
        ("trainer", "ml infra")
    }
    spans = {span.span_id: span for _, span in backend.accepted}
    assert len(spans) == len(backend.accepted)
    miss, hit = (span for span in spans.values() if span.name == "compile add")
    passes = [span for span in spans.values() if span.name.startswith("pass ")]
    assert {span.trace_id for span in passes} == {miss.trace_id}
    for span in passes:
        stage = spans[span.parent_span_id]
        assert stage.name == f"stage {attributes(span)['triton.stage']}"
        assert (
            stage.start_time_unix_nano
            <= span.start_time_unix_nano
            <= span.end_time_unix_nano
            <= stage.end_time_unix_nano
        )
    application, replay = hit.links
    assert (application.trace_id.hex(), spans[replay.span_id].links[0].span_id) == ("ab" * 16, miss.span_id)
    assert len(json.loads(attributes(spans[replay.span_id])["triton.replay.result"])["passes"]) == len(passes) > 40
    with job.traces() as traces:
        assert b"tt.func" in traces.ir(hit.trace_id.hex(), pass_index=0)


def test_another_backend_over_grpc(job):
    received = []

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.extend((span.name, dict(context.invocation_metadata())["key"]) for _, span in spans_of(request))
            return trace_service_pb2.ExportTraceServiceResponse()

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool)
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
        otel = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "key=k",
        }
        server.start()
        job.run("import triton_trace; triton_trace.mark('a'); assert triton_trace.flush()", **otel)
        server.stop(0).wait()
    assert received == [("mark a", "k")]
