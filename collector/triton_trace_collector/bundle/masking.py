"""Replaces folders, host names and user names in texts. File names stay, so that line numbers still mean something."""

import json
import os
import re
from collections.abc import Callable, Iterable

from triton_trace_collector.base.plain_text import COLOUR_CODE

HOST = "host"
USER = "user"

_SEGMENT = r"[\w.+~@%$-]+"
# A folder's name may have spaces, or signs as in `lr=0.1,bs=8`. They count as part of it only when a slash follows.
_PART = (
    rf"(?:[\w+~@%$-]+(?: (?!-[ILo]/){_SEGMENT}){{1,3}}(?=/)|{_SEGMENT}(?:[=,:#&]{_SEGMENT}){{1,16}}(?=/)|{_SEGMENT})"
)
_FILE_NAME = re.compile(r"[^.].*\.[A-Za-z]\w{0,6}|ptxas[\w-]*|python[\d.]*")
# What may come before an absolute path: anything but the end of a word, of a relative path or of an expression.
_PATH_START = r"(?:(?<=\\n)|(?<=\\t)|(?<=file://)|(?<=-[ILo])|(?<![\w./)\]}*]))"
# In code, only strings and comments can hold a path; elsewhere a slash divides.
_STRING_OR_COMMENT = re.compile(
    r"""#[^\n]*|"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
# A colour code, as it is or as Python, JSON and MLIR escape it. It ends in a letter, but a path may follow it.
_COLOUR = re.compile(rf"({COLOUR_CODE.pattern}|\\(?:x1b|u001b|033|1B)\[[0-9;]*[mK])")
_LLVM_FOLDER = re.compile(r'(?<=directory: ")/(?!dir\d+")[^"\n]+')
# PTX spells strings as numbers: a line per byte in its debug sections, and a list for the messages of asserts.
_PTX_BYTE_LINES = re.compile(r"(?:^[ \t]*\.b8[ \t]+\d{1,3}\b[^\n]*\n){2,}", re.MULTILINE)
_PTX_BYTE_LIST = re.compile(r"(?<=\] = \{)\d{1,3}(?:, \d{1,3})+(?=\})")
_BYTE_IN_LINE = re.compile(r"(?<=\.b8[ \t])\d{1,3}\b")
_BYTE_IN_LIST = re.compile(r"\d+")
# A name such as `node7`, `gpu-7` or a long one, which cannot be a word of the language as `add` or `gfx90a` can.
_DISTINCT_NAME = re.compile(r"(?!gfx|u?int|float|arg|loc|tmp)[A-Za-z]{3,}\d.*|.*-.*|.{8,}")


class Mask:
    """Replaces each folder with `/dirN`, the same in every text, host names with `host` and user names with `user`."""

    def __init__(self, folders: Iterable[str], hosts: Iterable[str], users: Iterable[str] = ()) -> None:
        known = [folder for folder in dict.fromkeys(folders) if folder.startswith("/") and folder.strip("/")]
        self._folders = {
            spelling: f"/dir{index}" for index, folder in enumerate(known, 1) for spelling in _spellings(folder)
        }
        self._count = len(known)
        parents = {folder[: slash.start()] for folder in known for slash in re.finditer("(?<=[^/])/", folder)}
        spellings = {*self._folders, *(each for parent in parents if "/" in parent[1:] for each in _spellings(parent))}
        # A short folder such as /app could be part of anything. A deeper one is replaced wherever it stands.
        deep = {spelling for spelling in spellings if spelling.count("/") > 1}
        self._path = re.compile(
            rf"(?=[/~])(?:(?P<known>{_any_of(deep)}|{_PATH_START}(?:{_any_of(spellings - deep)}))"
            rf"(?![\w+~@%$-])(?:/{_PART})*"
            rf"|{_PATH_START}(?:/(?!@\d|dir\d+\b){_PART}|~[\w.-]*)(?:/{_PART})+)"
        )
        self._deep_folders = [each.encode(errors="surrogateescape") for each in deep & self._folders.keys()]
        self._names = dict.fromkeys(users, USER) | dict.fromkeys(hosts, HOST)
        self._any_name = _whole_words(self._names)
        self._distinct_name = _whole_words(filter(_DISTINCT_NAME.fullmatch, self._names))

    def prose(self, text: str) -> str:
        """Masks a message, in which even a short word that equals a host or user name is taken for it."""
        return self._mask(text, self._any_name)

    def code(self, text: str) -> str:
        """Masks text that may hold identifiers, so host and user names that look like one stay."""
        return self._mask(text, self._distinct_name)

    def python(self, content: bytes) -> bytes:
        """Masks the strings and comments of Python source."""

        def masked(match: re.Match[str]) -> str:
            return self.prose(match[0]) if match[0].startswith("#") else self.code(match[0])

        return _apply_as_text(content, lambda text: _STRING_OR_COMMENT.sub(masked, text))

    def log(self, content: bytes) -> bytes:
        """Masks what a program printed, which mixes messages and IR."""
        return _apply_as_text(content, lambda text: self.prose(self._ir(text)))

    def ir(self, content: bytes) -> bytes:
        """Masks MLIR, LLVM IR, PTX or AMDGCN."""
        return _apply_as_text(content, self._ir)

    def leaks(self, content: bytes) -> bool:
        """Whether a known folder is still in `content`."""
        return any(folder in content for folder in self._deep_folders)

    def _ir(self, text: str) -> str:
        if ".b8" in text:
            text = _PTX_BYTE_LINES.sub(lambda match: self._ptx_bytes(match[0], _BYTE_IN_LINE), text)
            text = _PTX_BYTE_LIST.sub(lambda match: self._ptx_bytes(match[0], _BYTE_IN_LIST), text)
        # Few lines can hold a path or a string, and the pass texts of one compile run to megabytes.
        text = "\n".join(self.code(line) if "/" in line or '"' in line else line for line in text.split("\n"))
        return _LLVM_FOLDER.sub(lambda match: self._folder_alias(match[0]), text)

    def _ptx_bytes(self, text: str, number: re.Pattern[str]) -> str:
        """Masks strings that are spelled as numbers. Each keeps its length, on which offsets elsewhere depend."""
        values = [int(value) for value in number.findall(text)]
        if max(values, default=256) > 255:
            return text

        def same_length(match: re.Match[bytes]) -> bytes:
            masked = _apply_as_text(match[0], lambda string: self._folders.get(string) or self.code(string))
            return masked.rjust(len(match[0]), b"/")[-len(match[0]) :]

        masked = iter(re.sub(rb"/[^\0]*|[^\0/]+", same_length, bytes(values)))
        return number.sub(lambda _: str(next(masked)), text)

    def _mask(self, text: str, names: re.Pattern[str]) -> str:
        parts = _COLOUR.split(text)
        parts[::2] = (self._replace_paths_and_names(part, names) for part in parts[::2])
        return "".join(parts)

    def _replace_paths_and_names(self, text: str, names: re.Pattern[str]) -> str:
        text = self._path.sub(self._masked_path, text) if "/" in text else text
        is_worth_a_search = any(name in text for name in self._names)
        return names.sub(lambda match: self._names[match[0]], text) if is_worth_a_search else text

    def _masked_path(self, match: re.Match[str]) -> str:
        path = match[0].rstrip(".")
        folder, file = os.path.split(path)
        keeps_file = path != match["known"] and _FILE_NAME.fullmatch(file) and file not in self._names
        masked = f"{self._folder_alias(folder)}/{file}" if keeps_file else self._folder_alias(path)
        return masked + match[0][len(path) :]

    def _folder_alias(self, folder: str) -> str:
        if folder not in self._folders:
            self._count += 1
            self._folders[folder] = f"/dir{self._count}"
        return self._folders[folder]


def identifiers(source: str) -> set[str]:
    """The words of Python source, outside its strings and comments."""
    return set(re.findall(r"[^\W_]+", _STRING_OR_COMMENT.sub(" ", source)))


def _spellings(folder: str) -> set[str]:
    """Return a folder's name as it is, and as MLIR, LLVM, an assembler, JSON and Python escape it."""
    raw = folder.encode(errors="surrogateescape")

    def escaped(form: str) -> str:
        return "".join(
            "\\\\" if byte == 92 else chr(byte) if 32 <= byte < 127 and byte != 34 else form % byte for byte in raw
        )

    in_json = (json.dumps(folder, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return {folder, escaped("\\%02X"), escaped("\\%03o"), *in_json, repr(folder)[1:-1]}


def _any_of(texts: Iterable[str]) -> str:
    """A pattern that matches the longest of these texts."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


def _whole_words(words: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<=\\[nt])|(?<![A-Za-z0-9]))(?:{_any_of(words)})(?![A-Za-z0-9])")


def _apply_as_text(content: bytes, change: Callable[[str], str]) -> bytes:
    return change(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
