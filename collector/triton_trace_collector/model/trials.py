"""A trial that waits for replay."""

from triton_trace_collector.model.compiles import PendingRecipe


class PendingTrial(PendingRecipe, kw_only=True):
    """A trial that was queued and has no result, with the recipe that it is derived from."""

    trial_id: str
    trial: str  # JSON, which only replay reads
