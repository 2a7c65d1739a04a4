"""Why a kernel was compiled."""

import msgspec

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.reasons import Reason


class Why(msgspec.Struct, kw_only=True):
    """The answer of `why`: how a compile differs from the most similar earlier one."""

    compile: Compile
    summary: str  # the answer in one sentence
    earlier: Compile | None = None  # the earlier compile of the kernel that differs least
    reasons: list[Reason] = []  # empty for a cache hit of a variant that its process already had
    findings: list[Finding] = []  # the reasons as a finding; empty for a first compile and for a cache hit
    seconds_lost: float = 0.0  # 0 for a first compile and for a cache hit
    identical_code: bool | None = None  # to `earlier`'s, line numbers apart; None when that is not known
    # When `earlier` is the same compile in another process: why this process needed one more variant at all.
    variant_reasons: list[Reason] = []
