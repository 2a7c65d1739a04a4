"""A figure, a fact or an event that the model declares reaches its readers with no code of its own."""

import enum
from typing import Annotated, Literal

import msgspec
import pytest

from tests.support.spans import Process
from tests.support.stored import *  # noqa: F403
from triton_trace_collector.analysis.report import report
from triton_trace_collector.base.attributes import Attributes, FromAttribute
from triton_trace_collector.ingest.batches import to_batch
from triton_trace_collector.model.compiles import CodeLine
from triton_trace_collector.model.jobs import EVENT_TYPES
from triton_trace_collector.store import sqlite
from triton_trace_proto import ids
from triton_trace_proto.resources import FIGURE_NAMES


class Colour(enum.Enum):
    RED = "red"


class Record(msgspec.Struct):
    text: Annotated[str | None, FromAttribute("k")] = None
    count: Annotated[int | None, FromAttribute("k")] = None
    flag: Annotated[bool, FromAttribute("k")] = True
    word: Annotated[Literal["hit", "miss"] | None, FromAttribute("k")] = None
    colour: Annotated[Colour | None, FromAttribute("k")] = None
    place: Annotated[CodeLine | None, FromAttribute("k")] = None
    names: Annotated[list[str], FromAttribute("k")] = []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, Record(count=0)),
        (-1, Record()),
        (False, Record(flag=False)),
        ("hit", Record(text="hit", word="hit")),
        ("red", Record(text="red", colour=Colour.RED)),
        (["a"], Record(names=["a"])),
        (["a", 1], Record()),
        ('{"file":"f","line":3}', Record(text='{"file":"f","line":3}', place=CodeLine(file="f", line=3))),
    ],
)
def test_a_field_takes_only_a_value_of_its_own_type(value, expected):
    assert Record(**Attributes(k=value).fields_of(Record)) == expected


def test_figures_come_from_replay_or_from_the_jobs_span(collector):
    job = Process()
    replayed, recorded = job.compile("a"), job.compile("b", attributes={"triton.spill_load_bytes": 5})
    figures = {name: 100 + place for place, name in enumerate(FIGURE_NAMES)}
    job.replay(replayed, **figures)
    job.replay(recorded, spill_load_bytes=9)
    collector.export(job.request())
    assert collector.reader.detail(replayed.id).resources.figures() == figures | {"shared_bytes": 1024}
    assert collector.reader.detail(recorded.id).resources.spill_load_bytes == 5


@pytest.mark.parametrize("kind", EVENT_TYPES)
def test_an_event_is_stored_even_if_its_span_has_no_attributes(collector, kind):
    job = Process("events")
    job.span("bare", kind.SPAN_KIND, job.new_id())
    collector.export(job.request())
    assert [type(event) for event in collector.reader.events(kind, "events")] == [kind]
    assert collector.reader.events(kind, "another") == []


@pytest.mark.parametrize("decoy", ["", "x.digest\x12\x7f", "x.digests\x12\x50" * 40])
def test_references_are_found_by_key_whatever_text_comes_before(decoy):
    single, *listed, unmarked = (ids.digest(bytes([n])) for n in range(7))
    job = Process()
    attributes = {"text": decoy, "a.digest": single, "b.digests": ["", "no digest", *listed]}
    job.span("named", None, job.new_id(), attributes={"hash": unmarked, **attributes})
    (chunk,) = to_batch(job.request(), 1, 1, sanitized=False).chunks
    assert chunk.references == {single, *listed}


def test_listing_jobs_and_reporting_scan_no_table_of_facts(collector, monkeypatch):
    job = Process(job="train")
    job.compile("add")
    collector.export(job.request())
    unfiled, facts = set(), collector.store.index.facts

    def noting(kind, subjects):
        unfiled.update([kind] if subjects is None else [])
        return facts(kind, subjects)

    monkeypatch.setattr(collector.store.index, "facts", noting)
    assert report(collector.reader).job == collector.reader.jobs()[0].name == "train"
    assert [kind for kind in unfiled if repr(kind) not in sqlite.schema.LISTED_KINDS] == []
