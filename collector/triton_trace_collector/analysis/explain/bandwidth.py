"""Estimates the memory bandwidth that a kernel reached, from launches whose tensors and GPU time were both recorded."""

import statistics

import msgspec

from triton_trace_collector.analysis.code.overflow.expressions import OutOfSteps
from triton_trace_collector.analysis.code.parameters import parameter_names
from triton_trace_collector.analysis.explain.traffic import traffic
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.compiles import CompileDetail, stage_digest
from triton_trace_collector.model.explanation import Bandwidth
from triton_trace_collector.model.launches import ACCURATE_READINGS, Launch
from triton_trace_collector.model.reader import Reader, attachment_or_none
from triton_trace_proto.code.mlir import MlirError, Module

_MIN_TIMES_L2 = 2  # A launch that moves less may find much of its data in the L2 cache.
_MAX_TTIR_BYTES = 1 << 20


def bandwidth(reader: Reader, detail: CompileDetail) -> Bandwidth | None:
    """Return the bandwidth of the slowest size among the first launches, or None where it cannot be told."""
    timed = [each for each in detail.first_launches if each.reading in ACCURATE_READINGS and each.gpu_time_us]
    digest = stage_digest(detail, "ttir")
    peak, cache_bytes = detail.gpu_peak_bytes_per_second, detail.gpu_l2_bytes
    if not (timed and digest and peak and cache_bytes) or detail.overridden:
        return None
    alike = max(grouped(timed, _sizes).values(), key=_median_us)
    text = attachment_or_none(reader, digest)
    if not text or len(text) > _MAX_TTIR_BYTES or min(alike[0].grid, default=0) < 1:
        return None
    try:
        module = Module(text.decode(errors="replace"))
        moved = traffic(module, parameter_names(module, detail.inputs.arguments), alike[0])
    except (MlirError, OutOfSteps):
        return None
    if moved is None or sum(moved) < _MIN_TIMES_L2 * cache_bytes:
        return None
    reached = sum(moved) / _median_us(alike) * 1e6
    if reached > peak:  # Caches served it, or two arguments were one tensor.
        return None
    return Bandwidth(
        bytes_read=moved.read,
        bytes_written=moved.written,
        gpu_time_us=_median_us(alike),
        reading="exact" if all(each.reading == "exact" for each in alike) else "held",
        launches=len(alike),
        grid=alike[0].grid,
        gb_per_second=reached / 1e9,
        peak_gb_per_second=peak / 1e9,
        fraction=reached / peak,
    )


def _sizes(launch: Launch) -> bytes:
    """Return a key that is equal for launches with the same grid, tensor layouts and integers."""
    arguments = [(each.shape, each.strides, isinstance(each.value, int) and each.value) for each in launch.arguments]
    return msgspec.json.encode((launch.grid, arguments))


def _median_us(launches: list[Launch]) -> float:
    return statistics.median(each.gpu_time_us or 0 for each in launches)
