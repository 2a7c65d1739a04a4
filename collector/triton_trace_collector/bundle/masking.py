"""Takes folders and host names out of texts. A file's own name stays, so that line numbers still mean something."""

import json
import os
import re
from collections.abc import Callable, Iterable

HOST = "host"

_SEGMENT = r"[\w.+~@%$-]+"
# A folder's name may have spaces. That it goes on after one shows only when a slash follows.
_PART = rf"(?:[\w+~@%$-]+(?: {_SEGMENT}){{1,3}}(?=/)|{_SEGMENT})"
_FILE_NAME = re.compile(r"[^.].*\.[A-Za-z]\w{0,6}|ptxas[\w-]*|python[\d.]*")
_BEFORE = r"(?:(?<=\\n)|(?<=\\t)|(?<=file://)|(?<![\w./)\]}*]))"
# In code, only strings and comments can hold a path; elsewhere a slash divides.
_PYTHON_PROSE = re.compile(r"""#[^\n]*|"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_LLVM_FOLDER = re.compile(r'(?<=directory: ")/(?!dir\d+")[^"\n]+')
# PTX spells strings as numbers: a line per byte in its debug sections, and a list for the messages of asserts.
_PTX_BYTE_LINES = re.compile(r"(?:^[ \t]*\.b8[ \t]+\d{1,3}\b[^\n]*\n){2,}", re.MULTILINE)
_PTX_BYTE_LIST = re.compile(r"(?<=\] = \{)\d{1,3}(?:, \d{1,3})+(?=\})")
_BYTE_IN_LINE = re.compile(r"(?<=\.b8[ \t])\d{1,3}\b")
_BYTE_IN_LIST = re.compile(r"\d+")
_SHORT_HOST = 8


class Mask:
    """Each folder becomes `/dirN`, the same in every text."""

    def __init__(self, folders: Iterable[str], hosts: Iterable[str]) -> None:
        known = [folder for folder in dict.fromkeys(folders) if folder.startswith("/") and folder.strip("/")]
        self._names = {
            spelling: f"/dir{index}" for index, folder in enumerate(known, 1) for spelling in _spellings(folder)
        }
        self._count = len(known)
        listed = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._path = re.compile(
            rf"{_BEFORE}(?:(?P<known>{listed})(?![\w+~@%$-])(?:/{_PART})*"
            rf"|(?:/(?!@\d|dir\d+\b){_PART}|~[\w.-]*)(?:/{_PART})+)"
        )
        # A short name such as /app could be anything, in a binary above all.
        self._telling = [
            spelling.encode(errors="surrogateescape") for spelling in self._names if spelling.count("/") > 1
        ]
        every_host = {part for host in hosts for part in (host, host.partition(".")[0]) if part and part != HOST}
        self._any_host = _words(every_host)
        # A host that is named like a word of the language, such as `add` or `f32`, must not be taken out of code.
        self._distinct_host = _words({host for host in every_host if len(host) >= _SHORT_HOST or "-" in host})

    def prose(self, text: str) -> str:
        return self._any_host.sub(HOST, self.paths(text))

    def paths(self, text: str) -> str:
        return self._path.sub(self._masked, text) if "/" in text else text

    def name(self, text: str) -> str:
        """For text that may hold identifiers."""
        return self._distinct_host.sub(HOST, self.paths(text))

    def python(self, content: bytes) -> bytes:
        return _on_text(content, lambda text: _PYTHON_PROSE.sub(lambda match: self.name(match[0]), text))

    def ir(self, content: bytes) -> bytes:
        return _on_text(content, self._ir)

    def leaks(self, content: bytes) -> bool:
        return any(spelling in content for spelling in self._telling)

    def _ir(self, text: str) -> str:
        if ".b8" in text:
            text = _PTX_BYTE_LINES.sub(lambda match: self._bytes(match[0], _BYTE_IN_LINE), text)
            text = _PTX_BYTE_LIST.sub(lambda match: self._bytes(match[0], _BYTE_IN_LIST), text)
        # Few lines can hold a path, and the pass texts of one compile run to megabytes.
        text = "\n".join(self.name(line) if "/" in line or '"' in line else line for line in text.split("\n"))
        return _LLVM_FOLDER.sub(lambda match: self._folder(match[0]), text)

    def _bytes(self, text: str, number: re.Pattern[str]) -> str:
        """Keeps the number of bytes, since lengths and offsets elsewhere count on it."""
        values = [int(value) for value in number.findall(text)]
        if max(values, default=256) > 255:
            return text

        def same_length(match: re.Match[bytes]) -> bytes:
            masked = _on_text(match[0], lambda string: self._names.get(string) or self.name(string))
            return masked.rjust(len(match[0]), b"/")[-len(match[0]) :]

        masked = iter(re.sub(rb"/[^\0]*", same_length, bytes(values)))
        return number.sub(lambda _: str(next(masked)), text)

    def _masked(self, match: re.Match[str]) -> str:
        path = match[0].rstrip(".")
        folder, file = os.path.split(path)
        keeps_file = path != match["known"] and _FILE_NAME.fullmatch(file)
        return (f"{self._folder(folder)}/{file}" if keeps_file else self._folder(path)) + match[0][len(path) :]

    def _folder(self, folder: str) -> str:
        if folder not in self._names:
            self._count += 1
            self._names[folder] = f"/dir{self._count}"
        return self._names[folder]


def _spellings(folder: str) -> set[str]:
    """As it is, and as MLIR and LLVM, an assembler, JSON and Python escape it."""
    raw = folder.encode(errors="surrogateescape")

    def escaped(form: str) -> str:
        return "".join(
            "\\\\" if byte == 92 else chr(byte) if 32 <= byte < 127 and byte != 34 else form % byte for byte in raw
        )

    in_json = (json.dumps(folder, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return {folder, escaped("\\%02X"), escaped("\\%03o"), *in_json, repr(folder)[1:-1]}


def _words(words: set[str]) -> re.Pattern[str]:
    listed = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z0-9])(?:{listed})(?![A-Za-z0-9])")


def _on_text(content: bytes, change: Callable[[str], str]) -> bytes:
    return change(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
