from hypothesis import given
from hypothesis import strategies as st

from triton_trace_proto import ids
from triton_trace_proto.recipe import PassResult, ReplayResult
from triton_trace_proto.timeline import place_passes

COMPILE = "a" * 32


def result(durations_ms):
    passes = [PassResult(name="cse", stage="ttir", duration_ms=ms, changed=True, ir="d") for ms in durations_ms]
    return ReplayResult(outcome="ok", passes=passes)


@given(st.lists(st.floats(0, 1e5), min_size=1, max_size=20), st.integers(0, 10**10))
def test_passes_lie_in_their_stage_in_order_and_are_never_stretched(durations_ms, length):
    start, end = 10**18, 10**18 + length
    spans = place_passes(COMPILE, (0, 2 * end), {"ttir": (start, end)}, result(durations_ms))
    assert {span.parent_id for span in spans} == {ids.stage_span_id(COMPILE, "ttir")}
    times = [time for span in spans for time in (span.start_ns, span.end_ns)]
    assert [start, *times, end] == sorted([start, *times, end])
    for span, measured in zip(spans, durations_ms, strict=False):
        assert span.end_ns - span.start_ns <= measured * 1e6
        assert span.attributes["triton.pass.duration_ms"] == measured


def test_the_rest_of_a_stage_is_a_span_of_its_own():
    spans = place_passes(COMPILE, (0, 10**7), {"ttir": (0, 10**7)}, result([1, 2]))
    assert [(span.name, span.end_ns // 10**6) for span in spans] == [
        ("pass cse", 1),
        ("pass cse", 3),
        ("outside MLIR passes", 10),
    ]


def test_a_cache_hit_has_its_passes_under_a_replay_span():
    *passes, group = place_passes(COMPILE, (0, 1000), {}, result([1, 3]))
    assert (group.name, group.parent_id) == ("replay", ids.span_id(COMPILE))
    assert [(span.parent_id, span.end_ns) for span in passes] == [(group.span_id, 250), (group.span_id, 1000)]
