"""`label()`, and the application's OpenTelemetry span: what carries them, and what must not."""

import json
import tarfile
import zipfile

import pytest

from tests.support import examples
from tests.support.collector import Collector
from triton_trace_collector import open as open_traces

# Each case asks for its own BLOCK, by which its compile is found. A block that is no power of two fails at once.
PROGRAM = """
import asyncio, contextvars, queue, threading, _thread
from concurrent.futures import ThreadPoolExecutor
import triton, triton_trace
from triton_trace import label
from tests.support.kernels import Tensor, add

x = Tensor()

def use(block):
    try:
        add.warmup(x, x, x, 1024, BLOCK=block, grid=(1,))
    except triton.CompilationError:
        pass

def in_thread(function, *args):
    (thread := threading.Thread(target=function, args=args)).start()
    thread.join()

with label(a=1, b="outer"):
    with label(b="inner", c=Tensor()), label(a=None):
        use(101)
    use(102)
    in_thread(in_thread, use, 103)
use(104)

pool, tasks, gate = ThreadPoolExecutor(1), queue.Queue(), threading.Event()
def serve():
    for block in iter(tasks.get, None):
        use(block)
with label(request="first"):
    (server := threading.Thread(target=serve)).start()
    pool.submit(use, 105).result()
    contextvars.Context().run(pool.submit, use, 106).result()  # another request, while this one is open
    late = pool.submit(lambda: (gate.wait(), use(107)))
gate.set(), late.result(), tasks.put(108), tasks.put(None), server.join()

async def request(name, block):
    with label(request=name):
        await asyncio.sleep(0)
        use(block)
        await asyncio.get_running_loop().run_in_executor(None, use, block + 1)
async def both():
    await asyncio.gather(request("x", 109), request("y", 111))
asyncio.run(both())

model = label(model="m")
async def within_model(block, turns):
    with model:
        for _ in range(turns):
            await asyncio.sleep(0)
        use(block)
    use(block + 1)
async def overlapping():
    await asyncio.gather(within_model(118, 1), within_model(120, 3))
asyncio.run(overlapping())

def stream(name):
    with label(**{name: 1}):
        yield
first, second, third = stream("p"), stream("q"), stream("r")
next(first), next(second), list(first)
use(113)
list(second), next(third), in_thread(list, third)
use(114)
previous = stream("p")
for _ in range(200):  # a server's responses overlap, so that none of them ends in order
    next(current := stream("p")), list(previous)
    previous = current
list(previous), use(117)

with label(long="x" * 5000 + "\\udc80", **{"a=b": "two\\nlines"}):
    use(115)
if hasattr(triton, "AsyncCompileMode"):
    with triton.AsyncCompileMode(pool), label(request="async"):
        use(16)

with label(customer="s3cret-name"):
    configs = [triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64}, num_warps=2)]
    triton.autotune(configs, ["n"])(add)[(1,)](x, x, x, 1)
triton.knobs.runtime.launch_enter_hook.add(lambda _: 1 / 0)
for index in range(70):
    with label(request=f"s3cret-{index}"):
        try:
            add[(1,)](x, x, x, 1, BLOCK=32, num_warps=4, num_ctas=1, num_stages=3)
        except ZeroDivisionError:
            pass
"""


@pytest.fixture(scope="module")
def labelled(make_job):
    job = make_job(TRITON_TRACE_TARGET="cuda:90")
    assert job.run(PROGRAM).stderr == ""
    job.rows = {row["constexprs"]["BLOCK"]: row for row in job.json("ls")}
    return job


@pytest.mark.parametrize(
    ("block", "labels"),
    {
        101: {"b": "inner", "c": "<Tensor>"},
        102: {"a": "1", "b": "outer"},
        103: {"a": "1", "b": "outer"},
        104: {},
        105: {"request": "first"},
        106: {},
        107: {"request": "first"},
        108: {},
        109: {"request": "x"},
        110: {"request": "x"},
        111: {"request": "y"},
        112: {"request": "y"},
        113: {"q": "1"},
        114: {},
        117: {},
        118: {"model": "m"},
        119: {},
        120: {"model": "m"},
        121: {},
        16: {"request": "async"},
    }.items(),
)
def test_a_compile_has_the_labels_of_its_blocks_and_no_others(labelled, block, labels):
    assert labelled.rows[block]["labels"] == labels


def test_a_long_label_is_cut_and_still_found(labelled):
    row = labelled.rows[115]
    assert (len(row["labels"]["long"]), row["labels"]["a_b"]) == (256, "two\\nlines")
    assert [each.id for each in labelled.compiles(label={"long": "x" * 5000 + "\udc80"})] == [row["id"]]
    assert labelled.compiles(label={"long": "x" * 5001}) == []


def test_rows_have_constexprs_and_the_options_that_tell_configs_apart(labelled):
    row = labelled.rows[64]
    assert row["constexprs"] == {"BLOCK": 64}  # not n, which is 1
    assert row["options"]["num_warps"] == 2 and len(json.dumps(row["options"])) < 160
    shown = labelled.json("show", row["id"])
    assert all(shown[field] == row[field] for field in ("labels", "constexprs", "options"))


def test_autotunings_and_launch_errors_have_labels(labelled):
    with labelled.traces() as traces:
        (tuning,), errors = traces.autotunes(), traces.show(labelled.rows[32]["id"]).launch_errors
        (finding,) = [each for each in traces.report().findings if each.kind == "launch_error"]
    assert tuning.labels == {"customer": "s3cret-name"}
    expected = [({"request": f"s3cret-{index}"}, 1) for index in range(64)]
    assert [(each.labels, each.count) for each in errors] == [*expected, ({}, 6)]
    assert finding.labels[0] == {"request": "s3cret-0"}


@pytest.mark.parametrize("strip", [True, False])
def test_a_stripped_bundle_has_no_labels(labelled, tmp_path, strip):
    path = tmp_path / "bundle"
    labelled.cli("bundle", labelled.rows[32]["id"], "--output", path, *[] if strip else ["--no-strip"])
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            contents = [archive.read(name) for name in archive.namelist()]
    else:
        with tarfile.open(path) as archive:
            contents = [archive.extractfile(member).read() for member in archive if member.isfile()]
    assert any(b"s3cret" in content for content in contents) is not strip
    with open_traces(path) as traces:
        assert ("s3cret" in repr([traces.show("add"), traces.autotunes()])) is not strip


def test_label_imports_little_and_patches_nothing_when_tracing_is_off(job):
    program = """
    import sys, threading, triton_trace
    start = threading.Thread.start
    with triton_trace.label(request=1):
        assert threading.Thread.start is start and "triton_trace.runtime" not in sys.modules
    """
    job.run(program, traced=False)
    assert not job.dir.exists()


OTHER_CODE = """
import dataclasses, threading
from concurrent.futures import ThreadPoolExecutor
import triton_trace

def start(thread, original=threading.Thread.start):  # as Sentry's does
    function = getattr(thread.run, "__func__", thread.run)
    thread.run = lambda: function(thread)
    original(thread)

@dataclasses.dataclass(frozen=True)
class Refusal(Exception):
    code: int

def refuse():
    raise Refusal(1)

threading.Thread.start = start
try:
    with triton_trace.label(request=1):
        (thread := threading.Thread(target=print, args=["ran"])).start()
        thread.join()
        ThreadPoolExecutor().submit(refuse).result()
except Refusal as error:
    print(repr(error))
"""


def test_a_block_leaves_other_tools_threads_and_frozen_exceptions_as_they_are(job):
    result = job.run(OTHER_CODE)
    assert (result.stdout, result.stderr) == ("ran\nRefusal(code=1)\n", "")


@pytest.mark.long
@pytest.mark.parametrize("traced", [True, False])
def test_a_block_in_compiled_code_breaks_no_graph_and_causes_no_recompile(make_job, traced):
    program = """
    import torch, triton, triton_trace

    def layer(x, request):
        with triton_trace.label(request=request):
            return x.sin()

    graphs = []
    compiled = torch.compile(layer, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for request in "abc":
        compiled(torch.ones(1), request)
    assert len(graphs) == 1
    """
    make_job(triton=None).run(program, traced=traced)


RUN = """
import triton
from tests.support.kernels import Tensor, add

def run(n):
    add[(1,)](Tensor(), Tensor(), Tensor(), n, BLOCK=64)
"""


def test_the_manuals_examples(job):
    job.variables["TRITON_TRACE_TARGET"] = "cuda:90"
    examples.assert_shows(job.run(RUN + examples.script("after-warm.md")).stdout, "after-warm.md")
    job.run(RUN + examples.script("labels.md"))
    (row,) = job.json(*examples.blocks("labels.md", "sh")[0].split()[1:])
    assert row["labels"] == {"model": "llama", "request": "r-17"}


REQUESTS = """
import json, os, random
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
import triton_trace

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(os.environ["TRITON_TRACE_ENDPOINT"] + "/v1/traces")))
tuned = triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], ["n"])(add)
seen = {}

def request(name, function):
    with provider.get_tracer("app").start_as_current_span(name) as span:
        state = random.getstate()
        try:
            function()
        except triton_trace.AfterWarmError:
            pass
        assert random.getstate() == state and trace.get_current_span() is span
    seen[name] = {
        "trace": f"{span.context.trace_id:032x}",
        "span": f"{span.context.span_id:016x}",
        "events": [[event.name, event.attributes["triton.waited_for"]] for event in span.events],
        "links": [f"{link.context.trace_id:032x}" for link in span.links],
    }

run(1024)
triton_trace.mark("warm")
request("quick", lambda: run(1024))
request("compile", lambda: run(1023))
request("tuning", lambda: tuned[(1,)](Tensor(), Tensor(), Tensor(), 1024))
triton_trace.enable(after_warm="raise")
request("refusal", lambda: run(1))
print(json.dumps(seen))
assert triton_trace.flush(120)
"""


def test_a_request_leads_to_what_it_waited_for_and_back(job, tmp_path):
    with Collector(tmp_path / "collector") as collector, open_traces(collector.url) as traces:
        result = job.run(RUN + REQUESTS, TRITON_TRACE_TARGET="cuda:90", TRITON_TRACE_ENDPOINT=collector.url)
        seen = json.loads(result.stdout)
        late, (tuning,) = traces.compiles()[1], traces.autotunes()
        assert seen["quick"]["events"] == seen["quick"]["links"] == []
        assert (seen["compile"]["events"], seen["compile"]["links"]) == ([["compile add", late.id]], [late.id])
        assert seen["tuning"]["events"] == [["autotune add", tuning.id]]
        (trace,) = collector.http.get(f"/api/traces/{seen['compile']['trace']}").json()["data"]
        (wait,) = [span for span in trace["spans"] if span["operationName"] == "wait for compile add"]
        references = {(each["refType"], each["traceID"]) for each in wait["references"]}
        assert references == {("CHILD_OF", seen["compile"]["trace"]), ("FOLLOWS_FROM", late.id)}
        assert seen["compile"]["trace"] in job.cli("why", late.id, "--endpoint", collector.url).stdout
        requests = {each.title: each.requests for each in traces.report().findings if each.kind == "after_warm"}
        assert requests.pop("Refused a compile or load of add after warm-up") == [seen["refusal"]["trace"]]
        assert requests.pop("1 autotuning of add after warm-up") == [seen["tuning"]["trace"]]
        assert list(requests.values()) == [[seen["compile"]["trace"], seen["tuning"]["trace"]]]
        metrics = collector.http.get("/metrics").text
        assert all(f'events_after_warm_total{{kind="{kind}"}} 1.0' in metrics for kind in ("autotuning", "refusal"))


TORCH = """
import _thread, json, queue, torch, triton, triton_trace
from opentelemetry.sdk.trace import TracerProvider
from torch._inductor.async_compile import AsyncCompile
from triton_trace.recording import context

AsyncCompile.warm_pool(), AsyncCompile.wait_pool_ready()
assert AsyncCompile.use_process_pool()
with triton_trace.label(request="a"), TracerProvider().get_tracer("app").start_as_current_span("a") as span:
    torch.compile(lambda x: x.cos())(torch.randn(8))
torch.compile(lambda x: x.sin())(torch.randn(8))

class Node(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x)

    @staticmethod
    def backward(_, gradient):  # as on a GPU thread, which has torch's own state and an empty context
        assert __import__("contextvars").Context().run(context.labels) == {"step": "7"}
        return gradient

with triton_trace.label(step=7):
    Node.apply(torch.randn(1, requires_grad=True)).backward()
print(json.dumps([event.attributes["triton.waited_for"] for event in span.events]))
"""


@pytest.mark.long
def test_labels_and_requests_reach_inductors_workers_and_a_backward_pass(make_job):
    job = make_job(triton=None, TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS=2)
    events = json.loads(job.run(TORCH).stdout)
    rows = job.compiles()
    assert {("cos" in row.kernel, row.labels.get("request")) for row in rows} == {(True, "a"), (False, None)}
    assert set(events) >= {row.id for row in rows if row.labels}


def test_the_first_label_may_come_after_the_main_thread_has_ended(job):
    done = job.run("""
        import threading, triton_trace

        def late():
            threading.main_thread().join()
            with triton_trace.label(request="late"):
                print(hasattr(threading.Thread.start, "__wrapped__"))

        triton_trace.enable()
        threading.Thread(target=late).start()
    """)
    assert (done.stdout, done.stderr) == ("True\n", "")
