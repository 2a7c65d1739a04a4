"""A `CompileFilter` as SQL, for the tables that have its columns."""

import re
from collections.abc import Iterable

from triton_trace_collector.model import labels
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import EQUALITY_FILTERS, CompileFilter, is_glob
from triton_trace_collector.store.clickhouse.database import literal

_GLOB_PART = re.compile(r"\[([!^]?)(\]?[^\]]*)\]|.", re.DOTALL)


def lists_of(row: Compile | CompileFilter) -> list[str]:
    """Return the names of the lists that hold this compile, or all matches of this filter, probably narrowest first."""
    names = {"hash": row.hash, "job": row.job, "status": row.status, "kernel": row.kernel}
    if row.status == "ok":
        del names["status"]
    if isinstance(row, CompileFilter) and is_glob(row.kernel or ""):
        del names["kernel"]
    lists = [f"{name}={value}" for name, value in names.items() if value is not None]
    return [*lists, *label_lists(row.labels if isinstance(row, CompileFilter) else labels.terms(row.labels)), ""]


def label_lists(terms: Iterable[str]) -> list[str]:
    return [f"label={term}" for term in terms]


def conditions(where: CompileFilter) -> list[str]:
    """Return the filter as SQL conditions, except for `hash` and `labels`, which select a list instead."""
    found = [f"{name} = {literal(value)}" for name in EQUALITY_FILTERS if (value := getattr(where, name)) is not None]
    if where.kernel is not None:
        found.append(_kernel_condition(where.kernel))
    if where.since_us is not None:
        found.append(f"minus_start_us <= {literal(-where.since_us)}")
    if where.until_us is not None:
        found.append(f"minus_start_us >= {literal(-where.until_us)}")
    return found


def has_equal_fields(row: Compile, where: CompileFilter) -> bool:
    if where.labels and not set(where.labels).issubset(labels.terms(row.labels)):
        return False
    return all(getattr(where, name) in (None, getattr(row, name)) for name in (*EQUALITY_FILTERS, "hash"))


def _kernel_condition(kernel: str) -> str:
    equal = f"kernel = {literal(kernel)}"
    if not is_glob(kernel):
        return equal
    pattern = "".join(_regex(part) for part in _GLOB_PART.finditer(kernel))
    return f"({equal} OR match(kernel, {literal(f'^(?s:{pattern})$')}))"


def _regex(part: re.Match[str]) -> str:
    """Translate one part of a glob to an RE2 pattern."""
    if not part[2]:
        return {"*": ".*", "?": "."}.get(part[0]) or _escaped(part[0])
    ranges = [(low, high or low) for low, high in re.findall(r"(.)(?:-(.))?", part[2], re.DOTALL)]
    members = "".join(f"{_escaped(low)}-{_escaped(high)}" for low, high in ranges if low <= high)
    if not members:
        return "." if part[1] else r"[^\x{0}-\x{10FFFF}]"
    return f"[{'^' if part[1] else ''}{members}]"


def _escaped(characters: Iterable[str]) -> str:
    return "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):X}}}" for c in characters)
