"""An import changes no other record, in whichever order the records arrive."""

import contextlib

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import Request

import triton_trace_collector
from tests.support.programs import ROOT
from tests.support.spans import MS, START_NS, Process, pairs
from tests.support.stored import opened, send
from tests.support.stores import *  # noqa: F403
from triton_trace_collector.base import clock
from triton_trace_collector.bundle import archive
from triton_trace_collector.bundle.build import bundle
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.queries.query import refusals
from triton_trace_collector.server.metrics.observer import Metrics
from triton_trace_collector.store import sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_proto.names import common, context
from triton_trace_proto.names import compiles as names

LINES = '[{{"file": "/src/{}.py", "line": 1}}]'


class InProcess:
    def __init__(self, collector):
        self.collector = collector

    def call(self, query, arguments):
        return query.run(self.collector.reader, arguments)

    def send(self, message):
        is_spans = isinstance(message, ExportTraceServiceRequest)
        return refusals(self.collector.export(message) if is_spans else self.collector.put(message.attachments))


@pytest.fixture
def collector(open_index, tmp_path):
    with contextlib.closing(sqlite.open_blobs(str(tmp_path / "blobs"))) as blobs:
        yield Collector(Store(open_index(), blobs))


@pytest.fixture
def traces(collector):
    return Traces(InProcess(collector))


@pytest.fixture
def bundled(tmp_path):
    def make(process, compiled, strip=False):
        with opened(tmp_path / process.name) as sender:
            send(sender, process)
            return archive.parse(bundle(sender.reader, compiled.id, strip))

    return make


def tuned_gemm(process, **attributes):
    """The winner of two configs, launched."""
    tuning = process.new_id()
    known = {names.AUTOTUNE_ID: tuning, names.FRONTEND: "inductor", **attributes}
    configs = [process.compile("gemm", variant, attributes=known) for variant in (0, 1)]
    process.autotune(tuning, configs)
    process.summary(configs[0], 7, busy=[30])
    return configs[0]


def stranger(start_ns, name="stranger"):
    """The same job name, kernel, hash and recipe as the user's own, with other figures."""
    process = Process("train", name=name, start_ns=start_ns)
    compiled = tuned_gemm(process, **{names.MODEL_LINES: LINES.format(name)})
    process.replay(compiled, registers=255, spill_store_bytes=999, warnings=[name])
    return process, compiled


def answers(collector, traces, compile_id):
    return {
        "show": traces.show(compile_id),
        "by name": traces.show("gemm").id,
        "why": traces.why(compile_id),
        "report": traces.report("train"),
        "newest job": traces.report().job,
        "job prefix": traces.report("tr").job,
        "job": [job for job in traces.jobs() if not job.imported],
        "autotunes": traces.autotunes(id=compile_id),
        "windows": traces.launch_windows(compile_id),
        "source's compile": collector.reader.compile_with(traces.show(compile_id).inputs.functions[0].digest),
        "marks": traces.marks("train"),
        "drops": traces.drops(),
        "pending": traces.pending_recipes(),
        "trace": collector.view.get(compile_id, "http://here"),
    }


@pytest.mark.parametrize(("hours", "outcome"), [(-1, None), (1, "failed"), (-1, "ok")])
def test_an_import_changes_no_answer_about_an_equal_compile(collector, traces, bundled, hours, outcome):
    own = Process("train", name="own")
    mine = tuned_gemm(own)
    if outcome:
        own.replay(mine, outcome, registers=40)
    send(collector, own)
    before = answers(collector, traces, mine.id)
    process, theirs = stranger(START_NS + hours * 3_600_000 * MS)
    imported = traces.import_bundle(bundled(process, theirs)).compile
    assert answers(collector, traces, mine.id) == before
    assert (imported.id, imported.imported, imported.job) == (theirs.id, True, f"train@{theirs.id[:12]}")
    assert (imported.passes_state, imported.registers, imported.launches) == ("verified", 255, 7)
    assert imported.torch.model_lines[0].file == "/src/stranger.py"
    assert [config.compile_id for config in traces.autotunes(id=imported.autotune)[0].configs] == [theirs.id, None]
    assert traces.report(imported.job).compiles == 1 and traces.why(theirs.id).earlier is None


def test_an_equal_compile_after_the_import_is_replayed_and_has_its_own_figures(collector, traces, bundled):
    process, theirs = stranger(START_NS - MS * 1000)
    imported = traces.import_bundle(bundled(process, theirs, strip=True)).compile
    assert (traces.show("gemm").id, traces.report().job) == (theirs.id, imported.job)
    own = Process("train", name="own")
    mine = own.compile("gemm", attributes={names.MODEL_LINES: LINES.format("own")})
    send(collector, own)
    assert [each.compile_id for each in traces.pending_recipes()] == [mine.id]
    assert collector.claim([mine.recipe], "worker", 60).granted == mine.recipe
    own.replay(mine, registers=40)
    send(collector, own)
    assert (traces.show(mine.id).registers, traces.why(mine.id).reasons[0].kind) == (40, "first")
    assert traces.show(theirs.id) == imported


def test_one_import_does_not_change_another(traces, bundled):
    first = traces.import_bundle(bundled(*stranger(START_NS))).compile
    second = traces.import_bundle(bundled(*stranger(START_NS + MS * 1000, "another"))).compile
    assert traces.show(first.id) == first
    assert (first.resources.warnings, second.resources.warnings) == (["stranger"], ["another"])
    assert [job.compiles for job in traces.jobs()] == [1, 1]


def test_an_edited_bundle_cannot_reach_other_records(collector, traces, bundled):
    own = Process("train", name="own")
    mine = tuned_gemm(own)
    send(collector, own)
    before = answers(collector, traces, mine.id)
    process, theirs = stranger(START_NS)
    contents = bundled(process, theirs)
    process.load(mine, fails=True)
    process.summary(mine, 1000)
    process.replay(mine, inline=True)
    process.autotune(before["show"].autotune, [mine], winner=5)
    process.mark("warm")
    process.dropped("spans", "invented", 3)
    contents.spans.append(process.request())
    traces.import_bundle(contents)
    assert answers(collector, traces, mine.id) == before


@pytest.mark.parametrize("import_first", [False, True])
def test_the_jobs_own_record_wins_over_its_bundle(collector, traces, bundled, tmp_path, import_first):
    contents = bundled(*stranger(START_NS), strip=True)
    compile_id = contents.manifest.compile_id
    if import_first:
        traces.import_bundle(contents)
    send(collector, stranger(START_NS)[0])
    assert traces.import_bundle(contents).already_here
    with triton_trace_collector.open(tmp_path / "stranger") as sender:
        assert traces.show(compile_id) == sender.show(compile_id)
        assert traces.launch_windows(compile_id) == sender.launch_windows(compile_id)
        assert [(job.name, job.compiles) for job in traces.jobs()] == [("train", 2)]


def test_a_later_bundle_brings_the_passes(traces, bundled):
    process = Process()
    compiled = process.compile()
    first = traces.import_bundle(bundled(process, compiled)).compile
    assert first.passes_state == "pending"
    process.replay(compiled)
    result = traces.import_bundle(bundled(process, compiled, strip=True))
    assert (result.already_here, result.compile.passes_state) == (True, "verified")
    assert (result.compile.job, result.compile.stages, result.compile.inputs) == (first.job, first.stages, first.inputs)


def test_neither_a_bundle_nor_another_notebook_renames_a_cell(collector, traces, bundled):
    site = {names.CALL_FILE: "/tmp/ipykernel_1/77.py", names.CALL_LINE: 2}
    process = Process(name="stranger")
    contents = bundled(process, process.compile(attributes=site))
    process.span("Cell In[9]", common.KIND_CELL, process.new_id(), (), site)
    contents.spans.append(process.request())
    assert traces.import_bundle(contents).compile.call_site.file == "/tmp/ipykernel_1/77.py"
    compiles = []
    for job, number in (("mine", 3), ("yours", 5)):
        process = Process(job, name=job, start_ns=START_NS + number * MS)
        compiles.append(process.compile(attributes=site).id)
        process.span(f"Cell In[{number}]", common.KIND_CELL, process.new_id(), (), site)
        send(collector, process)
    assert [traces.show(each).call_site.file for each in compiles] == ["Cell In[3]", "Cell In[5]"]


def test_an_import_is_in_no_metric_of_compiles(collector, traces, bundled):
    def scrape():
        text = metrics.routes()[0].endpoint(Request({"type": "http", "headers": []})).body.decode()
        about = ("compile", "kernel", "open_compiles", "longest_running", "pending", "dropped", "events")
        return [line for line in text.splitlines() if line.startswith(tuple(f"triton_trace_{each}" for each in about))]

    metrics = Metrics(collector)
    collector.observers.append(metrics)
    before, process = scrape(), Process(start_ns=clock.now_us() * 1000)
    for status in ("failed", "running"):
        traces.import_bundle(bundled(process, process.compile(status=status, stage="ttgir")))
    process, theirs = stranger(START_NS)
    for span in process.spans:
        span.attributes.extend(pairs({context.AFTER_WARM: True}))
    contents = bundled(process, theirs, strip=True)
    process.span("refused", context.KIND_REFUSAL, process.new_id())
    contents.spans.append(process.request())
    traces.import_bundle(contents)
    assert len(traces.compiles()) == 3 and scrape() == before != []


def test_a_bundle_of_the_first_format_is_imported_whole(traces):
    sample = ROOT / "tests/data/format-1.bundle.zip"
    imported = traces.import_bundle(sample).compile
    with triton_trace_collector.open(sample) as alone:
        original = alone.show("add")
        assert traces.ir("add", pass_index=3) == alone.ir("add", pass_index=3)
    assert imported.recipe != original.recipe
    imported.job, imported.recipe = original.job, original.recipe
    assert imported == original
