from hypothesis import given, settings
from hypothesis import strategies as st

from triton_trace.replay import diagnostics
from triton_trace_proto.resources import Resources

LOG = """ptxas /tmp/x y/k.ptx, line 9; warning : Instruction 'mma' is slow
ptxas warning : Registers are spilled to local memory in function 'k', {0} bytes spill stores, {1} bytes spill loads
ptxas-blackwell info    : (C7511) Potential Performance Loss: serialized
ptxas info    : Function properties for k
    8 bytes stack frame, {0} bytes spill stores, {1} bytes spill loads
ptxas info    : Used {2} registers, used 1 barriers
ptxas info    : Function properties for callee
    0 bytes stack frame, 4 bytes spill stores, 0 bytes spill loads
"""
FAILURE = """/site/triton/language/standard.py:9:1: error: no such layout
/my dir/k.py:12:4: note: called from
#blocked = #ttg.blocked<{}>
module {
}

{-#
  external_resources: {}
#-}
/my dir/k.py:3:0: error: Failures have been detected
"""


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(*[st.integers(0, 10**8)] * 3)
def test_figures_and_warnings_of_a_ptxas_log(stores, loads, registers):
    found = diagnostics.ptxas_resources(LOG.format(stores, loads, registers))
    assert found.figures() == {"registers": registers, "spill_store_bytes": stores + 4, "spill_load_bytes": loads}
    assert (len(found.warnings), found.warnings[0]) == (3, "ptxas line 9; warning : Instruction 'mma' is slow")


def test_a_log_without_figures_invents_none():
    assert diagnostics.ptxas_resources("ptxas fatal : aborted") == diagnostics.amdgcn_resources("") == Resources()


def test_a_failure_loses_the_reproducer_and_points_to_the_users_line():
    text = diagnostics.failure_text(FAILURE)
    assert text.split("\n") == [line for line in FAILURE.split("\n") if line.startswith("/")]
    assert diagnostics.failure_place(text, None) == ("/my dir/k.py", 12)


def test_warnings_keep_their_notes_and_are_bounded():
    assert diagnostics.warnings("k.py:1:1: warning: a\n  x = y\n  ^\nerror: b\nerror: b\n") == [
        "k.py:1:1: warning: a\n  x = y\n  ^",
        "error: b",
    ]
    assert diagnostics.warnings("".join(f"warning: {n}\n" for n in range(80)))[50:] == ["and 30 more messages"]
