"""Times the diff of real passes on texts of about 5 MB, and counts the lines that it marks, beside GNU diff.

python benchmarks/diff.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import triton_trace_collector
from triton_trace_collector.base import units

ROOT = Path(__file__).resolve().parents[1]
JOB = "from tests.support import kernels; kernels.compile_ahead('attention', BLOCK=128, HEAD=64)"
SMALLEST = 200_000


def gnu_diff(folder: Path, before: bytes, after: bytes) -> tuple[float, int]:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    (folder / "a").write_bytes(before)
    (folder / "b").write_bytes(after)
    began = used()
    lines = subprocess.run(["diff", "a", "b"], cwd=folder, capture_output=True).stdout.splitlines()
    return used() - began, sum(line.startswith((b"<", b">")) for line in lines)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run = [sys.executable, "-m", "triton_trace_collector", "run", "--dir", folder / "traces", "--"]
        variables = ["env", f"TRITON_CACHE_DIR={folder / 'cache'}", "TRITON_DEFAULT_FP_FUSION=1"]
        subprocess.run([*run, *variables, sys.executable, "-c", JOB], cwd=ROOT, check=True)
        print(f"{'pass':38}{'before':>10}{'after':>10}{'ours':>9}{'lines':>8}{'GNU diff':>10}{'lines':>8}")
        with triton_trace_collector.open(folder / "traces") as traces:
            changed = [step for step in traces.show("attention").passes if step.changed]
            for step in changed:
                # In order, as someone who steps through the passes asks for them.
                began = time.process_time()
                found = traces.diff("attention", pass_index=step.index)
                ours = time.process_time() - began
                before, after = (traces.attachment(version.digest) for version in (found.before, found.after))
                if max(len(before), len(after)) >= SMALLEST or step.name == "tritongpu-pipeline":
                    theirs, lines = gnu_diff(folder, before, after)
                    print(
                        f"{step.name:38}{units.size(len(before)):>10}{units.size(len(after)):>10}"
                        f"{ours * 1e3:6.0f} ms{found.removed + found.added:8,}{theirs * 1e3:7.0f} ms{lines:8,}"
                    )


if __name__ == "__main__":
    main()
