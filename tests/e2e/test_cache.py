"""Triton's cache and overrides: every problem is provoked in the real JIT, named, and gone after its remedy."""

import shutil
from types import SimpleNamespace

import pytest

PROGRAM = """
import contextlib, errno, os, pathlib, shutil

from triton import knobs
from triton.runtime.cache import FileCacheManager

import triton_trace
from tests.support.kernel_files import cached, define
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install("cuda:90")
triton_trace.disable()
CASES = []
x = Tensor()


def case(function):
    CASES.append(function)


def launch(name, n=16):
    with contextlib.suppress(OSError, ValueError, KeyError):
        return define(name)(x, n)


def damage(name, file, change):
    def run(fixed):
        launch(name)
        path = cached(file.replace("NAME", name))
        change(path)
        if fixed:
            shutil.rmtree(path.parent)
        launch(name)

    run.__name__ = name
    case(run)


damage("empty_binary", "NAME.cubin", lambda path: path.write_bytes(b""))
damage("short_binary", "NAME.cubin", lambda path: path.write_bytes(path.read_bytes()[:-100]))
damage("lost_binary", "NAME.cubin", os.remove)
damage("empty_group", "__grp__NAME.json", lambda path: path.write_bytes(b""))
damage("empty_metadata", "NAME.json", lambda path: path.write_bytes(b""))


@case
def moved(fixed):
    place = os.environ["TRITON_CACHE_DIR"]
    os.environ["TRITON_CACHE_DIR"] = place if fixed else place + "-build"
    launch("moved")
    os.rename(os.environ["TRITON_CACHE_DIR"], place)
    os.environ["TRITON_CACHE_DIR"] = place
    launch("moved")


@case
def managed(fixed):
    class PerCall(FileCacheManager):
        calls = 0

        def __init__(self, key):
            PerCall.calls += 1
            super().__init__(f"call-{PerCall.calls}/{key}")

    knobs.cache.manager_class = None if fixed else PerCall
    launch("managed"), launch("managed")


@case
def forced(fixed):
    knobs.compilation.always_compile = not fixed
    launch("forced"), launch("forced")


@case
def unwritable(fixed):
    if not fixed:
        os.environ["TRITON_CACHE_DIR"] = __file__ + "/cache"
    launch("unwritable")


@case
def raced(fixed):
    shared = os.environ["TRITON_CACHE_DIR"]
    if fixed:
        os.environ["TRITON_CACHE_DIR"] += "-local"

    class Unreliable(FileCacheManager):
        def put(self, data, filename, binary=True):
            path = super().put(data, filename, binary)
            if os.path.dirname(self.cache_dir) == shared and filename == "raced.cubin":
                os.remove(path)
            if os.path.dirname(self.cache_dir) == shared and filename == "went_stale.ttir":
                raise OSError(errno.ESTALE, "Stale file handle", path)
            return path

    knobs.cache.manager_class = Unreliable
    launch("raced"), launch("went_stale")


@case
def reloaded(fixed):
    once = define("reloaded")
    for _ in range(12):
        (once if fixed else define("reloaded"))(x, 16)


def override(name, prepare):
    def run(fixed):
        root = os.environ["TRITON_CACHE_DIR"]
        knobs.cache.dump_dir, knobs.compilation.dump_ir = root + "-dump", True
        launch(name)
        dumped = cached(f"{name}.ttgir", root + "-dump")
        file = pathlib.Path(root + "-override", dumped.parent.name, dumped.name)
        file.parent.mkdir(parents=True)
        file.write_text(dumped.read_text().replace("12345", "54321"))
        os.environ["TRITON_OVERRIDE_DIR"] = root + "-override"
        knobs.compilation.dump_ir, knobs.compilation.override, knobs.compilation.always_compile = False, True, True
        prepare(fixed, file, dumped)
        print(name, "fixed" if fixed else "broken", "54321" in launch(name).asm["ptx"])

    run.__name__ = name
    case(run)


def on_a_hit(fixed, file, dumped):
    knobs.compilation.always_compile = fixed


def switched_off(fixed, file, dumped):
    knobs.compilation.override = knobs.compilation.always_compile = fixed


def other_hash(fixed, file, dumped):
    if not fixed:
        file.parent.rename(file.parent.with_name("ANOTHER"))


def misnamed(fixed, file, dumped):
    if not fixed:
        file.rename(f"{file}.txt")


def shadowed(fixed, file, dumped):
    if not fixed:
        shutil.copy(dumped.with_suffix(".ptx"), file.parent)


def kept(fixed, file, dumped):
    launch("kept")
    knobs.compilation.always_compile = False


def left_over(fixed, file, dumped):
    launch("left_over")
    knobs.compilation.override = knobs.compilation.always_compile = False
    del os.environ["TRITON_OVERRIDE_DIR"]
    if fixed:
        shutil.rmtree(cached("left_over.cubin").parent)


for prepare in (on_a_hit, switched_off, other_hash, misnamed, shadowed, kept, left_over):
    override(prepare.__name__, prepare)

for fixed in (False, True):
    for each in CASES:
        name, variables = f"{each.__name__}-{'fixed' if fixed else 'broken'}", dict(os.environ)
        os.environ["TRITON_CACHE_DIR"] = os.path.abspath(name)
        triton_trace.enable(job=name)
        with knobs.cache.scope(), knobs.compilation.scope():
            each(fixed)
        triton_trace.disable()
        os.environ.clear()
        os.environ.update(variables)
"""


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job()
    printed = job.run(PROGRAM).stdout
    shutil.rmtree(job.home / "moved-broken")  # a cause must not depend on what is there when someone asks
    with job.traces() as traces:

        def findings(name, state="broken"):
            found = traces.report(f"{name}-{state}").findings
            return [each for each in found if each.kind in ("cache", "override", "reload", "stale_cache")]

        def last(name):
            return traces.compiles(job=f"{name}-broken")[-1]

        yield SimpleNamespace(job=job, traces=traces, findings=findings, last=last, printed=printed)


@pytest.mark.remedy("delete_entry", "same_cache_path", "unset_variable", "set_cache_dir")
@pytest.mark.parametrize(
    ("name", "severity", "cause", "remedy", "words"),
    [
        ("empty_binary", "error", "damaged", "delete_entry", "the binary empty_binary.cubin is empty"),
        ("short_binary", "error", "damaged", "delete_entry", "the binary short_binary.cubin is truncated"),
        ("empty_metadata", "error", "damaged", "delete_entry", "empty_metadata.json is empty"),
        ("moved", "warning", "moved", "same_cache_path", "moved-broken-build"),
        ("managed", "warning", "manager", "unset_variable", "call-2"),
        ("forced", "warning", "forced", "unset_variable", "TRITON_ALWAYS_COMPILE is set"),
        ("unwritable", "error", "unwritable", "set_cache_dir", ".py/cache"),
    ],
)
def test_a_cache_problem_is_named_and_its_remedy_ends_it(run, name, severity, cause, remedy, words):
    (finding,) = run.findings(name)
    assert (finding.kind, finding.severity, finding.remedy) == ("cache", severity, remedy)
    assert (finding.file, finding.line) == (str(run.job.home / f"{name}.py"), 4)
    assert words in finding.title
    why = run.traces.why(run.last(name).id)
    assert (why.reasons[-1].kind, why.reasons[-1].cause, why.reasons[-1].remedy) == ("cache", cause, remedy)
    assert words in why.summary
    assert not [each for each in run.traces.report(f"{name}-broken").findings if each.kind in ("duplicate", "failure")]
    assert run.findings(name, "fixed") == []
    assert {row.status for row in run.traces.compiles(job=f"{name}-fixed")} == {"ok"}


@pytest.mark.parametrize(("name", "words"), [("lost_binary", "missing"), ("empty_group", "empty")])
def test_a_damaged_entry_is_named_whether_triton_compiles_again_or_raises(run, name, words):
    (finding,) = run.findings(name)
    row = run.last(name)
    assert finding.title.endswith(words)
    assert finding.name == {"lost_binary": "lost_binary.cubin", "empty_group": "__grp__empty_group.json"}[name]
    assert (finding.severity, row.stage) == (("warning", None) if row.status == "ok" else ("error", "cache"))
    assert run.traces.why(row.id).reasons[-1].cause == "damaged"


def test_an_entry_that_was_deleted_is_absent(run):
    (reason,) = run.traces.why(run.traces.compiles(job="empty_group-fixed")[-1].id).reasons
    assert (reason.cause, reason.remedy) == ("absent", "keep_cache")


@pytest.mark.remedy("local_cache")
def test_a_file_that_vanishes_is_a_failure_of_the_cache(run):
    details = [run.traces.show(row.id) for row in run.traces.compiles(job="raced-broken")]
    assert [(each.status, each.error.stage) for each in details] == [("failed", "cache")] * 2
    assert {(each.name, each.remedy) for each in run.findings("raced")} == {
        ("raced.cubin", "local_cache"),
        ("went_stale.ttir", "local_cache"),
    }
    assert run.findings("raced", "fixed") == []


@pytest.mark.remedy("define_once")
def test_a_kernel_that_is_defined_at_each_call(run):
    (finding,) = run.findings("reloaded")
    assert (finding.kind, finding.severity, finding.count, finding.remedy) == ("reload", "warning", 11, "define_once")
    assert finding.seconds_lost > 0 and finding.line == 4
    assert run.findings("reloaded", "fixed") == []


@pytest.mark.remedy("always_compile", "enable_override", "move_override", "one_override", "delete_entry")
@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("on_a_hit", "cache_hit", "always_compile"),
        ("switched_off", "disabled", "enable_override"),
        ("other_hash", "other_hash", "move_override"),
        ("misnamed", "file_name", "move_override"),
        ("shadowed", "later_stage", "one_override"),
        ("left_over", "left_in_cache", "delete_entry"),
    ],
)
def test_an_override_that_does_not_do_what_was_meant(run, name, cause, remedy):
    (finding,) = (each for each in run.findings(name) if each.severity != "info")
    assert (finding.kind, finding.remedy) == ("override", remedy)
    assert run.traces.show(run.last(name).id).reasons[-1].cause == cause
    assert all((each.severity, each.remedy) == ("info", None) for each in run.findings(name, "fixed"))
    is_wanted = name != "left_over"
    assert f"{name} broken {not is_wanted}" in run.printed and f"{name} fixed {is_wanted}" in run.printed


def test_a_hit_on_code_that_has_the_override_is_no_alarm(run):
    assert "kept broken True" in run.printed
    assert {each.severity for each in run.findings("kept")} == {"info"}
    assert [(reason.kind, reason.cause) for reason in run.traces.show(run.last("kept").id).reasons] == [
        ("override", "applied")
    ]


def test_the_commands_say_what_is_wrong_with_a_hit(run):
    for command in ("why", "show"):
        printed = " ".join(run.job.cli(command, run.last("empty_binary").id).stdout.split())
        assert "empty_binary.cubin is empty" in printed and "Delete" in printed
