"""Groups a diff's changes into hunks, as in a unified diff."""

from bisect import bisect_left

from triton_trace_collector.model.texts import Diff, Hunk


def hunks(diff: Diff, before: bytes, after: bytes, context: int) -> list[Hunk]:
    """Return the changed lines with `context` lines around them. Unchanged lines are taken from `after`."""
    old, new = (["", *text.decode(errors="replace").split("\n")] for text in (before, after))
    left, right = _compared_line_numbers(old, diff.ignored_before), _compared_line_numbers(new, diff.ignored_after)
    context = max(context, 0)
    result: list[Hunk] = []
    i = j = 0  # the first lines after the previous change

    def add_unchanged(start: int, end: int) -> None:
        result[-1].lines += [(" ", left[i + k], right[j + k], new[right[j + k]]) for k in range(start, end)]

    for change in diff.changes:
        first_i, first_j = bisect_left(left, change.before_start), bisect_left(right, change.after_start)
        between = first_i - i
        if result and between <= 2 * context:
            add_unchanged(0, between)
        else:
            if result:
                add_unchanged(0, context)
            result.append(Hunk([]))
            add_unchanged(max(between - context, 0), between)
        i, j = bisect_left(left, change.before_end), bisect_left(right, change.after_end)
        result[-1].lines += [("-", number, None, old[number]) for number in left[first_i:i]]
        result[-1].lines += [("+", None, number, new[number]) for number in right[first_j:j]]
    if result:
        add_unchanged(0, min(context, len(left) - i))
    return result


def _compared_line_numbers(lines: list[str], ignored: list[tuple[int, int]]) -> list[int]:
    skipped = {number for start, end in ignored for number in range(start, end)}
    return [number for number in range(1, len(lines) - (lines[-1] == "")) if number not in skipped]
