"""Parses and checks the rules of `compare --fail-on`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast, get_args

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.base.units import counted, duration, short_id, short_place
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compare import (
    CodeChange,
    CodeChangeKind,
    Comparison,
    KernelChange,
    Measure,
    Metric,
    Violation,
)
from triton_trace_proto import quantities

METRICS: tuple[Metric, ...] = get_args(Metric)
RESOURCES: tuple[Metric, ...] = ("registers", "spills", "shared-memory")
_FAILED = ("failed", "crashed")
_CODE_QUALITY = "code-quality"
_QUALITIES: tuple[CodeChangeKind, ...] = ("access_width", "pipelining", "tensor_cores")
_EVENTS = ("failures", _CODE_QUALITY, "code", "added", "removed")
_ANY = "any"
_ALIASES = {"spill": "spills", "shared": "shared-memory", "register": "registers", "failure": "failures"}
# Times vary from run to run, so by default they may grow by a share, and in any case by an amount (ms, µs).
_DEFAULT_TOLERANCES = {"compile-time": (0.25, 100.0), "launch-time": (0.10, 2.0)}
_TIME_UNITS_PER_SECOND = {"compile-time": 1e3, "launch-time": 1e6}
_RULE = re.compile(r"([a-z_-]+)\s*(?:[=:>]\s*\+?(\d{1,12}(?:\.\d{1,12})?)\s*(\S*))?", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    """One rule, such as `registers=8`, with the growth that it allows."""

    text: str
    name: str
    share: float = 0.0  # growth within either of these is allowed
    amount: float = 0.0
    required: bool = True  # false for the parts of `any`, which apply where there is data


def parse(text: str | None) -> list[Rule]:
    """Parse comma-separated rules, expanding `any`."""
    if text is None:
        return []
    rules = []
    for part in filter(None, map(str.strip, text.split(","))):
        if part.lower() == _ANY:
            rules += [
                Rule(part, name, *_DEFAULT_TOLERANCES.get(name, (0, 0)), required=False)
                for name in (*METRICS, "failures")
            ]
        else:
            rules.append(_parse_rule(part))
    if not rules:  # as from a variable that CI left unset
        raise TraceError("--fail-on is empty, so it would check nothing. Give a rule, such as any.")
    # A rule that is spelled out replaces its part of `any`.
    named = {rule.name for rule in rules if rule.required}
    return [rule for rule in rules if rule.required or rule.name not in named]


def _parse_rule(text: str) -> Rule:
    parts = _RULE.fullmatch(text)
    name = parts[1].lower().replace("_", "-") if parts else ""
    name = _ALIASES.get(name, name)
    if parts is None or name not in (*METRICS, *_EVENTS):
        known = ", ".join((*METRICS, *_EVENTS, _ANY))
        raise TraceError(
            f"--fail-on does not know {text!r}. Use {known}; a measure may have a limit, as in registers=8."
        )
    if parts[2] is None:
        return Rule(text, name, *_DEFAULT_TOLERANCES.get(name, (0, 0)))
    if name in _EVENTS:
        raise TraceError(f"--fail-on {name} takes no limit.")
    if parts[3] == "%":
        return Rule(text, name, share=float(parts[2]) / 100)
    try:
        return Rule(text, name, amount=_parse_amount(name, parts[2], parts[3]))
    except ValueError as error:
        raise TraceError(f"--fail-on {name}: the limit {error}. It may also be in %.") from None


def _parse_amount(name: str, number: str, unit: str) -> float:
    if name in _TIME_UNITS_PER_SECOND:
        # Rounded, so that a growth of exactly the limit stays within it.
        return round(quantities.seconds(number + unit, needs_unit=True) * _TIME_UNITS_PER_SECOND[name], 6)
    if name != "registers":
        return quantities.size(number + unit)
    if unit:
        raise ValueError(f"is {number + unit!r}, but must be a count")
    return float(number)


def check(rules: list[Rule], result: Comparison) -> tuple[list[Violation], list[str]]:
    """Return the violations, and the rules that lack data. A gate must not pass for lack of data."""
    # A variant can be both paired and added, and then breaks a rule only once.
    once = (grouped(_violations(rule, result), lambda violation: violation.compile_id).values() for rule in rules)
    violations = [alike[0] for groups in once for alike in groups]
    unchecked = [_why_unchecked(rule, result) for rule in rules]
    if all(rule.name != "failures" for rule in rules) and (failed := sum(map(_newly_fails, result.kernels))):
        cause = f"{counted(failed, 'variant')} no longer compiled or loaded. `--fail-on failures` names which"
        unchecked += [f"{rule.text}: {cause}" for rule in rules if rule.name == _CODE_QUALITY]
    return violations, list(dict.fromkeys(filter(None, unchecked)))


def needs_code(rules: list[Rule]) -> bool:
    return any(rule.name in ("code", _CODE_QUALITY) for rule in rules)


def losses(change: KernelChange) -> list[CodeChange]:
    """Return the changes that break the rule `code-quality`."""
    return [each for each in change.code_changes if each.effect == "worse" and each.kind in _QUALITIES]


def growth(measure: Measure) -> float | None:
    """Return the change as a fraction of the earlier value, or None if either value is missing."""
    if measure.before is None or measure.after is None:
        return None
    if not measure.before:
        return math.inf if measure.after else 0.0
    return measure.after / measure.before - 1


def format_metric(metric: Metric, value: float | None) -> str:
    if value is None or metric == "compile-time":
        return duration(value)
    return duration(value / 1000) if metric == "launch-time" else f"{value:,.0f}"


def _violations(rule: Rule, result: Comparison) -> Iterator[Violation]:
    def violation(kernel: str, variant: str, compile_id: str, message: str) -> Violation:
        subject = f"{kernel} ({variant})" if variant else kernel
        return Violation(rule=rule.text, kernel=kernel, message=f"{subject} {message}", compile_id=compile_id)

    for change in result.kernels:
        if message := _describe_violation(rule, change):
            yield violation(change.kernel, change.variant, change.after, message)
    for new in result.added:
        if rule.name == "added":
            yield violation(new.kernel, new.variant, new.compile_id, "is new")
        elif rule.name == "failures" and new.status in _FAILED and not new.rejected:
            yield violation(new.kernel, new.variant, new.compile_id, f"is new, and {new.status}")
        elif excess := _describe_growth(rule, new.measures):
            against = f"against its nearest variant, {short_id(new.baseline)}, " if new.baseline else ""
            yield violation(new.kernel, new.variant, new.compile_id, f"is new, and {against}{excess}")
    for old in result.removed if rule.name == "removed" else ():
        yield violation(old.kernel, old.variant, old.compile_id, "is gone")


def _describe_violation(rule: Rule, change: KernelChange) -> str | None:
    if rule.name == "failures":
        return f"{change.status_after}, and did not before" if _newly_fails(change) else None
    if rule.name == _CODE_QUALITY:
        found = [each.summary + (f" at {_place(each)}" if each.line else "") for each in losses(change)]
        return f"got worse: {'; '.join(found)}" if found else None
    if rule.name == "code":
        return "has different code" if change.identical_code is False else None
    return _describe_growth(rule, change.measures)


def _newly_fails(change: KernelChange) -> bool:
    return change.status_before not in _FAILED and change.status_after in _FAILED and not change.rejected


def _place(change: CodeChange) -> str:
    return short_place(change.file, change.line)


def _describe_growth(rule: Rule, measures: dict[Metric, Measure]) -> str | None:
    """Say how the rule's metric grew, if it grew by more than the rule allows."""
    metric = cast(Metric, rule.name)
    measure = measures.get(metric, Measure())
    if measure.before is None or measure.after is None:
        return None
    if measure.after - measure.before <= max(rule.amount, rule.share * measure.before):
        return None
    return f"grew in {metric} from {format_metric(metric, measure.before)} to {format_metric(metric, measure.after)}"


def _why_unchecked(rule: Rule, result: Comparison) -> str | None:
    """Say why the data cannot decide a rule. Return None if it can."""
    if rule.name in ("added", "removed"):
        return None
    if not result.kernels:
        return f"{rule.text}: the jobs have no kernel in common"
    statuses = [*(change.status_after for change in result.kernels), *(new.status for new in result.added)]
    if unfinished := sum(status in ("running", "lost") for status in statuses):
        return f"{rule.text}: {counted(unfinished, 'compile')} of {result.after} did not end"
    made = [change for change in result.kernels if change.status_before == change.status_after == "ok"]
    if rule.name == "code" and (unknown := sum(change.identical_code is None for change in made)):
        return (
            f"{rule.text}: for {counted(unknown, 'kernel')}, no PTX or AMDGCN was kept, or ptxas or its flags changed"
        )
    if rule.name == _CODE_QUALITY and (unread := [change for change in made if not change.code_examined]):
        cause = next(iter(unread[0].not_examined), "No PTX or AMDGCN was kept.").removesuffix(".")
        return f"{rule.text}: the code of {counted(len(unread), 'kernel')} was not fully examined. {cause}"
    if rule.name not in METRICS:
        return None
    unknown = sum(growth(change.measures[rule.name]) is None for change in made)
    if rule.name in _DEFAULT_TOLERANCES:
        cause = "a cache hit has no compile time" if rule.name == "compile-time" else "no launch was timed in both"
        cause = "a baseline has no times" if "baseline" in (result.before_kind, result.after_kind) else cause
        return f"{rule.text}: {cause}" if rule.required and unknown == len(made) else None
    unknown += sum(growth(new.measures[rule.name]) is None for new in result.added if rule.name in new.measures)
    cause = f"{rule.name} unknown for {counted(unknown, 'kernel')}, for lack of a verified replay"
    return f"{rule.text}: {cause}" if unknown else None
