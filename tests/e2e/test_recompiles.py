"""Why did it compile again? Every cause is provoked in the real JIT, and must be named."""

import re
from types import SimpleNamespace

import pytest

import triton_trace_collector
from tests.support.jobs import DEFAULT_VERSION

pytestmark = pytest.mark.versions

PROGRAM = '''
import importlib.util, os, pathlib, shutil, sys

import triton
import triton.language as tl

from tests.support.kernels import Tensor
from triton_trace import nogpu

HEAD = "import triton\\nimport triton.language as tl\\n"
CALLS = """
GAIN = tl.constexpr(2)

@triton.jit
def helper(x):
    return x * GAIN

@triton.jit
def NAME(out):
    tl.store(out, helper(tl.load(out)))
"""
COPY = """
@triton.jit
def NAME(source, n, BUCKET: tl.constexpr = 0):
    tl.store(source, n)
"""


def load(name, text, folder="a", file=None):
    path = pathlib.Path(folder, file or f"{name}.py").absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(HEAD + text.replace("NAME", name))
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)[(1,)]


sys.dont_write_bytecode = True
nogpu.install("cuda:90")
x = Tensor()
load("across_jobs", COPY)(x, 16)
if sys.argv[1] == "later":
    sys.exit()

launch = load("specialized", COPY)
for source, n in [(x, 32), (x, 48), (x, 33), (x, 35), (x, 1), (Tensor(offset=4), 32), (x, 2**31)]:
    launch(source, n)

CURES = '@triton.jit(do_not_specialize=["n"], do_not_specialize_on_alignment=["source"])'
launch = load("cured", COPY.replace("@triton.jit", CURES).replace("n, B", "n: tl.int64, B"))
for source, n in [(x, 32), (x, 33), (x, 1), (Tensor(offset=4), 32), (x, 2**31)]:
    launch(source, n)

launch = load("bucketed", COPY)
for bucket in range(4):
    launch(x, 16, bucket)

launch = load("several", COPY)
launch(x, 16)
launch(Tensor(dtype="float16"), 17, num_warps=8)

launch = load("tupled", COPY.replace("source, n)", "source, n[0])"))
for n in [(16, 16), (16, 3)]:
    launch(x, n)

load("moved", COPY)(x, 16)
load("moved", COPY, "b")(x, 16)
load("moved", "# a remark\\n" + COPY, "c")(x, 16)
os.environ["TRITON_DISABLE_LINE_INFO"] = "0"
load("moved", COPY)(x, 16)
del os.environ["TRITON_DISABLE_LINE_INFO"]

load("edited", CALLS)(x)
load("edited", CALLS.replace("return x * GAIN", "y = x + x\\n    return y * GAIN"), "b")(x)
load("edited", CALLS.replace("constexpr(2)", "constexpr(3)"), "c")(x)

load("namesake", COPY)(x, 16)
load("namesake", CALLS, "b")(x)
load("namesake", COPY.replace("source, n)", "source, n + 1)"), "c")(x, 16)
load("in_a_cell", COPY, "ipykernel_7", "1.py")(x, 16)
load("in_a_cell", COPY.replace("source, n)", "source, n + 1)"), "ipykernel_7", "2.py")(x, 16)

class Plain:
    pass

for name, values in {"addressed": [Plain(), Plain()], "wrapped": [2, tl.constexpr(2)]}.items():
    for value in values:
        load(name, COPY)(x, 16, value)
load("renamed", COPY.replace("@triton.jit", "@triton.jit(repr=lambda _: 'in_binary')"))(x, 16)

load("emptied", COPY)(x, 16)
shutil.rmtree(os.environ["TRITON_CACHE_DIR"])
load("emptied", COPY)(x, 16)
triton.knobs.compilation.always_compile = True
load("emptied", COPY)(x, 16)
triton.knobs.compilation.always_compile = False

load("retargeted", COPY)(x, 16)
nogpu.install("cuda:80")
load("retargeted", COPY)(x, 16)

nogpu.install("hip:gfx942")
launch = load("ranged", COPY)
launch(x, 16)
launch(Tensor(2**30), 16)
'''


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job()
    program = job.script(PROGRAM)
    job.run(program, "all", TRITON_TRACE_JOB="first")
    job.run(program, "later", TRITON_TRACE_JOB="second", TRITON_CACHE_DIR=job.home / "empty")
    other = make_job(triton="3.9" if DEFAULT_VERSION == "3.6" else "3.6").variables["PYTHONPATH"]
    job.run(program, "later", TRITON_TRACE_JOB="third", PYTHONPATH=other)
    with job.traces() as traces:
        yield SimpleNamespace(
            job=job, traces=traces, whys=lambda k: [traces.why(c.id) for c in traces.compiles(kernel=k)]
        )


def causes(why):
    return [(reason.kind, reason.name, reason.before, reason.after) for reason in why.reasons]


def test_each_specialization_is_named(run):
    whys = run.whys("specialized")
    assert list(map(causes, whys)) == [
        [("first", None, None, None)],
        [("specialization", "n", "divisible by 16", "not divisible by 16")],
        [("specialization", "n", "not equal to 1", "equal to 1")],
        [("specialization", "source", "aligned to 16 bytes", "not aligned to 16 bytes")],
        [("dtype", "n", "i32", "i64")],
    ]
    assert [(why.reasons[0].cause, why.reasons[0].remedy) for why in whys[1:]] == [
        ("divisibility", "do_not_specialize"),
        ("equal_to_1", "do_not_specialize"),
        ("alignment", "align"),
        ("integer_width", "declare_int64"),
    ]
    assert whys[0].seconds_lost == 0
    assert all(why.seconds_lost == why.compile.duration_ms / 1000 > 0 for why in whys[1:])
    assert run.traces.show(whys[1].compile.id).reasons == whys[1].reasons


def test_the_advice_works(run):
    advice = [why.reasons[0].advice for why in run.whys("specialized")[1:]]
    assert all('do_not_specialize=["n"]' in each for each in advice[:2])
    assert 'do_not_specialize_on_alignment=["source"]' in advice[2]
    assert "n: tl.int64" in advice[3] and "do_not_specialize" not in advice[3]
    assert len(run.traces.compiles(kernel="cured")) == 1


def test_an_unused_constexpr_is_named_and_the_code_is_identical(run):
    for why in run.whys("bucketed")[1:]:
        assert [(reason.kind, reason.name) for reason in why.reasons] == [("constexpr", "BUCKET")]
        assert (why.identical_code, why.reasons[0].remedy, why.reasons[0].checked) == (True, "remove_constexpr", True)
        assert "do_not_specialize" not in why.reasons[0].advice


def test_several_causes_at_once(run):
    why = run.whys("several")[1]
    assert causes(why) == [
        ("dtype", "source", "*fp32", "*fp16"),
        ("specialization", "n", "divisible by 16", "not divisible by 16"),
        ("option", "num_warps", "4", "8"),
    ]
    assert (why.identical_code, why.reasons[0].advice, why.reasons[2].advice) == (False, None, None)


def test_an_element_of_a_tuple(run):
    assert causes(run.whys("tupled")[1]) == [("specialization", "n[1]", "divisible by 16", "not divisible by 16")]


def test_a_moved_line_and_a_variable(run):
    _, copied, moved, variable = run.whys("moved")
    assert (copied.compile.cache, copied.reasons, copied.seconds_lost) == ("hit", [], 0)
    assert causes(moved) == [("source", "moved", "line 5", "line 6")]
    assert moved.identical_code is True
    assert [cause[:3] for cause in causes(variable)] == [("environment", "TRITON_DISABLE_LINE_INFO", "unset")]


def test_an_edited_callee_is_blamed_and_not_the_kernel_that_it_moved(run):
    _, edited, other_global = run.whys("edited")
    assert [cause[:2] for cause in causes(edited)] == [("source", "helper")]
    assert edited.summary == "Compiled again because helper was edited."
    assert causes(other_global) == [("constexpr", "GAIN", "2", "3")]


def test_another_function_of_the_same_name_is_no_recompile(run):
    one, other, unsure = run.whys("namesake")
    assert [why.reasons[0].kind for why in (one, other, unsure)] == ["first", "first", "source"]
    assert re.search("namesake in .*/c/namesake.py has other text than namesake in .*/a/namesake.py", unsure.summary)
    assert "only share a name" in unsure.reasons[0].advice
    assert run.whys("in_a_cell")[1].summary == "Compiled again because in_a_cell was edited."


def test_constexprs_that_only_their_text_in_the_key_tells_apart(run):
    [address], [wrapping] = (run.whys(kernel)[1].reasons for kernel in ("addressed", "wrapped"))
    assert (address.kind, address.name, "holds an address" in address.advice) == ("constexpr", "BUCKET", True)
    assert (wrapping.before, wrapping.after, "in one form" in wrapping.advice) == ("2", "constexpr[2]", True)


def test_the_name_in_the_binary_is_shown_where_it_is_another(run):
    assert [run.traces.show(kernel).symbol for kernel in ("renamed", "wrapped")] == ["in_binary", None]
    assert re.search(r"symbol +in_binary", run.job.cli("show", "renamed").stdout)


def test_a_cache_that_was_emptied_or_bypassed(run):
    _, emptied, forced = run.whys("emptied")
    assert [cause[:2] for cause in causes(emptied)] == [("cache", "TRITON_CACHE_DIR")]
    assert f"{run.job.cache} no longer had it" in emptied.summary
    assert [cause[:2] for cause in causes(forced)] == [("cache", "TRITON_ALWAYS_COMPILE")]


def test_a_target_is_one_cause_whatever_options_follow_from_it(run):
    assert causes(run.whys("retargeted")[1]) == [("target", "target", "cuda:90", "cuda:80")]


def test_amd_specializes_on_a_tensors_size(run):
    assert causes(run.whys("ranged")[1]) == [("specialization", "source", "within 2 GB", "not known to be within 2 GB")]


def test_earlier_jobs_explain_a_new_cache_folder_and_a_new_triton(run):
    _, folder, version = run.whys("across_jobs")
    assert (folder.earlier.job, folder.reasons[0].kind, folder.reasons[0].before) == (
        "first",
        "cache",
        str(run.job.cache),
    )
    assert str(run.job.home / "empty") in folder.reasons[0].after
    assert causes(version) == [("version", "triton", version.earlier.triton_version, version.compile.triton_version)]


def test_the_report_groups_recompiles_by_argument(run):
    findings = [finding for finding in run.traces.report("first").findings if finding.kind == "recompile"]
    by_cause = {(finding.kernel, finding.name): finding for finding in findings}
    assert by_cause["bucketed", "BUCKET"].title == "bucketed: BUCKET caused 3 compiles of identical code"
    assert by_cause["specialized", "n"].count == 3
    again = run.traces.compiles(kernel="bucketed")[1:]
    assert by_cause["bucketed", "BUCKET"].seconds_lost == pytest.approx(sum(row.duration_ms for row in again) / 1000)
    assert findings == sorted(findings, key=lambda finding: -finding.seconds_lost)


def test_the_command_gives_the_cause_the_time_and_the_advice(run):
    printed = run.job.cli("why", "bucketed").stdout
    assert "Compiled again because BUCKET changed from 2 to 3." in printed
    assert "time lost" in printed and "identical to the earlier code" in printed and "Remove it" in printed
    with pytest.raises(triton_trace_collector.TraceError, match="no_such_kernel"):
        run.traces.why("no_such_kernel")
