"""A reason: one difference between two compiles that made Triton compile the later one."""

from typing import Literal

import msgspec

from triton_trace_collector.model.remedies import Remedy

ReasonKind = Literal[
    "first",
    "graph",
    "dtype",
    "specialization",
    "constexpr",
    "option",
    "source",
    "environment",
    "version",
    "target",
    "cache",
    "code",
    "override",
]

Cause = Literal[
    "first",
    "changed",  # the type or value is another, and no word below says more
    "unknown",  # the record does not show the cause
    # graph
    "guard",  # Dynamo compiled a function again, because a guard failed
    # dtype
    "integer_width",  # an integer reached 2**31, or fell below it
    "tuple_length",
    # specialization
    "divisibility",
    "equal_to_1",
    "alignment",
    "pointer_range",  # AMD specializes on whether a tensor is within 2 GB
    # constexpr
    "global",
    "address",  # the value's repr holds its address
    "wrapped",  # only one call wrapped the value in tl.constexpr()
    # source
    "edited",
    "line_moved",
    "same_name",  # two files define the name: they may be two kernels, or two versions of one
    "regenerated",  # Inductor generated other code under the same name
    "inductor_copy",  # torch.compile compiles its own copy of a user's kernel
    # cache
    "forced",  # TRITON_ALWAYS_COMPILE
    "earlier_failure",  # Triton does not cache failures
    "not_cached",  # one of the two compiles did not use Triton's cache
    "other_folder",
    "other_host",
    "concurrent",  # the earlier compile had not finished
    "absent",  # the same folder no longer had the entry
    "damaged",  # a file of the entry is missing, empty, truncated or unreadable
    "moved",  # the entry points into another folder
    "manager",  # a cache manager other than Triton's default
    "unwritable",
    "race",  # a file went missing or stale while Triton was using it
    "stale",  # the cached code was built from a value that has changed
    # code: the cache key is the same as the earlier compile's, and the code is not
    "different_code",
    "unkeyed",  # a value that the cache key leaves out has changed
    "overridden",
    # override
    "applied",
    "later_stage",  # applied, but a later stage's file replaced the result
    "cache_hit",
    "other_hash",
    "file_name",
    "disabled",
    "no_file",
    "left_in_cache",  # a hit on code that an earlier compile overrode
]


class Reason(msgspec.Struct, kw_only=True):
    """One cause of a compile. `advice`, `remedy` and `checked` are as in a finding."""

    kind: ReasonKind
    cause: Cause
    summary: str  # a clause that can follow "because", such as "n is not divisible by 16"
    name: str | None = None
    before: str | None = None  # for display, like `after`; programs switch on `kind` and `cause`
    after: str | None = None
    advice: str | None = None
    remedy: Remedy | None = None
    checked: bool = False


def summarize(reasons: list[Reason]) -> str:
    """Join the reasons' summaries into one clause."""
    return ", and ".join(reason.summary for reason in reasons)
