"""What replay finds, for each kind of input and each way to end, and what it refuses a foreign recipe."""

import re
import shutil
import subprocess

import msgspec
import pytest
import triton
from triton.compiler import ASTSource

from tests.support import kernels, troubles
from tests.support.replays import PTXAS, compiling_in, fingerprint, order, replaying
from triton_trace.nogpu import parse_target
from triton_trace_proto.ir import lines, portable

SECRET = "the first line of a private file"


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with compiling_in(tmp_path_factory.mktemp("cache")):
        yield


@pytest.fixture(scope="module")
def replays(tmp_path_factory):
    with replaying(tmp_path_factory.mktemp("replays")) as replays:
        yield replays


def assembled(target, text, constraints):
    constants = {"TEXT": text, "CONSTRAINTS": constraints}
    source = ASTSource(troubles.assembled, {"data": "*fp32"} | dict.fromkeys(constants, "constexpr"), constants)
    return triton.compile(source, target=parse_target(target).for_triton())


def edited(kernel, old, new, stage="source", **arguments):
    assert old in kernel.asm[stage]
    return order(kernel, stage=stage, source=kernel.asm[stage].replace(old, new), **arguments)


@pytest.mark.parametrize(("stage", "first"), [("ttir", "ttgir"), ("ttgir", "llir")])
def test_replay_starts_after_the_stage_of_an_ir_file(replays, stage, first):
    kernel = kernels.compile_ahead("softmax", "hip:gfx942")
    result = replays.replay(*order(kernel, stage=stage))
    assert (result.stages[0].name, result.code_fingerprint) == (first, fingerprint(kernel))


def test_a_foreign_recipe_gives_the_same_result_as_the_jobs_own(replays, tmp_path):
    kernel = kernels.compile_ahead("softmax", "hip:gfx942")
    own = replays.replay(*order(kernel))
    with replaying(tmp_path) as elsewhere:
        foreign = elsewhere.replay(*order(kernel, foreign=True))
    assert (foreign.pack, foreign.extras, foreign.paths) == (own.pack, own.extras, own.paths)
    assert foreign.code_fingerprint == own.code_fingerprint == fingerprint(kernel)


def test_registers_and_spills_are_those_that_ptxas_reports(replays, tmp_path):
    kernel = kernels.compile_ahead("softmax", "cuda:80", BLOCK=2048, num_warps=1, maxnreg=24)
    result = replays.replay(*order(kernel))
    (tmp_path / "k.ptx").write_text(kernel.asm["ptx"])
    command = [PTXAS, "-v", "-lineinfo", "--regAllocOptLevel=2", "--gpu-name=sm_80", "k.ptx"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert result.spill_store_bytes > 0
    assert f" {result.spill_store_bytes} bytes spill stores, {result.spill_load_bytes} bytes spill loads" in log
    assert f"Used {result.registers} registers" in log
    assert b"bytes spill stores" in replays.contents[result.extras["log"]]


def test_amd_spills_come_from_the_kernels_metadata(replays):
    kernel = kernels.compile_ahead("softmax", "hip:gfx942", BLOCK=4096, num_warps=1, waves_per_eu=8)
    result = replays.replay(*order(kernel))
    spilled, registers = (int(re.search(rf"\.vgpr_{x}count: +(\d+)", kernel.asm["amdgcn"])[1]) for x in ("spill_", ""))
    assert (result.registers, result.spill_store_bytes) == (registers, 4 * spilled) and spilled


@pytest.mark.parametrize("foreign", [False, True])
def test_a_ptxas_error_is_traced_to_the_users_line(replays, foreign):
    kernel = assembled("cuda:90", "sqrt.approx.f32 $0, $1;", "=r,r")
    result = replays.replay(*edited(kernel, "sqrt.approx", f"sqrt.wrong{foreign:d}", foreign=foreign))
    assert (result.outcome, result.error.type, result.error.stage) == ("failed", "PTXASError", "cubin")
    assert result.error.file == troubles.__file__
    with open(troubles.__file__) as file:
        assert "inline_asm_elementwise" in file.readlines()[result.error.line - 1]
    assert f".wrong{foreign:d}" in result.error.diagnostics and "scratch" not in result.error.diagnostics


def test_an_abort_keeps_the_passes_and_the_compilers_last_words(replays):
    kernel = assembled("cuda:90", "sqrt.approx.f32 $0, $1;", "=r,r")
    result = replays.replay(*edited(kernel, '"=r,r"', '"=r,r,r"'))
    assert (result.outcome, result.error.type) == ("crashed", "SIGABRT")
    assert (result.error.stage, result.error.pass_name) == ("llir", None)
    assert "number of input constraints does not match" in result.error.message
    assert all(step.ir in replays.contents for step in result.passes) and result.passes[-1].stage == "llir"


def test_amd_assertions_make_a_recipe_per_folder(replays):
    kernel = kernels.compile_ahead("add", "hip:gfx942", debug=True)
    assert "tt.assert" in kernel.asm["source"]
    here, there = order(kernel), edited(kernel, "/tests/support/", "/elsewhere/")
    assert here[2] == there[2] and here[0].recipe_id != there[0].recipe_id
    assert replays.replay(*here).code_fingerprint == fingerprint(kernel)


def test_nvidia_assertions_do_not_hide_the_lines(replays):
    kernel = kernels.compile_ahead("add", debug=True)
    here, there = order(kernel), edited(kernel, "/tests/support/", "/else/whére/", foreign=True)
    assert here[0].recipe_id == there[0].recipe_id
    result = replays.replay(*there)
    assert result.code_fingerprint == fingerprint(kernel) and "assertFile" in kernel.asm["ptx"]
    found = msgspec.json.decode(replays.contents[result.extras[lines.MAP_ROLE]], type=lines.OperationMap)
    assert set(found.stages) == {"llir", "ptx"} and any(found.sass)


def test_the_jobs_own_cubin_is_disassembled_when_ptxas_gave_it_other_instructions(replays):
    kernel = kernels.compile_ahead("add", "cuda:80", BLOCK=512)
    cubin = kernels.compile_ahead("add", "cuda:80", BLOCK=512, ptx_options="-O1").asm["cubin"]
    assert portable.machine_code(cubin) != portable.machine_code(kernel.asm["cubin"])
    result = replays.replay(*order(kernel), cubin)
    found = msgspec.json.decode(replays.contents[result.extras[lines.MAP_ROLE]], type=lines.OperationMap)
    assert found.machine == portable.machine_fingerprint(cubin) and any(found.sass)


def test_variables_that_do_not_decide_the_code_stay_out_of_the_recipe():
    kernel = kernels.compile_ahead("add")
    noise = {"MLIR_ENABLE_DUMP": "1", "MLIR_DUMP_PATH": "/d", "TRITON_ALWAYS_COMPILE": "1", "TRITON_PTXAS_PATH": "/no"}
    plain = order(kernel)[1]
    assert order(kernel, env=noise, options={"ir_override": "/a.ptx"})[1] == plain
    assert order(kernel, env={"DISABLE_MMA_V3": "1"})[1] != plain
    assert b"/" not in order(kernel, env={"TRITON_PTXAS_PATH": PTXAS})[1].encode()


@pytest.fixture
def private(tmp_path):
    path = tmp_path / "private"
    path.write_text(SECRET + "\n")
    return path


def assert_untold(replays, outcome):
    assert SECRET not in str(outcome)
    assert not any(SECRET.encode() in content for content in replays.contents.values())


def test_a_foreign_recipe_cannot_name_files_in_options_or_variables(replays, private):
    kernel = kernels.compile_ahead("add", "hip:gfx942")
    task, recipe, source = order(kernel, foreign=True)
    names = ("MLIR_DUMP_PATH", "LLVM_PASS_PLUGIN_PATH", "TRITON_AMD_CODEGEN_PATH", "TRITON_SWAP_MIR", "LD_PRELOAD")
    env = dict.fromkeys((*names, "TRITON_REPRODUCER_PATH", "USE_IR_LOC"), str(private)) | {"MLIR_ENABLE_DUMP": "1"}
    recipe = msgspec.structs.replace(recipe, env=env, options=recipe.options | {"ir_override": f"{private}.ttgir"})
    result = replays.replay(task, recipe, source)
    assert (result.code_fingerprint, result.warnings) == (fingerprint(kernel), [])
    assert [path.read_text() for path in private.parent.iterdir()] == [SECRET + "\n"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda path: {"options": {"ptx_options": f"--options-file {path}"}}, "ptx_options hold '--options-file'"),
        (lambda path: {"options": {"ptx_options": f"-O2 -o={path}"}}, "ptx_options hold '-o="),
        (lambda path: {"env": {"DISABLE_LLVM_OPT": "disable-lsr,stats-json"}}, "DISABLE_LLVM_OPT holds 'stats-json'"),
        (lambda path: {"options": {"extern_libs": {"mine": str(path)}}}, "needs the library mine"),
        (lambda path: {"env": {"TRITON_PTXAS_PATH": str(path)}}, "needs the TRITON_PTXAS_PATH"),
        (lambda path: {"env": {"LLVM_PASS_PLUGIN_PATH": str(path)}}, "the plugin in LLVM_PASS_PLUGIN_PATH"),
    ],
)
def test_a_foreign_recipe_that_needs_a_program_or_file_is_left(replays, private, change, words):
    assert words in replays.replay(*order(kernels.compile_ahead("add"), foreign=True, **change(private)))


def test_a_foreign_recipe_may_use_a_tool_that_triton_has_and_plain_ptxas_options(replays, tmp_path):
    kernel = kernels.compile_ahead("add", "cuda:80", ptx_options="--opt-level 2")
    env = {"TRITON_PTXAS_PATH": shutil.copy(PTXAS, tmp_path)}
    assert replays.replay(*order(kernel, foreign=True, env=env)).code_fingerprint == fingerprint(kernel)


@pytest.mark.parametrize("spelling", ['"{}":1:1', '"{}" // hidden\n : 1 : 1', 'fused["name"("{}":1:2)]'])
@pytest.mark.parametrize("valid", [True, False])
def test_diagnostics_of_a_foreign_recipe_quote_no_file(replays, private, spelling, valid):
    kernel = kernels.compile_ahead("add")
    location = spelling.format(str(private).replace("/", "\\2F"))
    body = '"tt.return"() : () -> ()' if valid else '"tt.return"(%x) : (i32) -> ()'
    source = f"module {{ tt.func public @k(%x: i32) {{ {body} loc({location}) }} }} loc({location})"
    outcome = replays.replay(*order(kernel, source=source, foreign=True))
    assert "names the file" in outcome if valid else outcome.outcome == "gave_up"
    assert_untold(replays, outcome)


@pytest.mark.parametrize("directive", [".incbin", "x: .include", "s_nop 0\\0A.incbin"])
def test_inline_assembly_of_a_foreign_recipe_includes_no_file(replays, private, directive):
    kernel = assembled("hip:gfx942", "v_mov_b32 $0, $1", "=v,v")
    outcome = replays.replay(*edited(kernel, "v_mov_b32 $0, $1", f"{directive} \\22{private}\\22", foreign=True))
    assert "assembler directive" in outcome
    assert_untold(replays, outcome)
