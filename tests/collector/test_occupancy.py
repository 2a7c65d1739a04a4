"""Occupancy, against NVIDIA's own calculator in `cuda_occupancy.h`, which comes with Triton."""

import importlib.util
import itertools
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import program
from triton_trace.nogpu.targets import TARGETS
from triton_trace_collector.analysis.code.occupancy import occupancy
from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.resources import Resources

CALCULATOR = r"""
#include <stdio.h>
#include <cuda_occupancy.h>
int main(void) {
  int arch, threads, most_shared, warps, registers, shared;
  while (scanf("%d %d %d %d %d %d", &arch, &threads, &most_shared, &warps, &registers, &shared) == 6) {
    int reserved = arch >= 80 ? 1024 : 0;
    cudaOccDeviceProp gpu = {
        .computeMajor = arch / 10, .computeMinor = arch % 10, .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiprocessor = threads, .regsPerBlock = 65536, .regsPerMultiprocessor = 65536, .warpSize = 32,
        .sharedMemPerBlock = 49152, .sharedMemPerMultiprocessor = most_shared + reserved, .numSms = 1,
        .sharedMemPerBlockOptin = most_shared, .reservedSharedMemPerBlock = reserved};
    cudaOccFuncAttributes kernel = {
        .maxThreadsPerBlock = 1024, .numRegs = registers, .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
        .maxDynamicSharedSizeBytes = most_shared, .numBlockBarriers = 1};
    cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, warps * 32, shared)) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor);
  }
}
"""


def fitting(target, warps, registers=None, shared=0, **code):
    return occupancy(target, CodeFigures(num_warps=warps, **code), Resources(registers=registers, shared_bytes=shared))


def test_nvidias_calculator_agrees_on_every_target(tmp_path):
    headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/include"
    (tmp_path / "main.c").write_text(CALCULATOR)
    subprocess.run([program("cc"), "-I", headers, tmp_path / "main.c", "-o", tmp_path / "main"], check=True)
    targets = [each for each in TARGETS.values() if each.backend == "cuda"]
    sizes = (0, 1, 6272, 6273, 24576, 49152, 65536, 101376, 101377, 115712, 115713, 232448, 232449)
    cases = list(itertools.product(targets, (1, 2, 4, 8, 12, 32), (10, 32, 33, 41, 65, 168, 169, 255), sizes))
    lines = (f"{gpu.arch} {gpu.threads_per_processor} {gpu.shared_bytes} {w} {r} {s}" for gpu, w, r, s in cases)
    expected = subprocess.run(tmp_path / "main", input="\n".join(lines), text=True, capture_output=True, check=True)
    found = [fitting(str(gpu), *rest).programs for gpu, *rest in cases]
    assert found == list(map(int, expected.stdout.split()))


@pytest.mark.parametrize(
    ("found", "programs", "limits"),
    [
        (fitting("cuda:90", 4, 16), 16, ["warps"]),
        (fitting("cuda:90", 1, 16), 32, ["programs"]),
        (fitting("cuda:90", 4, 255), 2, ["registers"]),
        (fitting("cuda:90", 8, 32, 262144), 0, ["shared_memory"]),
        (fitting("cuda:100", 4, 64, 1024, tensor_memory_columns=256), 2, ["tensor_memory"]),
        (fitting("hip:gfx942", 4, waves_per_simd=8), 8, ["warps"]),
        (fitting("hip:gfx942", 4, waves_per_simd=3), 3, ["registers"]),
        (fitting("hip:gfx942", 4, shared=32769, waves_per_simd=8), 1, ["shared_memory"]),
        (fitting("hip:gfx950", 4, shared=32769, waves_per_simd=8), 4, ["shared_memory"]),
        (fitting("hip:gfx1100", 4, shared=32768, waves_per_simd=12), 4, ["shared_memory"]),
        (fitting("hip:gfx1100", 4, shared=65537, waves_per_simd=12), 0, ["shared_memory"]),
    ],
)
def test_the_limit_is_named(found, programs, limits):
    assert (found.programs, found.limited_by) == (programs, limits)


def test_nothing_is_said_without_the_registers_or_for_an_unknown_gpu():
    assert fitting("cuda:90", 4) is None and fitting("hip:gfx942", 4, 64) is None
    assert fitting("cuda:130", 4, 32) is None
