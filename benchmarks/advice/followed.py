"""Follows the advice that `explain` gives for spoiled kernels, and times each before and after on a GPU.

    python -m benchmarks.advice.followed [--rehearse cuda:90]

The script applies each warning's `remedy` to its `name`, and does not know how the kernel was spoiled. Times are
medians of `triton.testing.do_bench`, taken in turns with tracing off. They leave out the cost of padding or copying.
`--rehearse` runs without a GPU, and so without times.
"""

import argparse
import functools
import os
import re
import statistics
import tempfile
from pathlib import Path

import torch
import triton

import triton_trace
import triton_trace_collector
from benchmarks.advice import dot_kernels as dots
from benchmarks.advice import streaming_kernels as streams
from benchmarks.advice.cases import Variant

ELEMENTS = (1 << 26) + (1 << 20)  # of every tensor, so that each stride below stays inside it
ROUNDS = 3
CUBE = {"k": 4096, "lda": 4096, "ldb": 4096}
WRAPPED = dict.fromkeys(("m", "n", "k", "sam", "sbk"), 4096)
SQUARE = dict.fromkeys(("rows", "columns", "in_pitch", "out_pitch"), 4096)
EXPERIMENTS = [  # a variant and its grid
    (Variant(dots.matmul, "stride:lda", **CUBE), (64, 64)),
    (Variant(dots.matmul, "loop:while", **CUBE), (64, 64)),
    (Variant(dots.matmul, "loop:num_stages", **CUBE), (64, 64)),
    (Variant(dots.wrapped_matmul, "mask:k", **WRAPPED), (32, 64)),
    (Variant(dots.wrapped_matmul, "unspecialized:sbn", **WRAPPED), (32, 64)),
    (Variant(dots.single_precision, "precision:ieee"), (128, 32)),
    (Variant(dots.distances, "precision:ieee"), (128, 128)),
    (Variant(dots.integers, "stride:ldb"), (64, 64)),
    (Variant(dots.gated, "loop:num_stages"), (64, 16)),
    (Variant(dots.attention, "stride:ldk", length=4096), (256,)),
    (Variant(dots.attention, "loop:while", length=4096), (256,)),
    (Variant(streams.add, "mask:n", n=1 << 26), (65537,)),
    (Variant(streams.rms_norm, "pointer:W"), (16384,)),
    (Variant(streams.strided_scale, "inner:step", n=1 << 25), (32768,)),
    (Variant(streams.softmax, "stride:pitch"), (8192,)),
    (Variant(streams.cross_entropy, "mask:classes"), (2048,)),
    (Variant(streams.matrix_vector, "stride:pitch"), (2048,)),
    (Variant(streams.quantize, "stride:out_pitch"), (8192,)),
    (Variant(streams.transpose, "stride:in_pitch", **SQUARE), (64, 64)),
]


def follow(variant, finding):
    """Change the variant as the finding advises."""
    names = finding.name.split(", ")
    match finding.remedy:
        case "pad":
            variant.arguments |= {name: triton.cdiv(variant.arguments[name], 16) * 16 for name in names}
        case "make_contiguous":
            variant.arguments |= dict.fromkeys(names, 1)
        case "align":
            variant.misaligned -= set(names)
        case "specialize":
            variant.unspecialized -= set(names)
        case "more_stages":
            variant.options["num_stages"] = int(re.search(r"num_stages=(\d+)", finding.advice)[1])
        case "for_loop":
            variant.source = variant.healthy_source
        case "use_tf32":
            variant.source = variant.source.replace('"ieee"', '"tf32"')


def trace_all(folder, job, tensor):
    """Launch every variant once under the tracer. Return the launchers, and each variant's warnings."""
    (folder / job).mkdir()
    launchers = [variant.prepare(folder / job, tensor, grid) for variant, grid in EXPERIMENTS]
    for launch in launchers:
        launch()
    torch.cuda.synchronize()
    triton_trace.flush()
    with triton_trace_collector.open(folder / "trace") as traces:
        latest = [traces.compiles(kernel=variant.name)[-1] for variant, _ in EXPERIMENTS]
        findings = [traces.explain(row.id).findings for row in latest]
    return launchers, [[each for each in found if each.severity == "warning" and each.remedy] for found in findings]


def microseconds(*launchers):
    times = [[triton.testing.do_bench(each, 5, 25, return_mode="median") for each in launchers] for _ in range(ROUNDS)]
    return [1000 * statistics.median(each) for each in zip(*times, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rehearse", metavar="TARGET")
    target = parser.parse_args().rehearse
    if target:
        triton_trace.nogpu.activate(target)

    @functools.cache
    def tensor(name, dtype, offset):
        data = torch.zeros(64 if target else ELEMENTS, dtype=getattr(torch, dtype), device="cuda")
        return (data.normal_(0, 0.1) if data.is_floating_point() else data)[offset:]

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        os.environ["TRITON_TRACE_DIR"] = str(folder / "trace")
        triton_trace.enable()
        before, advice = trace_all(folder, "before", tensor)
        for (variant, _), warnings in zip(EXPERIMENTS, advice, strict=True):
            for finding in warnings:
                follow(variant, finding)
        triton_trace.enable(passes="off")
        after, left = trace_all(folder, "after", tensor)
        triton_trace.disable()
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}\n")
    print(
        "| kernel | advice | checked | warnings left | before, µs | after, µs | before / after |\n" + "|---" * 7 + "|"
    )
    for (variant, _), warnings, remaining, *launchers in zip(EXPERIMENTS, advice, left, before, after, strict=True):
        old, new = microseconds(*launchers)
        given = "; ".join(f"`{each.remedy}`: `{each.name}`" for each in warnings) or "none"
        checked = "yes" if warnings and all(each.checked for each in warnings) else "no"
        kernel = variant.name.partition("__")[0]
        print(f"| {kernel} | {given} | {checked} | {len(remaining)} | {old:.1f} | {new:.1f} | {old / new:.2f} |")


if __name__ == "__main__":
    main()
