"""Renders the answer of `explain` as a comment: the findings, then a line for each kind of figure."""

from collections import Counter
from collections.abc import Iterable

from triton_trace_collector.cli.markdown.findings import add_findings, add_notes, tally
from triton_trace_collector.cli.markdown.page import Page, code, joined
from triton_trace_collector.cli.views.explain import resources
from triton_trace_collector.model.explanation import Explanation
from triton_trace_proto.code.figures import Access, AccessKind, Dot, Loop

_MAX_FIGURES = 16


def render(answer: Explanation, *, everything: bool) -> str:
    page, figures = Page(), answer.figures
    shown = [each for each in answer.findings if everything or each.severity != "info"]
    scope = " in what was examined" * bool(figures.not_examined and not shown)
    page.heading(f"{code(answer.kernel)}{f' on {code(answer.target)}' * bool(answer.target)}: {tally(shown)}{scope}")
    add_findings(page, shown)
    pairs = [
        *(
            (f"{kind.value}s", _counted(_access(each) for each in figures.accesses if each.kind == kind))
            for kind in AccessKind
        ),
        ("loops", _counted(map(_loop, figures.loops))),
        ("dots", _counted(map(_dot, figures.dots))),
        *resources(answer),
    ]
    if items := [[joined(label, page.text(text))] for label, text in pairs if text]:
        page.paragraph("**Figures**")
        page.items(items, _MAX_FIGURES)
    if figures.not_examined:
        page.paragraph("**Not examined**")
        add_notes(page, figures.not_examined)
    return page.render()


def _counted(descriptions: Iterable[str]) -> str:
    return "; ".join(f"{count} {text}" for text, count in Counter(descriptions).most_common())


def _access(access: Access) -> str:
    if access.tma:
        return "by TMA"
    width = f"of {access.width_bytes} bytes" if access.width_bytes else "of unknown width"
    return width + ", asynchronous" * access.asynchronous + ", not coalesced" * (access.coalesced is False)


def _loop(loop: Loop) -> str:
    if loop.pipelined:
        return "pipelined" + f" in {loop.stages} stages" * bool(loop.stages)
    return "not pipelined" if loop.pipelined is False else "whose pipelining is not known"


def _dot(dot: Dot) -> str:
    return "without tensor cores" if dot.tensor_cores is False else f"as {dot.unit.value if dot.unit else 'unknown'}"
