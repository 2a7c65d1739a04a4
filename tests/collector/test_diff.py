"""The diff engine on small texts, and on real IR that is renamed and edited at random."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import kernels
from triton_trace_collector.analysis.diff import changes, hunks
from triton_trace_collector.analysis.diff.dialects import language_of, without_locations
from triton_trace_collector.analysis.diff.listing import Listing
from triton_trace_collector.model.texts import Diff, Version

MLIR = """\
#blocked = #ttg.blocked<{sizePerThread = [1]}>
#blocked1 = #ttg.blocked<{sizePerThread = [4]}>
#loc = loc("/home/a (copy)/k.py":3:0)
module {
  tt.func public @k(%x: i32 loc("x"(#loc)), %y: i32 loc("y"(#loc))) {
    %c4 = arith.constant 4 : i32 loc(#loc1)
    %0 = arith.muli %x, %c4 : i32 loc(#loc1)
    %1 = arith.subi %0, %y : i32 loc(#loc2)
    %2 = tt.splat %1 : i32 -> tensor<64xi32, #blocked> loc(#loc2)
    %3 = ttg.convert_layout %2 : tensor<64xi32, #blocked> -> tensor<64xi32, #blocked1> loc(#loc2)
    %4 = tt.elementwise_inline_asm "mov.u32 $0, %tid.x; // %0" -> i32 loc(#loc2)
    tt.return loc(#loc2)
  } loc(#loc)
} loc(#loc)
#loc1 = loc("/home/a (copy)/k.py":4:8)
#loc2 = loc(callsite(#loc1 at #loc))
"""


def compare(before, after, language="mlir"):
    return changes.compare(Listing(before.encode(), language), Listing(after.encode(), language))


def changed(before, after, language="mlir", context=0):
    """The lines of the diff, each with its sign."""
    version = Version(compile_id="", stage="", digest="")
    diff = Diff(before=version, after=version, language=language or "mlir", **vars(compare(before, after, language)))
    found = hunks.hunks(diff, before.encode(), after.encode(), context)
    return [
        sign + without_locations(text.encode(), diff.language).decode().strip()
        for hunk in found
        for sign, _, _, text in hunk.lines
    ]


def renumbered(text):
    text = re.sub(r"(?<!// )%(\d+)", lambda match: f"%v_{int(match[1]) + 7}", text)
    return re.sub(r"#loc(\d+)", lambda match: f"#loc{int(match[1]) + 20}", text)


def test_names_numbers_and_locations_do_not_count():
    other = renumbered(MLIR).replace("%x", "%arg0").replace("a (copy)", "b").replace(":4:8", ":90:1")
    assert changed(MLIR, other) == []
    assert changed(MLIR, re.sub(r"#loc\d* =\n", "", without_locations(MLIR.encode(), "mlir").decode())) == []
    assert compare(MLIR, other, None).removed > 8


def test_aliases_may_swap_their_numbers():
    lines = re.sub(r"#blocked(1?)\b", lambda match: "#blocked" + ("" if match[1] else "1"), MLIR).split("\n")
    assert changed(MLIR, "\n".join([lines[1], lines[0], *lines[2:]])) == []


def test_an_inserted_operation_shows_with_its_one_changed_user():
    after = MLIR.replace("    %1 = arith.subi %0,", "    %9 = math.absi %0 : i32\n    %1 = arith.subi %9,")
    assert changed(MLIR, renumbered(after)) == [
        "-%1 = arith.subi %0, %y : i32",
        "+%v_16 = math.absi %v_7 : i32",
        "+%v_8 = arith.subi %v_16, %y : i32",
    ]
    [change] = compare(MLIR, after).changes
    assert (change.before_start, change.before_end, change.after_start, change.after_end) == (8, 9, 8, 10)


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("subi %0, %y", "subi %y, %0", 1),
        ("subi %0, %y", "subi %0, %x", 1),
        ("arith.subi", "arith.addi", 1),
        ("%tid.x", "%tid.y", 1),
        ("// %0", "// %1", 1),
        ("[4]", "[8]", 1),
        ("i32 -> tensor<64xi32, #blocked>", "i32 -> tensor<64xi32, #blocked1>", 1),
        ("constant 4", "constant 8", 2),
    ],
)
def test_a_real_change_shows_and_does_not_spread(old, new, lines):
    found = changed(MLIR, renumbered(MLIR.replace(old, new)))
    assert [line[0] for line in found] == ["-"] * lines + ["+"] * lines


def test_swapped_arguments_show_under_a_changed_signature():
    after = MLIR.replace("@k", "@other").replace("muli %x", "muli %y").replace("%0, %y", "%0, %x")
    assert [line.split()[2] for line in changed(MLIR, after) if line[0] == "+"][1:] == ["arith.muli", "arith.subi"]


def test_sibling_regions_and_functions_may_use_a_name_again():
    def text(first, second):
        regions = f"scf.if %c {{\n%{first} = a.b\nuse %{first}\n}} else {{\n%{second} = a.c\nuse %{second}\n}}\n"
        jump = f"cf.br ^bb{first}\n^bb{first}:\n"
        return f"tt.func @f(%c: i1) {{\n{regions}{jump}}}\ntt.func @g() {{\n{jump.replace(str(first), str(second))}}}\n"

    assert changed(text(1, 1), text(2, 3)) == []


@pytest.mark.parametrize(
    ("language", "text", "part", "other_part", "register", "other_register"),
    [
        ("sass", "LDG.E R2, [R4.64] ;\nHADD2.F32 R3, -RZ, R2.H0_H0 ;\n", "H0_H0", "H1_H1", "R2", "R9"),
        ("amdgcn", "global_load_b32 v2, v4, off\nv_cvt_f32_f16_e32 v3, v2.l\n", "v2.l", "v2.h", "v2", "v9"),
        ("ptx", "ld.global.b32 %r2, [%rd4];\nvadd.u32.u32.u32 %r3, %r2.b0, %r1;\n", ".b0", ".b1", "%r2", "%r9"),
    ],
)
def test_a_part_of_a_register_is_not_another_register(language, text, part, other_part, register, other_register):
    assert [line[0] for line in changed(text, text.replace(part, other_part), language)] == ["-", "+"]
    assert changed(text, text.replace(register, other_register), language) == []
    assert changed(text, text.replace(register, other_register, 1), language) != []


def test_context_and_empty_texts():
    assert changed("a\nb\nc\nd\ne\nf\ng\n", "a\nB\nc\nd\ne\nf\nG\n", None, context=1) == [
        *(" a", "-b", "+B", " c"),
        *(" f", "-g", "+G"),
    ]
    for language in ("mlir", "llvm", "ptx", "amdgcn", "sass", None):
        assert changed("", "", language) == []
        assert changed("", "a\n", language) == ["+a"]
        assert changed("a\nb", "", language) == ["-a", "-b"]


PIECES = [
    *("\n", "\n", "\r", " ", " = ", ", ", ": ", '"', "(", ")", "{", "}", "\0", "\7", "é", "//", ";", "%", "#", "^bb1"),
    *("%0", "%1", "%r1", "#blocked", " loc(", "#loc", "!1", "tt.func ", "define ", "attributes #0", "arith.constant"),
    *(".entry ", ".loc ", ".section .debug_info", "v1", "v[3:1]", "v[0:9999]", "v" + "9" * 5000),
]
JUMBLES = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(JUMBLES, JUMBLES, JUMBLES, st.sampled_from(["mlir", "llvm", "ptx", "amdgcn", "sass", None]))
def test_any_text_can_be_compared(start, old, new, language):
    assert changed(start + old, start + old, language) == []
    found = compare(start + old, start + new, language)
    signs = [line[0] for line in changed(start + old, start + new, language, context=2)]
    assert (signs.count("-"), signs.count("+")) == (found.removed, found.added)


@pytest.mark.parametrize("piece", [" loc(", ' loc("', "%a, ", "%a: ", '"', ".section .debug_x {", "%a = x %b\n"])
def test_a_long_run_of_one_piece_does_not_hang(piece):
    text = piece * (250_000 // len(piece))
    for language in ("mlir", "ptx"):
        assert compare(text, f"{text}\nend", language).added == 1


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
        texts = {**kernels.compile_ahead("gemm", "hip:gfx942").asm, **kernels.compile_ahead("gemm").asm}
        patch.setenv("TRITON_DISABLE_LINE_INFO", "1")
        patch.setenv("TRITON_ALWAYS_COMPILE", "1")
        return texts, dict(kernels.compile_ahead("gemm").asm)


RENAMINGS = {
    "ttgir": (r"%([\w-]+)", lambda match: f"%{match[1]}_9"),
    "llir": (r"(%|!dbg !|^)(\d+)(?=\W)", lambda match: f"{match[1]}{int(match[2]) + 1000}"),
    "ptx": (r"(%rd?|%p|BB0_)(\d+)", lambda match: f"{match[1]}{int(match[2]) + 3}"),
    "amdgcn": (
        r"\bv(\d+)\b|\bv\[(\d+):(\d+)\]",
        lambda match: re.sub(r"\d+", lambda number: str(int(number[0]) + 4), match[0]),
    ),
}
OPERANDS = {
    "ttgir": r"arith\.\w+ (%\w+), (%\w+) :",
    "llir": r"= (?:add|or|mul|xor) [a-z ]*i32 (%\d+), (%\d+),",
    "ptx": r"^\t\w+\.[sb]32 \t%r\d+, (%r\d+), (%r\d+);",
    "amdgcn": r"^\tv_\w+ v\d+, (v\d+), (v\d+)$",
}


@pytest.mark.parametrize("stage", RENAMINGS)
def test_real_code_renamed_and_edited(real, stage):
    text, language = real[0][stage], language_of(stage)

    def renamed(text):
        # LLVM's entry block has a number that no line defines, and keeps it while the arguments stay.
        entry = re.search(r"preds = (%\d+)\n", text) if stage == "llir" else None
        pattern, change = RENAMINGS[stage]
        return re.sub(pattern, lambda m: m[0] if entry and m[0] == entry[1] else change(m), text, flags=re.M)

    assert renamed(text) != text
    assert changed(text, renamed(text), language) == []
    places = [match for match in re.finditer(OPERANDS[stage], text, re.M) if match[1] != match[2]]
    for match in random.Random(0).sample(places, 4):
        line = text.count("\n", 0, match.start()) + 1
        swapped = text[: match.start(1)] + f"{match[2]}, {match[1]}" + text[match.end(2) :]
        [change] = compare(text, renamed(swapped), language).changes
        assert (change.before_start, change.before_end, change.after_start, change.after_end) == (line, line + 1) * 2


@pytest.mark.parametrize("stage", ["ttgir", "llir"])
def test_code_without_line_information_is_the_same_code(real, stage):
    assert changed(real[0][stage], real[1][stage], language_of(stage)) == []


def test_one_of_many_like_lines_is_found(real):
    lines = real[0]["llir"].split("\n")
    alike = [index for index, line in enumerate(lines) if "fptrunc" in line]
    index = alike[len(alike) // 2]
    longer = [*lines[:index], re.sub(r"%\d+ =", "%extra =", lines[index - 3 if index - 3 in alike else alike[0]])]
    [change] = compare("\n".join(lines), "\n".join(longer + lines[index:]), "llvm").changes
    assert (change.before_start, change.before_end, change.after_end) == (index + 1, index + 1, index + 2)


@pytest.mark.parametrize("stage", RENAMINGS)
def test_the_lines_between_changes_pair_off_whatever_the_edit(real, stage):
    """The viewer draws from the ranges alone."""
    chance, lines, language = random.Random(1), real[0][stage].split("\n")[:600], language_of(stage)
    for _ in range(10):
        edited = list(lines)
        for _ in range(chance.randint(1, 30)):
            line = edited.pop(chance.randrange(len(edited)))
            if chance.random() < 0.6:
                edited.insert(chance.randrange(len(edited)), line[: chance.choice((None, 20))])
        found = compare("\n".join(lines), "\n".join(edited), language)
        unchanged = []
        for text, ignored, side in ((lines, found.ignored_before, "before"), (edited, found.ignored_after, "after")):
            skipped = {number for start, end in ignored for number in range(start, end)}
            total = len(text) - (text[-1] == "")
            spans = [(getattr(c, f"{side}_start"), getattr(c, f"{side}_end")) for c in found.changes]
            edges = [1, *(edge for span in spans for edge in span), total + 1]
            assert edges == sorted(edges)
            unchanged.append([len(set(range(a, b)) - skipped) for a, b in zip(edges[::2], edges[1::2], strict=True)])
        assert unchanged[0] == unchanged[1]


def test_what_only_marks_a_triton_version_is_no_difference():
    def module(attributes, one, two, calls):
        body = "".join(f"tt.call @{(one, two)[which]}() : () -> ()\n" for which in calls)
        callees = "".join(f"tt.func private @{name}() {{\n}}\n" for name in (one, two))
        return f'module attributes {{"ttg.num-ctas" = 1 : i32{attributes}}} {{\n{body}{callees}}}\n'

    old = module("", '"m.f__(0,)cconstexpr_1_"', '"m.f__(0,)cconstexpr_2_"', [0, 1, 0])
    assert changed(old, module(', "ttng.two-ctas" = false', "m.f__c1", "m.f__c2", [0, 1, 0])) == []
    assert len(changed(old, module("", "m.f__c1", "m.f__c2", [0, 1, 1]))) == 2
    ptx = ".version {}\n.func (.param .b32 r) m_$_f__{}(\n)\ncall.uni m_$_f__{};\n"
    assert changed(ptx.format(8.7, "i32__", "i32__"), ptx.format(9.4, "i32", "i32"), "ptx") == []
