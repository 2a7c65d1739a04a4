"""`triton-trace lines`, on real compiles and on a profile from a real GPU."""

import csv
import gzip
import io
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import msgspec
import pytest
import triton

from tests.support.programs import ROOT
from triton_trace_collector.errors import TraceError

pytestmark = pytest.mark.replay

PROFILES = ROOT / "tests" / "data" / "ncu"
PROFILE = gzip.decompress((PROFILES / "sass.csv.gz").read_bytes())
PROGRAM = """
    import os
    from unittest import mock
    from tests.support import kernels

    def build(*arguments, **variables):
        with mock.patch.dict(os.environ, variables):
            return kernels.compile_ahead("softmax", *arguments)

    build()
    build("hip:gfx942")
    build(TRITON_DISABLE_LINE_INFO="1")
    build(USE_IR_LOC="ttgir")
    for _ in range(2):
        build("cuda:80", TRITON_STORE_BINARY_ONLY="1")
"""


@pytest.fixture(scope="module")
def job(make_job):
    job = make_job(triton=None)
    job.run(PROGRAM)
    job.run('from tests.support import kernels; kernels.compile_ahead("add")', TRITON_TRACE_PASSES="off")
    job.flush()
    names = ("plain", "amd", "no_line_info", "located", "stored", "binary_only", "off")
    job.ids = dict(zip(names, (each.id for each in job.compiles()), strict=True))
    return job


@pytest.fixture(scope="module")
def traces(job):
    with job.traces() as traces:
        yield traces


def texts(traces, found):
    return {pane.stage: traces.attachment(pane.digest).decode().split("\n") for pane in found.panes[::-1]}


def counts(operations):
    return [(each.ptx, each.machine) for each in operations]


def test_the_readmes_name_for_pipelining_fits_one_pass_on_both_backends(job, traces):
    found = [traces.diff(job.ids[name], pass_name="pipeline").after.pass_name for name in ("plain", "amd")]
    assert found[0] == "tritongpu-pipeline" and re.fullmatch(r"tritonamdgpu-(stream-)?pipeline", found[1])


def test_json_rows_are_lines_of_the_jobs_own_ttgir(job, traces):
    rows = job.json("lines", job.ids["plain"])
    ttgir = traces.ir(job.ids["plain"], stage="ttgir").decode().split("\n")
    assert all({"stage", "line", "text", "source_line", "ptx", "machine"} <= row.keys() for row in rows)
    assert all(row["stage"] == "ttgir" and row["text"] in ttgir[row["line"] - 1] for row in rows)
    python = Path(rows[0]["source_file"]).read_text().split("\n")
    for operation, call in (("tt.load", "tl.load"), ("math.exp", "tl.exp"), ("arith.maxnumf", "tl.max")):
        [row] = (row for row in rows if f" {operation} " in row["text"])
        assert call in python[row["source_line"] - 1] and row["ptx"] and row["machine"]


@pytest.mark.parametrize(
    ("which", "instructions"),
    [
        ("plain", {"llir": r"ex2\.", "ptx": r"ex2\.", "sass": r"MUFU\.EX2"}),
        ("amd", {"llir": r"call .*exp2", "amdgcn": "v_exp_f32"}),
    ],
)
def test_an_operation_is_followed_through_every_text(job, traces, which, instructions):
    found = traces.line_map(job.ids[which])
    assert [pane.function or pane.stage for pane in found.panes] == [
        "softmax",
        "shifted_exp",
        "ttir",
        "ttgir",
        *instructions,
    ]
    content = texts(traces, found)
    [exp] = (each for each in found.operations if "math.exp" in each.text)
    for stage, pattern in (instructions | {"ttir": r"math\.exp", "ttgir": r"math\.exp"}).items():
        pane = next(pane for pane in found.panes if pane.stage == stage)
        at = [at for at, line in enumerate(content[stage]) if re.search(pattern, line) and "declare" not in line]
        assert {found.sources[pane.source[each] - 1].line for each in at} == {exp.source_line}
        assert stage == "ttir" or {pane.operation[each] for each in at} == {exp.line}
    callee = found.panes[1]
    assert "tl.exp" in found.sources[callee.source[exp.source_line - callee.first_line] - 1].text


def test_a_call_is_counted_with_the_code_that_it_inlined(job, traces):
    found = traces.line_map(job.ids["plain"])
    [call] = (each for each in found.sources if "shifted_exp(" in each.text and each.inlined)
    inlined = [each for each in found.operations if [site.line for site in each.called_from] == [call.line]]
    assert any("math.exp" in each.text for each in inlined) and call.inlined.operations == len(inlined)
    assert call.inlined.machine == sum(each.machine for each in inlined) > 0
    assert sum(each.ptx for each in found.sources) <= found.ptx
    counts = rf"{call.ptx + call.inlined.ptx} +{call.machine + call.inlined.machine}"
    assert re.search(rf":{call.line} +{counts} .*shifted_exp.*\n +inlined ", job.cli("lines", job.ids["plain"]).stdout)


def test_the_lines_of_inline_assembly_belong_to_one_operation(job, traces):
    found = traces.line_map(job.ids["plain"])
    [load] = (each for each in found.operations if "tt.load" in each.text)
    content = texts(traces, found)
    for pane, instruction in zip(found.panes[-2:], ("ld.global", "LDG"), strict=True):
        assert {pane.operation[at] for at, line in enumerate(content[pane.stage]) if instruction in line} == {load.line}


def test_the_jobs_debugging_variables_leave_the_map_as_it_is(job, traces):
    plain = traces.lines(job.ids["plain"])
    assert traces.lines(job.ids["located"]) == plain
    without = traces.lines(job.ids["no_line_info"])
    assert counts(without) == counts(plain) and {each.source_line for each in without} == {None}
    printed = job.cli("lines", job.ids["no_line_info"]).stdout
    assert "no Python lines: the job ran with TRITON_DISABLE_LINE_INFO" in printed and "math.exp" in printed
    assert counts(traces.lines(job.ids["binary_only"])) == counts(traces.lines(job.ids["stored"]))


def test_without_replay_there_are_python_lines_and_a_reason(job, traces):
    printed = job.cli("lines", job.ids["off"]).stdout
    assert re.search(r"sources\.py:\d+ +\d+ +- +x = tl\.load", printed) and "TRITON_TRACE_PASSES=off" in printed
    refused = job.cli("lines", job.ids["off"], "--json", check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "not replayed" in json.loads(refused.stdout)["error"]["message"]
    with pytest.raises(TraceError, match="no SASS to match a profile with: it is for hip:gfx942"):
        traces.lines(job.ids["amd"], PROFILE)


@pytest.fixture(scope="module")
def profiled(make_job):
    job = make_job(triton="3.6")
    job.run(PROFILES / "profiled.py")
    job.flush()
    with job.traces() as traces:
        yield job, traces, [each.id for each in traces.compiles()]


def test_counts_agree_with_tritons_own_ttgir_locations(profiled):
    job, traces, (narrow, _) = profiled
    program = f"""
        import runpy
        open("located.cubin", "wb").write(runpy.run_path("{PROFILES}/profiled.py")["build"]().asm["cubin"])
    """
    job.run(program, traced=False, USE_IR_LOC="ttgir")
    nvdisasm = Path(triton.__file__).parent / "backends/nvidia/bin/nvdisasm"
    listing = subprocess.check_output([nvdisasm, "-c", "-g", job.home / "located.cubin"], text=True)
    expected, line = Counter(), None
    for text in listing.partition("EXIT")[0].split("\n"):
        if noted := re.search(r'//## File ".*ttgir", line (\d+)', text):
            line = int(noted[1])
        expected[line] += bool(re.match(r"\s*/\*[0-9a-f]{4}\*/", text))
    ours = Counter({each.line: each.machine for each in traces.lines(narrow)})
    # nvdisasm gives an instruction of no line to the line before it, and the prologue to the function.
    assert (ours - expected).total() == 0
    assert (expected - ours).total() <= 0.1 * expected.total()


def table(delimiter=",", cell=lambda text: text, rows=lambda rows: rows):
    saved = io.StringIO()
    original = csv.reader(io.StringIO(PROFILE.decode()))
    csv.writer(saved, delimiter=delimiter).writerows([*map(cell, row)] for row in rows(list(original)))
    return saved.getvalue()


def test_samples_land_on_their_operations_summed_over_the_launches_of_that_code(profiled):
    job, traces, (narrow, wide) = profiled
    (job.home / "profile.csv").write_bytes(PROFILE)
    rows = json.loads(job.cli("lines", narrow, "--ncu", "profile.csv", "--json").stdout)
    launches = [list(csv.DictReader(part.split("\n")[1:])) for part in PROFILE.decode().split('"Kernel Name"')[1:]]
    stores = [row for launch in launches[::2] for row in launch if "STG" in row["Source"]]
    [store] = (row for row in rows if row["text"].startswith("tt.store"))
    assert (store["machine"], len(stores)) == (1, 2)
    assert store["profile"]["samples"] == sum(int(row["# Samples"]) for row in stores)
    assert store["profile"]["executed"] == 2 * 4 * (1 << 18)
    hottest = max(rows, key=lambda row: row["profile"]["samples"])
    assert "arith.addf" in hottest["text"] and next(iter(hottest["profile"]["stalls"])) == "long_sb"
    assert traces.line_map(wide, PROFILE).profile.samples == sum(int(row["# Samples"]) for row in launches[1])
    assert re.search(r"\d+% +long_sb \d+%.*arith\.addf", job.cli("lines", narrow, "--ncu", "profile.csv").stdout)


SAVED_AS = {
    "with Python lines": lambda: gzip.decompress((PROFILES / "cuda-sass.csv.gz").read_bytes()),
    "after the program's output": lambda: b'==PROF== Connected\nloss "0.5\n\xff\n' + PROFILE,
    "by PowerShell": lambda: table().encode("utf-16"),
    "by a spreadsheet": lambda: table(";", lambda x: f"{int(x):,}".replace(",", ".") if x.isdigit() else x).encode(
        "utf-8-sig"
    ),
    "with tabs and thousands": lambda: table("\t", lambda x: f"{int(x):,}" if x.isdigit() else x).encode(),
    "by a French spreadsheet on Windows": lambda: table(
        ";", lambda x: f"{int(x):,}".replace(",", "\u00a0") if x.isdigit() else x
    ).encode("cp1252"),
    "with columns moved": lambda: table(
        rows=lambda rows: [row[::-1] if len(row) > 3 else row for row in rows]
    ).encode(),
    "with other headings": lambda: table(cell=lambda x: x.replace("stall_", "Stall ")).encode(),
    "with offsets": lambda: table(cell=lambda x: x.replace("0x7f29737a", "0000")).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_profile_reads_the_same_however_it_was_saved(profiled, form):
    _, traces, (narrow, _) = profiled
    assert msgspec.to_builtins(traces.lines(narrow, SAVED_AS[form]())) == msgspec.to_builtins(
        traces.lines(narrow, PROFILE)
    )


def test_launches_that_are_left_out_are_mentioned(profiled):
    _, traces, (narrow, _) = profiled
    first = b'"Kernel Name"' + PROFILE.split(b'"Kernel Name"')[1]
    rows = first.splitlines(keepends=True)
    assert traces.line_map(narrow, first * 2).notes == []
    [note] = traces.line_map(narrow, first + b"".join(rows[:18] + rows[19:])).notes
    assert "1 of the profile's 2 launches" in note and "lacks the instruction at offset 0x100" in note


REFUSED = {
    "where the compile has `SHFL.BFLY PT, R7, R6, 0x8, 0x1f`": PROFILE.replace(b"R7, R6, 0x8,", b"R7, R6, 0x4,"),
    "lacks the instruction at offset 0x100": b"".join(PROFILE.splitlines(keepends=True)[:18]),
    "line 4 of the profile has '1.5K' under 'Instructions Executed'": PROFILE.replace(
        b'"13","0","13","1048576"', b'"13","0","13","1.5K"', 1
    ),
    "has '1.05E+06' under 'Instructions Executed', which is not an exact count": PROFILE.replace(
        b"1048576", b"1.05E+06"
    ),
    "line 3 of the profile is cut short": PROFILE[: PROFILE.index(b'"33554432"')],
    "has no samples": table(rows=lambda rows: [row[:2] for row in rows]).encode(),
    "no SASS instructions": b'"ID","Process ID","Kernel Name"\n"0","1","normalize"\n',
    "may have 64 MiB": bytes(65 << 20),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_profile_that_does_not_fit_is_refused(profiled, words):
    _, traces, (narrow, _) = profiled
    with pytest.raises(TraceError, match=re.escape(words)):
        traces.lines(narrow, REFUSED[words])


def test_a_profile_of_another_kernel_gets_one_line(job):
    (job.home / "profile.csv").write_bytes(PROFILE)
    for name, words in (("profile.csv", "(of normalize) is of other code"), ("absent.csv", "cannot read")):
        refused = job.cli("lines", job.ids["plain"], "--ncu", name, check=False)
        assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
        assert words in refused.stderr
