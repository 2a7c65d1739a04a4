"""The reader of MLIR text, on what the real compiler prints."""

import inspect
import re

import pytest

from tests.support import kernels
from triton_trace_proto.code.mlir import MlirError, Module


@pytest.fixture(scope="module")
def gemm(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
        return kernels.compile_ahead("gemm").asm


def named(module, name):
    return [each for each in module.kernel.walk() if each.name == name]


@pytest.mark.parametrize("stage", ["source", "ttir", "ttgir"])
def test_every_operation_is_read_and_every_operand_is_defined(gemm, stage):
    module = Module(gemm[stage])
    operations = [each for function in module.functions.values() for each in function.walk()]
    printed = re.findall(r'^ +(?:%[^=]*= )?"?(\w+\.[\w.]+)', gemm[stage], re.MULTILINE)
    assert [each.name for each in operations] == printed
    blocks = [block for each in operations for region in each.regions for block in region]
    defined = {name for each in operations for name in each.results} | {a.name for b in blocks for a in b.arguments}
    assert {name for each in operations for name in each.operands} <= defined


def test_a_dot_has_its_loop_its_types_and_its_source_line(gemm):
    module = Module(gemm["ttir"])
    [loop], [dot] = named(module, "scf.for"), named(module, "tt.dot")
    [[body]] = loop.regions
    assert dot in body.operations
    assert dot.operands[2] in [each.name for each in body.arguments]
    assert len(body.arguments) - 1 == len(loop.results) == len(loop.result_types) == len(loop.operands) - 3
    assert [(each.shape, each.element) for each in dot.result_types] == [((64, 64), "f32")]
    lines, first = inspect.getsourcelines(kernels.gemm.fn)
    assert "tl.dot" in lines[module.place(dot).line - first]
    types = [each.type for each in module.kernel.regions[0][0].arguments]
    assert [(each.is_pointer, each.integer_bits) for each in types] == [(True, None)] * 3 + [(False, 32)] * 3


def test_a_tensors_layout_is_an_alias(gemm):
    module = Module(gemm["ttgir"])
    [pointers] = named(module, "tt.store")[0].types
    assert (pointers.shape, pointers.element) == ((64, 64), "!tt.ptr<f16>")
    assert module.aliases[re.search(r"#\w+", pointers.text)[0]].startswith("#ttg.")


def test_strings_named_regions_and_successors():
    module = Module("""
        tt.func public @k(%a: i32 {tt.divisibility = 16 : i32} loc("%b: i64 {")) {
          %x, %y:2 = tt.elementwise_inline_asm "mov %tid, \\" : f32 loc(" %a : i32 -> i32, i8, i8 loc("k.py":3:7)
          ttg.warp_specialize(%y#1)
          default {
            ttg.warp_yield
          }
          partition0(%p: i8) num_warps(4) {
            ttg.warp_return
          } : (i8) -> () loc("k.py":4:1)
          cf.cond_br %x, ^bb1(%a, %y#0 : i32, i8), ^bb2
        ^bb1(%c: i32, %d: i8):  // pred: ^bb0
          tt.return
        }""")
    entry, second = module.kernel.regions[0]
    assembly, specialize, branch = entry.operations
    assert [each.name for each in entry.arguments + second.arguments] == ["%a", "%c", "%d"]
    assert (assembly.results, assembly.operands) == (["%x", "%y#0", "%y#1"], ["%a"])
    assert [each.text for each in assembly.types + assembly.result_types] == ["i32", "i32", "i8", "i8"]
    assert (module.place(assembly), module.column(assembly)) == (("k.py", 3), 7)
    assert [[each.name for each in region[0].arguments] for region in specialize.regions] == [[], ["%p"]]
    assert (specialize.operands, module.place(specialize).line) == (["%y#1"], 4)
    assert branch.successors == [("^bb1", ["%a", "%y#0"]), ("^bb2", [])]


@pytest.mark.parametrize(
    "text", ["}", "module {", "ld.global.b32 %r1;\n@%p1 bra L;", "a.b {\n" * 100, "%a:999999 = a.b"]
)
def test_other_text_is_refused(text):
    with pytest.raises(MlirError):
        Module(text)
