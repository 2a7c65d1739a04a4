"""Labels, as a span has them, as a filter gives them and as they are shown."""

from collections.abc import Iterable, Mapping

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.errors import TraceError
from triton_trace_proto import labels as limits
from triton_trace_proto.names import context as names

Labels = dict[str, str]


def read_labels(known: Attributes) -> Labels:
    """Return a span's labels. The limits are applied again, since any sender may use our keys."""
    pairs = [(name, value) for name, value in known.with_prefix(names.LABEL_PREFIX).items() if type(value) is str]
    return {limits.name_text(name): limits.value_text(value) for name, value in pairs[: limits.MAX_LABELS]}


def terms(labels: Mapping[str, str]) -> list[str]:
    """Return each label as NAME=VALUE, which is what the stores index."""
    return [f"{name}={value}" for name, value in labels.items()]


def parse_filter(given: Mapping[str, object] | list[str] | str | None) -> tuple[str, ...]:
    """Return the terms that a compile must all have. A text is NAME=VALUE."""
    if isinstance(given, Mapping):
        pairs = [(name, str(value)) for name, value in given.items()]
    else:
        pairs = [_pair(text) for text in ([given] if isinstance(given, str) else given or ())]
    found = dict.fromkeys(f"{limits.name_text(name)}={limits.value_text(value)}" for name, value in pairs)
    if len(found) > limits.MAX_LABELS:
        raise TraceError(f"a filter may have {limits.MAX_LABELS} labels, not {len(found)}")
    return tuple(found)


def describe(labels: Mapping[str, str]) -> str:
    return ", ".join(terms(labels))


def distinct(sets: Iterable[Labels]) -> list[Labels]:
    """Return the sets of labels without repeats and empty ones."""
    return list({frozenset(labels.items()): labels for labels in sets if labels}.values())


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise TraceError(f"a label is given as NAME=VALUE, not as {text!r:.60}")
    return name, value
