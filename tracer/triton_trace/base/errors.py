"""The exception that the tracer raises in a job, if the job asks for it."""


class AfterWarmError(RuntimeError):
    """Raised under TRITON_TRACE_AFTER_WARM=raise, in place of a compile, a load from disk or an autotuning."""

    __module__ = "triton_trace"

    work: str | None = None  # compile, autotuning or graph
    kernel: str | None = None  # for a graph, its function
    cause: str | None = None
    name: str | None = None  # the argument or option that is the cause
    file: str | None = None  # with `line`: the call site
    line: int | None = None
