"""Names a compile's variant by what sets it apart from its kernel's other variants in the job."""

from collections.abc import Sequence

from msgspec.structs import replace

from triton_trace_collector.analysis.compare.variants import choices_of, distinguishing_labels
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.variants import Variant, chosen_options, read_variants
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_proto import ids

_SIBLINGS = 2000  # compiles that one query reads, to tell variants from
_FEWEST_SIBLINGS = 32
_MOST_VARIANTS = 128  # of one kernel, besides those that are named


def names_of(reader: Reader, rows: Sequence[Compile]) -> dict[str, str]:
    """Return each compile's name by id, such as `n=1`. It is empty if the kernel has no other variant."""
    distinct: list[Compile] = []
    for job, of_job in grouped(rows, lambda row: row.job).items():
        siblings = grouped(_siblings(reader, job, of_job) if job else (), lambda row: row.kernel)
        for kernel, own in grouped(of_job, lambda row: row.kernel).items():
            others = list({_key(row): row for row in siblings.get(kernel, ())}.values())[-_MOST_VARIANTS:]
            if len(of_kernel := {_key(row): row for row in (*others, *own)}) > 1:
                distinct += of_kernel.values()
    names: dict[object, str] = {}
    for variants in grouped(read_variants(reader, distinct), lambda each: _key(each.compile)[:2]).values():
        labels = distinguishing_labels([_traits(variant) for variant in variants])
        names |= {_key(variant.compile): label for variant, label in zip(variants, labels, strict=True)}
    return {row.id: names.get(_key(row), "") for row in rows}


def _siblings(reader: Reader, job: str, rows: list[Compile]) -> list[Compile]:
    """Return compiles of a job that have the variants of these rows' kernels, or most of them. The newest are last."""
    kernels = list(dict.fromkeys(row.kernel for row in rows))
    where = CompileFilter(job=job, kernel=kernels[0] if len(kernels) == 1 else None, limit=_SIBLINGS)
    found: list[Compile] = []
    # In a large job the newest compiles may all be of one variant, while one rank has most of the variants.
    for rank in dict.fromkeys([None, rows[0].rank]):
        newest = list(reader.skim(replace(where, rank=rank), Compile))
        found = newest + found
        if len(newest) < _SIBLINGS:
            return found
    for kernel in kernels if len(kernels) > 1 else ():
        limit = max(_SIBLINGS // len(kernels), _FEWEST_SIBLINGS)
        found += reader.skim(replace(where, kernel=kernel, limit=limit), Compile)
    return found


def _key(row: Compile) -> tuple[str | None, str, str]:
    return row.job, row.kernel, row.hash or row.id  # a compile that failed early has no hash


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
