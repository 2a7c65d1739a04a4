"""Works out what @triton.autotune and @triton.heuristics would pass on to the kernel, and runs nothing."""

import copy
from typing import Any

from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

from triton_trace.nogpu.asm import stand_ins

Args = tuple[Any, ...]
Meta = dict[str, Any]


def resolve(kernel: Any, args: Args, meta: Meta) -> tuple[Any, Args, Meta]:
    """Returns the @triton.jit function under `kernel`'s decorators, and the arguments that they would pass to it."""
    decorators = []
    while isinstance(kernel, Autotuner | Heuristics):
        decorators.append(kernel)
        kernel = kernel.fn
    if type(kernel).__name__ == "InterpretedFunction":
        raise RuntimeError(f"asm() cannot compile {kernel.fn.__name__}: it was defined under TRITON_INTERPRET=1")
    if not isinstance(kernel, JITFunction):
        raise TypeError(f"asm() takes a @triton.jit or @gluon.jit kernel, with no [grid], not {type(kernel).__name__}")

    constexprs = {parameter.num for parameter in kernel.params if parameter.is_constexpr}
    variables = {parameter.name for parameter in kernel.params if not parameter.is_constexpr}
    args = tuple(
        value if index in constexprs else stand_ins.dtype_as_pointer(value) for index, value in enumerate(args)
    )
    meta = {name: stand_ins.dtype_as_pointer(value) if name in variables else value for name, value in meta.items()}
    meta = {"grid": None, **meta, "warmup": True}
    for decorator in decorators:
        positional = dict(zip(decorator.arg_names, args, strict=False))
        if isinstance(decorator, Autotuner):
            meta = _apply_config(decorator, positional, meta)
        else:
            for name, heuristic in decorator.values.items():
                meta[name] = heuristic({**positional, **meta})
    meta = {name: stand_ins.meta_tensor_as_pointer(value) for name, value in meta.items()}
    return kernel, stand_ins.meta_tensor_as_pointer(args), meta


def _apply_config(tuner: Any, positional: Meta, meta: Meta) -> Meta:
    config = _choose_config(tuner, positional, meta)
    meta = {name: value for name, value in config.all_kwargs().items() if name not in positional} | meta
    if config.pre_hook is not None:
        config.pre_hook({name: stand_ins.as_meta_tensor(value) for name, value in (positional | meta).items()})
    return meta


def _choose_config(tuner: Any, positional: Meta, meta: Meta) -> Any:
    if len(tuner.configs) == 1:
        return tuner.configs[0]
    given = positional | meta

    def agrees(config: Any) -> bool:
        return all(given.get(name, value) == value for name, value in config.all_kwargs().items())

    arguments = {name: value for name, value in given.items() if name in tuner.arg_names}
    key = (
        *(arguments[name] for name in tuner.keys if name in arguments),
        *(str(value.dtype) for value in arguments.values() if hasattr(value, "dtype")),
    )
    winner = tuner.cache.get(key)
    if winner is not None and agrees(winner):
        return winner
    pruner = copy.copy(tuner)
    pruner.nargs = positional
    tuned = {name for config in tuner.configs for name in config.all_kwargs()}
    configs = list(pruner.prune_configs({name: value for name, value in meta.items() if name not in tuned}))
    return next(filter(agrees, [*configs, *tuner.configs]), configs[0])
