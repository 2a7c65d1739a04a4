"""Sums over each job's compiles.

Without transactions a running total would count a repeated write twice. So a writer only gives the job a new stamp,
after its rows, and a reader sums anew the jobs whose stamp it has not seen.
"""

import os
from collections.abc import Collection

import msgspec

from triton_trace_collector.model.jobs import Job
from triton_trace_collector.store.clickhouse.database import Database, among
from triton_trace_collector.store.clickhouse.schema import JOB_COMPILES, JOBS


class JobSums:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[str, tuple[str, Job | None]] = {}

    def stamp(self, jobs: Collection[str]) -> None:
        """Mark these jobs as changed, so that readers sum them again."""
        self._database.insert(JOBS, [(job, os.urandom(8).hex()) for job in jobs])

    def read(self) -> list[Job]:
        stamps = {row[0]: row[1] for row in self._database.select("SELECT job, stamp FROM jobs FINAL")}
        known = {job: entry for job, entry in self._known.items() if entry[0] == stamps.get(job)}
        if changed := stamps.keys() - known.keys():
            sums = self._sum(changed)
            known |= {job: (stamps[job], sums.get(job)) for job in changed}
        self._known = known
        jobs = [msgspec.structs.replace(job) for _, job in known.values() if job]  # callers change them
        return sorted(jobs, key=lambda job: (job.start_us, job.name))

    def _sum(self, jobs: Collection[str]) -> dict[str, Job]:
        self._database.catch_up(JOB_COMPILES)
        return {
            row[0]: Job(*row)
            for wanted in among("job", jobs)
            for row in self._database.select(
                "SELECT job, -max(minus_start_us), max(duration_us - minus_start_us), count(),"
                " greatest(uniqExact(rank), 1), countIf(alarm), 0 AS running, sum(toFloat64(duration_us)) / 1000"
                f" FROM job_compiles FINAL WHERE {wanted} AND NOT moved GROUP BY job"
            )
        }
