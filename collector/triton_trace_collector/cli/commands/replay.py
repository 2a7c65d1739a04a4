import contextlib
import signal
from typing import Annotated

from triton_trace_collector.cli import output
from triton_trace_collector.cli.options import Location, option


def replay(
    where: Location,
    follow: Annotated[bool, option("--follow", "Keep going, and replay recipes as they arrive.")] = False,
) -> None:
    """Replay the recipes that are still pending, with the Triton of this environment.

    A recipe needs the build of Triton that compiled it. The exit code is 1 if any is left for another machine.
    """
    from triton_trace_collector.actions.replay_worker import Worker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        where.open(create=True) as traces,
        contextlib.closing(Worker(traces, where.settings(), lambda line: output.show(line, page=False))) as worker,
    ):
        if follow:
            with contextlib.suppress(KeyboardInterrupt):
                worker.follow(output.note)
        elif not worker.replay_all():
            output.note("No recipe is waiting for replay.", "dim")
