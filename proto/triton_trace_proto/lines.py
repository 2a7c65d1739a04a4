"""Moved to triton_trace_proto.ir.lines."""

from triton_trace_proto.ir.lines import *  # noqa: F403
