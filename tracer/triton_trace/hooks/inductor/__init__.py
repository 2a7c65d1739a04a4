"""Hooks torch.compile, from torch 2.8.

Inductor compiles in worker processes, restores kernels from caches of its own and launches them without Triton's
driver, so Triton's hooks see few of them. Nothing of ours is put on an object that Inductor pickles.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from triton_trace.base import guard
from triton_trace.hooks.launches import recorder_of
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer

# Methods whose launches are benchmarks, and are counted apart from the job's own: module, class and name.
_OTHER_BENCHMARKS = (
    ("codegen.triton", "TritonScheduling", "benchmark_codegened_module"),
    ("codegen.triton", "TritonScheduling", "benchmark_combo_kernel"),
    ("codegen.wrapper", "PythonWrapperCodegen", "generate_and_run_autotune_block"),
    ("codegen.subgraph", "SubgraphChoiceCaller", "benchmark"),
    ("codegen.multi_kernel", "MultiKernelCall", "benchmark_sub_kernels"),
)


def install(tracer: Tracer) -> None:
    when_imported(tracer, "torch._dynamo.trace_rules", lambda module: _hide_from_dynamo(tracer, module))
    when_imported(tracer, "torch._inductor", lambda _: _install(tracer))


def _install(tracer: Tracer) -> None:
    from triton_trace.hooks.inductor import launchers, origins, restored_source, templates, tuners, workers

    kernels = launchers.Launchers(tracer)
    known_origins = origins.Origins(tracer)
    tunings = tuners.Tuners(tracer, kernels, known_origins)
    choices = templates.Templates(tracer)
    pools = workers.Pools(tracer, tunings)
    hooks: list[tuple[str, Callable[[Any], object]]] = [
        ("runtime.triton_heuristics", kernels.install),
        ("runtime.triton_heuristics", tunings.install),
        ("compile_worker.subproc_pool", pools.install),
        ("select_algorithm", choices.install),
    ]
    for module, hook in hooks:
        when_imported(tracer, f"torch._inductor.{module}", hook)

    def watch(module: str, owner: str, method: str, watcher: Callable[[Call], Steps]) -> None:
        name = f"torch._inductor.{module}"
        when_imported(tracer, name, lambda loaded: tracer.patches.watch(getattr(loaded, owner), method, watcher))

    when_imported(tracer, "torch._dynamo.convert_frame", known_origins.watch_recompiles)
    watch("codegen.triton", "TritonScheduling", "define_kernel", known_origins.define_kernel)
    watch("async_compile", "AsyncCompile", "triton", restored_source.note_module_text)
    watch("output_code", "CompiledFxGraph", "after_deserialization", known_origins.restore_graph)
    for module, owner, method in _OTHER_BENCHMARKS:
        watch(module, owner, method, recorder_of(tracer).count_apart)


def when_imported(tracer: Tracer, name: str, hook: Callable[[Any], object]) -> None:
    """Runs a hook once a module of torch is imported, and warns if this version lacks what it attaches to."""

    def attach(module: Any) -> None:
        try:
            hook(module)
        except AttributeError as error:
            guard.unsupported(f"part of torch.compile ({error})")
            guard.warn_of_unsupported("torch")

    tracer.patches.when_imported(name, attach)


def _hide_from_dynamo(tracer: Tracer, rules: Any) -> None:
    """Makes Dynamo skip the tracer's frames, which it would compile after a graph break at a Triton kernel."""
    before = set(rules.SKIP_DIRS)
    rules.add(sys.modules["triton_trace"])
    added = set(rules.SKIP_DIRS) - before

    def undo() -> None:
        for folder in added:
            rules.SKIP_DIRS.remove(folder)
        rules._recompile_re()

    tracer.patches.on_undo(undo)
