"""Builds up the state of one compile from its journal records."""

from dataclasses import dataclass, field

from triton_trace.journal import Attributes, records
from triton_trace.replay.inline import Step


@dataclass
class StageTimes:
    start_ns: int
    end_ns: int | None = None


@dataclass
class CompileState:
    """What the records that were read so far say about one compile."""

    id: str
    start_ns: int
    last_ns: int  # the latest time at which it is known to have been running
    attributes: Attributes
    links: list[tuple[str, str]]
    functions: list[bytes]
    segment: int  # where it begins: the journal is kept from there until it ends
    recipe: records.RecipeInputs | None = None
    stage: str | None = None
    stages: dict[str, StageTimes] = field(default_factory=dict)
    outputs: dict[str, bytes] = field(default_factory=dict)
    passes: list[Step] = field(default_factory=list)
    # Records were lost while it was open. Its end may be among them, so it cannot be called running or crashed.
    has_gap: bool = False
    reported: tuple[str | None, int] | None = None  # stage and heartbeat of the latest progress span

    def apply(self, record: records.CompileRecord, blobs: list[bytes]) -> None:
        """Updates the state from a record that follows the compile's CompileBegin."""
        match record:
            case records.CompileFacts():
                self.attributes |= record.attributes
                self.recipe = record.recipe
            case records.StageBegin():
                self._advance(record.t, ends_stage=True)
                self.stage = record.name
                self.stages[record.name] = StageTimes(record.t)
            case records.StageOutput():
                self.outputs |= dict(zip(record.stages, blobs, strict=True))
                self._advance(record.t, ends_stage=self.stage in record.stages)
            case records.InlinePass():
                text = blobs[0] if blobs else None
                self.passes.append(Step(self.stage or "", record.name, record.options, record.ns, text))
            case records.CompileEnd():
                self.attributes |= record.attributes
                self._advance(record.t, ends_stage=True)
                self.last_ns = record.t  # a heartbeat may have moved it past the end

    def _advance(self, now_ns: int, *, ends_stage: bool) -> None:
        self.last_ns = max(self.last_ns, now_ns)
        if ends_stage and self.stage is not None and self.stages[self.stage].end_ns is None:
            self.stages[self.stage].end_ns = now_ns

    def stage_windows(self, end_ns: int) -> dict[str, tuple[int, int]]:
        """Returns each stage's start and end time. A stage that never ended lasts until `end_ns`."""
        return {name: (stage.start_ns, stage.end_ns or end_ns) for name, stage in self.stages.items()}
