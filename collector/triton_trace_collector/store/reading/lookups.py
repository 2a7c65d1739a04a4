"""Reads rows, facts, traces and the places of attachments by key, for a whole group of compiles at once."""

import copy
import re
from collections.abc import Collection
from functools import cached_property

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.store.interfaces import Index
from triton_trace_collector.store.otlp.spans import is_id, load_traces
from triton_trace_collector.store.records import AttachmentRow, Fact, FactKind
from triton_trace_proto.recipe import ReplayResult

_DIGEST = re.compile(rb"\x40([0-9a-f]{64})")  # in protobuf, a string follows its length


class Lookups:
    """Asks the index for just what is wanted, and keeps nothing."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def rows(self, compile_ids: Collection[str]) -> dict[str, Compile]:
        return self._index.compiles.by_id(compile_ids)

    def facts(self, kind: FactKind, subjects: Collection[str]) -> list[Fact]:
        return self._index.facts(kind, subjects)

    def trace(self, trace_id: str) -> TracesData | None:
        return load_traces(self._index, [trace_id]).get(trace_id)

    def attachments(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        return self._index.attachments.find(digests)


class GroupLookups(Lookups):
    """When asked about one compile of a group, it asks the index the same about all, and keeps that."""

    def __init__(self, index: Index, compile_ids: Collection[str]) -> None:
        super().__init__(index)
        self._ids = {id for id in compile_ids if is_id(id, 32)}
        self._facts: dict[FactKind, dict[str, list[Fact]]] = {}
        self._attachments: dict[str, AttachmentRow | None] = {}

    def rows(self, compile_ids: Collection[str]) -> dict[str, Compile]:
        if not self._ids.issuperset(compile_ids):
            return super().rows(compile_ids)
        return {id: copy.copy(self._rows[id]) for id in compile_ids if id in self._rows}  # callers change them

    def facts(self, kind: FactKind, subjects: Collection[str]) -> list[Fact]:
        if not self._subjects.issuperset(subjects):
            return super().facts(kind, subjects)
        if kind not in self._facts:
            by_subject: dict[str, list[Fact]] = {}
            for fact in super().facts(kind, self._subjects):
                by_subject.setdefault(fact.subject, []).append(fact)
            self._facts[kind] = by_subject
        return [fact for subject in set(subjects) for fact in self._facts[kind].get(subject, ())]

    def trace(self, trace_id: str) -> TracesData | None:
        return self._traces.get(trace_id) if trace_id in self._ids else super().trace(trace_id)

    def attachments(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        if wanted := {digest for digest in digests if digest not in self._attachments}:
            wanted = wanted.union(*(group for group in self._digest_groups if not group.isdisjoint(wanted)))
            found = super().attachments(wanted)
            found |= super().attachments({row.parent for row in found.values() if row.parent} - wanted)
            self._attachments |= dict.fromkeys(wanted) | found
        return {digest: row for digest in digests if (row := self._attachments[digest])}

    @cached_property
    def _rows(self) -> dict[str, Compile]:
        return super().rows(self._ids)

    @cached_property
    def _subjects(self) -> set[str]:
        return self._ids | {key for row in self._rows.values() for key in (row.recipe, row.hash) if key}

    @cached_property
    def _traces(self) -> dict[str, TracesData]:
        return load_traces(self._index, self._ids)

    @cached_property
    def _digest_groups(self) -> tuple[set[str], set[str]]:
        """The attachments that most analyses look at, and the IR of the passes, which is far more and seldom read."""
        spans = b"".join(trace.SerializeToString() for trace in self._traces.values())
        usual, of_passes = set(map(bytes.decode, _DIGEST.findall(spans))), set[str]()
        results = (from_json(fact.data, ReplayResult) for fact in self.facts("result", self._subjects))
        for result in filter(None, results):
            texts = [step.ir for step in result.passes if is_id(step.ir, 64)]
            extras = (digest for digest in result.extras.values() if is_id(digest, 64))
            usual.update(extras, texts[-1:])  # a detail tells by the last whether all are stored
            of_passes.update(texts)
        return usual, of_passes - usual
