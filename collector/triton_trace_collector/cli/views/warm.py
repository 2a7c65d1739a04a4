"""Shows what `warm` did."""

import shlex

from rich.console import RenderableType

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.base.units import counted, listed
from triton_trace_collector.cli import output
from triton_trace_collector.model.warm import Item, NotWarmed, WarmResult

_ITEMS: dict[Item, str] = {"compile": "compile", "choice": "autotuning choice", "host_module": "C module"}
_NAMED_KERNELS = 5


def render(result: WarmResult) -> list[RenderableType]:
    title = f"{'Nothing was put into' if result.is_empty else 'Warmed'} {result.cache} from the job {result.job}"
    counts = zip(_ITEMS.values(), (result.compiles, result.choices, result.host_modules), strict=True)
    rows = [(f"{name}s", each.written, each.present) for name, each in counts if each.written or each.present]
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in result.variables.items())
    alike = grouped(result.not_warmed, lambda each: (each.item, each.cause, each.reason)).values()
    return [
        output.styled(title, "bold"),
        *([output.indented(output.table(["", ">written", ">there already"], rows))] if rows else []),
        *output.section("Not warmed", *(output.styled(_describe(same)) for same in alike)),
        *output.section("Start the job with", output.styled(variables) if variables else None),
        *output.section("Notes", *map(output.styled, result.notes)),
    ]


def _describe(same: list[NotWarmed]) -> str:
    first, kernels = same[0], list(dict.fromkeys(each.kernel for each in same))
    named = listed(kernels, _NAMED_KERNELS)
    return f"{counted(len(same), _ITEMS[first.item])} of {named} ({first.cause}): {first.reason}"
