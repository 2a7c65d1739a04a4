"""The one parser of durations and sizes."""

import pytest

from triton_trace.base.settings import Settings, SettingsError
from triton_trace_collector.analysis.compare import gate
from triton_trace_proto import quantities


def test_the_documented_spellings():
    times = {"500ms": 0.5, "5": 5, "5s": 5, "2m": 120, "2 MIN": 120, "1.5h": 5400, "7d": 604800, "2W": 1209600}
    assert {text: quantities.seconds(text) for text in times} == times
    sizes = {"100": 100, "1KB": 1000, "1kb": 1000, "4.35MB": 4_350_000, "1KiB": 1024, "1k": 1024, "6M": 6 << 20}
    assert {text: quantities.size(text) for text in sizes} == sizes
    assert quantities.seconds(str(1e-5)) == 1e-5, "a job passes its settings to its children as text"


def test_a_gate_reads_units_as_the_settings_do():
    rules = gate.parse("spills=1KB,Shared=1KiB,compile-time=0.7s,launch-time=5us,registers=8")
    assert [rule.amount for rule in rules] == [1000, 1024, 700, 5, 8]


@pytest.mark.parametrize("text", ["", "soon", "-1s", "1,5s", "1_0s", "inf", "nan", "1e999", "1h30m", "٣s", "5 s s"])
def test_nonsense_is_refused(text):
    for parse in (quantities.seconds, quantities.size):
        with pytest.raises(ValueError, match="but must be"):
            parse(text)


def test_an_ambiguous_unit_is_refused_with_both_readings():
    with pytest.raises(SettingsError, match=r"exit_wait is '6M'.*6min for minutes, or 180d for months"):
        Settings.from_environment(exit_wait="6M")
    with pytest.raises(SettingsError, match=r"can mean bits: write 2GB"):
        Settings.from_environment(max_disk="2Gb")
    with pytest.raises(ValueError, match="write days, such as 180d"):
        quantities.seconds("6 months")
    with pytest.raises(ValueError, match="ambiguous"):
        quantities.seconds("6m", is_long=True)
