"""Only the records that this user wrote on this host may be run without `trust`."""

import shutil

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import triton_trace_collector
from tests.support.jobs import spans_of
from triton_trace_collector.actions import trust
from triton_trace_collector.actions.trust import Doubt, UntrustedError
from triton_trace_collector.errors import TraceError
from triton_trace_proto import signatures
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

JOB = """
import triton
from triton_trace import nogpu
from triton_trace.spool.starter import SidecarStarter
from tests.support.kernels import Tensor, add

SidecarStarter.keep_running = SidecarStarter.start = lambda *arguments: None  # so that the journal can be copied
nogpu.install("cuda:90")
x = Tensor(1024)
configs = [triton.Config({"BLOCK": block}) for block in (128, 256)]
triton.autotune(configs, key=["n"], do_bench=lambda call, quantiles: [call() and 1.0] * 3)(add)[(1,)](x, x, x, 1024)
"""


@pytest.fixture(scope="module")
def own(make_job):
    job = make_job()
    job.run(JOB)
    shutil.copytree(job.dir, job.home / "copied")
    job.compiles()
    return job


def doubt_about(traces):
    ids = [traces.compiles()[0].id]
    assert trust.read_records(traces, ids, trust=True)[ids[0]].inputs.functions[0].name == "add"
    with pytest.raises(UntrustedError, match="--trust") as refusal:
        trust.read_records(traces, ids, trust=False)
    return refusal.value.doubt


def resent(own, folder, change):
    """A store that was sent one of the job's compiles, after `change(resource, span)`."""
    with own.traces() as traces:
        request = ExportTraceServiceRequest.FromString(traces.signed_spans(traces.compiles()[0].id))
    change(*spans_of(request)[-1])
    traces = triton_trace_collector.open(folder)
    traces.take_in(spans=[request])
    return traces


def set_text(holder, key, text):
    next(each for each in holder.attributes if each.key == key).value.string_value = text


def test_own_compiles_and_autotunings_are_trusted(own):
    with own.traces() as traces:
        [tuning], compiles = traces.autotunes(), traces.compiles()
        records = trust.read_records(traces, [tuning.id, *(each.id for each in compiles)], trust=False)
        assert len(records[tuning.id].configs) == len(compiles) == 2
        inputs = records[compiles[0].id].inputs
        assert inputs == traces.show(compiles[0].id).inputs
        assert trust.read_attachment(traces, inputs.functions[0].digest).startswith(b"def add(")


def test_a_relay_may_add_attributes(own, tmp_path):
    def add_pod(resource, span):
        for holder in (resource, span):
            holder.attributes.add(key="k8s.pod.name").value.string_value = "pod"

    with resent(own, tmp_path, add_pod) as traces:
        assert trust.read_records(traces, [traces.compiles()[0].id], trust=False)


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda resource, span: set_text(span, names.SOURCE_BINDINGS, "[]"), Doubt.BAD_SIGNATURE),
        (lambda resource, span: set_text(span, common.HMAC, "é" * 32), Doubt.BAD_SIGNATURE),
        (lambda resource, span: set_text(resource, common.JOB, "another"), Doubt.BAD_SIGNATURE),
        (lambda resource, span: set_text(resource, common.HOST_NAME, "elsewhere"), Doubt.OTHER_HOST),
        (lambda resource, span: set_text(span, common.HMAC, ""), Doubt.UNSIGNED),
    ],
)
def test_a_changed_record_is_refused(own, tmp_path, change, doubt):
    with resent(own, tmp_path, change) as traces:
        assert doubt_about(traces) is doubt


def test_a_copied_journal_is_not_signed(own):
    with triton_trace_collector.open(own.home / "copied") as traces:
        assert doubt_about(traces) is Doubt.UNSIGNED


def test_an_imported_bundle_is_refused(own, tmp_path):
    with own.traces() as traces:
        (tmp_path / "add.zip").write_bytes(traces.bundle("add", strip=False))
    with triton_trace_collector.open(tmp_path) as traces:
        traces.import_bundle(tmp_path / "add.zip")
        assert doubt_about(traces) is Doubt.IMPORTED


def test_another_key_or_one_that_others_can_read_proves_nothing(own, tmp_path, monkeypatch):
    monkeypatch.setattr(signatures, "key_path", lambda: str(tmp_path / "key"))
    with own.traces() as traces:
        assert doubt_about(traces) is Doubt.NO_KEY
        assert signatures.read_or_create_key() == signatures.read_or_create_key() != None  # noqa: E711
        assert doubt_about(traces) is Doubt.BAD_SIGNATURE
        (tmp_path / "key").rename(tmp_path / "linked")
        (tmp_path / "key").symlink_to("linked")
        assert doubt_about(traces) is Doubt.NO_KEY
        (tmp_path / "linked").rename(tmp_path / "key")
        (tmp_path / "key").chmod(0o644)
        assert doubt_about(traces) is Doubt.NO_KEY


def test_an_attachment_must_have_its_digest(own, monkeypatch):
    with own.traces() as traces:
        digest = traces.show("add").inputs.functions[0].digest
        monkeypatch.setattr(traces, "attachment", lambda digest: b"def add(): pass")
        with pytest.raises(TraceError, match="not what was recorded"):
            trust.read_attachment(traces, digest)
