"""Whatever arrives is stored or refused with a clear error, and every reader still works afterwards."""

import contextlib
import copy
import json
import os
import random
import resource
import subprocess
import sys

import msgspec
import pytest
from google.protobuf import json_format
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList

from tests.support import spans
from tests.support.programs import ROOT
from tests.support.stored import *  # noqa: F403
from tests.support.stored import everything, opened, rows, send
from triton_trace_collector.base.attributes import python_value
from triton_trace_collector.errors import TraceError
from triton_trace_collector.ingest import otlp_json
from triton_trace_collector.queries import records
from triton_trace_collector.store.otlp import wire
from triton_trace_collector.store.otlp.spans import each_span
from triton_trace_collector.store.reading.search import TraceSearch
from triton_trace_proto import attachments, ids
from triton_trace_proto.attachments.pack import Pack, PackWriter

seeded = settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
scalars = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.text(max_size=200)
values = st.recursive(scalars | st.binary(max_size=9), lambda inner: st.lists(inner, max_size=4), max_leaves=6)
ODD = [
    *(True, 0, -1, 2**63 - 1, 1.5, float("nan"), float("inf"), b"\xff", "", "x"),
    *("a" * 64, "b" * 32, "null", "{}", "[{}]"),
    *([], [1], [-5, 2], [5000, 1], [1, 2**62], ["a", 1], [["deep"]], "[" * 5000, '"\\ud800"', "[1e999]", f"[{10**30}]"),
    '{"outcome": "ok", "registers": 99999999999999999999999, "passes": [{"name": "p", "stage": "ttir", "duration_ms":'
    ' 1e308, "changed": true, "ir": "no digest", "size": 99999999999999999999999}], "pack": "x"}',
    '{"outcome": "failed", "paths": ["(", ""], "error": {"type": "", "message": "", "pass_name": "p"}}',
]  # fmt: skip


def odd_value(draw):
    nested = AnyValue(kvlist_value=KeyValueList(values=spans.pairs({"k": 1})))
    return draw.choice([AnyValue(), nested]) if draw.random() < 0.1 else spans.any_value(draw.choice(ODD))


def read_all(collector):
    state = everything(collector)
    msgspec.json.encode([state["details"], state["jobs"], state["autotunes"], state["windows"]])
    for row in rows(collector):
        for ask in (records.show, records.ir, lambda reader, id: records.ir(reader, id, pass_index=0)):
            with contextlib.suppress(TraceError):
                ask(collector.reader, row.id)
        collector.reader.spans(row.id)
    for operation in ("pass p", "pass inline", None):
        collector.view.search(TraceSearch(operation=operation), "")


@pytest.mark.parametrize("rounds", [25, pytest.param(1500, marks=pytest.mark.long)])
def test_our_names_with_wrong_types_break_no_reader(tmp_path, rounds):
    intact = [process.request() for process in spans.eventful_job()]
    for seed in range(rounds):
        draw = random.Random(seed)
        with opened(tmp_path / str(seed)) as collector:
            for request in map(copy.deepcopy, intact):
                for resource_, _, span in each_span(request):
                    for pair in [*span.attributes[1:], *(resource_.attributes if draw.random() < 0.02 else ())]:
                        if draw.random() < 0.15:
                            pair.value.CopyFrom(odd_value(draw))
                        elif pair.key.endswith(".result") and draw.random() < 0.3:
                            pair.value.string_value = draw.choice(ODD[-2:])
                    if draw.random() < 0.05:
                        span.start_time_unix_nano, span.end_time_unix_nano = draw.choices([0, 1, 2**64 - 1], k=2)
                assert not collector.export(request).partial_success.rejected_spans
            assert len(rows(collector)) == 5
            read_all(collector)


@seeded
@given(st.text(max_size=20), values)
def test_the_quick_decoder_agrees_with_protobufs(key, value):
    pair = KeyValue(key=key, value=spans.any_value(value))
    assert (
        repr(wire.decode_pair(pair.SerializeToString())) == repr((key, python_value(pair.value))) == repr((key, value))
    )


@seeded
@given(st.sampled_from(["triton.kernel.name", "triton.status", "any"]), scalars)
def test_a_span_is_found_by_any_tag_that_it_has(collector, key, value):
    process = spans.Process()
    trace_id = os.urandom(16).hex()
    process.span(trace_id, None, trace_id, (), {key: value})
    send(collector, process)
    text = value if isinstance(value, str) else json.dumps(value)
    assert len(collector.view.search(TraceSearch(operation=trace_id, tags={key: text}), "")) == 1


@seeded
@given(st.binary(min_size=16, max_size=16), st.binary(min_size=8, max_size=8), st.integers(0, 2**64 - 1), values)
def test_json_gives_the_request_that_was_written(trace_id, span_id, time_ns, value):
    request = spans.request_of([], {"key": value})
    span = request.resource_spans[0].scope_spans[0].spans.add(trace_id=trace_id, span_id=span_id)
    span.start_time_unix_nano = time_ns
    span.links.add(trace_id=trace_id, span_id=span_id)
    document = json_format.MessageToDict(request, use_integers_for_enums=True)
    written = document["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    for holder in (written, *written["links"]):
        holder.update(traceId=trace_id.hex(), spanId=span_id.hex())
    assert otlp_json.parse(json.dumps(document).encode()) == request


@seeded
@given(st.lists(st.binary(max_size=300), max_size=6))
def test_a_pack_gives_back_its_texts(collector, texts):
    writer = PackWriter()
    digests = [writer.add(text) for text in texts]
    assert not collector.put([attachments.packed(writer.finish())]).refused
    assert [collector.reader.attachment(digest) for digest in digests] == texts


def mutated(draw, data):
    data = bytearray(data)
    for _ in range(draw.randint(1, 4)):
        place = draw.randrange(len(data))
        pieces = [
            b"",
            draw.randbytes(1),
            b"9" * 12,
            b"-",
            b"null",
            b"[]",
            b"{}",
            b'"',
            data[draw.randrange(len(data)) :][:20],
        ]
        data[place : place + draw.choice([0, 1, 1, 5])] = draw.choice(pieces)
    return bytes(data)


def replaced(draw, node):
    """A JSON document with some values swapped for others of any type: mere noise would seldom pass the JSON parser."""
    if draw.random() < 0.02:
        return draw.choice([None, True, -1, 1e400, 2**64, 1.5, "", "zz", "NaN", [], [None], [[]], {}, {"values": 1}])
    if isinstance(node, dict):
        return {key: replaced(draw, value) for key, value in node.items()}
    return [replaced(draw, value) for value in node] if isinstance(node, list) else node


def fuzz(home, rounds):
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    draw, process, outcomes = random.Random(rounds), spans.Process(), set()
    compiled = process.compile(cache="hit")
    process.spans.clear()
    result = process.replay(compiled)
    process.summary(compiled, 3, busy=[5])
    pack = next(one.data for one in process.attachments().attachments if one.digest == result.pack)
    request = process.request()
    request.resource_spans[0].resource.attributes.add(key="deep", value=AnyValue(array_value=ArrayValue(values=[{}])))
    document = json_format.MessageToDict(request, use_integers_for_enums=True)
    for written, (_, _, span) in zip(
        document["resourceSpans"][0]["scopeSpans"][0]["spans"], each_span(request), strict=True
    ):
        written.update(traceId=span.trace_id.hex(), spanId=span.span_id.hex(), parentSpanId="")
    with opened(home) as collector:
        for _ in range(rounds):
            for body in (mutated(draw, json.dumps(document).encode()), json.dumps(replaced(draw, document)).encode()):
                try:
                    collector.export(otlp_json.parse(body))
                    outcomes.add("spans stored")
                except TraceError as error:
                    assert "\n" not in str(error) and len(str(error)) < 400
                    outcomes.add("spans refused")
            damaged = mutated(draw, pack)
            if collector.put([attachments.packed(damaged)]).refused:
                outcomes.add("pack refused")
            else:
                assert all(ids.digest(collector.reader.attachment(digest)) == digest for digest in Pack(damaged).sizes)
        read_all(collector)
    assert len(outcomes) == 3, outcomes


@pytest.mark.parametrize("rounds", [300, pytest.param(30_000, marks=pytest.mark.long)])
def test_fuzzing_otlp_json_and_packs_under_a_cap_on_memory(tmp_path, rounds):
    program = f"from tests.collector.test_ingest_properties import fuzz; fuzz({str(tmp_path)!r}, {rounds})"
    ended = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
