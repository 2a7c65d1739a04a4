"""Names a compile's variant by what sets it apart from its kernel's other variants in the job."""

from collections.abc import Sequence

from triton_trace_collector.analysis.compare.variants import choices_of, distinguishing_labels
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.variants import Variant, chosen_options, read_variants
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import SELDOM_READ, CompileFilter, Reader
from triton_trace_proto import ids

# A variant is told from those among its kernel's newest compiles. The kernels of one request share this many.
_SIBLINGS = 4000
_FEWEST_SIBLINGS = 64
_MOST_VARIANTS = 128  # of one kernel, besides those that are named


def names_of(reader: Reader, rows: Sequence[Compile]) -> dict[str, str]:
    """Return each compile's name by id, such as `n=1`. It is empty if the kernel has no other variant."""
    kernels = grouped(rows, lambda row: (row.job, row.kernel))
    limit = max(_SIBLINGS // max(len(kernels), 1), _FEWEST_SIBLINGS)
    names: dict[str, str] = {}
    for (job, kernel), own in kernels.items():
        siblings = (
            reader.compiles(CompileFilter(job=job, kernel=kernel, limit=limit, unread=SELDOM_READ)) if job else []
        )
        others = list({_key(row): row for row in siblings if row.kernel == kernel}.values())[-_MOST_VARIANTS:]
        distinct = {_key(row): row for row in (*others, *own)}
        variants = read_variants(reader, distinct.values()) if len(distinct) > 1 else []
        labels = distinguishing_labels([_traits(variant) for variant in variants])
        by_key = {_key(variant.compile): label for variant, label in zip(variants, labels, strict=True)}
        names |= {row.id: by_key.get(_key(row), "") for row in own}
    return names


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
