"""enable(), disable() and flush() at awkward moments."""

import json
import threading

from tests.support.jobs import wait_until
from tests.support.scripted_backend import ScriptedBackend
from triton_trace.base.settings import Settings
from triton_trace.recording.tracer import Tracer

DEAD = "127.0.0.1:1"


def test_a_changed_setting_keeps_the_job_and_each_kernels_compile(job):
    job.run(
        """
        import triton_trace
        from tests.support import kernels
        triton_trace.enable(passes="off")
        from triton_trace import nogpu
        nogpu.install("cuda:90")
        kernels.launch("add")
        triton_trace.enable(exit_wait=1)
        kernels.launch("add")
        triton_trace.disable()
        triton_trace.enable(passes="off")
        kernels.launch("add")
        kernels.launch("add", num_warps=2)
        """,
        traced=False,
    )
    first, second = job.compiles()
    assert (first.launches, first.launches_complete, first.job) == (3, True, second.job)


def test_a_compile_that_outlasts_disable_has_not_crashed(job):
    job.run(
        """
        import time, triton_trace
        from tests.support import kernels
        from triton.backends.nvidia.compiler import CUDABackend

        def make_ptx(*args, real=CUDABackend.make_ptx):
            triton_trace.disable()
            triton_trace.flush()
            return real(*args)

        CUDABackend.make_ptx = make_ptx
        kernels.compile_ahead("add")
        """,
    )
    assert [(each.status, each.cache, len(each.stages)) for each in job.details()] == [("ok", "miss", 6)]


def test_flush_answers_for_what_was_recorded_before_disable_and_by_children(job):
    after_disable = "import triton_trace as t; t.mark('a'); t.disable(); print(t.flush('500ms'))"
    assert job.run(after_disable, TRITON_TRACE_ENDPOINT=DEAD).stdout == "False\n"
    assert job.run("import triton_trace as t; print(t.flush(0.5))", TRITON_TRACE_ENDPOINT=DEAD).stdout == "False\n"


def test_flush_is_false_when_something_was_dropped(job):
    program = "import triton_trace as t; t.mark('a' * 100_000); print(t.flush(), t.flush())"
    assert job.run(program, TRITON_TRACE_MAX_DISK="100KB").stdout == "False True\n"
    with ScriptedBackend(lambda request: 503) as backend:
        job.run("import triton_trace as t; t.mark('a')", TRITON_TRACE_ENDPOINT=backend.url)
        wait_until(lambda: "mark a" in [span.name for _, span in job.outbox_spans()], "conversion")
        job.stop_sidecars()
        partly = {"partialSuccess": {"rejectedSpans": 1}}
        backend.answer = lambda request: (200, {"content-type": "application/json"}, json.dumps(partly).encode())
        result = job.cli("flush", check=False)
    assert (result.returncode, "1 were dropped" in result.stderr) == (1, True)


def test_a_module_that_is_half_imported_is_hooked_once_it_is_whole(job):
    job.script("import early; READY = True", "late.py")
    job.script(
        "from triton_trace.base import imports; imports.when_imported('late', lambda module: print(module.READY))",
        "early.py",
    )
    result = job.run("import importlib.machinery, late; print(type(late.__spec__) is importlib.machinery.ModuleSpec)")
    assert (result.stdout, result.stderr) == ("True\nTrue\n", "")


def test_what_the_jobs_signal_handler_raises_reaches_the_job(job):
    result = job.run(
        """
        import os, signal, triton
        from tests.support import kernels
        from triton_trace.journal import format

        def timed_out(*_):
            raise TimeoutError

        def encode(fields, *blobs, real=format.encode):
            if fields["type"] in moments:
                moments.remove(fields["type"])
                os.kill(os.getpid(), signal.SIGALRM)
            return real(fields, *blobs)

        signal.signal(signal.SIGALRM, timed_out)
        format.encode, moments = encode, []
        for moment in ("facts", "stage", "output", "end", "begin"):
            moments.append(moment)
            try:
                kernels.compile_ahead("add")
            except TimeoutError:
                print(moment)
        """,
    )
    assert (result.stdout.split(), result.stderr) == (["facts", "stage", "output", "end", "begin"], "")
    assert [each.error.type for each in job.details()] == ["TimeoutError"] * 4


def test_the_variables_hold_as_they_were_at_the_start(job):
    program = """
        import os
        from unittest import mock
        os.chdir("/")
        with mock.patch.dict(os.environ):
            for name in [name for name in os.environ if "TRITON_TRACE" in name]:
                del os.environ[name]
            import triton
            assert not [name for name in os.environ if "TRITON_TRACE" in name]
        from tests.support import kernels
        kernels.compile_ahead("add")
    """
    job.run(program, TRITON_TRACE_DIR=job.dir.relative_to(job.home))
    assert [(row.kernel, row.passes_state) for row in job.compiles()] == [("add", "off")]


def test_threads_that_ask_for_a_shared_hook_at_once_construct_it_once(tmp_path):
    tracer, made, found = Tracer(Settings(str(tmp_path)), recording=False, generated_job="job"), [], []
    other = threading.Thread(target=lambda: found.append(tracer.shared(construct)))

    def construct(_):
        made.append(object())
        if len(made) == 1:
            other.start()
            other.join(0.2)  # it ends here only if it constructs a second one
        return made[-1]

    found.append(tracer.shared(construct))
    other.join()
    assert found == made * 2
