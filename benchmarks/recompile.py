"""Checks `recompile` against real runs under the no-GPU driver: for other targets, and from Triton 3.6.

    python benchmarks/recompile.py FOLDER [liger|gpt2] [TARGET...|upgrade]

FOLDER keeps the traces, so that a second call records only what is missing. Each takes a minute or two.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import triton_trace_collector
from triton_trace_collector.model.compiles import CompileDetail

ROOT = Path(__file__).resolve().parents[1]
RECORDED_FOR = "cuda:90"
TARGETS = ("cuda:80", "cuda:100", "hip:gfx942")
LIGER = """
import torch
from liger_kernel.transformers import functional as liger

def tensor(*shape):
    return torch.full(shape, 0.5, dtype=torch.bfloat16, device="cuda", requires_grad=True)

for rows, width in ((64, 4096), (25, 1000)):
    x, weight, labels = lambda: tensor(rows, width), lambda: tensor(width), torch.zeros(rows, dtype=torch.long)
    heads, angles = lambda: tensor(1, 8, rows, 128), tensor(1, rows, 128).detach()
    for result in (
        liger.liger_rms_norm(x(), weight(), 1e-6),
        liger.liger_fused_add_rms_norm(x(), x(), weight(), 1e-6)[0],
        liger.liger_layer_norm(x(), weight(), weight(), 1e-6),
        liger.liger_group_norm(tensor(rows, 8, 128), tensor(8), tensor(8), 8, 2, 1e-6),
        liger.liger_poly_norm(x(), tensor(3), tensor()),
        liger.liger_dyt(x(), tensor(1), weight(), weight()),
        liger.liger_swiglu(x(), x()),
        liger.liger_geglu(x(), x()),
        liger.liger_relu_squared(x()),
        liger.liger_softmax(x()),
        liger.liger_sparsemax(x()),
        liger.liger_rope(heads(), heads(), angles, angles)[0],
        liger.liger_cross_entropy(x(), labels),
        liger.liger_fused_linear_cross_entropy(tensor(rows, 64), tensor(width, 64), labels),
        liger.liger_kl_div(x(), x().detach()),
        liger.liger_jsd(x(), x().detach()),
        liger.liger_tvd(x(), x().detach()),
    ):
        (result.sum() / 4).backward()
"""
GPT2 = """
from tests.support import gpt2

gpt2.LAYERS, gpt2.BATCH, gpt2.LENGTH, gpt2.VOCABULARY = 2, 1, 64, 2048  # the matmuls run on the CPU
gpt2.training_step()()
"""
PROGRAMS = {"liger": LIGER, "gpt2": GPT2}


def compiles(folder: Path, job: str) -> list[CompileDetail]:
    """One compile of each variant of a job."""
    with triton_trace_collector.open(folder / "traces") as traces:
        return [traces.show(row.id) for row in {row.hash: row for row in traces.compiles(job=job)}.values()]


def record(folder: Path, program: str, target: str, triton: str = "") -> str:
    """Runs the program unless an earlier call has, and returns the job's name."""
    name = f"{program}-{target}{triton and '-' + triton}"
    if not (done := folder / f"{name}.job").exists():
        job = f"{name}-{os.urandom(2).hex()}"
        (script := folder / f"{program}.py").write_text(PROGRAMS[program])
        paths = [*([ROOT / ".tools" / f"triton-{triton}"] if triton else []), ROOT]
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "TRITON_TRACE_JOB": job,
            "TRITON_TRACE_PASSES": "replay" if triton else "off",
            "TRITON_CACHE_DIR": str(folder / job / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / job / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        run = [sys.executable, "-m", "triton_trace_collector", "run", "--dir", folder / "traces", "--target", target]
        subprocess.run([*run, "--", sys.executable, script], env=os.environ | variables, check=True)
        done.write_text(job)
    return done.read_text()


def recompile(folder: Path, original: str, target: str, passes: str) -> str:
    job = f"{original}-for-{target}-{os.urandom(2).hex()}"
    os.environ["TRITON_TRACE_PASSES"] = passes
    result = triton_trace_collector.recompile(original, job, target=target, where=folder / "traces")
    for kernel in result.kernels:
        if kernel.status != "ok":
            print(f"  {kernel.kernel}: {kernel.status}, {kernel.reason or (kernel.error and kernel.error.message)}")
    return job


def choices(detail: CompileDetail) -> dict[str, object]:
    """What a library may choose for each GPU."""
    inputs = detail.inputs
    return {
        "source": inputs.functions[0].digest,
        "constexprs or types": [(each.name, each.type, each.value) for each in inputs.arguments],
        "num_warps": inputs.options.get("num_warps"),
    }


def check_target(folder: Path, program: str, target: str) -> None:
    real = compiles(folder, record(folder, program, target))
    made = compiles(folder, recompile(folder, record(folder, program, RECORDED_FOR), target, "off"))
    outcomes: Counter[str] = Counter()
    for each in made:
        alike = [(other, choices(other)) for other in real if other.kernel == each.kernel]
        differences = [[name for name, value in choices(each).items() if theirs[name] != value] for _, theirs in alike]
        if any(other.instructions == each.instructions for other, _ in alike):
            outcomes["same code"] += 1
        elif [] in differences:
            outcomes["OTHER CODE FROM THE SAME CHOICES"] += 1
            print(f"  {each.kernel}: {each.id[:12]} differs from {alike[differences.index([])][0].id[:12]}")
        else:
            outcomes[f"the real run chose another {min(differences, key=len)[0] if alike else 'kernel'}"] += 1
    same_key = len({each.hash for each in made} & {each.hash for each in real})
    print(f"{program} for {target}: {len(made)} recompiled, {len(real)} in the real run, {same_key} with its cache key")
    for outcome, count in outcomes.most_common():
        print(f"  {count:4} {count / len(made):6.1%}  {outcome}")


def check_upgrade(folder: Path, program: str) -> None:
    old = record(folder, program, RECORDED_FOR, "3.6")
    new = recompile(folder, old, RECORDED_FOR, "replay")
    real = {each.instructions for each in compiles(folder, record(folder, program, RECORDED_FOR))}
    made = compiles(folder, new)
    print(f"{program} from 3.6: {sum(each.instructions in real for each in made)} of {len(made)} as in a real run")
    compare = [sys.executable, "-m", "triton_trace_collector", "compare", old, new, "--dir", folder / "traces"]
    subprocess.run([*compare, "--fail-on", "failures,spills,registers=8,shared-memory,code-quality"])


if __name__ == "__main__":
    home = Path(sys.argv[1]).resolve()
    (home / "traces").mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:3] or PROGRAMS:
        for step in sys.argv[3:] or (*TARGETS, "upgrade"):
            check_upgrade(home, name) if step == "upgrade" else check_target(home, name, step)
