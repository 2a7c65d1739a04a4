"""Selects what `warm` puts into a cache. It only reads: the action checks each record again, and writes."""

from triton_trace_collector.analysis.jobs import job_compiles
from triton_trace_collector.analysis.jobs.scheduler_ids import read_jobs
from triton_trace_collector.analysis.recompiles.variants import read_variants
from triton_trace_collector.analysis.warm.choices import add_choices
from triton_trace_collector.analysis.warm.entries import add_entries
from triton_trace_collector.model.jobs import HostModule
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.warm import WarmPlan


def warm_plan(reader: Reader, job: str) -> WarmPlan:
    """The ids of the job's compiles, autotunings and C modules that `warm` would use, and why not the others."""
    name, rows = job_compiles(reader, job)
    plan = WarmPlan(job=name)
    variants = read_variants(reader, (row for row in rows if row.frontend != "interpreter"))
    autotunes = read_jobs(reader, name, lambda each: reader.autotunes(job=each))
    unfit = add_entries(plan, reader, variants, autotunes)
    add_choices(plan, variants, autotunes, unfit)
    modules = sorted(read_jobs(reader, name, lambda each: reader.events(HostModule, each)), key=lambda m: m.time_us)
    plan.host_modules = list({(module.cache_key, module.file): module.id for module in modules}.values())
    return plan
