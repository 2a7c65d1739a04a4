"""Which variants, earlier compiles and lines `compare` and `diff ID` take for each other's counterparts."""

import pytest

from tests.support.memory import MemoryReader
from triton_trace_collector.analysis.compare import compare
from triton_trace_collector.analysis.compare.code_changes import code_changes
from triton_trace_collector.analysis.compare.last_good import last_edit
from triton_trace_collector.analysis.compare.pairing import Placed, pair
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.baseline import Code
from triton_trace_collector.model.compiles import Argument, Inputs, SourceFunction
from triton_trace_proto.code.figures import Access, AccessKind, CodeFigures, Dot, DotUnit


def add(reader, text="a", block=64, attributes=None, options=None, extra=(), line=1, **fields):
    arguments = [
        Argument(name="x", type="*fp16", attributes={"tt.divisibility": 16} if attributes is None else attributes),
        Argument(name="BLOCK", type="constexpr", value=str(block), declared_constexpr=True),
        *(Argument(name=name, type="i32") for name in extra),
    ]
    functions = [SourceFunction(name="k", file="k.py", line=line, digest=text)]
    inputs = Inputs(arguments=arguments, options=options or {}, functions=functions)
    return reader.add(inputs=inputs, hash=f"{inputs}{fields.get('target')}", **fields).id


@pytest.mark.parametrize(
    "change",
    [
        {"attributes": {}},
        {"extra": ["stride"], "text": "b"},
        {"target": "cuda:80"},
        {
            "target": "hip:gfx942",
            "attributes": {"tt.divisibility": 16, "tt.pointer_range": 32},
            "options": {"kpack": 1},
        },
    ],
)
def test_many_configs_are_paired_when_something_changes_in_all(change):
    reader = MemoryReader()
    before = [add(reader, block=block, job="a") for block in range(40)]
    after = [add(reader, block=block, job="b", **change) for block in reversed(range(40))]
    result = compare(reader, "a", "b")
    assert {(each.before, each.after) for each in result.kernels} == set(zip(before, reversed(after), strict=True))


def test_only_a_rule_about_the_code_has_all_of_a_large_job_read():
    reader = MemoryReader()
    for block in range(201):
        for job in "ab":
            add(reader, job, block=block, job=job, instructions=job)
    assert any("only 200 of the 201" in note for note in compare(reader, "a", "b").notes)
    assert not any("only 200" in note for note in compare(reader, "a", "b", "code-quality").notes)


def test_the_last_good_compile_is_of_the_same_variant_and_no_repeat():
    reader = MemoryReader()
    first, repeat = add(reader, job="one"), add(reader, job="two")
    assert last_edit(reader, repeat).before == first
    other_variant = add(reader, "b", block=128)
    add(reader, "c", status="failed")
    add(reader, "d", imported=True)
    add(reader, "e", target="cuda:80")
    edited = [add(reader, "f", extra=["stride"]) for _ in range(2)]
    add(reader, "g")
    assert [last_edit(reader, each).before for each in edited] == [repeat, repeat]
    with pytest.raises(NotFoundError, match="another variant, where BLOCK changed from 64 to 128"):
        last_edit(reader, other_variant)


def test_a_module_that_one_process_reloads_is_the_same_kernel():
    reader = MemoryReader()
    first = add(reader)
    assert last_edit(reader, add(reader, "b", line=5)).before == first


def paired(before, after):
    sides = (
        [Placed(None, "k.py", line, text, subject=subject) for line, (text, subject) in enumerate(side)]
        for side in (before, after)
    )
    return [(old.line, new.line) for old, new in pair(*sides).pairs]


def test_lines_are_paired_by_their_text_and_then_by_their_subject():
    x, y = ("a = tl.load(x + i)", "x"), ("b = tl.load(y + i)", "y")
    assert paired([x, y], [y, x]) == [(1, 0), (0, 1)]
    assert paired([x, y], [("b = tl.load(y+i)  # why", "y")]) == [(1, 0)]
    assert paired([x, y], [("values = fetch(rows)", "y"), ("a = tl.load(renamed + i)", "renamed")]) == [(1, 0), (0, 1)]
    assert paired([x], [("indices = fetch(table)", "table")]) == []


def load(argument="x", width=16, **fields):
    tile = {"parameter": 0, "element": "f16", "element_bytes": 2, "shape": (1024,), "elements_per_thread": 8}
    return {"accesses": (Access(kind=AccessKind.LOAD, argument=argument, width_bytes=width, **tile | fields),)}


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        (load(), load("renamed", 2), ["access_width"]),
        (load(), load("indices", 4, element="i32"), []),
        (load(width=None, tma=True), load(width=2), ["access_width"]),
        (load(width=None, tma=True), load(), ["tma"]),
        ({"dots": (Dot(unit=DotUnit.WGMMA, tensor_cores=True),)}, {}, ["tensor_cores"]),
        ({"dots": (Dot(unit=DotUnit.FMA, tensor_cores=False),)}, {}, []),
    ],
)
def test_a_loss_is_found_when_its_line_was_rewritten(before, after, worse):
    old, new = (Code(assembly="", figures=CodeFigures(**figures)) for figures in (before, after))
    assert [each.kind for each in code_changes(old, new, same_target=True) if each.effect == "worse"] == worse
