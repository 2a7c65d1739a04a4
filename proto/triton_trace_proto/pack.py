"""Moved to triton_trace_proto.attachments.pack."""

from triton_trace_proto.attachments.pack import *  # noqa: F403
