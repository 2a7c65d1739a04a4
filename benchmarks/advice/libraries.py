"""Lists the warnings about unmodified library kernels, each beside the machine code of its line.

    python -m benchmarks.advice.libraries FOLDER [--info]

It needs liger-kernel, fla-core and einops. FOLDER keeps the traces, and a later run only reads them again. The machine
code comes from running nvdisasm on the cubin, so it owes nothing to the reader behind `explain`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import triton

import triton_trace_collector

OPCODES = {
    "narrow_access": "LDG|STG",
    "not_pipelined": "LDG|UTMALDG",
    "no_tensor_cores": r"FFMA|\w*MMA",
    "layout_conversion": "STS|LDS",
}


def record(folder):
    command = [sys.executable, "-m", "triton_trace_collector"]
    variables = os.environ | {"TRITON_TRACE_DIR": str(folder), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    for library in ("liger", "fla", "inductor"):
        job = ["--target", "cuda:90", "--", sys.executable, Path(__file__).with_name("library_job.py"), library]
        subprocess.run([*command, "run", *job], env=variables | {"TRITON_TRACE_JOB": library}, check=True)
    subprocess.run([*command, "flush"], env=variables, check=True)


def machine_code(cubin, finding):
    """Count the instructions of a finding's line that bear on it, by opcode."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        sass = subprocess.check_output([triton.knobs.nvidia.nvdisasm.path, "-c", "-g", file.name], text=True)
    place = f'{os.path.basename(finding.file)}", line {finding.line}'
    own = "".join(part for part in sass.split("//## File ") if part.partition("\n")[0].endswith(place))
    return dict(Counter(re.findall(rf"\b(?:{OPCODES[finding.kind]})[\w.]*", own)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("--info", action="store_true", help="also list the findings that ask for no action")
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        record(arguments.folder)
    counts = Counter()
    with triton_trace_collector.open(arguments.folder) as traces:
        rows = {row.hash: row for row in traces.compiles(status="ok")}.values()
        for row in rows:
            for finding in (each for each in traces.explain(row.id).findings if each.kind in OPCODES):
                counts[row.job, finding.kind, finding.severity, "checked" if finding.checked else ""] += 1
                if arguments.info or finding.severity == "warning":
                    cubin = next(each.ir for each in traces.show(row.id).stages if each.name == "cubin")
                    code = machine_code(traces.attachment(cubin), finding)
                    print(f"{finding.severity}: {finding.title}", *finding.details[:1], code, sep="\n    ")
    print(f"\n{len(rows)} compiles of {len({row.kernel for row in rows})} kernels")
    for job in dict.fromkeys(row.job for row in rows):
        print(f"{job}: {len({row.kernel for row in rows if row.job == job})} kernels")
    for key, count in sorted(counts.items()):
        print(f"{count:4}", *key)


if __name__ == "__main__":
    main()
