from hypothesis import given, settings
from hypothesis import strategies as st

from triton_trace_proto.ir import lines, locations
from triton_trace_proto.ir.locations import Place

LIBRARY = "/site/triton/language/standard.py"
MLIR = f"""#loc = loc("/k.py":1:0)
module {{
  tt.func @k(%x: i32 loc("x"(#loc))) {{
    %0 = "tt.reduce"(%x) ({{
    ^bb0(%a: f32 loc(unknown)):
      tt.reduce.return %a : f32 loc(unknown)
    }}) : (i32) -> f32 loc(#loc4)
    ttg.warp_specialize(%x)
    default {{
      tt.print " loc(" loc("/k.py":6:1)
    }}
    partition0() num_warps(4) {{
    }} : (i32) -> () loc(fused[#loc1, #loc])
  }} loc(#loc)
}} loc(#loc)
#loc1 = loc("/k.py":5:3)
#loc2 = loc("{LIBRARY}":99:1 to :9)
#loc3 = loc(callsite(#loc2 at #loc1))
#loc4 = loc("total"(#loc3))
"""
PTX = """.visible .entry k(
	.param .u32 k_param_0
)
{
	.reg .b32 %r<9>;
	.loc	1 5 3
	.loc	2 99 1, function_name $L__info_string0, inlined_at 1 5 3 // standard.py:99:1
$L__BB0_1: add.s32 %r1, %r2, 1; // one; not two
	// begin inline asm
	.loc	2 100 1
	{ .reg .pred p; wait: setp.eq.u32 p, 1, 1; @!p bra wait; }
	fence.proxy.async.shared::cta;
	// end inline asm
	.loc	1 0 3
	call.uni
	f, (param0);
	ret;
                    // -- End function
}
	.file	1 "/d\\303\\255r/k.py"
	.file	2 "/site/triton/language" "standard.py"
"""
LLVM = """define void @k() !dbg !1 {
  %1 = tail call i32 @f(), !dbg !4
  ret void
}
!0 = !DIFile(filename: "k.py", directory: "/d\\C3\\ADr")
!1 = distinct !DISubprogram(name: "k", scope: !0, file: !0, line: 1)
!2 = !DIFile(filename: "standard.py", directory: "/site/triton/language")
!3 = distinct !DILexicalBlockFile(scope: !1, file: !2, discriminator: 0)
!4 = !DILocation(line: 99, column: 1, scope: !3, inlinedAt: !5)
!5 = !DILocation(line: 5, column: 3, scope: !1)
"""


def test_mlir_operations_with_regions_and_call_sites():
    frames = locations.mlir_frames(MLIR)
    assert frames[4] == (Place(LIBRARY, 99), Place("/k.py", 5))
    operations = [
        (each.text, locations.users_place(frames.get(each.line, ()))) for each in lines.instructions("ttgir", MLIR)
    ]
    assert [(name, place and place.line) for name, place in operations] == [
        ("tt.func", 1),
        ("tt.reduce", 5),
        ("tt.reduce.return", None),
        ("ttg.warp_specialize", 5),
        ("tt.print", 6),
    ]
    assert (lines.module_line(MLIR), locations.MlirLocations(MLIR).name("#loc4")) == (2, "total")


def test_ptx_statements_and_their_places():
    found, frames = lines.instructions("ptx", PTX), locations.assembly_frames(PTX)
    assert [(each.line, each.last_line, each.text[:5]) for each in found] == [
        (8, 8, "add.s"),
        (11, 11, "setp."),
        (11, 11, "@!pbr"),
        (12, 12, "fence"),
        (15, 16, "call."),
        (17, 17, "ret"),
    ]
    assert frames[8] == frames[12] == (Place(LIBRARY, 99), Place("/dír/k.py", 5))
    assert locations.users_place(frames[15]) is None and 19 not in frames


def test_llvm_instructions_and_their_places():
    assert [(each.line, each.text) for each in lines.instructions("llir", LLVM)] == [(2, "call"), (3, "ret")]
    assert locations.llvm_frames(LLVM) == {1: (Place("/dír/k.py", 1),), 2: (Place(LIBRARY, 99), Place("/dír/k.py", 5))}


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.text(min_size=1), st.integers(1, 10**6)), min_size=1, max_size=6))
def test_any_chain_of_call_sites_is_read_back(chain):
    def spelled(file):
        return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in file.encode())

    aliases = [f'#loc{at} = loc("{spelled(file)}":{line}:1)' for at, (file, line) in enumerate(chain)]
    location = "#loc0"
    for at in range(1, len(chain)):
        location = f"callsite({location} at #loc{at})"
    assert locations.mlir_frames("\n".join([f"  tt.return loc({location})", *aliases])) == {1: tuple(chain)}
