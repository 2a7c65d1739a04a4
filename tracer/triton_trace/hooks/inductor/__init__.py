"""Hooks torch.compile, from torch 2.8.

Inductor compiles in worker processes, restores kernels from caches of its own and launches them without Triton's
driver, so Triton's hooks see few of them. Nothing of ours is put on an object that Inductor pickles.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from triton_trace.base import guard

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    _when_imported(tracer, "torch._dynamo.trace_rules", lambda module: _hide_from_dynamo(tracer, module))
    _when_imported(tracer, "torch._inductor", lambda _: _install(tracer))


def _install(tracer: Tracer) -> None:
    from triton_trace.hooks.inductor import launchers, origins, templates, tuners, workers

    kernels = launchers.Launchers(tracer)
    known_origins = origins.Origins(tracer)
    tunings = tuners.Tuners(tracer, kernels, known_origins)
    choices = templates.Templates(tracer)
    pools = workers.Pools(tracer, tunings)
    hooks: list[tuple[str, Callable[[Any], object]]] = [
        ("runtime.triton_heuristics", kernels.install),
        ("runtime.triton_heuristics", tunings.install),
        ("compile_worker.subproc_pool", pools.install),
        ("codegen.triton", known_origins.install_codegen),
        ("output_code", known_origins.install_cache),
        ("select_algorithm", choices.install),
        ("codegen.triton", choices.install_fusion),
        ("codegen.wrapper", choices.install_wrapper),
        ("codegen.subgraph", choices.install_subgraphs),
        ("codegen.multi_kernel", choices.install_multi_kernel),
    ]
    for module, hook in hooks:
        _when_imported(tracer, f"torch._inductor.{module}", hook)


def _when_imported(tracer: Tracer, name: str, hook: Callable[[Any], object]) -> None:
    def attach(module: Any) -> None:
        try:
            hook(module)
        except AttributeError as error:
            guard.unsupported(f"part of torch.compile ({error})")
            guard.warn_of_unsupported(f"torch {sys.modules['torch'].__version__}")

    tracer.patches.when_imported(name, attach)


def _hide_from_dynamo(tracer: Tracer, rules: Any) -> None:
    """After a graph break at a Triton kernel, Dynamo skips Triton's own frames but would compile our wrappers."""
    before = set(rules.SKIP_DIRS)
    rules.add(sys.modules["triton_trace"])
    added = set(rules.SKIP_DIRS) - before

    def undo() -> None:
        for folder in added:
            rules.SKIP_DIRS.remove(folder)
        rules._recompile_re()

    tracer.patches.on_undo(undo)
