"""Where the IR of two compiles first differs when their pipelines differ. tests/cli/test_reading.py has real ones."""

import pytest

from triton_trace_collector.analysis.diff.parting import parting
from triton_trace_collector.model.compiles import CompileDetail, Error, Pass, Stage
from triton_trace_proto import ids


class Scripted:
    """A reader of compiles written as `source inline=text idle broken!`: each pass with the text after it."""

    def __init__(self, state="verified"):
        self.texts, self.state = {}, state

    def resolve(self, reference):
        return reference

    def attachment(self, digest):
        return self.texts[digest]

    def detail(self, script):
        source, *steps = script.split()
        current, passes = self._keep(source), []
        for index, step in enumerate(steps):
            name, _, text = step.rstrip("!").partition("=")
            current = None if step.endswith("!") else self._keep(text) if text else current
            passes.append(Pass(index=index, name=name, stage="ttgir", duration_ms=1, changed=bool(text), ir=current))
        unknown = dict.fromkeys(("hash", "cache", "target", "job", "rank", "launches", "launches_complete"))
        return CompileDetail(
            **unknown,
            **dict.fromkeys(("id", "trace_id", "kernel"), script),
            duration_ms=1,
            start_us=0,
            status="ok" if current else "failed",
            stage=None if current else "ttgir",
            error=None if current else Error(type="RuntimeError", message="", pass_name=passes[-1].name),
            passes_state=self.state,
            stages=[
                Stage(name=n, duration_ms=1, ir=ir) for n, ir in (("source", self._keep(source)), ("ttgir", current))
            ],
            passes=passes,
            passes_input=self._keep(source),
        )

    def _keep(self, text):
        self.texts[ids.digest(text.encode())] = text.encode()
        return ids.digest(text.encode())


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("s a=1 b=2 c=3", "s a=1 b=9 c=8", ("pass", "b", 1, 1)),
        ("s a=1 b c=3", "s a=1 b=9 c=8", ("pass", "b", 1, 1)),
        ("s a=1 b=2", "s idle a=1 idle b=9", ("pass", "b", 1, 3)),
        ("s idle a=1 b=2", "s a=1 idle b=9", ("pass", "b", 2, 2)),
        ("s a=1 b=2", "s a=1 new=7 b=8", ("pass", "new", None, 1)),
        ("s a=1 old=7 b=8", "s a=1 b=2", ("pass", "old", 1, None)),
        ("s a=1", "s a=1 last=2", ("pass", "last", None, 1)),
        ("s idle a b=2", "s a=1 b=3", ("pass", "a", 1, 0)),
        ("s old=1 b=2", "s renamed=1 b=3", ("pass", "b", 1, 1)),
        ("s old=1 b=2", "s renamed=1 b=2", ("nowhere", None, None, None)),
        ("s a=1 b!", "s a=1 b=2 c=3", ("end", "b", None, None)),
        ("s idle a=1 b!", "s a=1 b=2 c=3", ("end", "b", None, None)),
        ("s a=1 b!", "s a=2 b=3", ("pass", "a", 0, 0)),
        ("s new=7 b!", "s b=2 c=3", ("pass", "new", 0, None)),
        ("s a!", "s a!", ("end", "a", None, None)),
        ("s a=1", "t a=2", ("input", None, None, None)),
    ],
)
def test_pipelines(first, second, expected):
    found = parting(Scripted(), first, second)
    assert (found.at, found.pass_name, found.before_pass, found.after_pass) == expected
    assert bool(found.diff and found.diff.changes) == (found.at in ("pass", "input"))
    assert (found.pass_name or "") in found.summary


def test_no_pass_of_a_diverged_replay_is_blamed():
    found = parting(Scripted("diverged"), "s a=1", "s a=2")
    assert (found.at, found.pass_name) == ("stage", None)
    assert "diverged" in found.summary


def test_a_difference_that_a_later_pass_undoes_is_not_blamed():
    found = parting(Scripted(), "s a=1 b=2 c=3 d=4", "s a=7 b=2 c=8 d=9")
    assert (found.pass_name, "does not last" in found.summary) == ("c", True)
    assert parting(Scripted(), "s a=1 b=2", "s a=7 b=2").pass_name == "a"


def test_each_operation_that_lasts_is_put_down_to_its_pass():
    class Operations(Scripted):
        def _keep(self, text):
            return super()._keep("".join(f"t.{name}\n" for name in text))

    found = parting(Operations(), "s a=sx b=sx c=sx d=sx", "s a=sxgk b=sxk c=sxkf d=sxkfg")
    assert [(each.pass_name, [count.name for count in each.operations]) for each in found.lasting] == [
        ("a", ["t.k"]),
        ("c", ["t.f"]),
        ("d", ["t.g"]),
    ]
