"""`triton_trace.asm`: a kernel's IR, with no launch and no GPU."""

from typing import Any

from triton_trace.nogpu.targets import parse_target


def asm(kernel: Any, /, *args: Any, stage: str = "ptx", target: str = "cuda:90", **meta: Any) -> Any:
    """Returns the text of `stage` (bytes for `cubin` and `hsaco`) that `kernel[grid](*args, **meta)` would compile.

    A tensor may be on any device, or be replaced by its dtype. For an autotuned kernel, keywords select the config.
    Without them it is the winner for these arguments, if there has been one, or else the first.
    """
    given: Any = target  # Triton's own GPUTarget will do too
    parsed = parse_target(f"{given.backend}:{given.arch}" if hasattr(given, "arch") else target, needs_limits=False)
    from triton_trace.nogpu.asm import compiling, decorators

    function, args, meta = decorators.resolve(kernel, args, meta)
    return compiling.compile_up_to(stage, function, args, meta, parsed)
