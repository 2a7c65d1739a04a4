"""Triton's own debugging variables do what they do untraced, and replay keeps out of the user's folders."""

import shutil

import pytest

# Each case is told apart by its BLOCK. Triton reads these variables at each compile.
PROGRAM = """
import os, pathlib, shutil
from unittest import mock
from tests.support import kernels

def build(block, **variables):
    with mock.patch.dict(os.environ, variables):
        kernel = kernels.compile_ahead("add", BLOCK=block)
    print(block, kernel.hash, sorted(kernel.asm), kernel.asm.get("ptx"), flush=True)

build(1)
(dumped,) = pathlib.Path(os.environ["TRITON_DUMP_DIR"]).glob("*/add.ttir")
replacement = pathlib.Path(os.environ["TRITON_OVERRIDE_DIR"], dumped.parent.name, dumped.name)
replacement.parent.mkdir(parents=True)
replacement.write_text(dumped.read_text().replace("arith.addf", "arith.subf"))
build(1, TRITON_KERNEL_OVERRIDE="1", TRITON_ALWAYS_COMPILE="1")
os.environ["TRITON_KERNEL_DUMP"] = "0"
build(2, MLIR_ENABLE_DUMP="1")
build(4, MLIR_ENABLE_DUMP="1", MLIR_DUMP_PATH="dumps/passes.mlir")
for _ in range(2):
    build(8, TRITON_ALWAYS_COMPILE="1")
    build(16, TRITON_STORE_BINARY_ONLY="1")
build(32, USE_IR_LOC="ttgir")
"""
FOLDERS = ("cache", "dumps", "overrides")


def snapshot(job):
    """ptxas does not always make the same bytes from one PTX, so a cubin counts by its name."""
    files = (path for name in FOLDERS for path in (job.home / name).rglob("*") if path.is_file())
    return {str(path): b"" if path.suffix == ".cubin" else path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def runs(make_job):
    job = make_job(replay=True, TRITON_KERNEL_DUMP="1")
    job.variables |= {"TRITON_DUMP_DIR": job.home / "dumps", "TRITON_OVERRIDE_DIR": job.home / "overrides"}
    script = job.script(PROGRAM)
    job.untraced, job.untraced_files = job.run(script, traced=False), snapshot(job)
    for name in FOLDERS:
        shutil.rmtree(job.home / name)
    job.traced = job.run(script)
    job.flush(MLIR_ENABLE_DUMP="1", MLIR_DUMP_PATH=job.home / "dumps" / "replay.mlir", TRITON_KERNEL_OVERRIDE="1")
    return job


@pytest.fixture(scope="module")
def by_block(runs):
    found = {}
    for detail in runs.details():
        found.setdefault(int(detail.inputs.arguments[-1].value), []).append(detail)
    return found


def test_the_job_prints_the_same(runs):
    assert "Overriding kernel" in runs.untraced.stdout and "IR Dump Before" in runs.untraced.stderr
    assert runs.traced.stdout == runs.untraced.stdout
    assert runs.traced.stderr == runs.untraced.stderr


def test_after_replay_the_folders_hold_what_they_do_untraced(runs):
    assert runs.untraced_files[str(runs.home / "dumps" / "passes.mlir")]
    assert snapshot(runs) == runs.untraced_files


def test_an_override_is_shown_and_replay_starts_from_it(runs, by_block):
    plain, overridden = by_block[1]
    assert (plain.overridden, plain.passes_state) == ([], "verified")
    assert (overridden.overridden, overridden.passes_state) == (["ttir"], "verified")
    with runs.traces() as traces:
        assert b"arith.subf" in traces.ir(overridden.id, stage="ttir")
        assert b"arith.subf" in traces.ir(overridden.id, pass_index=0)


def test_the_others_are_recorded_and_replayed(by_block):
    summary = {block: [(each.cache, each.passes_state) for each in by_block[block]] for block in (2, 4, 8, 16, 32)}
    verified = ("miss", "verified")
    assert summary == {
        2: [verified],
        4: [verified],
        8: [verified, verified],
        16: [verified, ("hit", "unverified")],
        32: [verified],
    }
    assert by_block[8][1].inputs.cache_forced
    assert by_block[16][1].passes
