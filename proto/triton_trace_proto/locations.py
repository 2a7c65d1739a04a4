"""Moved to triton_trace_proto.ir.locations."""

from triton_trace_proto.ir.locations import *  # noqa: F403
