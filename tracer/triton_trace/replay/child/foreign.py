"""Checks that a foreign recipe (from another user or host) cannot make the compiler run a program or read a file."""

import glob
import os
import re
from collections.abc import Mapping
from typing import Any

from triton_trace.replay.child import inputs
from triton_trace_proto.backends import HIP

_PTXAS_FLAGS = (
    "O[0-4]|v|g|w|Werror|verbose|opt-level|maxrregcount|maxntid|minnctapersm|fmad|dlcm|dscm|flcm|fscm|def-load-cache"
    "|def-store-cache|force-load-cache|force-store-cache|allow-expensive-optimizations|register-usage-level"
    "|regAllocOptLevel|warn-on-spills|warn-spills|warn-on-local-memory-usage|warn-lmem-usage|warning-as-error"
    "|warn-on-double-precision-use|warn-double-usage|disable-warnings|disable-optimizer-constants|lineinfo"
    "|generate-line-info|device-debug|Ofc|Ofast-compile|position-independent-code|pic|override-directive-values"
)
_VALUE = r"(?:\d+|true|false|c[agsv]|lu|w[bt]|max|mid|min)"
_PTXAS_OPTION = re.compile(rf"--?(?:{_PTXAS_FLAGS})(?:={_VALUE})?|{_VALUE}")
_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"(:\d)?')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_INLINE_ASSEMBLY = re.compile(r'\basm (?:[a-z]+ )*"([^"]*)"')
_DIRECTIVE = re.compile(r"(?<![0-9A-Za-z_])\.(?!\d)")
_READING_DIRECTIVE = re.compile(r"\.(?:include|incbin|macro|irpc?|rept?)\b", re.IGNORECASE)


class RefusedError(Exception):
    """A foreign recipe asks for something that is not safe to do for it."""


class MissingError(Exception):
    """This machine lacks something that the recipe needs. Another may have it."""


def check_settings(options: Mapping[str, Any], env: Mapping[str, str]) -> None:
    """Refuse LLVM flags and ptxas options that are not known to be harmless."""
    # Triton sets whichever of LLVM's own options this variable lists.
    for flag in env.get("DISABLE_LLVM_OPT", "").split(","):
        if not re.fullmatch(r"|0|1|true|false|on|off|disable-[a-z-]+", flag.lower()):
            raise RefusedError(f"its DISABLE_LLVM_OPT holds {flag[:60]!r}, which is not known to be harmless")
    for word in str(options.get("ptx_options") or "").split(" "):
        if word and not _PTXAS_OPTION.fullmatch(word):
            raise RefusedError(f"its ptx_options hold {word[:60]!r}, which is not known to be harmless")


def find_local_files(backends: str, backend: str, files: Mapping[str, str], tools: Mapping[str, str]) -> dict[str, str]:
    """Return the path of each tool and library of a recipe, found by digest among Triton's own files and `tools`."""
    found = {}
    for role, digest in files.items():
        if role in inputs.PLUGIN_VARIABLES:
            raise RefusedError(f"it was compiled with the plugin in {role}")
        if role.startswith(inputs.LIBRARY):
            candidates = [
                path for kind in ("bc", "ll") for path in glob.glob(f"{glob.escape(backends)}/*/lib/*.{kind}")
            ]
            candidates.append(tools.get("TRITON_LIBDEVICE_PATH", ""))
        elif role in inputs.TOOLS.get(backend, ()):
            candidates = [os.path.join(backends, inputs.TOOLS[backend][role]), tools.get(role, "")]
        else:
            continue
        matches = (path for path in candidates if os.path.isfile(path) and inputs.file_digest(path) == digest)
        if (path := next(matches, None)) is None:
            raise MissingError(f"the {role.replace(':', ' ')[:60]} whose SHA-256 starts with {digest[:12]}")
        found[role] = path
    return found


def check_locations(mlir: str) -> None:
    """Refuse printed MLIR whose locations name a file of this machine, since diagnostics would quote that file."""
    for name in {name for name, line in _STRING.findall(mlir) if line}:
        if os.path.lexists(_unescape(name).partition(b"\0")[0]):
            raise RefusedError(f"its IR names the file {name[:200]} of this machine")


def check_stage_input(stage: str, text: object) -> None:
    """Refuse AMD assembly, also inline assembly, that could make the assembler include a file."""
    if stage == HIP.assembly:
        pieces = (_unescape(piece).decode(errors="replace") for piece in _INLINE_ASSEMBLY.findall(str(text)))
        if "\nmodule asm" in str(text) or any(_DIRECTIVE.search(piece) for piece in pieces):
            raise RefusedError("its inline assembly holds an assembler directive")
    elif stage == HIP.binary and _READING_DIRECTIVE.search(re.sub(r"(?m)^\t\.(?:file|loc)\t.*", "", str(text))):
        raise RefusedError("its assembly holds a directive that can read a file")


def _unescape(text: str) -> bytes:
    return _ESCAPE.sub(lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) == 2 else m[1], text.encode())
