"""Attributes that say on whose behalf, and when, something was compiled or tuned."""

# On a compile, an autotuning, a launch error and a refusal.
LABEL_PREFIX = "triton.label."
REQUEST_TRACE_ID = "triton.request.trace_id"  # of the span that the application had open
REQUEST_SPAN_ID = "triton.request.span_id"
AFTER_WARM = "triton.after_warm"  # true if its process, or the one that it was forked from, had marked "warm"

# A `wait` span lies in the application's trace, and stands for a compile, an autotuning or a refusal.
KIND_WAIT = "wait"
WAITED_FOR = "triton.waited_for"  # the trace id of that

# Work that AFTER_WARM=raise did not let begin.
KIND_REFUSAL = "refusal"
REFUSED_WORK = "triton.refusal.work"  # compile, autotuning or graph
REFUSED_CAUSE = "triton.refusal.cause"  # a clause that follows "because"
REFUSED_NAME = "triton.refusal.name"  # the argument or option that is the cause
REFUSED_COUNT = "triton.refusal.count"  # how often since its last span
