"""A compile as the journal has told it so far."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from triton_trace.journal import Attributes
from triton_trace.journal.reader import Record
from triton_trace.replay.inline import Step


@dataclass
class StageState:
    start_ns: int
    end_ns: int | None = None


@dataclass
class CompileState:
    id: str
    start_ns: int
    last_ns: int  # the latest time at which it is known to have been running
    attributes: Attributes
    links: list[tuple[str, str]]
    functions: list[bytes]
    segment: int  # where it begins: the journal is kept from there until it ends
    recipe: dict[str, Any] | None = None
    stage: str | None = None
    stages: dict[str, StageState] = field(default_factory=dict)
    outputs: dict[str, bytes] = field(default_factory=dict)
    passes: list[Step] = field(default_factory=list)
    # Records were lost while it was open. Its end may be among them, so it cannot be called running or crashed.
    uncertain: bool = False
    reported: tuple[str | None, int] | None = None  # stage and heartbeat of the latest progress span

    @classmethod
    def begun(cls, record: Record) -> CompileState:
        fields = record.fields
        links = [(trace_id, span_id) for trace_id, span_id in fields["links"]]
        return cls(fields["id"], fields["t"], fields["t"], fields["attributes"], links, record.blobs, record.segment)

    def apply(self, record: Record) -> None:
        fields = record.fields
        now = fields.get("t")
        self.last_ns = max(self.last_ns, now or 0)
        self.attributes |= fields.get("attributes", {})
        self.recipe = fields.get("recipe", self.recipe)
        if fields["type"] == "output":
            self.outputs |= dict(zip(fields["stages"], record.blobs, strict=True))
        if fields["type"] == "pass":
            text = record.blobs[0] if record.blobs else None
            step = Step(self.stage or "", fields.get("name"), fields.get("options", ""), fields.get("ns", 0), text)
            self.passes.append(step)
        ends_stage = fields["type"] in ("stage", "end") or self.stage in fields.get("stages", ())
        if ends_stage and self.stage is not None and self.stages[self.stage].end_ns is None:
            self.stages[self.stage].end_ns = now
        if fields["type"] == "stage":
            self.stage = fields["name"]
            self.stages[fields["name"]] = StageState(fields["t"])

    def stage_windows(self, end_ns: int) -> dict[str, tuple[int, int]]:
        return {name: (stage.start_ns, stage.end_ns or end_ns) for name, stage in self.stages.items()}
