"""Two collectors on one ClickHouse database and one bucket, with real jobs."""

import contextlib
import inspect
import itertools
import json

import httpx
import pytest

from tests.support import services
from tests.support.browser import chromium
from tests.support.collector import ATTACHMENTS, PROTOBUF, Collector
from tests.support.spans import Process
from tests.support.stores import s3_endpoint  # noqa: F401
from triton_trace_collector.queries.registry import QUERIES
from triton_trace_proto import folder, ids
from triton_trace_proto.outbox import Outbox

pytestmark = pytest.mark.replay

JOB = """
    import sys

    import triton

    import triton_trace
    from tests.support import kernels
    from triton_trace import nogpu

    nogpu.install("cuda:90")
    triton_trace.mark("warm")
    tuned = triton.autotune([triton.Config({"BLOCK": int(size)}) for size in sys.argv[1:]], key=[])(kernels.add)
    tuned[(1,)](*kernels.case("add").args)
"""
VARIABLES = {"CLICKHOUSE_PASSWORD": services.CLICKHOUSE_PASSWORD, **services.S3_VARIABLES}


class Fleet:
    def __init__(self, home, endpoint):
        self.home, self.database, self.address = home, contextlib.ExitStack(), services.free_addresses(1)[0]
        self.flags = [f"--index=clickhouse://{self.address}/fleet", f"--blobs=s3://traces?endpoint={endpoint}"]
        public = "--public-url=http://localhost:4318"
        self.collectors = [Collector(home / name, *self.flags, public, **VARIABLES) for name in "ab"]

    def start_database(self):
        self.database.enter_context(services.clickhouse_server(self.home / "clickhouse", self.address))


@pytest.fixture(scope="module")
def fleet(s3_endpoint, tmp_path_factory):  # noqa: F811
    fleet = Fleet(tmp_path_factory.mktemp("fleet"), s3_endpoint)
    fleet.start_database()
    with fleet.database, fleet.collectors[0], fleet.collectors[1]:
        yield fleet


@pytest.fixture(scope="module")
def messages(make_job):
    """What two real jobs sent, as arguments for `Collector.send`."""
    job = make_job()
    for name, sizes in (("before", [64]), ("after", [64, 128])):
        job.run(JOB, *sizes, TRITON_TRACE_JOB=name)
    job.flush()
    return [
        {"spans": [message.spans()]} if message.kind == "spans" else {"attachments": [message.attachments()]}
        for message in Outbox(folder.Spool.of_this_host(str(job.dir)).outbox).messages()
    ]


def test_every_query_answers_as_the_embedded_store_does(fleet, messages, tmp_path):
    with Collector(tmp_path, "--public-url=http://localhost:4318") as embedded:
        # Each message goes to the collectors by turns, and the spans a second time to the other.
        for message, pair in zip(messages, itertools.cycle([fleet.collectors, fleet.collectors[::-1]])):
            for collector in (embedded, *pair) if "spans" in message else (embedded, pair[0]):
                collector.send(**message)
        first, _, last = embedded.http.get("/api/v1/compiles").json()
        digest = embedded.http.get("/api/v1/show", params={"id": last["id"]}).json()["passes"][20]["ir"]
        required = {"id": last["id"], "job": "after", "text": "tt.load", "digest": digest}
        required |= {"before": first["id"], "after": last["id"], "ids": last["id"], "digests": digest}
        special = {
            "compare": {"before": "before", "after": "after"},
            "ir": {"pass_index": 20},
            "diff": {"pass_index": 8},
        }
        asked = []
        for query in QUERIES.values():
            if query.name == "place_dump":  # it needs a core dump; test_gpu_faults.py asks a collector
                continue
            needed = [
                name for name, each in query.signature.parameters.items() if each.default is inspect.Parameter.empty
            ]
            parameters = {name: required[name] for name in needed} | special.get(query.name, {})
            asked.append((f"/api/v1/{query.name}", parameters))
        tags = json.dumps({"triton.job": "after", "triton.cache": "hit"})
        asked += [(f"/ir/{digest}", {}), (f"/api/traces/{last['id']}", {}), ("/api/services/triton/operations", {})]
        asked += [("/api/traces", {"service": "triton", "tags": tags}), ("/api/v1/compiles", {"kernel": "a[c-e]?"})]
        for (path, parameters), collector in zip(asked, itertools.cycle(fleet.collectors)):
            expected, found = (each.http.get(path, params=parameters) for each in (embedded, collector))
            assert found.status_code == expected.status_code, (path, found.text)
            assert expected.is_success or path.endswith(("interpreted", "last_edit")), (path, expected.text)
            assert without_receipt_times(found) == without_receipt_times(expected), path
    assert last["passes_state"] == "verified" and len(asked) > 25


def without_receipt_times(response):
    if "json" not in response.headers["content-type"]:
        return response.content
    return json.loads(response.text, object_hook=lambda fields: {**fields, "heard_us": None})


@pytest.mark.long
def test_every_page_of_the_viewer_shows_what_another_collector_stored(fleet, messages):
    from playwright.sync_api import expect

    writer, reader = fleet.collectors
    for message in messages:
        writer.send(**message)
    with reader.traces() as traces:
        small, large = (traces.show(row.id) for row in traces.compiles(job="after"))
    step = next(each for each in large.passes if each.name == "tritongpu-coalesce")
    pages = {
        "/": {"table[aria-label=Jobs]": "before", "table[aria-label=Compiles]": large.id[:12]},
        "/job?name=after": {"table[aria-label=Kernels]": "add", ".findings": "warm", ".legend": "cache hit"},
        "/job?name=after&tab=compiles&cache=hit": {"table[aria-label=Compiles]": small.id[:12]},
        "/job?name=after&tab=autotuning": {"table[aria-label=Configs]": "chosen"},
        "/job?name=after&tab=search&text=tt.load": {".match": "tt.load"},
        f"/compiles/{large.id}": {".card": "BLOCK changed from 64 to 128", "table[aria-label=Configs]": "BLOCK=64"},
        f"/compiles/{large.id}/passes?pass={step.index}": {".cm-line.added": "convert_layout"},
        f"/compiles/{large.id}/lines": {".pane": "tl.load", ".cm-line": ".version"},
        f"/compiles/{large.id}/source": {".cm-line": "def add"},
        f"/compare?b={large.id}": {"table[aria-label=Compiles]": small.id[:12]},
        f"/compare?a={small.id}&b={large.id}": {".facts": "64 → 128", ".cm-line.added": "128"},
        f"/ir/{step.ir}": {"h1": "add after tritongpu-coalesce", ".cm-line": "tt.func"},
    }
    with chromium() as browser:
        page, refusals = browser.new_page(), []
        page.on("response", lambda response: response.ok or refusals.append(response.url))
        page.on("pageerror", refusals.append)
        for path, shown in pages.items():
            page.goto(reader.url + path, timeout=120_000)
            for selector, text in shown.items():
                expect(page.locator(selector, has_text=text).first).to_be_visible(timeout=120_000)
    assert not refusals


def test_ranks_at_different_collectors_replay_a_recipe_once(fleet, make_job):
    ranks = [
        make_job(TRITON_TRACE_ENDPOINT=collector.url, TRITON_TRACE_JOB="shared", RANK=rank)
        for rank, collector in enumerate(fleet.collectors)
    ]
    for process in [rank.start(JOB, 512) for rank in ranks]:
        assert process.communicate()[1] == "" and process.returncode == 0
    for rank in ranks:
        rank.flush()
    one, other = fleet.collectors
    with one.traces() as traces:
        rows = traces.compiles(job="shared")
    assert sorted((row.rank, row.passes_state, row.launches) for row in rows) == [
        (0, "verified", 1),
        (1, "verified", 1),
    ]
    [recipe] = {row.recipe for row in rows}
    # Each replay would add a chunk of its own, though all have one span id.
    chunks = f"SELECT count() FROM fleet.chunks FINAL WHERE trace_id = '{ids.recipe_trace_id(recipe)}'"
    assert httpx.post(f"http://{fleet.address}", content=chunks, auth=("", services.CLICKHOUSE_PASSWORD)).text == "1\n"
    assert ranks[0].cli("ir", rows[0].id, "--pass", 3, TRITON_TRACE_ENDPOINT=other.url).stdout.count("tt.load") == 2


def test_a_store_that_is_down_makes_senders_retry_and_loses_nothing(fleet, job):
    sender, collector = Process(job="outage"), fleet.collectors[0]
    sender.compile("kept")
    collector.send(spans=[sender.request()])
    sender.compile("retried")
    request, attachments = sender.request(), sender.attachments()
    fleet.database.close()  # SIGKILL
    for path, message in (("/v1/traces", request), (ATTACHMENTS + "Put", attachments)):
        refusal = collector.http.post(path, content=message.SerializeToString(), headers=PROTOBUF)
        assert refusal.status_code == 503 and refusal.headers["retry-after"] and b"ClickHouse" in refusal.content
    assert "triton_trace_store_up 0.0" in collector.http.get("/metrics").text
    fleet.start_database()
    collector.send(spans=[request], attachments=[attachments])
    with fleet.collectors[1].traces() as traces:
        assert [row.kernel for row in traces.compiles(job="outage")] == ["kept", "retried"]
        pruned = job.json("prune", *fleet.flags, "--max-age=1ms", **VARIABLES)
        assert pruned["compiles"] >= 2 and traces.compiles() == []


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"CLICKHOUSE_PASSWORD": "hunter2"}, "Authentication failed"),
        ({"AWS_SECRET_ACCESS_KEY": "hunter2"}, "SignatureDoesNotMatch"),
        pytest.param("s3://traces", "NoSuchBucket", marks=pytest.mark.long),
    ],
)
def test_a_store_that_cannot_be_used_is_one_line(fleet, job, wrong, said):
    flags = [flag.replace(wrong, "s3://absent") for flag in fleet.flags] if isinstance(wrong, str) else fleet.flags
    variables = VARIABLES | (wrong if isinstance(wrong, dict) else {})
    result = job.cli("serve", "--port=0", "--grpc-port=0", *flags, check=False, **variables)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and said in line and "hunter2" not in line
