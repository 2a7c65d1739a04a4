"""Lowers the TTGIR a second time, with each operation located at its own line, and disassembles the binary."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from triton_trace.replay.child.events import JOBS_CODE, JOBS_CUBIN, Events

SNAPSHOT = "operations.ttgir"
LOCATED = "located."  # prefix of the files of the second lowering


class LocatedLowering:
    """A fork that holds the module as it is now, and waits for the real lowering to succeed.

    A fork is the one exact copy of a module: printing and parsing it reorders uses, which can change the code.
    """

    def __init__(
        self,
        module: Any,
        stages: list[str],
        lower: Callable[[str, Any], Any],
        report: Events,
        stop_splitting: Callable[[], None],
    ) -> None:
        wait, self._go = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.close(self._go)
                if os.read(wait, 1):
                    stop_splitting()
                    os.dup2(1, 2)  # The compiler would say all that it said once more.
                    _lower(module, stages, lower, report)
            finally:
                os._exit(0)
        os.close(wait)

    def finish(self) -> None:
        os.write(self._go, b"!")
        os.waitpid(self._pid, 0)


def _lower(module: Any, stages: list[str], lower: Callable[[str, Any], Any], report: Events) -> None:
    has_sass = "cubin" in stages
    traced = has_sass and _disassemble(report, "cubin")
    # For Blackwell, some versions of ptxas give other instructions each time.
    code = Path(report.path(JOBS_CODE))
    if traced and code.exists() and code.read_bytes() not in Path(report.path("cubin")).read_bytes():
        _disassemble(report, JOBS_CUBIN)
    os.environ.pop("TRITON_DISABLE_LINE_INFO", None)
    module.create_location_snapshot(report.path(SNAPSHOT))
    report.keep(LOCATED + "ttgir", str(module))
    # ptxas notes the PTX line behind each instruction, so it need not run again unless the job had that turned off.
    for stage in stages if has_sass and not traced else stages[:-1]:
        module = lower(stage, module)
        report.keep(LOCATED + stage, module)
    if has_sass and not traced:
        _disassemble(report, LOCATED + "cubin")


def _disassemble(report: Events, cubin: str) -> bool:
    """Writes `<cubin>.sass`, and says whether it names PTX lines."""
    from triton import knobs

    try:
        command = [knobs.nvidia.nvdisasm.path, "--print-code", "--print-line-info-ptx", "--no-dataflow"]
        listing = subprocess.check_output([*command, report.path(cubin)])
    except (RuntimeError, OSError, subprocess.CalledProcessError):
        return False
    report.keep(cubin + ".sass", listing)
    return b"//## " in listing
