"""Parses what the user asked `recompile` to change, and refuses what cannot be meant."""

import ast
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton_trace_collector.actions.other_python import find_python
from triton_trace_collector.actions.targets import checked_target
from triton_trace_collector.bundle.script.values import Code, UnrepeatableError, rebuilt
from triton_trace_collector.errors import TraceError
from triton_trace_proto import backends
from triton_trace_proto.recompile_tasks import IrFile

_EDITABLE_STAGES = [stage for stage in backends.TEXT_STAGES if stage != "source"]
_WORD = re.compile(r"[A-Za-z_][\w-]*")
_STRING_OR_WORD = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.-])(?:tl\.|[A-Za-z_][\w-]*)""")
_AS_PYTHON = {"true": "True", "false": "False", "none": "None", "tl.": "triton.language."}


@dataclass(frozen=True)
class Value:
    """The value of one `--set`."""

    code: Code  # as a constexpr
    plain: Any  # as an option
    is_word: bool = False  # a string that was written without quotes


@dataclass(frozen=True)
class Changes:
    """What to do differently from the original job."""

    target: str | None
    python: str | None
    values: dict[str, Value]
    ir: IrFile | None
    skipped_passes: list[str]


def parse_changes(
    *,
    target: str | None,
    python: str | os.PathLike[str] | None,
    values: Mapping[str, object] | Sequence[str],
    ir: str | os.PathLike[str] | None,
    skipped_passes: Sequence[str],
) -> Changes:
    target = checked_target(target)
    if isinstance(values, Mapping):
        values = [f"{name}={value!r}" for name, value in values.items()]
    passes = [name.strip() for each in _as_list(skipped_passes) for name in each.split(",")]
    return Changes(
        target=target,
        python=None if python is None else find_python(python),
        values=_parse_assignments(_as_list(values)),
        ir=None if ir is None else _read_ir(Path(ir)),
        skipped_passes=list(dict.fromkeys(passes)),
    )


def _as_list(texts: Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts


def _parse_assignments(assignments: Sequence[str]) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for name, value in map(_parse_assignment, assignments):
        if values.setdefault(name, value).code != value.code:
            raise TraceError(f"--set gives {name} two values: run recompile once for each")
    return values


def _parse_assignment(assignment: str) -> tuple[str, Value]:
    name, _, text = (part.strip() for part in assignment.partition("="))
    if not (name and text):
        raise TraceError(f"--set {assignment!r} must be NAME=VALUE, as in num_warps=8 or BLOCK=64")
    if "," in text and not (text.endswith((")", "]")) or _STRING_OR_WORD.fullmatch(text)):
        raise TraceError(
            f"--set {name}: {text!r:.60} has a comma. Write a number as 1024 or 0.5 and a tuple as (1, 2), "
            "and repeat --set for each name"
        )
    text = _STRING_OR_WORD.sub(lambda word: _AS_PYTHON.get(word[0].lower(), word[0]), text)
    try:
        code = rebuilt(text, _refuse_function)
    except UnrepeatableError:
        if _WORD.fullmatch(text):
            return name, Value(Code(repr(text)), text, is_word=True)
        raise TraceError(
            f"--set {name}: {text!r:.60} is not a number, boolean, None, string, tuple or type such as tl.float16"
        ) from None
    try:
        return name, Value(code, ast.literal_eval(text))
    except ValueError:
        return name, Value(code, text)


def _refuse_function(module: str, name: str) -> Code:
    raise UnrepeatableError(name)


def _read_ir(path: Path) -> IrFile:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TraceError(f"--ir {path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise TraceError(f"--ir {path} is not text in UTF-8: save it as that, and give no binary stage") from None
    if (stage := path.suffix[1:].lower()) not in _EDITABLE_STAGES:
        raise TraceError(f"--ir {path} must be named after its stage, and end in .{', .'.join(_EDITABLE_STAGES)}")
    return IrFile(stage, text)
