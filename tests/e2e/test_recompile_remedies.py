"""Each remedy for a recompile is applied to the program that got it, and the finding goes."""

import pytest

PROGRAM = '''
import os, shutil, threading

from triton.runtime.cache import FileCacheManager

import triton_trace
from tests.support.kernel_files import STORE, define
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install("cuda:90")
triton_trace.disable()
x = Tensor()
ROWS = """
@triton.jit
def NAME(out, stride, BLOCK: tl.constexpr = 1024):
    row = out + tl.program_id(0) * stride + tl.arange(0, BLOCK)
    tl.store(row, tl.load(row) + 1)
"""


def each(launch, *calls):
    for call in calls:
        launch(*call)


def do_not_specialize(name, fixed):
    text = STORE.replace("jit", 'jit(do_not_specialize=["n"])') if fixed else STORE
    each(define(name, text), (x, 16), (x, 17), (x, 1))


def pad(name, fixed):
    each(define(name, ROWS), (x, 1040 if fixed else 1025), (x, 1024))


def align(name, fixed):
    each(define(name, ROWS), (x, 1024), (Tensor(offset=0 if fixed else 4), 1024))


def declare_int64(name, fixed):
    each(define(name, STORE.replace("n, B", "n: tl.int64, B") if fixed else STORE), (x, 16), (x, 2**31))


def unpack_tuple(name, fixed):
    if fixed:
        return do_not_specialize(name, fixed)
    each(define(name, STORE.replace("n +", "n[0] +")), (x, (16,)), (x, (17,)))


def remove_constexpr(name, fixed):
    each(define(name, STORE.replace(": tl.constexpr", "") if fixed else STORE), (x, 16, 3), (x, 16, 5))


def round_constexpr(name, fixed):
    sizes = (128, 128, 256) if fixed else (100, 120, 200)
    each(define(name, STORE.replace("12345", "BUCKET")), *((x, 16, size) for size in sizes))


def define_repr(name, fixed):
    Mode = type("Mode", (), {"__repr__": lambda _: "Mode()"} if fixed else {})
    for mode in [Mode(), Mode()]:
        define(name)(x, 16, mode)


def one_value(name, fixed):
    launch = define(name)
    for stages in (2, 2 if fixed else 3):
        launch(x, 16, num_stages=stages)


def own_file(name, fixed):
    for edit in ("", "# an edit to other code\\n"):
        define(name, ("" if fixed else edit) + STORE)(x, 16)


def same_environment(name, fixed):
    for value in ("0", "0" if fixed else "1"):
        os.environ["TRITON_DISABLE_LINE_INFO"] = value
        define(name)(x, 16)
    del os.environ["TRITON_DISABLE_LINE_INFO"]


def keep_cache(name, fixed):
    define(name)(x, 16)
    if not fixed:
        shutil.rmtree(os.environ["TRITON_CACHE_DIR"])
    define(name)(x, 16)


def share_cache(name, fixed):
    uname = os.uname
    for host in ("one", "two"):
        triton_trace.disable()
        os.uname = lambda: os.uname_result((uname().sysname, host, *uname()[2:]))
        triton_trace.enable(job=name)
        if not fixed:  # each host has a folder of its own under the same path
            shutil.rmtree(os.environ["TRITON_CACHE_DIR"], ignore_errors=True)
        define(name)(x, 16)
    os.uname = uname


def fill_cache(name, fixed):
    if fixed:
        define(name)(x, 16)
    both_have_looked, get_group = threading.Barrier(2), FileCacheManager.get_group

    def look_together(*arguments):
        group = get_group(*arguments)
        both_have_looked.wait()
        return group

    FileCacheManager.get_group = look_together
    threads = [threading.Thread(target=define(name), args=(x, 16)) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    FileCacheManager.get_group = get_group


for remedy in os.environ["REMEDIES"].split():
    for fixed in (False, True):
        name = f"{remedy}_{'fixed' if fixed else 'broken'}"
        os.environ["TRITON_CACHE_DIR"] = os.path.abspath(name)
        triton_trace.enable(job=name)
        globals()[remedy](name, fixed)
        triton_trace.disable()
'''
REMEDIES = (
    *("do_not_specialize", "pad", "align", "declare_int64", "unpack_tuple", "remove_constexpr", "round_constexpr"),
    *("define_repr", "one_value", "own_file", "same_environment", "keep_cache", "share_cache", "fill_cache"),
)


@pytest.fixture(scope="module")
def traces(make_job):
    job = make_job()
    job.run(PROGRAM, REMEDIES=" ".join(REMEDIES))
    with job.traces() as traces:
        yield traces


@pytest.mark.remedy(
    *("do_not_specialize", "pad", "align", "declare_int64", "unpack_tuple", "remove_constexpr", "round_constexpr"),
    *("define_repr", "one_value", "own_file", "same_environment", "keep_cache", "share_cache", "fill_cache"),
)
@pytest.mark.parametrize("remedy", REMEDIES)
def test_the_remedy_ends_the_finding(traces, remedy):
    def remedies(state):
        return {each.remedy for each in traces.report(f"{remedy}_{state}").findings if each.severity != "info"}

    assert (remedies("broken"), remedies("fixed")) == ({remedy}, set())


@pytest.mark.parametrize("remedy", ["pad", "align"])
def test_giving_up_a_specialization_is_not_advised_where_the_code_gets_worse(traces, remedy):
    (reason,) = traces.why(f"{remedy}_broken").reasons
    assert (reason.remedy, reason.checked) == (remedy, True)
    assert "narrower loads" in reason.advice and "do_not_specialize" not in reason.advice
