"""The memory that a traced job holds beyond an untraced one, after one million launches and after ten million.

python benchmarks/launch_memory.py      # with no GPU, on the no-GPU driver
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile

from launch_overhead import has_gpu


def resident_mb():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def work(millions):
    from tests.support import kernels

    if has_gpu():
        import torch

        x = torch.zeros(1024, device="cuda")
    else:
        from triton_trace import nogpu

        nogpu.install("cuda:90")
        x = kernels.Tensor(1024)
    # The compiled kernel's own launch function: the same hook, without the JIT's ten microseconds of lookups.
    launch = kernels.add[(1,)](x, x, x, 1024, BLOCK=1024)[(1, 1, 1)]
    sizes = []
    for _ in range(millions):
        for _ in range(1_000_000):
            launch(x, x, x, 1024, 1024)
        sizes.append(resident_mb())
    print(json.dumps(sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return work(arguments.millions)
    print(f"{'resident MB':12}{'1 million':>12}{f'{arguments.millions} million':>12}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name, enable, millions in (("untraced", "0", 1), ("traced", "1", arguments.millions)):
            variables = {"TRITON_TRACE_DIR": scratch, "TRITON_CACHE_DIR": f"{scratch}/{name}"}
            variables |= {"TRITON_TRACE_ENABLE": enable, "TRITON_DEFAULT_FP_FUSION": "1"}
            command = [sys.executable, __file__, "--worker", f"--millions={millions}"]
            sizes = json.loads(subprocess.check_output(command, env=os.environ | variables))
            print(f"{name:12}{sizes[0]:12.1f}" + (f"{sizes[-1]:12.1f}" if millions > 1 else ""))
    return None


if __name__ == "__main__":
    main()
