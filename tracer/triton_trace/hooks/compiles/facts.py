"""Turns Triton's objects into the attributes of a compile."""

import json
import re
from collections.abc import Mapping
from typing import Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace.journal import Attributes
from triton_trace_proto import backends, ids
from triton_trace_proto.names import compiles as names

_MAX_VALUE_CHARACTERS = 1000
_WARPS = r'"ttg\.num-warps" = (\d+)'


def text_of(value: object) -> str:
    """Returns a constexpr's value as the user would write it, with no memory address or tensor contents."""
    if type(value).__name__ == "constexpr":
        value = vars(value).get("value")
    if hasattr(type(value), "data_ptr"):  # a tensor's text is its contents, and reading those waits for the GPU
        return f"<{type(value).__name__}>"
    text = repr(value)
    if " at 0x" in text:
        text = re.sub(r" at 0x[0-9a-f]+>", ">", text)
    return text if len(text) <= _MAX_VALUE_CHARACTERS else text[:_MAX_VALUE_CHARACTERS] + "…"


def _cache_key_text(value: object, text: str) -> str | None:
    """Returns a constexpr's text in Triton's cache key, where that distinguishes values with the same `text`."""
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
_as_triton_json = json.JSONEncoder(default=vars).encode


def target_name(target: Any) -> str:
    return f"{target.backend}:{target.arch}"


def metadata_attributes(kernel: str, metadata: Mapping[str, Any], text: str | None = None) -> Attributes:
    """Describes Triton's metadata for a kernel. `text` is the file that holds it, if that is at hand."""
    symbol = metadata.get("name")
    return {
        names.SHARED_BYTES: metadata.get("shared"),
        names.SYMBOL: None if symbol == kernel else symbol,
        names.CACHE_METADATA: text or _as_triton_json(metadata),
    }


def argument_attributes(source: Any) -> Attributes:
    """Describes the arguments of an ASTSource or IRSource. A tuple's elements are listed one by one, as `name[0]`."""
    kernel = getattr(source, "fn", None)
    order = list(getattr(kernel, "arg_names", source.signature))
    parameters = getattr(kernel, "params", ())
    declared = {parameter.name for parameter in parameters if parameter.is_constexpr}
    unspecialized = {
        parameter.name: "value" if parameter.do_not_specialize else "alignment"
        for parameter in parameters
        if parameter.do_not_specialize or parameter.do_not_specialize_on_alignment
    }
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
            if key := _cache_key_text(constants[path], text):
                argument["keyed_as"] = key
        if attributes.get(path):
            argument["attributes"] = dict(attributes[path])
        if is_declared:
            argument["declared_constexpr"] = True
        elif name in unspecialized:
            argument["do_not_specialize"] = unspecialized[name]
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


def refused_launch_attributes(function: Any, target: Any, keywords: Mapping[str, Any]) -> Attributes:
    """Describes a launch of a JITFunction whose keywords Triton refused."""
    # An unknown keyword may hold anything, a tensor included.
    plain = {name: value for name, value in keywords.items() if isinstance(value, (int, float, str))}
    return {
        names.FRONTEND: "gluon" if getattr(function, "is_gluon", bool)() else "jit",
        names.TARGET: target_name(target),
        **option_attributes({name: value for name, value in plain.items() if name not in function.arg_names}),
    }


def cached_attributes(source: Any, layer: str) -> Attributes:
    """Describes a kernel that came from the cache `layer`, without a call of triton.compile."""
    return {names.FRONTEND: frontend_of(source), names.CACHE_LAYER: layer}


def frontend_of(source: Any) -> str:
    """Returns the front end that a compile's source comes from: jit, gluon, inductor or file."""
    kernel = getattr(source, "fn", None)
    if kernel is None:
        return "file"
    if str(getattr(kernel, "__module__", "")).startswith("torch._inductor."):
        return "inductor"
    return "gluon" if compat.is_gluon(source) else "jit"


def stage_outputs(ir: Mapping[str, str | bytes]) -> dict[str, str | bytes]:
    """Returns a kernel's files in the order of its stages, without those derived later, such as SASS."""
    others = [stage for stage in ir if stage not in (*backends.STAGES, backends.SASS.name, "json")]
    return {stage: ir[stage] for stage in (*backends.STAGES, *others) if stage in ir}


def options_from_metadata(
    metadata: Mapping[str, Any], target: Any, outputs: Mapping[str, str | bytes]
) -> dict[str, Any]:
    """Returns the options with which a kernel was compiled."""
    defaults = vars(compat.compiler_module().make_backend(target).parse_options({}))
    options = {name: metadata[name] for name in defaults if name in metadata}
    # Warp specialization overwrites num_warps in the metadata with the total.
    if isinstance(ttgir := outputs.get("ttgir"), str) and (warps := re.search(_WARPS, ttgir)):
        options["num_warps"] = int(warps[1])
    return options
