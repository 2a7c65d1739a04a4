"""Takes paths and host names out of a whole record, and leaves out what it cannot take them out of."""

import os
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from triton_trace_collector.bundle.masking import HOST, Mask
from triton_trace_collector.bundle.record import Record, is_pack
from triton_trace_collector.bundle.spans import remove
from triton_trace_collector.otlp_limits import spans_of
from triton_trace_collector.store.attributes import from_json
from triton_trace_proto import ids, portable
from triton_trace_proto.locations import unescape
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.pack import Pack, PackWriter
from triton_trace_proto.recipe import ReplayResult

S = TypeVar("S", bound=msgspec.Struct)

_DIGEST = re.compile(r"\b[0-9a-f]{64}\b")
# Users add resource attributes of their own, such as the names of nodes and pods.
_KEPT_RESOURCES = ("triton.", common.SERVICE_NAME, common.HOST_NAME, common.PYTHON_VERSION, common.COMMAND)
# In these, a word that equals a host's name is taken for it, however short.
_PROSE_KEYS = {
    common.JOB,
    common.SERVICE_NAME,
    common.PROCESS_ID,
    common.COMMAND,
    names.ERROR_MESSAGE,
    names.ERROR_DIAGNOSTICS,
}
_PROSE_FIELDS = {"job", "process", "command", "message", "diagnostics", "warnings"}


def strip(record: Record) -> None:
    """In place. Texts get new digests, and whatever names them follows."""
    record.detail.reasons = []  # they tell of other compiles, whose hosts and folders are not known here
    _Stripper(record).run()


class _Stripper:
    def __init__(self, record: Record) -> None:
        self.record = record
        resources = [each for spans in record.spans.resource_spans for each in spans.resource.attributes]
        self.mask = Mask(_folders(record), (a.value.string_value for a in resources if a.key == common.HOST_NAME))
        self.digests: dict[str, str] = {}
        self.sizes: dict[str, int] = {}

    def run(self) -> None:
        record = self.record
        self._attachments()
        for resource in record.spans.resource_spans:
            attributes = resource.resource.attributes
            remove(attributes, [not attribute.key.startswith(_KEPT_RESOURCES) for attribute in attributes])
            self._attributes(list(attributes))
        for span in spans_of(record.spans.resource_spans):
            span.status.message = self.mask.prose(span.status.message)
            parts = (span, *span.events, *span.links)
            self._attributes([attribute for part in parts for attribute in part.attributes])  # type: ignore[attr-defined]
        record.detail = self._struct(record.detail)
        record.shared_memory = record.shared_memory and self._struct(record.shared_memory)
        record.interpreted = record.interpreted and self._struct(record.interpreted)
        record.attributes = {key: self._attribute_value(key, value) for key, value in record.attributes.items()}
        record.extras = self._walk(record.extras)

    def _attachments(self) -> None:
        record, detail = self.record, self.record.detail
        labels = {digest: f"replay's {role}" for role, digest in record.extras.items()}
        labels |= {stage.ir: f"the {stage.name}" for stage in detail.stages if stage.ir}
        binaries = {stage.ir for stage in detail.stages if stage.name in portable.BINARY_STAGES}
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
            else:
                masked = self.mask.python(content) if digest in python else self.mask.ir(content)
                if digest in record.extras.values():
                    masked = self._follow(masked.decode(errors="replace")).encode()
            if masked is None or (not is_pack(masked) and self.mask.leaks(masked)):
                label = "the pass IR" if is_pack(content) else labels.get(digest, "the recipe or its input")
                record.left_out.append(f"{label[0].upper()}{label[1:]}: paths cannot be stripped from it.")
            else:
                kept[self._renamed(digest, masked)] = masked
        record.attachments = kept

    def _pack(self, content: bytes) -> bytes | None:
        writer = PackWriter()
        for digest, text in Pack(content):
            masked = self.mask.ir(text)
            if self.mask.leaks(masked):
                return None
            writer.add(masked)
            self._renamed(digest, masked)
        return writer.finish()

    def _renamed(self, digest: str, content: bytes) -> str:
        self.digests[digest] = new = ids.digest(content)
        self.sizes[new] = len(content)
        return new

    def _follow(self, text: str) -> str:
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
            except msgspec.DecodeError:
                pass
        return self._walk(value, "host" if key == common.HOST_NAME else "message" if key in _PROSE_KEYS else "")

    def _struct(self, value: S) -> S:
        return msgspec.convert(self._walk(msgspec.to_builtins(value)), type(value))

    def _walk(self, value: Any, field: str = "") -> Any:
        if isinstance(value, str):
            if field == "host":
                return HOST
            return self._follow(self.mask.prose(value) if field in _PROSE_FIELDS else self.mask.name(value))
        if isinstance(value, (list, tuple)):
            return [self._walk(each, field) for each in value]
        if isinstance(value, dict):
            result = {key: self._walk(each, key) for key, each in value.items()}
            if "size" in result and isinstance(result.get("ir"), str):
                result["size"] = self.sizes.get(result["ir"], result["size"])
            return result
        return value


def _strings(value: AnyValue) -> Iterator[AnyValue]:
    if value.HasField("string_value"):
        yield value
    for inner in (*value.array_value.values, *(pair.value for pair in value.kvlist_value.values)):
        yield from _strings(inner)


def _folders(record: Record) -> Iterator[str]:
    """Those that are known to be folders, and so are found even with spaces or escapes in their names."""
    detail = record.detail
    yield from map(unescape, detail.paths)
    lines = [detail.call_site, *(detail.torch.model_lines if detail.torch else ())]
    files = [*(function.file for function in detail.inputs.functions), *(line.file for line in lines if line)]
    files += [*detail.command, *detail.inputs.environment.values(), (detail.error and detail.error.file) or ""]
    files += re.findall(r"""["'](/[^"']*)""", str(detail.inputs.options))
    yield from map(os.path.dirname, files)
    yield detail.inputs.cache_dir or ""
    # A cache hit's IR and a replay's texts have the folders of whoever compiled first.
    for span in spans_of(record.spans.resource_spans):
        for attribute in span.attributes:
            if attribute.key == names.REPLAY_RESULT and (
                result := from_json(attribute.value.string_value, ReplayResult)
            ):
                yield from map(unescape, result.paths)
