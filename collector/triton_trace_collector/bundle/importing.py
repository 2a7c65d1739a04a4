"""Prepares a bundle's spans for a store that holds other records, so that importing changes none of them.

A store joins records by shared keys: the job's name, the recipe id and trace ids. An imported compile keeps its own id,
and gets a private copy of each other key. Its resources are marked, and the store and the analyses go by that mark.
"""

from dataclasses import replace

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from triton_trace_collector.base.attributes import Attributes, from_json
from triton_trace_collector.base.otlp_limits import spans_of
from triton_trace_collector.base.units import short_id
from triton_trace_collector.bundle.archive import Contents
from triton_trace_collector.bundle.spans import kind_of, remove_where
from triton_trace_collector.model.jobs import EVENT_TYPES, IMPORT_SEPARATOR, GraphRecompile
from triton_trace_proto import attachments, ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.v1.attachments_pb2 import PutRequest

_ABOUT_A_JOB = {kind.SPAN_KIND for kind in EVENT_TYPES if kind is not GraphRecompile}
_ABOUT_AN_AUTOTUNING = (common.KIND_AUTOTUNE, common.KIND_AUTOTUNE_CONFIG)


def mark_imported(contents: Contents) -> None:
    """Marks every resource as imported, in place. That is enough for a store that holds only this bundle."""
    for group in _resource_spans(contents):
        _set_attribute(group.resource, common.IMPORTED_WITH, contents.manifest.compile_id)


def isolate(contents: Contents, *, only_replay: bool = False) -> Contents:
    """Mark a bundle's spans as imported and give them private keys, in place. Return the contents to store."""
    compile_id, groups = contents.manifest.compile_id, _resource_spans(contents)
    mark_imported(contents)
    job = _job_name(groups, compile_id)
    for group in groups:
        _set_attribute(group.resource, common.JOB, job)
        for scope in group.scope_spans:
            remove_where(scope.spans, lambda span: _is_about_another_record(span, compile_id))
            if only_replay:
                remove_where(scope.spans, lambda span: kind_of(span) not in (common.KIND_REPLAY, common.KIND_TRIAL))
    spans = list(spans_of(groups))
    recipe_ids = {pair.value.string_value for span in spans for pair in _attributes_named(span, names.RECIPE_ID)}
    recipes = {old: _private_recipe(contents, old) for old in recipe_ids}
    tuning_ids = {pair.value.string_value for span in spans for pair in _attributes_named(span, names.AUTOTUNE_ID)}
    traces = {old: ids.derived_trace_id(old, compile_id) for old in {*(s.trace_id.hex() for s in spans), *tuning_ids}}
    traces |= {ids.recipe_trace_id(old): ids.recipe_trace_id(ids.digest(new)) for old, new in recipes.items()}
    traces[compile_id] = compile_id
    for span in spans:
        _replace_trace_ids(span, traces)
        # The other configs of an autotuning name compiles that are not in the bundle.
        remove_where(span.attributes, lambda pair: _names_another_compile(pair, compile_id))
        for pair in _attributes_named(span, names.RECIPE_ID):
            pair.value.string_value = ids.digest(recipes[pair.value.string_value])
        for pair in _attributes_named(span, names.AUTOTUNE_ID):
            pair.value.string_value = traces[pair.value.string_value]
    held = {each.digest for request in contents.attachments for each in request.attachments}
    added = [PutRequest(attachments=[attachments.whole(new)]) for old, new in recipes.items() if old in held]
    return replace(contents, attachments=[*contents.attachments, *added])


def _resource_spans(contents: Contents) -> list[ResourceSpans]:
    return [group for request in contents.spans for group in request.resource_spans]


def _attributes_named(span: Span, key: str) -> list[KeyValue]:
    return [pair for pair in span.attributes if pair.key == key]


def _set_attribute(resource: Resource, key: str, value: str) -> None:
    remove_where(resource.attributes, lambda pair: pair.key == key)
    resource.attributes.add(key=key).value.string_value = value


def _job_name(groups: list[ResourceSpans], compile_id: str) -> str:
    """Return the imported job's name: the sender's name for it and the short id, as in `train@cc02560f870c`."""
    own = next(group for group in groups if any(span.trace_id.hex() == compile_id for span in spans_of([group])))
    suffix = IMPORT_SEPARATOR + short_id(compile_id)
    return (Attributes.of(own.resource.attributes).text(common.JOB) or "bundle").removesuffix(suffix) + suffix


def _names_another_compile(pair: KeyValue, compile_id: str) -> bool:
    return pair.key == common.COMPILE_ID and pair.value.string_value != compile_id


def _is_about_another_record(span: Span, compile_id: str) -> bool:
    """Return whether a span would change another record. `bundle` writes none, but a file can be edited."""
    kind = kind_of(span)
    if kind in _ABOUT_AN_AUTOTUNING:
        return span.trace_id.hex() == compile_id
    if kind == common.KIND_LAUNCH_SUMMARY:
        return any(_names_another_compile(pair, compile_id) for pair in span.attributes)
    return kind in _ABOUT_A_JOB


def _private_recipe(contents: Contents, recipe_id: str) -> bytes:
    """Return the recipe with one more field, which gives it another id. Replay ignores the field."""
    held = (each for request in contents.attachments for each in request.attachments if each.digest == recipe_id)
    fields = next((from_json(attachments.decode(each), dict[str, object]) for each in held), None) or {"id": recipe_id}
    return msgspec.json.encode(fields | {"imported_with": contents.manifest.compile_id}, order="sorted")


def _replace_trace_ids(span: Span, traces: dict[str, str]) -> None:
    """Gives a span and its links their new trace ids. A root's span id is derived from its trace id, so it follows."""
    parts: list[Span | Span.Link] = [span, *span.links]
    for part in parts:
        old = part.trace_id.hex()
        new = traces.get(old, old)
        old_root, new_root = bytes.fromhex(ids.span_id(old)), bytes.fromhex(ids.span_id(new))
        part.trace_id = bytes.fromhex(new)
        if part.span_id == old_root:
            part.span_id = new_root
        if part is span and span.parent_span_id == old_root:
            span.parent_span_id = new_root
