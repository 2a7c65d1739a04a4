"""Removes what identifies the sender from a whole record, and leaves out the files from which it cannot be removed."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from triton_trace_collector.base.otlp_limits import spans_of
from triton_trace_collector.bundle.masking import HOST
from triton_trace_collector.bundle.private_names import mask_for
from triton_trace_collector.bundle.record import Record, is_pack
from triton_trace_collector.bundle.spans import remove_where
from triton_trace_proto import backends, ids
from triton_trace_proto.attachments.pack import Pack, PackWriter
from triton_trace_proto.names import common, context
from triton_trace_proto.names import compiles as names

S = TypeVar("S", bound=msgspec.Struct)

_DIGEST = re.compile(r"\b[0-9a-f]{64}\b")
# A job's name is often made of host names, also of hosts that recorded nothing, so none of it is kept.
_JOB = "bundle"
_REPLACED_RESOURCES = {common.HOST_NAME: HOST, common.JOB: _JOB, common.SERVICE_NAME: common.DEFAULT_SERVICE}
# A list of names and no prefix, because OTEL_RESOURCE_ATTRIBUTES can add any name.
_KEPT_RESOURCES = {
    *_REPLACED_RESOURCES,
    *(common.PROCESS_ID, common.RANK, common.RESTART, *common.GPU_FACTS, common.COMMAND, common.PYTHON_VERSION),
    *(common.TRITON_VERSION, common.TRITON_BUILD, common.TORCH_VERSION, common.TRACER_VERSION),
}
# The attributes and JSON fields that hold messages, not code.
_PROSE = {
    *(common.COMMAND, names.ERROR_MESSAGE, names.ERROR_DIAGNOSTICS, names.TORCH_GUARDS),
    *("command", "message", "diagnostics", "warnings", "passes_note", "guards"),
}


def strip(record: Record) -> None:
    """Strips the record in place. A changed text gets a new digest, and every reference to it is updated."""
    record.detail.reasons = []  # they describe other compiles, whose hosts and folders are not known here
    _Stripper(record).run()


class _Stripper:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.mask = mask_for(record)
        self.digests: dict[str, str] = {}  # the new digest, by the old one
        self.sizes: dict[str, int] = {}  # by the new digest

    def run(self) -> None:
        record = self.record
        self._attachments()
        for resource in record.spans.resource_spans:
            attributes = resource.resource.attributes
            remove_where(attributes, lambda attribute: attribute.key not in _KEPT_RESOURCES)
            self._attributes(list(attributes))
            for attribute in attributes:
                if attribute.key in _REPLACED_RESOURCES:
                    attribute.value.string_value = _REPLACED_RESOURCES[attribute.key]
        trace_ids = {span.trace_id for span in spans_of(record.spans.resource_spans)}
        for span in spans_of(record.spans.resource_spans):
            span.name = self.mask.code(span.name)
            span.status.message = self.mask.prose(span.status.message)
            # Links to the user's own traces lead nowhere for the receiver.
            remove_where(span.links, lambda link: link.trace_id not in trace_ids)
            remove_where(span.attributes, lambda attribute: _names_the_caller(attribute.key))
            parts = (span, *span.events, *span.links)
            self._attributes([attribute for part in parts for attribute in part.attributes])  # type: ignore[attr-defined]
        record.detail = detail = self._struct(record.detail)
        detail.host, detail.job = detail.host and HOST, detail.job and _JOB
        detail.labels, detail.request_trace_id = {}, None
        for error in detail.launch_errors:
            error.labels = {}
        for event in detail.gpu_events:
            event.host, event.job = detail.host, detail.job
        record.shared_memory = record.shared_memory and self._struct(record.shared_memory)
        record.interpreted = record.interpreted and self._struct(record.interpreted)
        kept = {key: value for key, value in record.attributes.items() if not _names_the_caller(key)}
        record.attributes = {key: self._attribute_value(key, value) for key, value in kept.items()}
        record.extras = self._walk(record.extras)

    def _attachments(self) -> None:
        record, detail = self.record, self.record.detail
        labels = {digest: f"replay's {role}" for role, digest in record.extras.items()}
        labels |= {stage.ir: f"the {stage.name}" for stage in detail.stages if stage.ir}
        binaries = {stage.ir for stage in detail.stages if stage.name in backends.BINARY_STAGES}
        python = {function.digest for function in detail.inputs.functions}
        kept = {}
        # Replay's further results come last, since they may name other texts by digest.
        for digest, content in sorted(record.attachments.items(), key=lambda item: item[0] in record.extras.values()):
            masked: bytes | None
            if is_pack(content):
                masked = self._pack(content)
            elif digest in binaries or b"\0" in content:
                masked = None
            elif digest == detail.recipe:  # with another id it would be another recipe
                masked = content if self.mask.ir(content) == content else None
            elif digest in record.extras.values():
                masked = self.mask.log(content) if digest == record.extras.get("log") else self.mask.ir(content)
                masked = self._update_digests(masked.decode(errors="replace")).encode()
            else:
                masked = self.mask.python(content) if digest in python else self.mask.ir(content)
            if masked is None or (not is_pack(masked) and self.mask.leaks(masked)):
                label = "the pass IR" if is_pack(content) else labels.get(digest, "the recipe or its input")
                record.left_out.append(f"{label[0].upper()}{label[1:]}: paths cannot be stripped from it.")
            else:
                kept[self._note_digest(digest, masked)] = masked
        record.attachments = kept

    def _pack(self, content: bytes) -> bytes | None:
        writer = PackWriter()
        for digest, text in Pack(content):
            masked = self.mask.ir(text)
            if self.mask.leaks(masked):
                return None
            writer.add(masked)
            self._note_digest(digest, masked)
        return writer.finish()

    def _note_digest(self, digest: str, content: bytes) -> str:
        self.digests[digest] = new = ids.digest(content)
        self.sizes[new] = len(content)
        return new

    def _update_digests(self, text: str) -> str:
        return _DIGEST.sub(lambda match: self.digests.get(match[0], match[0]), text)

    def _attributes(self, attributes: list[KeyValue]) -> None:
        for attribute in attributes:
            for value in _strings(attribute.value):
                value.string_value = self._attribute_value(attribute.key, value.string_value)
        values = {attribute.key: attribute.value for attribute in attributes}
        for digests, sizes in ((names.IR_DIGEST, names.IR_SIZE), (names.IR_DIGESTS, names.IR_SIZES)):
            if digests in values and sizes in values:
                counts = values[sizes].array_value.values or [values[sizes]]
                for digest, count in zip(_strings(values[digests]), counts, strict=False):
                    count.int_value = self.sizes.get(digest.string_value, count.int_value)

    def _attribute_value(self, key: str, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("{", "[")):
            try:
                return msgspec.json.encode(self._walk(msgspec.json.decode(value))).decode()
            except (msgspec.DecodeError, RecursionError):
                pass
        return self._walk(value, key)

    def _struct(self, value: S) -> S:
        return msgspec.convert(self._walk(msgspec.to_builtins(value)), type(value))

    def _walk(self, value: Any, field: str = "") -> Any:
        """A copy of a JSON value with every string masked. `field` is the key under which it stands."""
        if isinstance(value, str):
            return self._update_digests(self.mask.prose(value) if field in _PROSE else self.mask.code(value))
        if isinstance(value, (list, tuple)):
            return [self._walk(each, field) for each in value]
        if isinstance(value, dict):
            result = {self.mask.code(key): self._walk(each, key) for key, each in value.items()}
            if "size" in result and isinstance(result.get("ir"), str):
                result["size"] = self.sizes.get(result["ir"], result["size"])
            return result
        return value


def _names_the_caller(key: str) -> bool:
    """Return whether the attribute is a label or a request's id. A label can be anything, such as a customer's name."""
    return key.startswith(context.LABEL_PREFIX) or key in (context.REQUEST_TRACE_ID, context.REQUEST_SPAN_ID)


def _strings(value: AnyValue) -> Iterator[AnyValue]:
    if value.HasField("string_value"):
        yield value
    for inner in (*value.array_value.values, *(pair.value for pair in value.kvlist_value.values)):
        yield from _strings(inner)
