"""Hands CUPTI over to torch.profiler, torch's CUPTI monitor or Proton when one starts under TIMING=exact."""

from __future__ import annotations

import contextlib
import os

from triton_trace.hooks.launches.recorder import Recorder
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import folder, ids


def install(tracer: Tracer, recorder: Recorder) -> None:
    def before_torch(_: Call) -> Steps:
        recorder.hand_over_cupti()
        yield

    def before_proton(_: object) -> None:
        # Proton brings a CUPTI of its own, and the driver refuses a second copy even after the first is finalized.
        # So the variable stays after disable().
        if (library := recorder.hand_over_cupti()) is not None:
            link_folder = _as_libcupti(library, tracer.settings.dir)
            os.environ["TRITON_CUPTI_LIB_PATH"] = os.environ["TRITON_CUPTI_LIB_BLACKWELL_PATH"] = link_folder

    when_imported = tracer.patches.when_imported
    when_imported(
        "torch.autograd.profiler", lambda module: tracer.patches.watch(module, "_prepare_profiler", before_torch)
    )
    when_imported(
        "torch.profiler._cupti_monitor", lambda module: tracer.patches.watch(module.CuptiMonitor, "start", before_torch)
    )
    when_imported("triton.profiler.profile", before_proton)


def _as_libcupti(library: str, trace_folder: str) -> str:
    """A folder in which `library` has the name that Proton looks for."""
    path = os.path.join(trace_folder, f"cupti-{ids.derived_trace_id(library)[:8]}")
    folder.prepare(trace_folder)
    folder.make_private(path)
    with contextlib.suppress(FileExistsError):
        os.symlink(library, os.path.join(path, "libcupti.so"))
    return path
