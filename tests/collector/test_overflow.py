"""The search for offsets that wrap, on TTIR from the real compiler."""

import json
import random
import re
from pathlib import Path

import pytest
import triton.language as tl

from tests.support.jobs import Job
from tests.support.overflow import cases, wrapping
from tests.support.overflow.examine import Compiled, load, to_ttir
from tests.support.programs import TRITON_VERSIONS
from triton_trace_proto.code.mlir import MlirError

# 3.4 has no names in its IR, and has block pointers. For AMD, tensor descriptors become pointers.
_QUICK = [("3.9", "cuda:90"), ("3.4", "hip:gfx942")]
_COMPILERS = [
    pytest.param(
        (version, target), id=f"{version}-{target}", marks=[] if (version, target) in _QUICK else pytest.mark.long
    )
    for version in TRITON_VERSIONS
    for target in ("cuda:80", "cuda:90", "hip:gfx942")
]


@pytest.fixture(scope="module", params=_COMPILERS)
def results(request, tmp_path_factory):
    version, target = request.param
    with Job(tmp_path_factory.mktemp("overflow"), triton=version) as job:
        return json.loads(job.run(["-m", "tests.support.overflow", target], traced=False).stdout)


def marked_line(name):
    text = Path(wrapping.__file__).read_text()
    mark = text.find(f"# wraps in {name}")
    return text.count("\n", 0, mark if mark > 0 else text.index("# wraps\n", text.index(f"def {name}("))) + 1


def test_a_wrap_is_found_at_its_line_and_its_first_program_iteration_and_lane(results):
    assert results["wrapping"].keys() >= cases.WRAPPING.keys() - {"block_pointer"}
    for name, result in results["wrapping"].items():
        case = cases.WRAPPING[name]
        found = result["narrow"]
        assert isinstance(found, dict), name
        assert (found["line"], found["is_first"]) == (marked_line(name), True), name
        assert (tuple(found["program_id"]), tuple(found["iterations"])) == (case.program_id, case.iterations), name
        # A descriptor has lanes only where the compiler turns it into pointers.
        assert tuple(found["lane"]) == case.lane or (name, found["lane"]) == ("descriptor", [0, 0]), name


@pytest.mark.parametrize("form", ["twin", "edited"])
def test_the_cured_twin_and_the_source_with_the_suggested_casts_are_right(results, form):
    assert {name: each[form] for name, each in results["wrapping"].items() if each[form] != "right"} == {}


def test_nothing_is_found_where_no_access_goes_astray(results):
    assert {name: at_limit for name, (at_limit, _) in results["right"].items() if at_limit != "right"} == {}


def test_masks_branches_and_loop_bounds_are_honoured_to_the_element(results):
    assert {name for name, (_, beyond) in results["right"].items() if beyond != "right"} == set(cases.AT_THE_LIMIT)


class Both:
    """An integer as 32 bits hold it, and as it would be with no limit."""

    def __init__(self, machine, exact=None):
        self.machine, self.exact = (machine + 2**31) % 2**32 - 2**31, machine if exact is None else exact

    def __add__(self, other):
        return Both(self.machine + other.machine, self.exact + other.exact)

    def __sub__(self, other):
        return Both(self.machine - other.machine, self.exact - other.exact)

    def __mul__(self, other):
        return Both(self.machine * other.machine, self.exact * other.exact)

    def __floordiv__(self, other):
        return Both(*(abs(each) // other.machine * (1 if each > 0 else -1) for each in (self.machine, self.exact)))

    def __mod__(self, other):
        return Both((self - self // other * other).machine)

    def __lt__(self, other):
        return self.machine < other.machine


_RANDOM_KERNEL = """
@triton.jit
def kernel{number}(p, a, b, s, t):
    x, y, lane = tl.program_id(0), tl.program_id(1), tl.arange(0, 4)
    carried = y * b
    for i in range(x % a, b, a):
        if {branch}:
            tl.store(p + lane + ({offset}), 0, mask=(lane < b) & ({mask}))
        carried += t
"""


def random_sum(rng, depth, leaves):
    if depth == 0:
        return rng.choice(leaves)
    left, operator = random_sum(rng, depth - 1, leaves), rng.choice(["+", "+", "-", "*", "*", "//", "%"])
    right = rng.choice("ab") if operator in ("//", "%") else random_sum(rng, rng.randrange(depth), leaves)
    return f"({left} {operator} {right})"


def first_wrong_program(parts, grid, scalars):
    """Runs every program, iteration and lane."""
    code = {name: compile(text, name, "eval") for name, text in parts.items()}
    for y, x in ((y, x) for y in range(grid[1]) for x in range(grid[0])):
        for turn, i in enumerate(range(x % scalars["a"], scalars["b"], scalars["a"])):
            for lane in range(min(4, scalars["b"])):
                values = scalars | {
                    "x": x,
                    "y": y,
                    "i": i,
                    "lane": lane,
                    "carried": y * scalars["b"] + turn * scalars["t"],
                }
                names = {name: Both(value) for name, value in values.items()}
                if eval(code["branch"], names) and eval(code["mask"], names):
                    offset = eval(code["offset"], names)
                    error = abs(offset.exact - offset.machine)
                    if error >= 2**31 or (error and offset.machine + lane < 0):
                        return x, y, 0
    return None


@pytest.mark.parametrize("count", [25, pytest.param(400, marks=pytest.mark.long)])
def test_random_kernels_get_the_answer_of_running_every_lane(tmp_path, count):
    rng, scalar = random.Random(count), ["x", "y", "i", "a", "b"]
    kernels = [
        {
            "branch": f"{random_sum(rng, 1, scalar)} < {random_sum(rng, 2, scalar)} + b",
            "mask": f"{random_sum(rng, 2, [*scalar, 'lane', 's'])} < {random_sum(rng, 2, [*scalar, 't'])} + b",
            "offset": f"{random_sum(rng, 1, [*scalar, 'lane'])} * s + {random_sum(rng, 2, [*scalar, 'carried', 't'])}",
        }
        for _ in range(count)
    ]
    texts = [_RANDOM_KERNEL.format(number=number, **parts) for number, parts in enumerate(kernels)]
    module = load(tmp_path / "random_kernels.py", "import triton\nimport triton.language as tl\n" + "".join(texts))
    answers = []
    for number, parts in enumerate(kernels):
        compiled = to_ttir(getattr(module, f"kernel{number}"), dict.fromkeys("abst", 2))
        for _ in range(4):
            grid = (rng.randint(1, 9), rng.randint(1, 4))
            scalars = {"a": rng.randint(2, 4), "b": rng.randint(2, 9)}
            scalars |= {name: rng.randrange(2 ** rng.randint(28, 31)) for name in "st"}
            found, is_complete = compiled.examine(grid, scalars)[1]
            answers.append(first_wrong_program(parts, grid, scalars))
            assert (found and found.program_id, is_complete) == (answers[-1], True), (texts[number], grid, scalars)
    assert count / 2 < sum(map(bool, answers)) < 3 * count


def test_a_search_that_runs_out_of_steps_says_so():
    case = cases.WRAPPING["heads"]
    compiled = to_ttir(wrapping.heads, case.arguments | {"INDEX": tl.int32})
    assert compiled.examine(case.grid, case.arguments, steps=100)[1] == (None, False)


def function(body, more=""):
    header = "tt.func public @k(%p: !tt.ptr<f32>, %s: i32) {\n%v0 = tt.get_program_id x : i32"
    return Compiled(f"module {{\n{header}\n{body}\ntt.return\n}}\n{more}\n}}", ["p", "s"])


def store_at(value):
    return f"%q = tt.addptr %p, {value} : !tt.ptr<f32>, i32\ntt.store %q, %s : !tt.ptr<f32>"


def chain(operation, length):
    return "\n".join(f"%v{n + 1} = arith.{operation} %v{n}, %v{n} : i32" for n in range(length))


_CALLS_TWICE = "tt.func private @f{0}() {{\ntt.call @f{1}() : () -> ()\ntt.call @f{1}() : () -> ()\ntt.return\n}}"
_LOOP = "%r{0} = scf.for %i{0} = %v0 to %s step %s iter_args(%c{0} = %s) -> (i32)  : i32 {{"
_ODD = {
    "a long chain": function(chain("addi", 30_000) + "\n" + store_at("%v30000")),
    "recursion": function("tt.call @k(%p, %s) : (!tt.ptr<f32>, i32) -> ()"),
    "a tree of calls": function(
        "tt.call @f0() : () -> ()",
        "\n".join(_CALLS_TWICE.format(n, n + 1) for n in range(40)) + "\ntt.func private @f40() {\ntt.return\n}",
    ),
    "deep loops": function("\n".join(map(_LOOP.format, range(60))) + "\nscf.yield %s : i32\n}" * 60),
    "a missing operand": function("%x = arith.muli %s : i32"),
}


@pytest.mark.parametrize("name", _ODD)
def test_huge_or_odd_ttir_ends_without_an_answer(name):
    assert _ODD[name].examine((4,), {"s": 7}, steps=50_000)[1] == (None, False)


def test_repeated_squaring_makes_no_huge_numbers():
    assert function(chain("muli", 200) + "\n" + store_at("%v200")).examine((9,), {"s": 7})[1].is_complete


def test_blocks_in_a_cycle_are_left_out():
    body = f"cf.br ^bb1\n^bb1:\n%x = arith.muli %v0, %s : i32\n{store_at('%x')}\ncf.br ^bb1\n^bb2:"
    assert function(body).examine((4,), {"s": 2**30})[1].overflow is None


def test_damaged_ttir_is_refused_or_examined():
    rng, outcomes = random.Random(0), set()
    for name in ("heads", "while_loop", "either_way", "carried_through_two_loops", "reshaped", "called_callee"):
        case = cases.WRAPPING[name]
        compiled = to_ttir(getattr(wrapping, name), case.arguments | {"INDEX": tl.int32})
        words = re.findall(r"%?\w+|\s+|.", re.sub(r" loc\(#loc\d*\)|\n#loc.*", "", compiled.text))
        for _ in range(60):
            damaged = list(words)
            damaged[rng.randrange(len(words))] = rng.choice(["", "0", "i0", "-1", rng.choice(words)])
            try:
                verdict = compiled._replace(text="".join(damaged)).examine(case.grid, case.arguments, steps=20_000)[1]
                outcomes.add("found" if verdict.overflow else "silent")
            except MlirError:
                outcomes.add("refused")
    assert outcomes == {"found", "silent", "refused"}
