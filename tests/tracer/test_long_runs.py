"""What a job does rarely, or for a long time: none of it hangs, grows or gives a count that is not so."""

import pytest

from tests.support import fake_gpu
from tests.support.launching import by_id, program

pytestmark = pytest.mark.versions


def test_a_failed_compile_keeps_no_tensor_until_the_next_collection(job):
    body = """
        import contextlib, gc, weakref
        nogpu.install("cuda:90")

        @triton.jit
        def picky(out, ID: tl.constexpr):
            tl.static_assert(ID == 1)

        def is_freed_after(work):
            tensor = Tensor(4)
            with contextlib.suppress(triton.CompilationError):
                work(tensor)
            tensor = weakref.ref(tensor)
            return tensor() is None

        tuned = triton.autotune([triton.Config({"ID": id}) for id in (1, 2)], key=[])(picky)
        launch(1)  # on Triton 3.6 the first compile has a cycle of its own
        gc.disable()
        print(is_freed_after(lambda tensor: picky[(1,)](tensor, 3)), is_freed_after(tuned[(1,)]))
    """
    assert job.run(program(body)).stdout == "True True\n"


def test_an_autotuner_with_its_own_run_keeps_no_tensor(job):
    body = """
        import weakref
        nogpu.install("cuda:90")

        class Own(triton.runtime.Autotuner):
            def run(self, *args, **kwargs):
                self.nargs = dict(zip(self.arg_names, args))
                self.cache[()] = min(self.configs, key=lambda config: self._bench(*args, config=config, **kwargs))
                self.nargs = None

        configs = [triton.Config({"ID": id}) for id in (1, 2)]
        tuned = Own(touch, touch.arg_names, configs, [], None, None, do_bench=lambda *_, **__: [1] * 3)
        tensor = Tensor(4)
        tuned[(1,)](tensor, 5)
        tensor = weakref.ref(tensor)
        print(tensor() is None)
    """
    assert job.run(program(body)).stdout == "True\n"


def test_no_frame_of_the_tracer_is_left_in_a_reference_cycle(job, tmp_path):
    """It would keep the job's frames and tensors, and torch's CUDA graphs raise when a tensor lives too long."""
    body = """
        import gc, types
        from triton_trace.base import guard
        gpu = fake_gpu.install(sys.argv[1])
        tuned = triton.autotune([triton.Config({"ID": id}) for id in (2, 3)], key=[], do_bench=lambda *_, **__: [1] * 3)
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        launch(1, times=200)
        touch.device_caches.clear()
        launch(1)
        tuned(touch)[(1,)](x, 5)
        gpu.finish()
        gc.collect()
        frames = [each.f_code for each in gc.garbage if isinstance(each, types.FrameType)]
        print(sorted({code.co_name for code in frames if guard.is_ours(code.co_filename)}))
    """
    assert job.run(program(body), fake_gpu.build(tmp_path, "cuda")).stdout == "[]\n"
    assert next(compile.launches for compile in job.compiles() if compile.gpu_median_us) == 200


def test_kernels_that_are_gone_are_forgotten_and_keep_their_counts(job):
    body = """
        import gc
        from triton_trace.hooks import compiles
        from triton_trace.hooks.compiles.open_compile import CompileRef
        from triton_trace.hooks.launches.stats import KernelStats
        override(compiles, _GONE_AT_ONCE=4)
        nogpu.install("cuda:90")
        for times in range(1, 41):
            launch(1, times)
            touch.device_caches[0][0].clear()
        launch(2, 1024)  # the history of launches is this long
        triton_trace.flush(timeout=0)
        gc.collect()
        for kind in (KernelStats, CompileRef):
            print(len({each for each in gc.get_objects() if type(each) is kind}))
    """
    assert max(map(int, job.run(program(body)).stdout.split())) <= 5
    counts = [(each.launches, each.launches_complete) for each in job.compiles()]
    assert counts == [(times, True) for times in (*range(1, 41), 1024)]


def test_joining_every_thread_and_launching_from_a_signal_handler_do_not_hang(job):
    body = """
        import signal
        from triton_trace.hooks.launches import recorder, ticker
        from triton_trace.journal import format
        override(ticker, _SECONDS=0.01)
        ticks = threading.Semaphore(0)

        def tick(self, real=recorder.Recorder._tick):
            real(self)
            ticks.release()

        def save_checkpoint(*_):
            launch(1)
            while ticks.acquire(blocking=False):
                pass
            ticks.acquire(), ticks.acquire()
            launch(1)

        def encode(fields, *blobs, real=format.encode):
            if fields["type"] == "stage" and fields["name"] == "ttir":
                signal.raise_signal(signal.SIGTERM)
            return real(fields, *blobs)

        recorder.Recorder._tick = tick
        triton_trace.enable()
        nogpu.install("cuda:90")
        launch(1)
        signal.signal(signal.SIGTERM, save_checkpoint)
        format.encode = encode
        launch(2)
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
    """
    job.run(program(body), traced=False)
    assert [compile.launches for compile in by_id(job).values()] == [3, 1]


def test_a_launch_after_our_exit_handler_makes_the_count_a_lower_bound(job):
    body = """
        import atexit
        atexit.register(launch, 1, 5)
        triton_trace.enable()
        nogpu.install("cuda:90")
        launch(1, 2)
        launch(2, 3)
    """
    job.run(program(body), traced=False)
    assert [(each.launches, each.launches_complete) for each in by_id(job).values()] == [(2, False), (3, True)]


def test_a_launcher_that_could_not_be_hooked_makes_the_count_a_lower_bound(job):
    job.expects_faults = True
    body = """
        from triton_trace.hooks.compat import launches
        launches.argument_names = None
        nogpu.install("cuda:90")
        launch(1, 2)
    """
    job.run(program(body))
    assert [(each.launches, each.launches_complete) for each in job.compiles()] == [(0, False)]


def test_autotuners_with_threads_a_store_of_their_own_or_a_tensor_for_a_key(job):
    body = """
        nogpu.install("cuda:90")

        def autotuner(key="n", **options):
            return triton.autotune([triton.Config({"ID": id}) for id in (1, 2)], key=[key], **options)(touch)

        def overlap(call, quantiles):  # the benchmark that begins first also ends first
            if threading.current_thread() is other:
                inside.set(), done.wait()
            else:
                other.start(), inside.wait()
            return [1.0] * 3

        shared, inside, done = autotuner(do_bench=overlap), threading.Event(), threading.Event()
        shared.nargs, post_hook = {}, shared.post_hook
        other = threading.Thread(target=lambda: shared._bench(x, 5, config=shared.configs[0]))
        shared._bench(x, 5, config=shared.configs[0])
        done.set(), other.join()
        assert shared.post_hook is post_hook

        own = autotuner()
        own.nargs, own.cache = {}, object()
        own._bench(x, 5, config=own.configs[1], grid=(1,), warmup=False)

        Tensor.__repr__ = lambda tensor: "its contents"
        autotuner("out")[(1,)](x, 5)
    """
    job.run(program(body))
    assert [(each.launches, each.benchmark_launches) for _, each in sorted(by_id(job).items())] == [(1, 1), (0, 2)]
    with job.traces() as traces:
        assert [tuning.key for tuning in traces.autotunes()] == ["out=<Tensor>, float32"]


def test_a_signal_handler_may_launch_while_sizes_are_ranked(job):
    body = """
        import faulthandler, signal
        from triton_trace.hooks.launches import history, ticker
        nogpu.install("cuda:90")
        override(ticker, _SECONDS=0.1)
        signal.signal(signal.SIGALRM, lambda *_: print(launch(2).name))
        largest, main, signals = history._largest, threading.get_ident(), [signal.SIGALRM]

        def interrupted(launches):
            if threading.get_ident() == main and signals:
                time.sleep(0.8)  # the tracer's thread comes to rank them too
                signal.raise_signal(signals.pop())
            return largest(launches)

        launch(1), launch(2)
        history._largest = interrupted
        faulthandler.dump_traceback_later(60, exit=True)
        seed = 2
        while signals:
            touch[(1,)](x, seed := seed + 1, 1)
    """
    assert job.run(program(body)).stdout == "touch\n"
