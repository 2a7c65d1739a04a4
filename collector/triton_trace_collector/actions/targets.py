"""Parses the names of GPU targets, as users write them and as jobs recorded them."""

from triton_trace import nogpu
from triton_trace_collector.errors import TraceError


def checked_target(target: str | None) -> str | None:
    """Return the normal spelling of a --target value, or raise TraceError for an unknown GPU."""
    try:
        return None if target is None else str(nogpu.parse_target(target))
    except nogpu.TargetError as error:
        raise TraceError(str(error)) from None


def known_target(name: str) -> str | None:
    """Return the normal spelling of a target that Triton compiles for, or None. A job may have run on another."""
    try:
        return str(nogpu.parse_target(name, needs_limits=False))
    except nogpu.TargetError:
        return None
