"""Traces every Triton compile, with each pass's IR and its launch timings.

This package is imported at interpreter start when TRITON_TRACE_ENABLE is set, so its names load on first use.
"""

from triton_trace.base import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from triton_trace import nogpu
    from triton_trace.base.errors import AfterWarmError
    from triton_trace.callbacks import on_compile
    from triton_trace.labels import label
    from triton_trace.nogpu.asm import asm
    from triton_trace.preloading import preload
    from triton_trace.runtime import disable, enable, flush, mark

__version__ = VERSION
__all__ = ["AfterWarmError", "asm", "disable", "enable", "flush", "label", "mark", "nogpu", "on_compile", "preload"]

_HOMES = {
    "AfterWarmError": "base.errors",
    "asm": "nogpu.asm",
    "label": "labels",
    "on_compile": "callbacks",
    "preload": "preloading",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "nogpu":
            return __import__(f"{__name__}.nogpu", fromlist=["install"])
        home = __import__(f"{__name__}.{_HOMES.get(name, 'runtime')}", fromlist=[name])
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
