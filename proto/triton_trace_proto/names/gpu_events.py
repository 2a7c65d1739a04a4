"""Attributes of gpu_fault and gpu_hang spans. Each is the root of its own trace, and links to its suspects."""

RECORD = "triton.gpu.event"  # JSON: a gpu_events.GpuRecord
SUSPECTS = "triton.gpu.suspects"  # string[]: the suspects' kernels, in the order of their last launches
