"""Selects what `warm` puts into a cache. It only reads: the action checks each record again, and writes."""

import msgspec

from triton_trace_collector.analysis.jobs import job_compiles
from triton_trace_collector.analysis.jobs.scheduler_ids import read_jobs
from triton_trace_collector.analysis.warm.choices import add_choices
from triton_trace_collector.analysis.warm.entries import add_entries
from triton_trace_collector.base.paging import check_page, first_page
from triton_trace_collector.model.jobs import HostModule
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.warm import WarmPlan

_LISTS = ("entries", "choices", "host_modules", "not_warmed")


def warm_plan(reader: Reader, job: str, *, limit: int | None = None, offset: int = 0) -> WarmPlan:
    """The ids of the job's compiles, autotunings and C modules that `warm` would use, and why not the others.

    `limit` and `offset` page each of the lists.
    """
    check_page(limit, offset)
    name, rows = job_compiles(reader, job)
    plan = WarmPlan(job=name)
    compiled = [row for row in rows if row.frontend != "interpreter"]
    autotunes = read_jobs(reader, name, lambda each: reader.autotunes(job=each))
    altered = add_entries(plan, reader, compiled, autotunes)
    add_choices(plan, reader, compiled, autotunes, altered)
    modules = sorted(read_jobs(reader, name, lambda each: reader.events(HostModule, each)), key=lambda m: m.time_us)
    plan.host_modules = list({(module.cache_key, module.file): module.id for module in modules}.values())
    return msgspec.structs.replace(plan, **{each: first_page(getattr(plan, each), limit, offset) for each in _LISTS})
