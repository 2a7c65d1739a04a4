"""A Reader over lists, for situations that a test cannot bring about on demand: clocks, many ranks, GPU times."""

import fnmatch
import itertools

from tests.support.spans import request_of
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import Argument, CompileDetail, Inputs
from triton_trace_collector.model.jobs import Job, Mark
from triton_trace_proto.names import common


class MemoryReader:
    def __init__(self):
        self.rows, self.all_marks, self.all_autotunes = {}, [], []
        self.inputs_read = 0
        self._runs = {}
        self._clock = itertools.count(0, 10_000_000)

    def add(self, kernel="k", constants=None, run=None, **fields):
        """A compile, ten seconds after the one before. Its hash follows from its name and constants."""
        constants = constants or {}
        arguments = [
            Argument(name=name, type="constexpr", value=str(value), declared_constexpr=True)
            for name, value in constants.items()
        ]
        compile_id = f"{len(self.rows):032x}"
        self._runs[compile_id] = run
        defaults = {
            "id": compile_id,
            "trace_id": compile_id,
            "hash": f"{kernel}{constants}",
            "status": "ok",
            "cache": "miss",
            "target": "cuda:90",
            "job": "job",
            "rank": None,
            "process": f"p{fields.get('rank')}",
            "host": "h",
            "duration_ms": 1000.0,
            "launches": 1,
            "launches_complete": True,
            "passes_state": "verified",
            "start_us": next(self._clock),
            "inputs": Inputs(arguments=arguments, cache_dir="/cache"),
        }
        self.rows[compile_id] = row = CompileDetail(kernel=kernel, **{**defaults, **fields})
        return row

    def mark(self, name, rank=None, process=None):
        self.all_marks.append(
            Mark(name=name, time_us=next(self._clock), job="job", rank=rank, process=process or f"p{rank}")
        )

    def for_group(self, compile_ids):
        return self

    def compiles(self, where):
        rows = [
            row
            for row in self.rows.values()
            if where.job in (None, row.job)
            and where.hash in (None, row.hash)
            and where.status in (None, row.status)
            and (where.kernel is None or fnmatch.fnmatchcase(row.kernel, where.kernel))
            and (where.until_us is None or row.start_us <= where.until_us)
        ]
        return sorted(rows, key=lambda row: row.start_us)[-(where.limit or len(rows)) :]

    def skim(self, where, kind):
        return iter(self.compiles(where))

    def resolve(self, reference):
        return reference

    def detail(self, compile_id):
        return self.rows[compile_id]

    def inputs(self, compile_ids):
        self.inputs_read += len(compile_ids)
        return {compile_id: self.rows[compile_id].inputs for compile_id in compile_ids}

    def spans(self, compile_id):
        """Only the resource, with the run that `add(run=...)` named."""
        resource = {common.PROCESS_ID: self.rows[compile_id].process, common.RUN_ID: self._runs[compile_id]}
        return request_of([], resource)

    def trials(self, recipe_ids):
        return {}

    def replays(self, recipe_ids):
        return {}

    def replay_of(self, compile_id):
        return None

    def attachment(self, digest):
        raise NotFoundError(digest)

    def jobs(self):
        ends = {row.job: row.start_us for row in self.rows.values()}
        totals = {"compiles": 1, "ranks": 1, "failed": 0, "running": 0, "compile_ms": 0}
        return [Job(name=name, start_us=0, end_us=end, **totals) for name, end in ends.items()]

    def events(self, kind, job):
        return []

    def gpu_events(self, jobs):
        return []

    def marks(self, job):
        return self.all_marks

    def autotunes(self, *, job=None, id=None):
        return self.all_autotunes

    def drops(self, job=None):
        return []
