"""Renders the answer of `compare` as a comment: what got worse, and at which line."""

from collections.abc import Iterator, Sequence

from triton_trace_collector.analysis.compare.gate import format_metric, growth, losses
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.base.units import counted
from triton_trace_collector.cli.markdown.page import Page, code, joined
from triton_trace_collector.cli.views.code_changes import last_line
from triton_trace_collector.model.compare import Comparison, Effect, KernelChange, Metric, Unmatched

_MAX_WORSE = 10
_MAX_OTHERS = 5
_MAX_CAUSES = 3

Kernel = KernelChange | Unmatched


def render(result: Comparison) -> str:
    page = Page()
    kernels: list[Kernel] = [*result.kernels, *result.added]
    worse = [(kernel, item) for kernel in kernels for item in _worse(page, kernel)]
    count = len({kernel.kernel for kernel, _ in worse})
    if count:
        page.heading(f"{counted(count, 'Triton kernel')} got worse")
    elif result.violations:
        page.heading("Triton kernels break a rule")
    elif result.unchecked or not result.kernels or not all(map(_is_examined, result.kernels)):
        page.heading("Triton kernels could not be fully compared")
    else:
        page.heading("No Triton kernel got worse")
    page.items(_by_place(worse), _MAX_WORSE)
    for rule, broken in grouped(result.violations, lambda violation: violation.rule).items():
        page.paragraph(f"**Broken rule:** {code(rule)}, by {counted(len(broken), 'variant')}")
        if rule not in ("code-quality", "failures", "spills"):  # The list above has these.
            page.items([[page.text(each.message)] for each in broken], _MAX_OTHERS)
    for rule in result.unchecked:
        page.paragraph(f"**Not checked:** {page.text(rule)}.")
    if better := [(each, item) for each in result.kernels for item in _code_changes(page, each, "better")]:
        page.paragraph("**Better**")
        page.items(_by_place(better), _MAX_OTHERS)
    page.paragraph(_totals(page, result))
    notes = [*result.notes, *(note for each in result.kernels for note in each.not_examined)]
    page.items([[page.text(note)] for note in dict.fromkeys(notes)], _MAX_OTHERS)
    return page.render()


Item = tuple[str, str, str]  # in Markdown: a place, what changed there, and the source at that place


def _worse(page: Page, kernel: Kernel) -> Iterator[Item]:
    definition = page.place(kernel.file, kernel.line)
    is_new_failure = isinstance(kernel, Unmatched) or kernel.status_before == "ok"
    if kernel.error and is_new_failure:
        cause = page.text(f"{kernel.error.type}: {last_line(kernel.error.message)}")
        yield page.place(kernel.error.file, kernel.error.line) or definition, f"it fails with {cause}", ""
    elif is_new_failure and not kernel.rejected and _status(kernel) in ("failed", "crashed"):
        yield definition, f"it {_status(kernel)}", ""
    if isinstance(kernel, KernelChange):
        yield from _code_changes(page, kernel, "worse")
    if "spills" in kernel.measures and (growth(kernel.measures["spills"]) or 0) > 0:
        yield definition, f"{_measure(kernel, 'spills')} bytes", ""


def _status(kernel: Kernel) -> str:
    return kernel.status if isinstance(kernel, Unmatched) else kernel.status_after


def _is_examined(change: KernelChange) -> bool:
    return change.code_examined or change.rejected or "failed" in (change.status_before, change.status_after)


def _code_changes(page: Page, change: KernelChange, effect: Effect) -> Iterator[Item]:
    # Barriers and fences change with the pipelining or the dots that a kernel lost, and would distract from that.
    left_out = ("barriers", "fences") if losses(change) else ()
    for each in change.code_changes:
        if each.effect == effect and each.kind not in left_out:
            yield page.place(each.file, each.line), page.text(each.summary), code(each.text)


def _by_place(found: Sequence[tuple[Kernel, Item]]) -> list[list[str]]:
    """Return one list item for each line of a kernel, whatever the number of its variants."""
    items = []
    for (name, place), entries in grouped(found, lambda each: (each[0].kernel, each[1][0])).items():
        first, (_, _, source) = entries[0]
        what, *others = ([item[1] for _, item in own] for own in grouped(entries, lambda each: id(each[0])).values())
        which = f" ({code(first.variant)})" * bool(first.variant)
        if others:
            example = "" if all(each == what for each in others) else f", such as {code(first.variant) or 'one'}"
            which = f" ({counted(len(others) + 1, 'variant')}{example})"
        title = joined(f"{f'**{place}** in ' if place else ''}{code(name)}{which}", "; ".join(what[:_MAX_OTHERS]))
        items.append([title, source])
    return items


def _measure(kernel: Kernel, metric: Metric) -> str:
    before, after = (
        format_metric(metric, each) for each in (kernel.measures[metric].before, kernel.measures[metric].after)
    )
    return f"{metric.replace('-', ' ')} went from {before} to {after}"


def _totals(page: Page, result: Comparison) -> str:
    same = sum(each.same_assembly for each in result.kernels)
    parts = [f"Compared {counted(len(result.kernels), 'variant')}: {same:,} with the same code"]
    parts += [
        f"{len(kernels):,} {word}" for kernels, word in ((result.added, "new"), (result.removed, "gone")) if kernels
    ]
    changed = [each for each in result.kernels if not each.same_assembly]
    causes = list(dict.fromkeys(reason.summary for each in changed for reason in each.inputs))
    listed = "; ".join(map(page.text, causes[:_MAX_CAUSES])) + "; …" * (len(causes) > _MAX_CAUSES)
    return ", ".join(parts) + "." + (f" What changed: {listed}." if causes else "")
