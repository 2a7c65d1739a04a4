"""One kernel compiled from two folders, by the real compiler."""

import pickle

import pytest

from triton_trace_proto import attachments, backends
from triton_trace_proto.ir import portable

KERNEL = """
    import triton
    import triton.language as tl

    @triton.jit
    def share(data, count):
        tl.device_assert(count > 0, "/not/a.path")
        places = data + tl.arange(0, 64)
        tl.store(places, tl.load(places) / tl.sum(tl.load(places), 0))
"""
FOLDERS = ("a", "dír ü/{a longer} name; x")
CASES = [("cuda:90", False), ("cuda:100", True), ("hip:gfx942", False)]
PROGRAM = f"""
    import os, pickle, runpy, triton
    from triton_trace.nogpu import parse_target

    found = {{}}
    for folder in {FOLDERS!r}:
        source = triton.compiler.ASTSource(
            runpy.run_path(os.path.abspath(folder + "/kernel.py"))["share"], {{"data": "*fp32", "count": "i32"}}
        )
        for target, debug in {CASES!r}:
            kernel = triton.compile(source, target=parse_target(target).for_triton(), options={{"debug": debug}})
            stages = {{name: text if isinstance(text, bytes) else text.encode() for name, text in kernel.asm.items()}}
            found.setdefault((target, debug), []).append(stages)
    pickle.dump(found, open("stages", "wb"))
"""


@pytest.fixture(scope="module")
def compiled(make_job):
    job = make_job(TRITON_ALWAYS_COMPILE="1")
    for folder in FOLDERS:
        job.script(KERNEL, f"{folder}/kernel.py")
    job.run(PROGRAM, traced=False)
    return pickle.loads((job.home / "stages").read_bytes())


@pytest.mark.versions
@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_stage_has_one_portable_form_and_a_small_delta(compiled, case):
    first, second = compiled[case]
    paths = [portable.path_table(stages["source"]) for stages in (first, second)]
    sent = whole = 0
    for stage, content in second.items():
        base = portable.portable(stage, first[stage], paths[0])
        assert content != first[stage] and portable.portable(stage, content, paths[1]) == base, stage
        delta = attachments.delta(content, base)
        assert attachments.decode(delta, base) == content
        sent, whole = sent + len(delta.data), whole + len(attachments.whole(content).data)
        if stage in backends.MLIR_STAGES:
            assert portable.relocate(base, portable.placeholders(len(paths[1])), paths[1]) == content
            assert portable.relocate(first[stage], *paths) == content
    assert sent < whole / 4


@pytest.mark.versions
@pytest.mark.parametrize("case", CASES, ids=str)
def test_fingerprints_see_code_and_not_folders(compiled, case):
    first, second = compiled[case]
    stage, binary = ("ptx", "cubin") if "ptx" in first else ("amdgcn", "hsaco")
    code = first[stage]
    other_code = code.replace(b"add", b"sub", 1) if stage == "ptx" else code.replace(b"s_endpgm", b"s_trap 2")
    other_line = code.replace(b".loc\t1 8 ", b".loc\t1 9 ")
    texts = (second[stage], other_line, other_code)
    for fingerprint, expected in ((portable.fingerprint, False), (portable.instructions_fingerprint, True)):
        assert [fingerprint(stage, text) == fingerprint(stage, code) for text in texts] == [True, expected, False]
    assert portable.machine_fingerprint(first[binary]) == portable.machine_fingerprint(second[binary]) is not None
    assert portable.machine_fingerprint(first[binary][:100]) is None


def test_the_root_folder_moves_and_the_users_strings_do_not():
    mlir = b'tt.print "/x.py" loc("/x.py":1:2) "" loc("/a/b.py":3:4) "/a/b.py\\00" di_file<"b.py" in "/a">'
    paths = portable.path_table(mlir)
    moved = portable.portable("ttir", mlir, paths)
    assert (
        moved == b'tt.print "/x.py" loc("/@0/x.py":1:2) "" loc("/@1/b.py":3:4) "/a/b.py\\00" di_file<"b.py" in "/@1">'
    )
    assert portable.relocate(moved, portable.placeholders(2), paths) == mlir


def test_a_message_is_moved_with_its_paths_unescaped():
    message = "/a/k.py:3:1: error: in /a/b/k.py:4 and /x/a/k.py:5"
    assert portable.relocate_message(message, ["/a"], ["/d\\C3\\ADr"]) == "/dír" + message[2:]
