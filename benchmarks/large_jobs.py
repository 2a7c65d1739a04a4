"""Whether time and memory grow in proportion: 1,000 against 10,000 kernels, and 5 MB against 50 MB of IR.

    python benchmarks/large_jobs.py

A job records variants of a real kernel as cache hits. Its journal is then converted as the sidecar does it, and read
by `triton-trace ls`. Each step is a process of its own. Replay is left out: it takes one recipe at a time.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
JOB = """
import sys, time, triton_trace
from tests.support import kernels
from triton_trace import runtime
from triton_trace.hooks.compiles import compiles_of
from triton_trace.spool.starter import SidecarStarter

SidecarStarter.start = lambda self: False
kernel = kernels.compile_ahead("add")
count, size = map(int, sys.argv[1:])
lines = (f"  %pad{i} = arith.addi %pad{i // 2}, %pad{i // 3} : i32 loc(#loc{i % 9})\\n" for i in range(size // 62))
padding = "".join(lines)
triton_trace.enable(max_disk="20GB")
for index in range(count):
    ir = {stage: text + f"// {index}\\n" if isinstance(text, str) else text for stage, text in kernel.asm.items()}
    ir["ttgir"] += padding
    compiles_of(runtime.current()).record_cached(
        hash=f"{index:064x}", metadata=kernel.metadata._asdict(), ir=ir, source=kernel.src, layer="memory"
    )
"""
CONVERT = """
import os
from triton_trace.replay.queue import ReplayQueue
from triton_trace.sidecar.convert.converter import Converter
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace_proto.folder import Spool
from triton_trace_proto.outbox import Outbox

spool = Spool.of_this_host(os.environ["TRITON_TRACE_DIR"])
outlet = OutboxWriter(Outbox(spool.outbox), drops=DropCounter(), cap=(spool.folder, 20 * 10**9))
converter = Converter(spool, outlet, ReplayQueue(spool, None, None))
while not converter.convert():
    pass
"""


def measure(arguments, environment):
    process = subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"a step failed with exit code {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def pipeline(count, size):
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {
            "TRITON_TRACE_DIR": f"{scratch}/trace",
            "TRITON_CACHE_DIR": f"{scratch}/cache",
            "TRITON_DEFAULT_FP_FUSION": "1",
            "PYTHONPATH": str(ROOT),
        }
        steps = {
            "job": ["-c", JOB, str(count), str(size)],
            "sidecar": ["-c", CONVERT],
            "first ls": ["-m", "triton_trace_collector", "ls", "--json"],
        }
        return {name: measure(arguments, environment) for name, arguments in steps.items()}


def main():
    print(f"{'':34}{'CPU time':>24}{'peak memory':>28}")
    for label, small, large in (
        ("1,000 to 10,000 kernels", (1000, 0), (10_000, 0)),
        ("5 to 50 MB", (1, 5 << 20), (1, 50 << 20)),
    ):
        before, after = pipeline(*small), pipeline(*large)
        for step, (seconds, memory) in before.items():
            more_seconds, more_memory = after[step]
            print(
                f"{label:24}{step:10}{seconds:7.1f} to {more_seconds:5.1f} s  ×{more_seconds / seconds:4.1f}"
                f"{memory:9.0f} to {more_memory:4.0f} MB  ×{more_memory / memory:4.1f}"
            )


if __name__ == "__main__":
    main()
