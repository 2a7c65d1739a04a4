"""The first step of an autotuning-heavy job: cold, after `warm`, and after `preload`. It checks its own results.

    python benchmarks/warm_start.py                     # needs a GPU and `pip install fla-core`
    python benchmarks/warm_start.py --target cuda:90    # a rehearsal without a GPU, which checks no time or result

The step is fla-core's gated linear attention. All caches are deleted after the cold run, so only its trace is left.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

import triton_trace_collector

TARGET_RATIO = 50
CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")


def work(arguments):
    import torch
    from fla.ops.gla import chunk_gla

    import triton_trace

    torch.manual_seed(0)
    q, k, v, g = (torch.randn(2, 1024, 4, 64, device="cuda", dtype=torch.bfloat16) for _ in range(4))
    inputs = [each.requires_grad_(arguments.backward) for each in (q, k, v, torch.nn.functional.logsigmoid(g))]
    torch.cuda.synchronize()
    start = time.perf_counter()
    left_out = triton_trace.preload("cold") if arguments.worker == "preloaded" else []
    preloaded = time.perf_counter()
    if arguments.worker == "preloaded":
        triton_trace.mark("warm")
    results = [chunk_gla(*inputs)[0]]
    if arguments.backward:
        results += torch.autograd.grad(results[0], inputs, torch.ones_like(results[0]))
    torch.cuda.synchronize()
    seconds = time.perf_counter() - preloaded
    digest = hashlib.sha256(repr([each.detach().float().cpu().tolist() for each in results]).encode()).hexdigest()
    print(json.dumps({"seconds": seconds, "preload": preloaded - start, "digest": digest, "left_out": left_out}))


def run(name, arguments, scratch, **variables):
    """Runs the job, and returns what it printed and what its trace shows."""
    environment = os.environ | {cache: f"{scratch}/{cache}" for cache in CACHES} | variables
    environment |= {"TRITON_TRACE_DIR": f"{scratch}/trace", "TRITON_TRACE_JOB": name, "TRITON_TRACE_ENABLE": "1"}
    environment |= {"TRITON_TRACE_PASSES": "off", "TRITON_TRACE_AFTER_WARM": "raise"}
    environment |= {"TRITON_TRACE_TARGET": arguments.target} if arguments.target else {}
    command = [sys.executable, __file__, "--worker", name, *["--backward"] * arguments.backward]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    seen = json.loads(output.splitlines()[-1])
    with triton_trace_collector.open(f"{scratch}/trace") as traces:
        rows, tunings = traces.compiles(job=name), traces.autotunes(name)
    seen["misses"] = sum(row.cache != "hit" for row in rows)
    seen["benchmarks"] = sum(row.benchmark_launches for row in rows)
    seen["measured"] = sum(any(config.ran for config in tuning.configs) for tuning in tunings)
    print(
        f"{name:10}first step {seen['seconds']:8.3f} s, preload {seen['preload']:.2f} s, {seen['misses']} misses, "
        f"{seen['measured']} of {len(tunings)} choices measured, {seen['benchmarks']} benchmark launches",
        flush=True,
    )
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="rehearse for this GPU, without one")
    parser.add_argument("--backward", action="store_true", help="add the backward pass, which takes minutes cold")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return work(arguments)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        cold = run("cold", arguments, scratch)
        for cache in CACHES:
            shutil.rmtree(f"{scratch}/{cache}", ignore_errors=True)
        start = time.perf_counter()
        result = triton_trace_collector.warm("cold", f"{scratch}/TRITON_CACHE_DIR", where=f"{scratch}/trace")
        print(f"warm took {time.perf_counter() - start:.2f} s: {result}", flush=True)
        warmed = run("warmed", arguments, scratch, **result.variables)
        preloaded = run("preloaded", arguments, scratch)
    ratio = cold["seconds"] / warmed["seconds"]
    print(
        f"ratio of the first steps: {ratio:.0f} after warm, {cold['seconds'] / preloaded['seconds']:.0f} after preload"
    )
    checks = {
        "the cold run compiled and measured": cold["misses"] and cold["benchmarks"],
        "all was warmed": not result.not_warmed,
        f"all was preloaded {preloaded['left_out']}": not preloaded["left_out"],
        "no cache miss": not (warmed["misses"] or preloaded["misses"]),
        "no benchmark launch": not any(seen["benchmarks"] or seen["measured"] for seen in (warmed, preloaded)),
    }
    if not arguments.target:
        checks["the same results, bit for bit"] = cold["digest"] == warmed["digest"] == preloaded["digest"]
        checks[f"at least {TARGET_RATIO} times quicker"] = ratio >= TARGET_RATIO
    for name, has_passed in checks.items():
        print("ok    " if has_passed else "FAILED", name)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
