"""Turns Triton's objects into the attributes of a compile."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from triton_trace.hooks import bindings
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.sources import Function
from triton_trace.journal import Attributes
from triton_trace_proto import ids
from triton_trace_proto.names import compiles as names

_MAX_VALUE_CHARACTERS = 1000


def text_of(value: object) -> str:
    """A constexpr as the user would write it, and the same in every process."""
    if type(value).__name__ == "constexpr":
        value = vars(value).get("value")
    if hasattr(type(value), "data_ptr"):  # a tensor's text is its contents, and reading those waits for the GPU
        return f"<{type(value).__name__}>"
    text = repr(value)
    if " at 0x" in text:
        text = re.sub(r" at 0x[0-9a-f]+>", ">", text)
    return text if len(text) <= _MAX_VALUE_CHARACTERS else text[:_MAX_VALUE_CHARACTERS] + "…"


def _key_of(value: object, text: str) -> str | None:
    """What Triton's cache key has for a constexpr, if that tells apart values which have one `text`."""
    if hasattr(type(value), "cache_key") or hasattr(type(value), "data_ptr"):
        return None
    is_wrapped = type(value).__name__ == "constexpr"
    if not (is_wrapped or "<" in text or len(text) > _MAX_VALUE_CHARACTERS):
        return None
    key = str(value)
    if len(key) > _MAX_VALUE_CHARACTERS:
        return f"a text with the digest {ids.digest(key.encode(errors='replace'))[:12]}"
    return key if is_wrapped or " at 0x" in key else None


as_json = json.JSONEncoder(separators=(",", ":"), default=text_of, ensure_ascii=False).encode


def target_name(target: Any) -> str:
    return f"{target.backend}:{target.arch}"


def metadata_attributes(kernel: str, metadata: Mapping[str, Any]) -> Attributes:
    symbol = metadata.get("name")
    return {names.SHARED_BYTES: metadata.get("shared"), names.SYMBOL: None if symbol == kernel else symbol}


def source_attributes(kernel: Any, functions: list[Function]) -> Attributes:
    described = [function.described() for function in functions]
    return {
        names.SOURCE_FUNCTIONS: as_json(described),
        names.SOURCE_DIGESTS: [str(function["digest"]) for function in described],
        names.SOURCE_BINDINGS: as_json(bindings.described([function.jit for function in functions])),
        names.SOURCE_FIRST_LINE: getattr(kernel, "starting_line_number", None),
    }


def global_attributes(*functions: Any) -> Attributes:
    """Triton knows these once it has hashed the kernel. Only numbers and its own types are kept: no secrets."""
    # From each callee too: up to 3.6 Triton merges a callee's globals into its caller's before it has found them.
    tables = [getattr(function, "used_global_vals", {}) for function in reversed(functions)]
    used = {name: value for table in tables for (name, _), (value, _) in table.items()}
    kept = {
        name: text_of(value)
        for name, value in used.items()
        if isinstance(value, (int, float)) or type(value).__module__.startswith("triton.language")
    }
    return {names.SOURCE_GLOBALS: as_json(kept) if kept else None}


def argument_attributes(source: Any) -> Attributes:
    """From an ASTSource or IRSource. A tuple's elements are listed one by one, as `name[0]`."""
    kernel = getattr(source, "fn", None)
    order = list(getattr(kernel, "arg_names", source.signature))
    declared = {parameter.name for parameter in getattr(kernel, "params", ()) if parameter.is_constexpr}
    constants, attributes = getattr(source, "constants", {}), getattr(source, "attrs", None) or {}
    arguments: list[dict[str, Any]] = []

    def add(name: str, kind: object, path: tuple[int, ...], *, is_declared: bool) -> None:
        if isinstance(kind, tuple) and kind and path not in constants:
            for index, element in enumerate(kind):
                add(f"{name}[{index}]", element, (*path, index), is_declared=is_declared)
            return
        argument: dict[str, Any] = {"name": name, "type": "constexpr" if path in constants else str(kind)}
        if path in constants:
            argument["value"] = text = text_of(constants[path])
            if key := _key_of(constants[path], text):
                argument["keyed_as"] = key
        if attributes.get(path):
            argument["attributes"] = dict(attributes[path])
        if is_declared:
            argument["declared_constexpr"] = True
        arguments.append(argument)

    for index, name in enumerate(order):
        label = name if isinstance(name, str) else f"arg{name}"
        add(label, source.signature.get(name, "constexpr"), (index,), is_declared=name in declared)
    signature = ", ".join(
        f"{each['name']}={each['value']}" if "value" in each else f"{each['name']}: {each['type']}"
        for each in arguments
    )
    return {names.ARGUMENTS: as_json(arguments), names.SIGNATURE: signature}


def option_attributes(options: Mapping[str, object]) -> Attributes:
    return {
        names.OPTION_PREFIX + name: value if isinstance(value, (bool, int, float, str)) else as_json(value)
        for name, value in options.items()
        if value is not None
    }


def frontend_of(source: Any) -> str:
    kernel = getattr(source, "fn", None)
    if kernel is None:
        return "file"
    if str(getattr(kernel, "__module__", "")).startswith("torch._inductor."):
        return "inductor"
    return "gluon" if compat.is_gluon(source) else "jit"
