"""What users stored with a release opens, whole, in every later one. Add a sample for each new format; change none."""

import hashlib
import shutil

import pytest

from tests.support.programs import ROOT


@pytest.mark.parametrize(("sample", "labels"), [("format-1", {}), ("format-2", {"model": "tiny"})])
def test_a_store_an_outbox_and_a_journal_of_each_format(job, sample, labels):
    """The sample is a folder from another host. Each of its jobs is named after where it lies."""
    shutil.unpack_archive(ROOT / f"tests/data/{sample}.folder.tar.xz", job.home)
    assert [bool(list(job.dir.glob(pattern))) for pattern in ("store/*", "spool/*/outbox/*", "spool/*/journals/*")] == [
        True
    ] * 3
    compiles = job.details()
    assert [(each.job, each.kernel, each.status, each.launches, each.launches_complete) for each in compiles] == [
        (name, "double", "ok", 3, True) for name in ("stored", "outbox", "journal")
    ]
    assert [each.inputs.arguments[1].value for each in compiles] == ["64", "128", "256"]
    assert [(each.passes_state, len(each.passes) > 50) for each in compiles[:2]] == [("verified", True)] * 2
    listed = [(list(row.constexprs.values()), row.options["num_warps"], row.labels) for row in job.compiles()]
    assert listed == [([block], 4, labels) for block in (64, 128, 256)]
    with job.traces() as traces:
        for compile in compiles:
            assert [stage.name for stage in compile.stages] == ["source", "ttir", "ttgir", "llir", "ptx", "cubin"]
            digests = [each.ir for each in compile.stages + compile.passes] + [compile.inputs.functions[0].digest]
            assert [hashlib.sha256(traces.attachment(digest)).hexdigest() for digest in digests] == digests
            assert [mark.name for mark in traces.marks(compile.job)] == ["warm"]
            assert [(each.newest, each.launches) for each in traces.job_overview(compile.job).kernels] == [
                (compile.id, 3)
            ]
        assert traces.drops() == []
