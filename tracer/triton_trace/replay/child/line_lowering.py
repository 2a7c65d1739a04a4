"""Lowers the TTGIR a second time, with each operation located at its own line, to map instructions to operations."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from triton_trace.replay.child.protocol import JOB_CUBIN, JOB_MACHINE_CODE, LOCATED, SNAPSHOT, EventWriter


class LineLowering:
    """Forks with the module as it is now, and runs the second lowering in the fork when `finish` is called.

    A fork is the one exact copy of a module: printing and parsing it reorders uses, which can change the code.
    """

    def __init__(
        self,
        module: Any,
        stages: list[str],
        lower: Callable[[str, Any], Any],
        events: EventWriter,
        stop_splitting: Callable[[], None],
    ) -> None:
        wait, self._go = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.close(self._go)
                if os.read(wait, 1):
                    stop_splitting()
                    os.dup2(1, 2)  # Or the log would hold each warning twice.
                    _lower_with_ttgir_locations(module, stages, lower, events)
            finally:
                os._exit(0)
        os.close(wait)

    def finish(self) -> None:
        os.write(self._go, b"!")
        os.waitpid(self._pid, 0)


def _lower_with_ttgir_locations(
    module: Any, stages: list[str], lower: Callable[[str, Any], Any], events: EventWriter
) -> None:
    has_sass = "cubin" in stages
    has_ptx_lines = has_sass and _disassemble(events, "cubin")
    # For Blackwell, some versions of ptxas give other instructions each time.
    code = Path(events.path(JOB_MACHINE_CODE))
    if has_ptx_lines and code.exists() and code.read_bytes() not in Path(events.path("cubin")).read_bytes():
        _disassemble(events, JOB_CUBIN)
    os.environ.pop("TRITON_DISABLE_LINE_INFO", None)
    module.create_location_snapshot(events.path(SNAPSHOT))
    events.write_file(LOCATED + "ttgir", str(module))
    # ptxas notes the PTX line behind each instruction, so it need not run again unless the job had that turned off.
    for stage in stages if has_sass and not has_ptx_lines else stages[:-1]:
        module = lower(stage, module)
        events.write_file(LOCATED + stage, module)
    if has_sass and not has_ptx_lines:
        _disassemble(events, LOCATED + "cubin")


def _disassemble(events: EventWriter, cubin: str) -> bool:
    """Write the SASS of a cubin to `<cubin>.sass`, and return whether it names PTX lines."""
    from triton import knobs

    try:
        command = [knobs.nvidia.nvdisasm.path, "--print-code", "--print-line-info-ptx", "--no-dataflow"]
        listing = subprocess.check_output([*command, events.path(cubin)])
    except (RuntimeError, OSError, subprocess.CalledProcessError):
        return False
    events.write_file(cubin + ".sass", listing)
    return b"//## " in listing
