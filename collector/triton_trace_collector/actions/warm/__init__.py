"""`warm`: fills a Triton cache with a job's compiles, autotuning choices and C modules, straight from the record."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from triton_trace_collector.actions.other_python import find_python
from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.actions.trust import TrustedRecord, read_records
from triton_trace_collector.actions.warm import choices, entries
from triton_trace_collector.actions.warm.cache_folder import CacheFolder, NotWarmedError
from triton_trace_collector.actions.warm.installed_triton import InstalledTriton, installed_triton
from triton_trace_collector.actions.warm.notes import add_notes
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.warm import Counts, Item, NotWarmed, PlannedEntry, WarmPlan, WarmResult
from triton_trace_collector.queries.registry import Queries
from triton_trace_proto.names import common, launches
from triton_trace_proto.names import compiles as names
from triton_trace_proto.warmed_cache import Manifest, ManifestKernel

_ENTRIES_AT_ONCE = 25


def warm(
    traces: Queries,
    job: str,
    cache: str | os.PathLike[str],
    *,
    used_at: str | None = None,
    python: str | None = None,
    trust: bool = False,
) -> WarmResult:
    """Fill the Triton cache in the folder `cache`, so that the job's next start compiles and measures nothing.

    `used_at` is the folder's path when it is used, if it will be moved. Only records of the Triton build of `python`
    are written. `trust` accepts records that this user did not write on this host.
    """
    if not os.fspath(cache):
        raise TraceError("the cache's folder is an empty path: name the folder that TRITON_CACHE_DIR will name")
    if used_at is not None and not os.path.isabs(used_at):
        raise TraceError(f"--used-at is {used_at!r}, but must be an absolute path")
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(installed_triton, python and find_python(python))
        plan = traces.warm_plan(job)
        wanted = [id for entry in plan.entries for id in (entry.id, *entry.used_ids)]
        records = read_records(traces, [*wanted, *(each.id for each in plan.choices), *plan.host_modules], trust=trust)
        triton = asking.result()
    path = os.path.abspath(os.path.expanduser(cache))
    try:
        folder = CacheFolder(path, used_at and os.path.normpath(used_at))
        result = _Warmer(traces, plan, records, folder, triton).run()
    except OSError as error:
        raise TraceError(f"cannot write the cache {path}: {error.strerror}") from None
    add_notes(result, plan, records, has_triton=triton is not None)
    return result


class _Warmer:
    def __init__(
        self,
        traces: Queries,
        plan: WarmPlan,
        records: dict[str, TrustedRecord],
        cache: CacheFolder,
        triton: InstalledTriton | None,
    ) -> None:
        self._traces, self._plan, self._records, self._cache, self._triton = traces, plan, records, cache, triton
        self._result = WarmResult(job=plan.job, cache=cache.path, used_at=cache.used_at, not_warmed=[*plan.not_warmed])
        self._manifest = Manifest(
            job=plan.job, host=os.uname().nodename, uid=os.getuid(), kernels=[], choices=[], not_warmed=[]
        )
        self._listed_choices: set[str] = set()

    def run(self) -> WarmResult:
        """Write the compiles before the choices, so that a running job never gets a choice that it must compile."""
        planned, result = self._plan.entries, self._result
        with progress_bar("Warming") as update:
            for start in range(0, len(planned), _ENTRIES_AT_ONCE):
                update(start, len(planned))
                self._write_compiles(planned[start : start + _ENTRIES_AT_ONCE])
        self._write_choices()
        self._write_host_modules()
        if self._manifest.kernels or self._manifest.choices or not result.is_empty:
            self._manifest.not_warmed = [
                (each.kernel, each.reason)
                for each in result.not_warmed
                if each.item == "compile" or (each.item == "choice" and each.id not in self._listed_choices)
            ]
            self._manifest.kernels.sort(key=lambda each: (each.kernel, each.hash))  # so that an image is reproducible
            self._cache.write_manifest(result.job, msgspec.json.encode(self._manifest))
        return result

    def _write_compiles(self, planned: list[PlannedEntry]) -> None:
        absent = []
        for entry in planned:
            with self._trying("compile", entry.id) as record:
                self._require_same_build(record)
                key, name = entries.entry_name(record)
                if listed := self._cache.whole_entry(key, name):
                    _count(self._result.compiles, written=self._cache.repoint(key, name, listed))
                    self._list_for_preload(entry)
                else:
                    absent.append(entry)
        contents = entries.read_contents(self._traces, (self._records[entry.id] for entry in absent))
        for entry in absent:
            with self._trying("compile", entry.id) as record:
                entries.write_compile(self._cache, record, contents)
                self._result.compiles.written += 1
                self._list_for_preload(entry)

    def _list_for_preload(self, entry: PlannedEntry) -> None:
        for record in map(self._records.__getitem__, entry.used_ids):
            known = record.attributes
            kernel = ManifestKernel(
                kernel=known.text(common.KERNEL_NAME) or "",
                hash=known.text(names.HASH) or "",
                target=known.text(names.TARGET),
                triton_build=record.resource.text(common.TRITON_BUILD),
                frontend=known.text(names.FRONTEND),
                source_digests=known.array(names.SOURCE_DIGESTS, str),
                unkeyed=known.text(names.SOURCE_UNKEYED),
                specialization=known.text(names.SPECIALIZATION),
            )
            self._manifest.kernels.append(kernel)

    def _write_choices(self) -> None:
        # A measured choice comes first, since `preload` keeps the first one for a key.
        for choice in sorted(self._plan.choices, key=lambda each: launches.NO_GPU in self._records[each.id].attributes):
            with self._trying("choice", choice.id) as record:
                self._require_same_build(record)
                choices.read_choice(record)
                self._manifest.choices.append(choices.for_manifest(record, choice.winner_hash))
                self._listed_choices.add(choice.id)
                if (written := choices.write_choice(self._cache, record)) is not None:
                    _count(self._result.choices, written=written)

    def _write_host_modules(self) -> None:
        contents = entries.read_contents(self._traces, map(self._records.__getitem__, self._plan.host_modules))
        for id in self._plan.host_modules:
            with self._trying("host_module", id) as record:
                _count(self._result.host_modules, written=entries.write_host_module(self._cache, record, contents))

    def _require_same_build(self, record: TrustedRecord) -> None:
        if self._triton and record.resource.text(common.TRITON_BUILD) not in (None, self._triton.build):
            version = record.resource.text(common.TRITON_VERSION)
            raise NotWarmedError(
                "other_build",
                f"It is from a build of Triton {version}, and the Triton {self._triton.version} here is another build, "
                "which would never read it. Name the job's Python with --python, or compile the job for this Triton "
                "with `triton-trace recompile` and warm the new job.",
            )

    @contextlib.contextmanager
    def _trying(self, item: Item, id: str) -> Iterator[TrustedRecord]:
        """Yield a record, and list it as not warmed if the block cannot write it."""
        record = self._records[id]
        name = record.attributes.text(common.KERNEL_NAME) or record.attributes.text(names.MODULE_FILE) or "?"
        try:
            yield record
        except NotWarmedError as error:
            self._result.not_warmed.append(
                NotWarmed(item=item, id=id, kernel=name, cause=error.cause, reason=str(error))
            )
        except OSError as error:
            reason = f"Its folder in the cache is a link or cannot be written: {error.strerror}."
            self._result.not_warmed.append(NotWarmed(item=item, id=id, kernel=name, cause="unwritable", reason=reason))


def _count(counts: Counts, *, written: bool) -> None:
    counts.written += written
    counts.present += not written
