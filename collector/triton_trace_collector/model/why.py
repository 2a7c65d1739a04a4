"""Why a kernel was compiled."""

import msgspec

from triton_trace_collector.model.compiles import Compile, Reason


class Why(msgspec.Struct, kw_only=True):
    compile: Compile
    summary: str  # the answer in one sentence
    earlier: Compile | None = None  # the earlier compile of the kernel that differs least
    reasons: list[Reason] = []  # empty for a cache hit that is nothing new to its process
    seconds_lost: float = 0.0  # 0 for a first compile and for a cache hit
    identical_code: bool | None = None  # to `earlier`'s, line numbers apart; None when that cannot be told
    # When `earlier` is the same compile in another process: why this process needed one more variant at all.
    variant_reasons: list[Reason] = []
