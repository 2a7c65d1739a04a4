"""What went into a compile, from its span's attributes."""

from typing import Any

from triton_trace_collector.model.compiles import Argument, Inputs, SourceFunction
from triton_trace_collector.store.attributes import Attributes, from_json
from triton_trace_proto.names import compiles as names


def read_inputs(attributes: Attributes, build: str | None) -> Inputs:
    return Inputs(
        arguments=attributes.json(names.ARGUMENTS, list[Argument]) or [],
        options={name: _option(value) for name, value in attributes.under(names.OPTION_PREFIX).items()},
        environment={name: value for name, value in attributes.under(names.ENV_PREFIX).items() if type(value) is str},
        cache_variables=attributes.array(names.ENV_KEYED, str),
        functions=attributes.json(names.SOURCE_FUNCTIONS, list[SourceFunction]) or [],
        globals=attributes.json(names.SOURCE_GLOBALS, dict[str, str]) or {},
        first_line=attributes.count(names.SOURCE_FIRST_LINE),
        triton_build=build,
        toolchain=attributes.text(names.TOOLCHAIN),
        cache_dir=attributes.text(names.CACHE_DIR),
        cache_forced=attributes.flag(names.CACHE_FORCED),
    )


def _option(value: Any) -> Any:
    if type(value) is str and value.startswith(("[", "{")):
        decoded = from_json(value, object)
        return value if decoded is None else decoded
    return value
