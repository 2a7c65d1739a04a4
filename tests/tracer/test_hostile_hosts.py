"""A disk, folder or sidecar that fails costs the job one warning at most."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.jobs import wait_until
from tests.support.programs import program
from triton_trace.base.settings import Settings
from triton_trace.sidecar import control
from triton_trace_proto import folder

COMPILES = """
    from tests.support import kernels
    for _ in range(12):
        kernels.compile_ahead("add")
    print("ran")
"""
MARK = "import triton_trace; triton_trace.mark('a'); print(triton_trace.flush())"


def in_own_mounts(job, script, **variables):
    """Runs a shell script that may mount file systems which only it sees."""
    unshare = [program("unshare"), "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let the user make a mount namespace")
    environment = job.environment(PYTHON=sys.executable, **variables)
    return subprocess.run(
        [*unshare, "sh", "-ec", script], env=environment, cwd=job.home, capture_output=True, text=True
    )


def test_a_full_disk(job):
    job.script(COMPILES, "compiles.py")
    result = in_own_mounts(
        job,
        """
        mkdir trace; mount -t tmpfs -o size=300k tmpfs trace
        $PYTHON compiles.py
        mount -o remount,size=50m trace
        $PYTHON -m triton_trace_collector flush >/dev/null 2>&1
        flock trace/spool/*/sidecar.lock cp -r trace copy  # once the sidecar has left
        """,
    )
    (warning,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout, "No space left on device" in warning) == (0, "ran\n", True)
    job.dir.rmdir()
    (job.home / "copy").rename(job.dir)
    with job.traces() as traces:
        assert {drop.reason for drop in traces.drops()} == {"No space left on device"}
        statuses = [each.status for each in traces.compiles()]
    assert "ok" in statuses
    assert "crashed" not in statuses  # a compile whose end was dropped did not crash


def test_a_read_only_folder(job):
    job.script(MARK, "mark.py")
    result = in_own_mounts(job, "mkdir trace; mount -t tmpfs -o ro tmpfs trace; $PYTHON mark.py")
    (warning,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout, "Read-only file system" in warning) == (0, "False\n", True)


def test_a_file_in_the_folders_place(job):
    job.dir.write_text("the user's")
    result = job.run(MARK)
    assert (result.stdout, len(result.stderr.splitlines()), job.dir.read_text()) == ("False\n", 1, "the user's")


def test_no_home_folder_and_no_setting(job):
    temporary = job.home / "tmp"
    temporary.mkdir()
    result = job.run(MARK, HOME=None, USER=None, TRITON_TRACE_DIR=None, TMPDIR=temporary)
    job.dir = temporary / f"triton-trace-{os.getuid()}"
    assert (result.stdout, result.stderr, len(job.outbox_spans())) == ("True\n", "", 1)


def test_a_default_folder_of_another_user_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    with pytest.raises(PermissionError, match="belongs to another user"):
        folder.prepare(folder.default_folder())


def test_a_folder_that_vanishes(job):
    process = job.start("import triton_trace as t; t.mark('a'); print(t.flush(), flush=True); input(); t.mark('b')")
    assert process.stdout.readline() == "True\n"
    (sidecar,) = job.sidecars()
    shutil.rmtree(job.dir.rename(job.home / "removed"))  # in place, it fails if the sidecar adds a file meanwhile
    wait_until(lambda: not sidecar.is_running() or sidecar.status() == "zombie", "the sidecar to leave")
    assert (process.communicate("\n"), process.returncode) == (("", ""), 0)
    assert [span.name for _, span in wait_until(job.outbox_spans, "the next sidecar")] == ["mark b"]


def test_a_sidecar_that_cannot_start(job):
    job.script("raise ImportError('this install is broken')", "broken/msgspec.py")
    result = job.run(MARK, PYTHONPATH=job.home / "broken")
    assert (result.stdout, result.stderr) == ("False\n", "")
    said = job.cli("flush", check=False, _TRITON_TRACE_INTERPRETER=f'["{sys.executable}", ["/nowhere"]]')
    assert (said.returncode, "the sidecar cannot run" in said.stderr) == (1, True)
    job.flush()
    assert [span.name for _, span in job.outbox_spans()] == ["mark a"]


def test_a_program_that_embeds_python_is_not_run_as_the_sidecar(job):
    server = job.script("#!/bin/sh\ntouch $0.ran\n", "server")
    server.chmod(0o700)
    assert job.run(f"import sys; sys.executable = {str(server)!r}; {MARK}").stdout == "True\n"
    assert not server.with_suffix(".ran").exists()


def test_files_in_the_jobs_folder_do_not_replace_the_sidecars_libraries(job):
    for name in ("msgspec", "gzip"):
        job.script("raise SystemExit('the job has a module of this name')", f"{name}.py")
    assert job.run(MARK).stdout == "True\n"


def test_eight_ranks_share_one_sidecar(job):
    waits = "import triton_trace; triton_trace.mark('a'); print(flush=True); input()"
    ranks = [job.start(waits, RANK=rank, TRITON_TRACE_DEBUG=1) for rank in range(8)]
    assert all(rank.stdout.readline() for rank in ranks)
    wait_until(lambda: len(job.outbox_spans()) == 8, "every rank's mark")
    assert len(job.sidecars()) == 1
    assert sum(rank.communicate("\n")[1].count("started the sidecar") for rank in ranks) == 1


def test_a_backlog_for_a_dead_endpoint_makes_room_for_a_later_job(job):
    marks = "import os, triton_trace as t; [(t.mark(os.urandom(4000).hex()), t.flush(0.1)) for _ in range(8)]"
    job.run(marks, TRITON_TRACE_ENDPOINT="127.0.0.1:1")
    wait_until(lambda: len(job.outbox_spans()) == 8, "conversion")
    job.stop_sidecars()
    (stale,) = job.dir.glob("spool/*/outbox")
    job.run(
        MARK, TRITON_TRACE_MAX_DISK=2 * sum(file.stat().st_size for file in stale.iterdir()), TRITON_TRACE_JOB="new"
    )
    assert [count > 0 for each in control.status(str(job.dir)) if each.url for _, _, count in each.drops] == [True]
    with job.traces() as traces:
        assert ([mark.name for mark in traces.marks("new")], traces.drops()) == (["a"], [])


def test_tracing_goes_on_after_the_end_of_a_compile_was_dropped(job):
    job.run(
        """
        import triton_trace
        from tests.support import kernels
        from triton_trace import runtime

        journal = runtime.current().output.journal
        def append(fields, blobs=(), real=journal.append):
            real(fields, [bytes(3_000_000)] if fields["type"] == "end" else blobs)

        journal.append = append
        kernels.compile_ahead("add")
        del journal.append
        assert not triton_trace.flush()
        for _ in range(40):
            kernels.compile_ahead("add")
            assert triton_trace.flush()
        """,
        TRITON_TRACE_MAX_DISK="2MB",
    )
    assert [each.status for each in job.compiles()] == ["lost"] + ["ok"] * 40


@pytest.mark.replay
def test_names_that_are_not_utf_8(job):
    script = job.script("from tests.support import kernels; kernels.compile_ahead('add')", os.fsdecode(b"caf\xe9.py"))
    job.run(script, TRITON_TRACE_JOB=os.fsdecode(b"\xff"))
    job.flush()
    assert [(each.job, each.passes_state) for each in job.compiles()] == [("\\udcff", "verified")]


def test_a_journal_of_a_later_release_is_left_and_named(job):
    job.run("from triton_trace.journal import format; format.FORMAT += 1; import triton_trace; triton_trace.mark('a')")
    result = control.drain(Settings(str(job.dir)))
    assert (result.done, "upgrade triton-trace" in result.problem) == (False, True)
    assert len(list(job.dir.glob("spool/*/journals/*/*.segment"))) == 1
