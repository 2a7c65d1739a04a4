"""Moved to triton_trace_proto.ir.portable."""

from triton_trace_proto.backends import BINARY_STAGES as BINARY_STAGES
from triton_trace_proto.ir.portable import *  # noqa: F403
