"""Queries for the viewer's pages. Their results stay small for a large job."""

from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.analysis.jobs import job_compiles, perfetto
from triton_trace_collector.model.overview import TextPlace
from triton_trace_collector.model.reader import Reader


def text_place(reader: Reader, digest: str) -> TextPlace | None:
    """A compile that has the text with this digest, and the pass or stage that made it."""
    compile_id = reader.compile_with(digest)
    if compile_id is None:
        return None
    detail = reader.detail(compile_id)
    place = TextPlace(id=detail.id, kernel=detail.kernel, job=detail.job)
    if version := next((each for each in snapshots.history(detail) if each.digest == digest), None):
        place.stage, place.pass_index, place.pass_name = version.stage, version.pass_index, version.pass_name
    return place


def perfetto_trace(reader: Reader, job: str | None = None, detailed: int | None = None) -> bytes:
    """A job's timeline in Perfetto's JSON format. The `detailed` longest compiles also get their stages and passes."""
    return perfetto.trace(reader, *job_compiles(reader, job), perfetto.DETAILED if detailed is None else detailed)
