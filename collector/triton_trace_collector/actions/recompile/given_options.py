"""Works out which options the job gave for a compile, and which its Triton or its GPU filled in."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from triton_trace.hooks.encoded_values import decode
from triton_trace_collector.actions.trust import TrustedRecord
from triton_trace_collector.analysis.recompiles.variants import chosen_options
from triton_trace_collector.bundle.script.arguments import Path
from triton_trace_collector.bundle.script.settings import option_value
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import rebuilding

FROM_THE_TARGET = ("arch", "backend_name", "base_arch", "warp_size")
_NEVER_PASSED = (*FROM_THE_TARGET, "ir_override")
_SET_BY_CONFIGS = ("num_warps", "num_stages", "num_ctas")
_SET_BY_INDUCTOR = ("num_warps", "num_stages", "debug", "sanitize_overflow", "enable_fp_fusion")


class _Given(msgspec.Struct):
    options: list[str]
    specialized: list[Path] | None = None


@dataclass
class GivenOptions:
    options: dict[str, Any]
    # If the given options were not recorded: all others. The worker passes on those that are not defaults.
    possible_defaults: dict[str, Any] = field(default_factory=dict)
    specialized: list[Path] | None = None  # for a JIT launch: the arguments that it looked at, aligned or not


def given_options(record: TrustedRecord) -> GivenOptions:
    known, inputs = record.attributes, record.inputs
    resolved = {name: option_value(value) for name, value in inputs.options.items() if name not in _NEVER_PASSED}
    if libraries := resolved.get("extern_libs"):  # Triton adds its own to those that it was given
        resolved["extern_libs"] = {name: path for name, path in libraries if name not in ("libdevice", "ocml", "ockl")}

    def only(given: Any) -> dict[str, Any]:
        return {name: resolved[name] for name in given if name in resolved}

    match known.json(names.SPECIALIZATION, list[Any]):
        case [_, _, _, ["tuple", _, _, ["dict", *attributes], ["dict", *options]]]:
            return GivenOptions(only(options[::2]), specialized=list(map(decode, attributes[::2])))
    if given := known.json(rebuilding.GIVEN, _Given):
        return GivenOptions(only(given.options), specialized=given.specialized)
    is_inductors, is_config = known.text(names.FRONTEND) == "inductor", names.AUTOTUNE_ID in known
    certain = _SET_BY_INDUCTOR if is_inductors else _SET_BY_CONFIGS if is_config else ()
    return GivenOptions(only([*certain, "extern_libs"]), possible_defaults=only(chosen_options(inputs)))
