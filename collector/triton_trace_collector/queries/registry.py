"""The list of all queries. A line here makes a function a method of `Traces` and a route of the HTTP API."""

from triton_trace_collector.analysis.code.overflow.findings import index_overflows
from triton_trace_collector.analysis.compare import compare
from triton_trace_collector.analysis.compare.last_good import last_edit
from triton_trace_collector.analysis.compare.summaries import job_summary
from triton_trace_collector.analysis.diff.parting import parting
from triton_trace_collector.analysis.diff.texts import diff
from triton_trace_collector.analysis.explain import explain
from triton_trace_collector.analysis.gpu_events import gpu_events
from triton_trace_collector.analysis.gpu_events.imported_dumps import place_dump
from triton_trace_collector.analysis.interpreted import interpreted
from triton_trace_collector.analysis.ir.search import introduced, search
from triton_trace_collector.analysis.lines.mapping import line_map, lines
from triton_trace_collector.analysis.overview import job_overview
from triton_trace_collector.analysis.recompiles.why import why
from triton_trace_collector.analysis.report import report
from triton_trace_collector.analysis.shared_memory import shared_memory
from triton_trace_collector.analysis.warm import warm_plan
from triton_trace_collector.bundle.build import bundle
from triton_trace_collector.queries import pages, records, viewer
from triton_trace_collector.queries.attachment_batches import attachments
from triton_trace_collector.queries.query import Query, Transport, query
from triton_trace_collector.queries.signed_spans import signed_spans


class Queries:
    """Every query as a method, which runs it through `transport`."""

    transport: Transport

    compiles = query(records.compiles)
    show = query(records.show, names_lines=True)
    ir = query(records.ir)
    attachment = query(records.attachment)
    jobs = query(records.jobs)
    autotunes = query(records.autotunes, names_lines=True)
    launch_windows = query(records.launch_windows)
    marks = query(records.marks)
    drops = query(records.drops)
    pending_recipes = query(records.pending_recipes)
    pending_trials = query(records.pending_trials)

    diff = query(diff)
    parting = query(parting)
    last_edit = query(last_edit, names_lines=True)
    search = query(search)
    introduced = query(introduced)
    explain = query(explain, names_lines=True)
    why = query(why, names_lines=True)
    report = query(report, names_lines=True)
    compare = query(compare, names_lines=True)
    job_summary = query(job_summary)
    shared_memory = query(shared_memory, names_lines=True)
    index_overflows = query(index_overflows, names_lines=True)
    lines = query(lines, names_lines=True)
    line_map = query(line_map, names_lines=True)
    interpreted = query(interpreted, names_lines=True)
    gpu_events = query(gpu_events, names_lines=True)
    place_dump = query(place_dump)
    bundle = query(bundle)
    signed_spans = query(signed_spans)
    attachments = query(attachments)
    warm_plan = query(warm_plan)

    job_overview = query(job_overview)
    job_page = query(pages.job_page)
    compile_page = query(pages.compile_page)
    autotune_page = query(pages.autotune_page, names_lines=True)
    variant_names = query(pages.variant_names)
    text_place = query(viewer.text_place)
    perfetto_trace = query(viewer.perfetto_trace)


QUERIES: dict[str, Query] = {name: each.query for name, each in vars(Queries).items() if hasattr(each, "query")}
