"""GPU faults and hangs in each store, and imported core dumps."""

import msgspec
import pytest

from tests.support import gpu_events
from tests.support.gpu_dumps import fixture
from tests.support.spans import Process, singly
from tests.support.stored import *  # noqa: F403
from tests.support.stored import HOUR, send
from tests.support.stores import *  # noqa: F403
from triton_trace_collector.analysis.gpu_events import gpu_events as events_of
from triton_trace_collector.analysis.report import report
from triton_trace_collector.base import clock
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.queries.records import compiles
from triton_trace_collector.store.facts import gpu_events as stored
from triton_trace_collector.store.interfaces import Store
from triton_trace_proto.cuda import core_dump
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import gpu_events as event_names

INDUCTOR_KERNEL = "triton_poi_fused_index_mul_0"
WRITTEN_NS = 1798698878 * 10**9  # about when the dump `assert` was written


@pytest.fixture
def dump(tmp_path):
    (tmp_path / "assert.core").write_bytes(fixture("assert.nvcudmp"))
    return tmp_path / "assert.core"


@pytest.fixture
def traces(tmp_path):
    with open_traces(tmp_path / "traces", create=True) as traces:
        yield traces


def take(traces, *processes):
    traces.take_in(spans=[each.request() for each in processes], attachments=[each.attachments() for each in processes])


def compile_with(process, cubin, kernel=INDUCTOR_KERNEL):
    binary = {names.IR_STAGES: ["cubin"], names.IR_DIGESTS: [process._attach(fixture(cubin))], names.IR_SIZES: [1]}
    return process.compile(kernel, attributes=binary)


def gpu_findings(findings):
    return [finding for finding in findings if finding.kind.startswith("gpu_")]


def test_each_store_keeps_the_latest_word_on_a_hang_and_retention_removes_events(open_index, collector, later):
    collector = Collector(Store(open_index(), collector.store.blobs))
    reader, index, job = collector.reader, collector.store.index, Process()
    stalled, guilty = job.compile("stalled"), job.compile("guilty")
    compiled = job.request()
    hang = gpu_events.hang(job, stalled)
    gpu_events.hang(job, stalled, id=hang, seconds=20)
    gpu_events.hang(job, stalled, id=hang, seconds=21, ended=True)
    gpu_events.fault(job, guilty)
    first, second, ended, fault = singly(job.request())

    def state():
        counts = stored.counts(index.facts("gpu", [stored.COUNTED]))
        return [row.gpu_role for row in compiles(reader)], counts["gpu_fault"], counts["gpu_hang"]

    for request in (compiled, second, first, fault, fault):
        collector.export(request)
    assert state() == (["hang_suspect", "fault_suspect"], 1, 1)
    assert [event.seconds for event in events_of(reader, "train") if event.kind == "gpu_hang"] == [20]
    for request in (ended, second):
        collector.export(request)
    assert state() == ([None, "fault_suspect"], 1, 0)
    (span,) = reader.trace(hang).resource_spans[0].scope_spans[0].spans
    assert (span.name, span.status.code) == ("GPU stall", 0)
    later(HOUR)
    index.remove_traces(clock.now_us())
    assert (index.facts("gpu", None), state()) == ([], ([], 0, 0))


def test_ranks_that_met_the_same_fault_are_one_finding(collector):
    ranks = [Process(rank=rank) for rank in range(4)]
    for process in ranks:
        gpu_events.fault(process, process.compile("other" if process is ranks[3] else "add"))
    send(collector, *ranks)
    findings = gpu_findings(report(collector.reader).findings)
    assert {(each.title.partition(" on ")[2], each.count) for each in findings} == {("ranks 0-2", 3), ("rank 3", 1)}


def test_a_dump_of_a_cpp_kernel_clears_the_triton_kernels(collector, dump):
    job = Process()
    read = msgspec.structs.replace(core_dump.read(dump), kernel="_ZN2at6native5indexILi4EEEvv", frames=(), binary="0")
    gpu_events.fault(job, job.compile("index"), dump=read)
    send(collector, job)
    (finding,) = gpu_findings(report(collector.reader).findings)
    assert (finding.title, finding.compiles) == ("GPU fault: device assert in at::native::index on rank 0", [])
    assert "This is a C++ kernel, not a Triton kernel." in finding.details
    assert compiles(collector.reader)[0].gpu_role is None


def test_a_record_that_is_malformed_or_of_another_job_marks_nothing(collector):
    own, other = Process(), Process(job="other")
    compiled = own.compile()
    gpu_events.fault(other, compiled, compile_id=compiled.id)
    for text in ("{", '{"kind": "gpu_hang", "seconds": 1e300}', '{"kind": "gpu_fault", "suspects": 3}'):
        own.span("GPU fault", "gpu_fault", own.new_id(), (), {event_names.RECORD: text})
    send(collector, own, other)
    assert (compiles(collector.reader)[0].gpu_role, events_of(collector.reader, "train")) == (None, [])


@pytest.mark.parametrize("order", [("assert.cubin", "assert-other.cubin"), ("assert-other.cubin", "assert.cubin")])
def test_import_ties_a_real_dump_to_its_variant_in_the_last_job_before_it(traces, dump, order):
    jobs = [Process(job=f"run{hours}", start_ns=WRITTEN_NS + hours * HOUR * 1000) for hours in (-2, -1, 1)]
    made = [{cubin: compile_with(job, cubin) for cubin in order} for job in jobs]
    take(traces, *jobs)
    result = traces.import_dump(dump)
    assert (result.compile.id, result.job, result.already_here) == (made[1]["assert.cubin"].id, "run-1", False)
    assert (result.finding.line, result.finding.kernel) == (29, INDUCTOR_KERNEL)
    assert gpu_findings(traces.report("run-1").findings) == [result.finding]
    assert [row.id for row in traces.compiles() if row.gpu_role] == [result.compile.id]
    assert traces.import_dump(dump).already_here
    assert traces.import_dump(dump, job="run1").compile.id == made[2]["assert.cubin"].id


def test_import_says_that_no_compile_has_the_binary(traces, dump):
    job = Process()
    compile_with(job, "assert-other.cubin")
    take(traces, job)
    result = traces.import_dump(dump)
    assert (result.compile, result.job, result.finding.line, traces.gpu_events("train")) == (None, None, 29, [])
    assert any(line.startswith("No compile with the dump's binary is recorded") for line in result.finding.details)
    assert traces.import_dump(dump, job="train").job == "train"
    (finding,) = gpu_findings(traces.report("train").findings)
    assert (finding.compiles, traces.compiles()[0].gpu_role) == ([], None)
