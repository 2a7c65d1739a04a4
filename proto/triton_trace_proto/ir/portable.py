"""Removes the folders that IR was compiled from, to give its portable form, and fingerprints code.

Triton embeds source paths in every stage, so one kernel has other bytes on every rank that has its own folder. The
portable form is the same for all of them: recipes and verification use it, and the exact bytes travel as a small
delta against it. In MLIR each folder becomes its index in the compile's path table, as `/@0`. The table holds the
folders as MLIR spells them, escapes included; the root folder is the empty string.
"""

import re
from collections.abc import Sequence

from triton_trace_proto import ids
from triton_trace_proto.backends import ASSEMBLY_STAGES, BINARY_STAGES, MLIR_STAGES
from triton_trace_proto.cuda.elf import read_sections
from triton_trace_proto.ir.locations import unescape

_FILE_LOCATION = re.compile(rb'"(?<=[( ,\[]")([^"\n]*)(?=/[^"/\n]*":\d)')
_LLVM_FOLDER = re.compile(rb'directory: "[^"\n]*"')
_FILE_DIRECTIVE = re.compile(rb"\n[ \t]*\.file[ \t][^\n]*")
# tl.device_assert puts the source path into the code itself.
_LLVM_ASSERT_FILE = re.compile(rb'(@assertFile_\d+ = [a-z_ ]*(?:addrspace\(\d\) [a-z ]*)?)\[\d+ x i8\] c"[^"\n]*"')
_PTX_ASSERT_FILE = re.compile(rb"(assertFile_\d+)\[\d+\] = \{[\d, ]*\}")
# In DWARF: the folder, and the offsets that its length shifts.
_DWARF_FOLDER = {
    "ptx": re.compile(
        rb"\n\.b8 \d+ +// DW_AT_comp_dir(?:\n\.b8 \d+(?=\n))*|0x[0-9a-f]+:0x[0-9a-f]+"
        rb"|\n\.b32 \d+ +(?=// (?:DW_AT_abstract_origin|Length of Unit))"
    ),
    "amdgcn": re.compile(rb'\n\t\.asci[iz]\t"[^\n/]*/[^\n]*|; string offset=\d+'),
}
_DEBUG_SECTION = {
    "ptx": re.compile(rb"\n[ \t]*\.section[ \t]+\.debug_.*", re.DOTALL),  # They come last.
    "amdgcn": re.compile(
        rb"\n[ \t]*\.section[ \t]+\.debug_[^\n]*(?:\n(?![ \t]*\.(?:section|text|amdgpu_metadata)\b)[^\n]*)*"
    ),
}
_COMMENT = {"ptx": re.compile(rb"//[^\n]*"), "amdgcn": re.compile(rb";[^\n]*")}
_COMPILER_VERSION = re.compile(rb"\n[ \t]*\.ident[ \t][^\n]*")  # added under TRITON_KERNEL_DUMP
_LINE_INFORMATION = re.compile(rb"\n(?:[ \t]*\.(?:loc|cfi_\w+)\b|(?:\$L__|\.L)(?:tmp|func_begin|func_end)\d+:)[^\n]*")
_PTX_SECTION = ".nv_debug_ptx_txt"
_SECTION_WITH_PATHS = re.compile(r"\.debug_(?:line|info|str|line_str|str_offsets)$|\.symtab$|\.nv\.global\.init$")


def path_table(mlir: bytes) -> list[str]:
    """List the folders of an MLIR text's file locations, in order of appearance."""
    return [folder.decode(errors="replace") for folder in dict.fromkeys(_FILE_LOCATION.findall(mlir))]


def placeholders(count: int) -> list[str]:
    """Return the stand-ins `/@0`, `/@1` and so on that a portable text has in place of its folders."""
    return [f"/@{index}" for index in range(count)]


def relocate(mlir: bytes, old: Sequence[str], new: Sequence[str]) -> bytes:
    """Replace the folders `old` with the folders `new` in an MLIR text's locations."""
    moves = {a.encode(): b'"' + b.encode() for a, b in zip(old, new, strict=False) if a != b}
    if not moves:
        return mlir
    # In a location, and in LLVM's debug information. Any other string is the user's, or has its length in its type.
    folders = b"|".join(map(re.escape, moves))
    pattern = re.compile(b'"(?:(' + folders + rb')(?=/[^"/\n]*":\d)|(?<=" in ")(' + folders + b')(?=">))')
    return pattern.sub(lambda match: moves[match[match.lastindex or 0]], mlir)


def relocate_message(text: str, old: Sequence[str], new: Sequence[str]) -> str:
    """Replace the folders `old` with `new` in a diagnostic or a file name, where paths have no quotes or escapes."""
    moves = {unescape(a): unescape(b) for a, b in zip(old, new, strict=False) if a != b}
    if not moves:
        return text
    pattern = re.compile(r'(?<![^\s"(])(' + "|".join(map(re.escape, moves)) + r')(?=/[^/\n:"]+(?:[:"\n]|$))')
    return pattern.sub(lambda match: moves[match[1]], text)


def portable(stage: str, content: bytes, paths: Sequence[str]) -> bytes:
    """Remove the source folders from a stage's output. Only MLIR can be restored afterwards, by `relocate`."""
    if stage in MLIR_STAGES:
        return relocate(content, paths, placeholders(len(paths)))
    if stage == "llir":
        return _LLVM_ASSERT_FILE.sub(rb'\1[2 x i8] c"/\\00"', _LLVM_FOLDER.sub(b'directory: ""', content))
    if stage in ASSEMBLY_STAGES:
        return _DWARF_FOLDER[stage].sub(b"", _without_file_names(content))
    if stage in BINARY_STAGES:
        return b"".join(_portable_section(name, part) for name, part in read_sections(content)) or content
    return content


def fingerprint(stage: str, code: bytes) -> str:
    """Hash PTX or AMDGCN, ignoring folders and comments."""
    return ids.digest(b" ".join(_strip_to_code(stage, code).split()))


def instructions_fingerprint(stage: str, code: bytes) -> str:
    """Hash PTX or AMDGCN, ignoring folders, comments and line information."""
    return ids.digest(b" ".join(_LINE_INFORMATION.sub(b"", _strip_to_code(stage, code)).split()))


def machine_fingerprint(binary: bytes) -> str | None:
    """Hash the instructions of a cubin or hsaco file. Return None for any other file."""
    return ids.digest(code) if (code := machine_code(binary)) else None


def machine_code(binary: bytes) -> bytes:
    return b"".join(content for name, content in read_sections(binary) if name.startswith(".text"))


def embedded_ptx(cubin: bytes) -> bytes:
    """Return the portable form of the PTX that a cubin holds for its line information."""
    return b"".join(_portable_section(name, content) for name, content in read_sections(cubin) if _PTX_SECTION in name)


def _without_file_names(code: bytes) -> bytes:
    return _PTX_ASSERT_FILE.sub(rb"\1", _FILE_DIRECTIVE.sub(b"", code))


def _strip_to_code(stage: str, code: bytes) -> bytes:
    return _COMMENT[stage].sub(
        b"", _COMPILER_VERSION.sub(b"", _without_file_names(_DEBUG_SECTION[stage].sub(b"", code)))
    )


def _portable_section(name: str, content: bytes) -> bytes:
    if _PTX_SECTION in name:
        # The PTX again, with a NUL after each line and its directives blanked.
        return _PTX_ASSERT_FILE.sub(rb"\1", content.partition(b".section\t.debug_")[0])
    if name == ".debug_line" and content[4:6] in (b"\2\0", b"\3\0", b"\4\0"):
        return content[10 + int.from_bytes(content[6:10], "little") :]  # The header names the files.
    return b"" if _SECTION_WITH_PATHS.search(name) else content
