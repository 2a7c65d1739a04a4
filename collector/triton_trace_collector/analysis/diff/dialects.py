"""The syntax that a diff must know for each IR language: names, definitions, locations and comments.

What only marks a Triton version is taken out too: PTX's `.version`, the `two-ctas` attribute, and how callees' names
are mangled.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from triton_trace_collector.model.texts import Language
from triton_trace_proto import backends

HOLE = b"\0"  # stands for a name in a line's shape
LOCATION = b"\7"  # stands for a location, until it is dropped with the space before it
_PERCENT = b"\1"  # stands for a `%` that starts no name

_VALUE = re.compile(rb"%([#^]?[\w$.-]+)")
_REGISTER = re.compile(rb"%(\.?[\w$]+)")  # or a label. What follows a dot is not its name: `R2.H0_H0`, `v2.l`

_STRING = re.compile(rb'("[^"\n]*")')
# Inside a string these characters start no name and no comment. Valid text holds none of their stand-ins.
_QUOTED = bytes.maketrans(b"%#^;!/", b"\x01\x02\x03\x04\x05\x06")


@dataclass(frozen=True)
class Dialect:
    """How to find the names and their definitions in one IR language."""

    # Keeps the number of lines, empties those that are noise, and leaves a `%` before each name and nowhere else.
    # A name that starts with `#` is visible in the whole text, any other only in its function.
    prepare: Callable[[bytes], bytes]
    name: re.Pattern[bytes]  # matches a name in the prepared text
    function: re.Pattern[bytes]  # matches the shape that opens a function
    # Matches the holes that define a name. None where names are registers, which are written many times.
    definitions: re.Pattern[bytes] | None


def _protect_strings(text: bytes) -> bytes:
    """Replace the characters in string literals that would otherwise start a name or a comment."""
    parts = _STRING.split(text)
    parts[1::2] = [part.translate(_QUOTED) for part in parts[1::2]]
    return b"".join(parts)


_MANGLING = re.compile(rb"(?<=[^_])__(?![.]|_\$).*", re.DOTALL)
_SYMBOL = rb'("[^"\n]*"|[\w$.-]+)'


def _without_mangling(text: bytes, definition: re.Pattern[bytes]) -> bytes:
    """Rename each function that `definition` finds to its Python name, with a number for its specialization."""
    seen: Counter[bytes] = Counter()
    names = {}
    for symbol in dict.fromkeys(definition.findall(text)):
        name, mangled = _MANGLING.subn(b"", symbol.strip(b'"'))
        if mangled:
            names[symbol] = b"%s__%d" % (name, seen[name])
            seen[name] += 1
    if not names:
        return text
    longest_first = b"|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(longest_first, lambda match: names[match[0]], text)


def _empty_lines(match: re.Match[bytes]) -> bytes:
    return b"\n" * match[0].count(b"\n")


def _balanced(depth: int) -> bytes:
    """Return a regex for parentheses that nest up to `depth` deep."""
    inner = b"|" + _balanced(depth - 1) if depth else b""
    return rb'\([^()"\n]*(?:(?:"[^"\n]*"' + inner + rb')[^()"\n]*)*\)'


# Starts at `loc`, not at the space before it: a regex that starts with a rare literal is searched much faster.
_MLIR_LOCATION = re.compile(rb"loc(?<= loc)" + _balanced(12))
_MLIR_DEBUG_ALIAS = re.compile(rb"\n#(?:loc\d*|di_\w+) = [^\n]*")
_MLIR_ALIAS = re.compile(rb"#(?=[A-Za-z_]\w*(?![\w.<]))")
_MLIR_COMMENT = re.compile(rb"//[^\n]*")
_MLIR_CALLEE = re.compile(rb"\.func (?:private|internal) (?:\w+ )?@" + _SYMBOL)
_MLIR_TWO_CTAS = re.compile(rb', "ttng\.two-ctas" = (?:true|false)')


def _prepare_mlir(text: bytes) -> bytes:
    text = _MLIR_LOCATION.sub(LOCATION, _MLIR_DEBUG_ALIAS.sub(b"\n", text))
    text = _without_mangling(_MLIR_TWO_CTAS.sub(b"", text), _MLIR_CALLEE)
    text = _MLIR_COMMENT.sub(b"", _protect_strings(text))
    return _MLIR_ALIAS.sub(b"%#", text).replace(b"^", b"%^")


_LLVM_LOCATION = re.compile(rb",? !dbg !\d+")
_LLVM_NOISE = re.compile(rb"\n(?:!| *#dbg_)[^\n]*")
_LLVM_COMMENT = re.compile(rb";[^\n]*")
_LLVM_METADATA = re.compile(rb"!\d+")
_LLVM_CALLEE = re.compile(rb"\ndefine internal [^@\n]*@" + _SYMBOL)
_LLVM_LABEL = re.compile(rb"\n(?=[\w$.-]+:)")


def _prepare_llvm(text: bytes) -> bytes:
    text = _without_mangling(text, _LLVM_CALLEE)
    text = _LLVM_COMMENT.sub(b"", _protect_strings(_LLVM_NOISE.sub(b"\n", text)))
    text = _LLVM_METADATA.sub(b"!", text).replace(b", !dbg !", b"").replace(b" !dbg !", b"")
    return _LLVM_LABEL.sub(b"\n%", text).replace(b" #", b" %#")


_LINE_DIRECTIVE = re.compile(
    rb"\n(?:[ \t]*\.(?:(?:loc|file|version|ident)[ \t]|cfi_)|(?:\$L__|\.L)(?:tmp|func_begin|func_end)\d+:)[^\n]*"
)
_PTX_DEBUG_SECTION = re.compile(rb"\.section[ \t]+\.debug_\w+\s*\{[^{}]*\}")
_PTX_SPECIAL_REGISTER = re.compile(rb"%(?!(?:r|rd|rs|rq|p|f|fd|h|hh)\d)")
_PTX_CALLEE = re.compile(rb"\.func\s+(?:\([^()]{0,200}\)\s*)?([\w$]+)")
_PTX_REGISTER_COUNT = re.compile(rb"<\d+>;")


def _prepare_ptx(text: bytes) -> bytes:
    text = _PTX_DEBUG_SECTION.sub(_empty_lines, _LINE_DIRECTIVE.sub(b"\n", text))
    text = _without_mangling(text, _PTX_CALLEE)
    text = _PTX_SPECIAL_REGISTER.sub(_PERCENT, _MLIR_COMMENT.sub(b"", _protect_strings(text)))
    return _PTX_REGISTER_COUNT.sub(b";", text).replace(b"$L__BB", b"%$L__BB")


_AMDGCN_DEBUG_SECTION = re.compile(
    rb"\.section[ \t]+\.debug_[^\n]*(?:\n(?![ \t]*\.(?:section|text|amdgpu_metadata)\b)[^\n]*)*"
)
_AMDGCN_FUNCTION = re.compile(rb"\.type[ \t]+" + _SYMBOL + rb",@function")
_WIDEST_OPERAND = 32
_AMDGCN_REGISTERS = re.compile(rb"\b([vsa])(?:(\d{1,4})\b|\[(\d{1,4}):(\d{1,4})\])")


def _expand_registers(match: re.Match[bytes]) -> bytes:
    """Expand a register range such as v[0:3] into one name for each register."""
    kind, first, last = match[1], int(match[2] or match[3]), int(match[2] or match[4])
    if not 0 <= last - first < _WIDEST_OPERAND:
        return match[0]
    return kind + b"".join(b"%%%s%d" % (kind, number) for number in range(first, last + 1))


def _prepare_amdgcn(text: bytes) -> bytes:
    text = _AMDGCN_DEBUG_SECTION.sub(_empty_lines, _LINE_DIRECTIVE.sub(b"\n", text))
    text = _without_mangling(text, _AMDGCN_FUNCTION)
    text = _LLVM_COMMENT.sub(b"", _protect_strings(text)).replace(b"%", _PERCENT)
    return _AMDGCN_REGISTERS.sub(_expand_registers, text).replace(b".LBB", b"%.LBB")


_SASS_ADDRESS = re.compile(rb"/\*[0-9a-f]{4,16}\*/ *")
_SASS_NAME = re.compile(rb"\b(U?[RP]|B)(?=\d{1,3}\b)|(\.L_x_)")


def _prepare_sass(text: bytes) -> bytes:
    text = _SASS_ADDRESS.sub(b"", text).replace(b"%", _PERCENT)
    return _SASS_NAME.sub(rb"\1%\1\2", text)


_NEVER = re.compile(rb"(?!)")

DIALECTS: dict[Language, Dialect] = {
    "mlir": Dialect(
        _prepare_mlir,
        _VALUE,
        re.compile(rb"\w+\.func "),
        # Results, loop variables, arguments, and the label of a block.
        re.compile(rb"\0(?:(?<=^\0)(?:(?:(?::\d+)?, \0)*(?::\d+)? = |\()| = |:(?: |$))"),
    ),
    "llvm": Dialect(
        _prepare_llvm,
        _VALUE,
        re.compile(rb"define "),
        re.compile(rb"\A(?:\0|attributes \0|define [^\n]*\))"),
    ),
    "ptx": Dialect(_prepare_ptx, _REGISTER, re.compile(rb"(?:\.\w+ )?\.(?:entry|func) "), None),
    "amdgcn": Dialect(_prepare_amdgcn, _REGISTER, _NEVER, None),
    "sass": Dialect(_prepare_sass, _REGISTER, _NEVER, None),
}


def language_of(stage: str) -> Language:
    """Return the language of a stage's output. A stage that is not known is taken for MLIR."""
    known = backends.SASS if stage == backends.SASS.name else backends.STAGES.get(stage)
    return (known and known.language) or "mlir"


def without_locations(line: bytes, language: Language) -> bytes:
    """Remove the location annotations from a line of IR, for display."""
    if language == "mlir":
        return _MLIR_LOCATION.sub(LOCATION, line).replace(b" " + LOCATION, b"")
    return _LLVM_LOCATION.sub(b"", line) if language == "llvm" else line
