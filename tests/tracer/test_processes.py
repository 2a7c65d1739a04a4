"""However a job makes and ends processes and threads, no compile is lost."""

import signal

import pytest

from tests.support.jobs import free_port, wait_until

PROGRAM = """
import concurrent.futures, multiprocessing, os, signal, sys, threading
import triton
import triton_trace
from tests.support import kernels
from triton_trace import nogpu

def work(warps, then=None):
    nogpu.install("cuda:90")
    kernels.launch("add", num_warps=warps)
    if then == "exit":
        os._exit(0)
    if then == "terminate":
        os.kill(os.getpid(), signal.SIGTERM)

if __name__ == "__main__":
    triton_trace.enable(passes="off")
    work(1)
    for method, arguments in [("fork", (2,)), ("spawn", (4,)), ("fork", (8, "exit")), ("fork", (16, "terminate"))]:
        child = multiprocessing.get_context(method).Process(target=work, args=arguments)
        child.start()
        child.join()
    threads = [threading.Thread(target=kernels.compile_ahead, args=("add",), kwargs={"num_stages": n}) for n in (5, 6)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    with concurrent.futures.ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
        kernels.launch("add", num_stages=7)
"""


@pytest.mark.versions
def test_fork_spawn_threads_async_exit_and_sigterm(job):
    job.run(PROGRAM, traced=False)
    compiles = job.details()
    assert {each.status for each in compiles} == {"ok"}
    assert len({each.job for each in compiles}) == 1
    children, threaded, asynchronous = compiles[:5], compiles[5:7], compiles[7]
    assert [(each.inputs.options["num_warps"], each.launches, each.launches_complete) for each in children] == [
        (1, 1, True),
        (2, 1, True),
        (4, 1, True),
        (8, 1, False),
        (16, 1, False),
    ]
    assert len({each.process for each in children}) == 5
    assert {each.inputs.options["num_stages"] for each in threaded} == {5, 6}
    assert all(len(each.stages) == 6 for each in compiles)
    assert asynchronous.call_site == children[0].call_site


def test_a_forked_child_that_lives_on_does_not_hide_its_parents_crash(job):
    parent = job.start(
        """
        import os, signal, sys, triton
        from tests.support import kernels
        from triton.backends.nvidia.compiler import CUDABackend

        def die(*args):
            if os.fork() == 0:
                sys.stdin.read()
                os._exit(0)
            os.kill(os.getpid(), signal.SIGKILL)

        CUDABackend.make_ttgir = die
        kernels.compile_ahead("add")
        """,
    )
    assert parent.wait() == -signal.SIGKILL
    (compile,) = wait_until(lambda: job.details(status="crashed"), "the crash")
    assert (compile.error.stage, [stage.name for stage in compile.stages if stage.ir]) == ("ttgir", ["source", "ttir"])
    parent.communicate()


@pytest.mark.replay
@pytest.mark.integration
def test_torchrun_ranks_are_one_job_across_a_restart_with_one_replay(job):
    script = job.script(
        """
        import os, random, sys, time, triton_trace
        triton_trace.enable()
        random.seed(0)
        rank, attempt = os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]
        os.environ["TRITON_CACHE_DIR"] += rank
        from tests.support import kernels
        kernels.compile_ahead("add")
        open(f"done{rank}", "w").close()
        while not all(map(os.path.exists, ["done0", "done1"])):
            time.sleep(0.05)
        sys.exit(attempt == "0")
        """
    )
    rendezvous = ["--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1", "--master-port", str(free_port())]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--max-restarts", "1", *rendezvous, script]
    job.run(torchrun, traced=False)
    job.flush()
    replays = [span.name for _, span in job.outbox_spans() if span.name.startswith("replay ")]
    compiles = job.compiles()
    assert sorted((each.rank, each.cache) for each in compiles) == [(0, "hit"), (0, "miss"), (1, "hit"), (1, "miss")]
    assert (len({each.job for each in compiles}), len({each.trace_id for each in compiles})) == (1, 4)
    assert (replays, {each.passes_state for each in compiles}) == (["replay add"], {"verified"})


def test_a_rank_that_is_set_late_holds_from_then_on(job):
    job.run("import os, triton_trace as t; t.mark('a'); os.environ['RANK'] = '3'; t.mark('b')", TRITON_TRACE_JOB="job")
    with job.traces() as traces:
        assert [(mark.name, mark.rank) for mark in traces.marks("job")] == [("a", None), ("b", 3)]


FORK_DURING_IMPORT = """
import os, signal, sys, threading, triton_trace
from triton_trace import label

importing, forked, parent = threading.Event(), threading.Event(), os.getpid()

def pause(event, arguments):
    if event == "exec" and os.getpid() == parent and arguments[0].co_filename.endswith("hooks/threads.py"):
        importing.set(), forked.wait()

triton_trace.enable()
sys.addaudithook(pause)
threading.Thread(target=label).start()
assert importing.wait(60)
if os.fork() == 0:
    signal.alarm(20)
    label()
    os._exit(0 if hasattr(threading.Thread.start, "__wrapped__") else 1)
forked.set()
assert os.wait()[1] == 0
"""


def test_a_child_that_is_forked_while_another_thread_imports_a_hook_does_not_hang(job):
    job.run(FORK_DURING_IMPORT)


def test_a_record_of_another_thread_waits_for_the_process_to_be_described(job):
    job.run("""
        import threading, triton_trace
        from triton_trace import runtime
        from triton_trace.journal import records
        from triton_trace.recording import process

        def slow(*arguments, real=process.fixed_resource):
            process.fixed_resource = real
            other = threading.Thread(target=runtime._State.tracer.record, args=[records.KernelUsed(id="0" * 32)])
            other.start()
            other.join()
            return real(*arguments)

        triton_trace.enable(job="raced")
        process.fixed_resource = slow
        triton_trace.mark("start")
    """)
    with job.traces() as traces:
        assert ([mark.name for mark in traces.marks("raced")], traces.drops()) == (["start"], [])
