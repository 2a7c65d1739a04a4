"""Prints the report of one run as JSON, or null if it recorded nothing. The pytest plugin starts this as a program.

Its arguments are the job's name and the run's start in microseconds. The variables say where the traces are.
"""

import sys

import msgspec

from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.errors import TraceError


def main(job: str, since_us: str) -> None:
    try:
        with open_traces() as traces:
            # `report` would take the name as the prefix of another job's.
            is_known = traces.compiles(job=job, limit=1) or any(each.name == job for each in traces.jobs())
            report = traces.report(job, int(since_us)) if is_known else None
    except (TraceError, OSError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
