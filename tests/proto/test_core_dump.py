"""Reading CUDA core dumps: real ones against cuda-gdb's answers, and line tables against nvdisasm's."""

import os
import re
import struct
import subprocess
import sys

import pytest

from tests.support import gpu_dumps
from tests.support.gpu_dumps import BINARY, CALL_STACK, GRIDS, KERNEL_ADDRESS, SMS, THREADS, WARPS, Dump, fixture
from tests.support.jobs import Job
from tests.support.programs import ROOT
from triton_trace_proto.cuda import core_dump, line_table
from triton_trace_proto.cuda.cubin import Cubin
from triton_trace_proto.cuda.elf import FormatError
from triton_trace_proto.ir import locations

KERNEL = """
import sys
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def inner(p, mask):
    return tl.load(p, mask, other=3.0)  # access

@triton.jit
def outer(p, i, n):
    return inner(p + i, i < n) * 2

@triton.jit
def kernel(x, out, n):
    i = tl.arange(0, 512)
    wide = tl.load(out + i)  # access
    total = tl.sum(outer(x, i, n) + wide)
    old = tl.atomic_add(x, total)  # access
    tl.store(out, old)  # access

aligned = {(0,): [["tt.divisibility", 16]], (1,): [["tt.divisibility", 16]]}
source = triton.compiler.ASTSource(kernel, {"x": "*fp32", "out": "*fp32", "n": "i32"}, {}, aligned)
for capability in (80, 100):
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32))
    open(f"{capability}.cubin", "wb").write(compiled.asm["cubin"])
    open(f"{capability}.ptx", "w").write(compiled.asm["ptx"])
"""


@pytest.fixture
def read(tmp_path):
    def read(dump):
        (tmp_path / "dump").write_bytes(dump.to_bytes() if isinstance(dump, Dump) else dump)
        return core_dump.read(tmp_path / "dump")

    return read


@pytest.fixture
def dump():
    return Dump(fixture("graph.nvcudmp"))


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    with Job(tmp_path_factory.mktemp("kernel")) as job:
        job.run(job.script(KERNEL, "kernel.py"), traced=False)
    return job.home


def lines(result):
    return [frame.line for frame in result.frames]


def fingerprint(name):
    return Cubin.from_bytes(fixture(name)).fingerprint()


def clear_exceptions(dump):
    for thread in dump.entries(THREADS):
        thread[32:36] = bytes(4)
    for warp in dump.entries(WARPS):
        warp[24:28] = bytes(4)


def test_an_illegal_address_is_placed_by_the_error_pc_and_not_by_the_warps(read, dump):
    result = read(dump)
    assert (result.exception, result.device, result.device_name) == ("illegal address", 0, "NVIDIA H200")
    assert (result.kernel, result.grid, result.block, result.thread) == (
        "lookup",
        (1024, 1, 1),
        (700, 0, 0),
        (64, 0, 0),
    )
    assert (result.offset, result.exact, lines(result), result.faulted_blocks) == (272, True, [7], 1)
    assert result.binary == fingerprint("graph.cubin")


def test_a_device_assert_is_placed_at_its_call_and_tied_to_one_of_two_configs(read):
    result = read(fixture("assert.nvcudmp"))
    assert (result.exception, result.kernel) == ("device assert", "triton_poi_fused_index_mul_0")
    assert (result.block, result.thread, result.exact, lines(result)) == ((2, 0, 0), (94, 0, 0), True, [29])
    assert result.binary == fingerprint("assert.cubin") != fingerprint("assert-other.cubin")


def test_the_tests_load_a_cubin_exactly_as_the_driver_does(dump):
    assert gpu_dumps.loaded(fixture("graph.cubin")) == dump.of(BINARY)[0].content


@pytest.mark.versions
@pytest.mark.parametrize("capability", [80, 100])
def test_the_line_table_agrees_with_nvdisasm_at_every_instruction(compiled, capability):
    cubin = (compiled / f"{capability}.cubin").read_bytes()
    names = gpu_dumps.sections_of(cubin)[1].content
    table = next(bytes(s.content) for s in gpu_dumps.sections_of(cubin) if names.startswith(b".debug_line\0", s.name))
    listing, checked = gpu_dumps.disassembly(cubin, "--print-line-info-inline"), 0
    for comments, offset in re.findall(r"((?:\t//## File .*\n)+)(?:\S+:\n)? +/\*(\w+)\*/", listing):
        places = [(file, int(line)) for file, line in re.findall(r'## File "(.*?)", line (\d+)', comments)]
        found = line_table.frames_at(table, int(offset, 16))
        assert list(found) == places[: len(found)] and found[-1] == places[-1], offset
        checked += 1
    assert checked > 10


@pytest.mark.versions
@pytest.mark.parametrize("capability", [80, 100])
def test_every_memory_access_gets_the_line_that_python_has(compiled, read, capability):
    """The line table of Triton 3.9 is a few lines too far for each load."""
    cubin, source = (compiled / f"{capability}.cubin").read_bytes(), (compiled / "kernel.py").read_text()
    image = Cubin.from_bytes(cubin)
    offsets = gpu_dumps.offsets_of(cubin, "(?:LDG|STG|ATOMG)")
    expected = {number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# access")}
    assert {image.frames_at(offset)[0].line for offset in offsets} == expected
    in_ptx = locations.frames("ptx", (compiled / f"{capability}.ptx").read_text())
    assert all(image.frames_at(offset) == in_ptx[image.ptx_line_at(offset)] for offset in offsets)
    if capability == 100:  # older GPUs have relocations of another form, which dump_of does not apply
        result = read(gpu_dumps.dump_of(cubin, offsets[0]))
        assert (result.frames, result.binary) == (image.frames_at(offsets[0]), image.fingerprint())


@pytest.mark.parametrize("sizes", [(8, 104, 32, 48), (200, 200, 200, 200)], ids=["older driver", "newer driver"])
def test_entries_of_other_sizes_give_the_same_answer(read, dump, sizes):
    expected = read(dump)
    for kind, size in zip((SMS, GRIDS, WARPS, THREADS), sizes, strict=True):
        for section in dump.of(kind):
            section.resize_entries(size)
    assert read(dump) == expected


def test_a_full_gpu_with_many_gigabytes_of_memory_is_read_without_its_memory(read, dump, tmp_path):
    expected, content = read(dump), bytearray(dump.to_bytes())
    (table,) = struct.unpack_from("<Q", content, 0x28)
    memory = struct.pack("<II16xQQ24x", 0, 0x80000002, table, 1 << 35)
    headers = content[table:] + memory + bytes(64 * 100_000)
    struct.pack_into("<Q", headers, 32, len(headers) // 64)  # more sections than the ELF header can count
    struct.pack_into("<Q12xH", content, 0x28, table + (1 << 35), 0)
    content[0x34:0x3C] = dump.header[0x34:0x3C]
    with open(tmp_path / "full", "wb") as file:
        file.write(content[:table])
        file.seek(1 << 35, os.SEEK_CUR)
        file.write(headers)
    try:
        assert core_dump.read(tmp_path / "full") == expected
    finally:
        (tmp_path / "full").unlink()


def test_the_sm_knows_the_line_after_the_faulted_warps_have_left(read, dump):
    clear_exceptions(dump)
    result = read(dump)
    assert (result.exception, result.kernel, lines(result)) == ("illegal address", "lookup", [7])
    assert (result.grid, result.block, result.exact) == ((1024, 1, 1), None, True)


def test_without_an_error_pc_the_line_is_not_exact(read, dump):
    for warp in dump.entries(WARPS):
        warp[24:28] = bytes(4)
    result = read(dump)
    assert (result.exception, result.exact, lines(result)) == ("illegal address", False, [8])


def test_a_dump_that_was_asked_for_tells_where_a_thread_was(read, dump):
    clear_exceptions(dump)
    for sm in dump.entries(SMS):
        sm[8:12] = bytes(4)
    result = read(dump)
    assert (result.exception, result.kernel, result.block, result.exact) == (None, "lookup", (32, 0, 0), False)
    for section in dump.of(THREADS):
        section.content = bytearray()
    with pytest.raises(FormatError, match="no kernel was running"):
        read(dump)


def test_a_fault_in_the_drivers_code_is_placed_at_its_caller(read, dump):
    for warp in dump.entries(WARPS):
        struct.pack_into("<Q", warp, 0, 0x1000)
    for stack in dump.of(CALL_STACK):
        stack.entry_size, stack.content = 24, bytearray(struct.pack("<QQI4x", 0, KERNEL_ADDRESS + 304, 0))
    result = read(dump)
    assert (result.kernel, result.offset, lines(result)) == ("lookup", 288, [7])


def test_cpp_names_are_shortened_and_others_stay():
    symbol = "_ZN2at6native24index_elementwise_kernelILi128ELi4EZNS0_16gpu_index_kernelIZNS0_17index_kernel_implI"
    assert (core_dump.display_name(symbol), core_dump.is_cpp(symbol)) == ("at::native::index_elementwise_kernel", True)
    assert core_dump.display_name("_Z4fillPfi") == "fill"
    for name in ("_Zero", "_fwd_kernel", "add2"):
        assert (core_dump.display_name(name), core_dump.is_cpp(name)) == (name, False)


def patched(offset, layout, value):
    content = bytearray(fixture("graph.nvcudmp"))
    struct.pack_into(layout, content, offset, value)
    return content


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "is empty"),
        (lambda: b"PK\3\4", "is not an ELF file"),
        (lambda: fixture("graph.nvcudmp")[:30], "is cut short"),
        (lambda: fixture("graph.nvcudmp")[:-1], "is cut short"),
        (lambda: patched(0x28, "<Q", 0), "is incomplete"),
        (lambda: patched(4, "B", 1), "is not a 64-bit"),
        (lambda: patched(0x12, "<H", 62), "is a core dump of a CPU process"),
        (lambda: patched(0x12, "<H", 224), "is a core dump of an AMD GPU"),
        (lambda: fixture("graph.cubin"), "is a cubin, not a CUDA core dump"),
        (lambda: (ROOT / sys.executable).read_bytes(), "is a program, library or object file"),
    ],
)
def test_a_file_that_is_no_whole_cuda_dump_says_what_it_is(read, make, message):
    with pytest.raises(FormatError, match=message):
        read(make())


def test_oversized_tables_and_pipes_are_refused(read, dump, tmp_path):
    dump.of(THREADS)[0].content *= 100
    with pytest.raises(FormatError, match="too large to read: section"):
        read(dump)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FormatError, match="not a regular file"):
        core_dump.read(tmp_path / "pipe")


@pytest.mark.parametrize(("seed", "rounds"), [(1, 250), pytest.param(2, 30_000, marks=pytest.mark.long)])
def test_damaged_dumps_never_crash_or_hang_the_reader(seed, rounds):
    command = [sys.executable, "-m", "tests.support.fuzz_dumps", str(seed), str(rounds)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
