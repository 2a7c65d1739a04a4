"""Spoils healthy kernels in known ways, and counts how often `explain` names the right line and cause.

    python -m benchmarks.advice.spoiled FOLDER [--target cuda:90] [--no-trials]

FOLDER keeps the traces, and a later run only reads them again. A warning must be at a line that cases.py calls marked.
Where the marked line calls a function, it must be at the line marked `callee`, and name the marked line in its details.
"""

import argparse
import importlib
import inspect
import linecache
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import triton_trace_collector
from benchmarks.advice.cases import ELEMENT_BYTES, Case, Variant
from tests.support.kernels import Tensor

KINDS = {"loop": "not_pipelined", "precision": "no_tensor_cores"}
CODE_KINDS = ("narrow_access", "not_pipelined", "no_tensor_cores", "layout_conversion")


def variants(target):
    """Yield each case with each of its spoils. The empty spoil leaves it healthy."""
    for name in ("streaming_kernels", "dot_kernels"):
        for case in vars(importlib.import_module(f"benchmarks.advice.{name}")).values():
            if isinstance(case, Case):
                for spoil in ["", *dict.fromkeys(re.findall(r"(?<= )[a-z]+:\w+", inspect.getsource(case.function)))]:
                    if not (spoil == "precision:ieee" and target.startswith("hip")):
                        yield case, spoil


def stand_in(name, dtype, offset):
    return Tensor(dtype=dtype, offset=offset and ELEMENT_BYTES[dtype])


def is_right(finding, spoil):
    way, _, cause = spoil.partition(":")
    lines = [linecache.getline(finding.file or "", finding.line or 0)]
    if "# callee" in lines[0]:
        callers = re.findall(r"called from (\S+):(\d+)", "\n".join(finding.details))
        lines = [linecache.getline(file, int(line)) for file, line in callers]
    is_named = finding.name == ("num_stages" if spoil == "loop:range" else cause)
    return finding.kind == KINDS.get(way, "narrow_access") and is_named and any(spoil in each.split() for each in lines)


def score(folder, target):
    counts = {}
    with triton_trace_collector.open(folder / "trace") as traces:
        rows = {row.kernel: row for row in traces.compiles()}
        for case, spoil in variants(target):
            findings = traces.explain(rows[Variant(case, spoil).name].id).findings
            warnings = [each for each in findings if each.kind in CODE_KINDS and each.severity == "warning"]
            right = [each for each in warnings if spoil and is_right(each, spoil)]
            counts.setdefault(spoil.partition(":")[0] or "healthy", Counter()).update(
                kernels=1, right=len(right[:1]), checked=any(a.checked for a in right), other=len(warnings) - len(right)
            )
            if len(warnings) != len(right) or bool(spoil) != bool(right):
                print(
                    Variant(case, spoil).name,
                    *(f"{a.severity}, line {a.line}: {a.title}" for a in findings),
                    sep="\n  ",
                )
    counts["all spoiled"] = sum((each for way, each in counts.items() if way != "healthy"), Counter())
    print(f"{'':14}{'kernels':>9}{'right':>9}{'checked':>9}{'other warnings':>16}")
    for way, each in counts.items():
        print(f"{way:14}{each['kernels']:9}{each['right']:9}{each['checked']:9}{each['other']:16}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("--target", default="cuda:90")
    parser.add_argument("--no-trials", action="store_true")
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder, target = arguments.folder, arguments.target
    if arguments.job:
        importlib.import_module("triton_trace.nogpu").install(target)
        for case, spoil in variants(target):
            Variant(case, spoil).prepare(folder, stand_in, (16,))()
        return
    if not (folder / "trace").exists():
        folder.mkdir(parents=True, exist_ok=True)
        variables = os.environ | {"TRITON_TRACE_DIR": str(folder / "trace")}
        variables |= {"TRITON_TRACE_PASSES": "off"} if arguments.no_trials else {}
        job = [sys.executable, "-m", __spec__.name, str(folder), "--target", target, "--job"]
        subprocess.run(job, env=variables | {"TRITON_TRACE_ENABLE": "1"}, check=True)
        subprocess.run([sys.executable, "-m", "triton_trace_collector", "flush"], env=variables, check=True)
    score(folder, target)


if __name__ == "__main__":
    main()
