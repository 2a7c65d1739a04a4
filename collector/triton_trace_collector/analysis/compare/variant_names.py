"""Names a compile's variant by what sets it apart from its kernel's other variants in the job."""

from collections.abc import Iterator, Sequence

from triton_trace_collector.analysis.compare.variants import choices_of, distinguishing_labels
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.variants import Variant, chosen_options, read_variants
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_proto import ids

# A variant is told from those among its kernel's newest compiles. The kernels of one request share this many.
_SIBLINGS = 2000
_FEWEST_SIBLINGS = 32
_MOST_VARIANTS = 128  # of one kernel, besides those that are named


def names_of(reader: Reader, rows: Sequence[Compile]) -> dict[str, str]:
    """Return each compile's name by id, such as `n=1`. It is empty if the kernel has no other variant."""
    names: dict[str, str] = {}
    for own, siblings in _with_siblings(reader, rows):
        others = list({_key(row): row for row in siblings}.values())[-_MOST_VARIANTS:]
        distinct = {_key(row): row for row in (*others, *own)}
        variants = read_variants(reader, distinct.values()) if len(distinct) > 1 else []
        labels = distinguishing_labels([_traits(variant) for variant in variants])
        by_key = {_key(variant.compile): label for variant, label in zip(variants, labels, strict=True)}
        names |= {row.id: by_key.get(_key(row), "") for row in own}
    return names


def _with_siblings(reader: Reader, rows: Sequence[Compile]) -> Iterator[tuple[list[Compile], list[Compile]]]:
    """Yield the rows of each kernel in a job, with some of that kernel's compiles in the job, the newest last."""
    kernels = grouped(rows, lambda row: (row.job, row.kernel))
    limit = max(_SIBLINGS // max(len(kernels), 1), _FEWEST_SIBLINGS)
    of_one_rank: dict[str, dict[str, list[Compile]]] = {}  # by job and kernel
    for (job, kernel), own in kernels.items():
        newest = list(reader.skim(CompileFilter(job=job, kernel=kernel, limit=limit), Compile)) if job else []
        # On many ranks the newest compiles may all be of one variant, while one rank has most of the variants.
        if job and len(newest) == limit and own[0].rank is not None:
            if job not in of_one_rank:
                where = CompileFilter(job=job, rank=own[0].rank, limit=_SIBLINGS)
                of_one_rank[job] = grouped(reader.skim(where, Compile), lambda row: row.kernel)
            newest = of_one_rank[job].get(kernel, []) + newest
        yield own, [row for row in newest if row.kernel == kernel]  # a name may read as a glob


def _key(row: Compile) -> str:
    return row.hash or row.id  # a compile that failed early has no hash


def _traits(variant: Variant) -> dict[str, str]:
    """Return in words all that can tell two variants apart, starting with what the user chose."""
    inputs, definition, version = variant.inputs, variant.definition, variant.compile.triton_version
    traits = choices_of(variant) | {"version": f"Triton {version}"}
    traits |= {f"global {name}": f"{name}={value}" for name, value in inputs.globals.items()}
    traits |= {f"variable {name}": f"{name}={variant.variable(name)}" for name in inputs.cache_variables}
    traits |= {f"option {name}": f"{name}={value}" for name, value in chosen_options(inputs).items()}
    if definition:
        source = ids.digest(" ".join(function.digest for function in inputs.functions).encode())
        traits |= {"source": f"source {source[:6]}", "line": f"defined at line {definition.line}"}
    return traits
