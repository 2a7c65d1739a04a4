"""ls, show, ir, diff and search on one real job."""

import base64
import re
import shlex
import shutil
import subprocess
import sys

import numpy
import pytest

from tests.support.collector import Collector
from tests.support.terminal import Cli, screen
from triton_trace_collector import TraceError

HOSTILE = "[red]x[/red] \x1b]0;title\x07 :smile:"
PROGRAM = f"""
    import contextlib, os
    import triton, triton.language as tl
    from tests.support import kernels
    from triton_trace import nogpu

    @triton.jit
    def broken(x):
        tl.static_assert(False, {HOSTILE!r})

    @triton.jit
    def untidy(x):
        unused = tl.arange(0, 16) + 1
        tl.store(x, 1.0)

    nogpu.install("cuda:90")
    for _ in range(3):
        kernels.launch("gemm")
    kernels.launch("add")
    kernels.launch("add", num_warps=2)
    kernels.launch("add", BLOCK=512)
    with contextlib.suppress(triton.CompilationError):
        broken[(1,)](kernels.Tensor())
    untidy[(1,)](kernels.Tensor())
    untidy._unsafe_update_src(untidy.src.replace("+ 1", "* 3 - 2"))
    untidy.device_caches.clear()
    untidy[(1,)](kernels.Tensor())
"""


@pytest.fixture(scope="module")
def cli(make_job):
    job = make_job(replay=True)
    job.run(
        "from tests.support import kernels; kernels.compile_ahead('add')",
        TRITON_TRACE_JOB="earlier",
        TRITON_TRACE_PASSES="off",
        TRITON_DISABLE_LINE_INFO="1",
    )
    job.run(PROGRAM, TRITON_TRACE_JOB=f"main {HOSTILE}", RANK="3")
    job.flush()
    return Cli(job)


@pytest.fixture(scope="module")
def ids(cli):
    names = ["no_passes", "gemm", "add", "two_warps", "wider", "broken", "untidy", "untidier"]
    return dict(zip(names, (row["id"] for row in cli.json("ls")), strict=True))


def test_ls_filters_and_pages(cli, ids):
    def listed(*flags):
        return [name for row in cli.json("ls", *flags) for name, id in ids.items() if id == row["id"]]

    assert listed("--kernel", "g*") == ["gemm"]
    assert listed("--job", "earlier") == listed("--passes", "off", "--status", "OK") == ["no_passes"]
    assert listed("--status", "failed", "--rank", "3") == ["broken"]
    assert listed("--since", "1h", "--target", "cuda:90", "--cache", "miss") == list(ids)
    assert listed("--until", "2001-01-01") == listed("--rank", "0") == []
    assert listed("--limit", "2") == ["untidy", "untidier"]
    assert listed("--limit", "3", "--page", "2") == ["add", "two_warps", "wider"]
    assert listed("--limit", "3", "--page", "3") == ["no_passes", "gemm"]
    assert listed("--limit", "3", "--page", "4") == []
    assert [job["compiles"] for job in cli.json("ls", "--jobs")] == [1, 7]
    assert [job["compiles"] for job in cli.json("ls", "--jobs", "--limit", "1")] == [7]
    page = cli("ls", "--limit", "7")
    assert re.search(rf"{ids['gemm'][:12]} .* 3 +gemm +cuda:90 +ok +miss .* verified +3\n", page.stdout)
    assert "--page 2" in page.stderr


def test_ls_takes_other_spellings_or_says_what_it_needs(cli, ids):
    assert len(cli.json("ls", "--target", "SM_90")) == len(ids)
    assert "--job takes a whole name, such as earlier." in cli("ls", "--job", "earl").stderr
    assert "--label takes one name and its whole value" in cli("ls", "--label", "a=1,b=2").stderr
    assert "--hash takes a whole hash" in cli("ls", "--hash", cli.json("show", "gemm")["hash"][:8]).stderr


def test_reading_leaves_nothing_in_a_folder_of_other_files(cli):
    before = sorted(cli.job.home.iterdir())
    refused = cli.job.cli("ls", "--dir", cli.job.home, check=False)
    assert (refused.returncode, sorted(cli.job.home.iterdir())) == (1, before)
    assert f"holds no traces, but {cli.job.dir} does" in " ".join(refused.stderr.split())


def test_show(cli, ids):
    text, detail = cli("show", "gemm").stdout, cli.json("show", ids["gemm"][:8])
    slowest = max(detail["passes"], key=lambda step: step["duration_ms"])
    assert re.search(rf"took the most time\n +{slowest['index']} +{slowest['name']} ", text)
    assert re.search(r"made the IR grow\n +\d+ +convert-triton-gpu-to-llvm ", text)
    assert re.search(rf"registers +{detail['resources']['registers']}\n", text)
    assert re.search(r"count +3\n +GPU time +not measured\n +first grid +4 × 4 × 1", text)
    listed = re.findall(r"^ +(\d+)  \w+ +([\w-]+) ", cli("show", "gemm", "--passes").stdout, re.M)
    assert listed == [(str(step["index"]), step["name"]) for step in detail["passes"]]
    assert detail["hash"] in cli("show", "gemm", "--full").stdout
    assert "num_warps changed from 4 to 2" in cli("show", ids["two_warps"]).stdout
    elsewhere = {"TRITON_TRACE_DIR": cli.job.home / "elsewhere"}
    suggestions = re.findall(r"triton-trace (.*?) +#", cli("show", "gemm", "--dir", cli.job.dir, **elsewhere).stdout)
    assert [bool(cli(*shlex.split(suggestion), **elsewhere).stdout) for suggestion in suggestions] == [True] * 3


def test_an_error_shows_its_line_from_the_trace(cli):
    error = cli.json("show", "broken")["error"]
    shutil.move(error["file"], error["file"] + ".gone")
    assert re.search(rf"> +{error['line']} │     tl.static_assert\(False", cli("show", "broken").stdout)


@pytest.mark.parametrize("arguments", [["ls"], ["ls", "--jobs"], ["show", "broken"]])
def test_text_from_a_trace_stays_text_on_a_terminal(cli, arguments):
    shown = screen(cli.job, *arguments, columns=200)
    assert "[red]x[/red] \ufffd]0;title\ufffd :smile:" in shown
    assert "\x1b[" in shown
    assert not re.search("[\x07\x1b]", re.sub(r"\x1b\[[\d;]*m", "", shown))


def test_a_narrow_terminal_keeps_ids_and_kernels_whole(cli, ids):
    lines = screen(cli.job, "ls", columns=64, NO_COLOR="1").splitlines()
    assert max(map(len, lines)) <= 64
    assert [line.split()[0] for line in lines[1:]] == [id[:12] for id in ids.values()]
    assert lines[2].split()[1:3] == ["gemm", "ok"]


def test_only_long_output_goes_through_the_pager(cli):
    assert screen(cli.job, "ir", "gemm", PAGER="sed s/^/paged:/").startswith("paged://")
    assert "paged:" not in screen(cli.job, "ls", PAGER="sed s/^/paged:/")
    assert "binary" in screen(cli.job, "ir", "gemm", "--stage", "cubin")


def test_ir_is_tritons_own_file(cli):
    files = list(cli.job.cache.glob("*/gemm.*"))
    assert len(files) == 7
    for file in files:
        if file.suffix != ".json":
            assert cli("ir", "gemm", "--stage", file.suffix[1:], text=False).stdout == file.read_bytes()
    assert base64.b64decode(cli.json("ir", "gemm", "--stage", "cubin")["base64"]).startswith(b"\x7fELF")
    assert cli.json("ir", "gemm")["stage"] == "ptx"
    by_name = cli.json("ir", "gemm", "--pass", "coalesce")
    assert cli.json("show", "gemm")["passes"][by_name["pass"]]["name"] == "tritongpu-coalesce"
    assert by_name["text"] == cli("ir", "gemm", "--pass", by_name["pass"]).stdout


def test_a_closed_pipe_ends_in_silence(cli):
    command = [sys.executable, "-m", "triton_trace_collector", "ir", "gemm", "--pass", "convert-triton-gpu-to-llvm"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=cli.job.environment(traced=False), **pipes) as process:
        assert process.stdout.read(1) == b"#"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_diff_of_a_pass(cli):
    text = cli("diff", "gemm", "--pass", "tritongpu-pipeline").stdout
    assert re.search(r"^\+.*async_copy_global_to_local", text, re.M)
    assert re.search(r"^-.*tt\.load", text, re.M)
    assert "loc(" not in text
    assert not re.search(r"^[-+].*get_program_id", text, re.M)
    quiet, exact = (cli.json("diff", "gemm", "--pass", "tritongpu-pipeline", *flag) for flag in ([], ["--exact"]))
    assert quiet["removed"] < exact["removed"] / 2
    after = cli("ir", "gemm", "--pass", "tritongpu-pipeline").stdout.split("\n")
    assert all(after[new - 1] == line for hunk in quiet["hunks"] for _, _, new, line in hunk["lines"] if new)
    idle = next(step for step in cli.json("show", "gemm")["passes"] if not step["changed"])
    assert cli("diff", "gemm", "--pass", idle["index"]).stdout.endswith("changed nothing.\n")
    assert "only numbering and locations" in cli("diff", "gemm", "--pass", "enable-line-info").stdout


def test_where_two_compiles_part(cli, ids):
    def parting(first, second):
        found = cli.json("diff", ids[first], ids[second])
        return found["at"], found["stage"], found["pass"]

    assert parting("add", "two_warps") == ("pass", "ttgir", "convert-triton-to-tritongpu")
    assert parting("add", "wider") == ("input", "source", None)
    assert parting("add", "add") == parting("add", "no_passes") == ("nowhere", None, None)
    assert parting("no_passes", "two_warps") == ("stage", "ttgir", None)
    assert "does not last" in cli("diff", ids["untidy"], ids["untidier"]).stdout
    coloured = screen(cli.job, "diff", ids["add"], ids["wider"], columns=200)
    assert "\x1b[31m-" in coloured
    assert "constant \x1b[7m512\x1b[27m" in coloured
    assert cli.json("diff", ids["add"], ids["two_warps"], "--stage", "ttir")["changes"] == []
    assert "+.reqntid 64" in cli("diff", ids["add"], ids["two_warps"], "--stage", "ptx").stdout
    assert cli.json("diff", ids["add"], ids["two_warps"], "--pass", "coalesce")["changes"]


def test_sass_is_printed_diffed_and_searched(cli, ids):
    sass = cli("ir", "gemm", "--stage", "sass").stdout
    (match,) = cli.json("search", "HGMMA")["matches"]
    assert (match["kernel"], match["stage"], match["count"]) == ("gemm", "sass", sass.count("HGMMA"))
    assert "stage sass introduced it" in cli("search", "HGMMA", "--in", "gemm").stdout
    changed = cli("diff", ids["add"], ids["wider"], "--stage", "sass").stdout
    assert re.search(r"^-.*LDG\.E\.64", changed, re.M) and re.search(r"^\+.*LDG\.E\.128", changed, re.M)
    assert not re.search(r"^[-+].*EXIT", changed, re.M)


def test_a_search_says_what_it_could_not_cover(cli, ids):
    assert cli.json("search", "STL")["not_searched"] == []
    gaps = cli.json("search", "STL", "--job", "earlier")["not_searched"]
    assert [(gap["what"], gap["compiles"]) for gap in gaps] == [("passes", 1), ("sass", 1)]
    for scope in (["--job", "earlier", "--stage", "sass"], ["--in", ids["no_passes"]]):
        assert re.search("Not searched: the SASS of 1 compile.*PASSES=off", cli("search", "STL", *scope).stderr)
    assert "PASSES=off" in cli.refusal("ir", ids["no_passes"], "--stage", "sass")


def test_search(cli, ids):
    found = cli.json("search", "async_copy")["matches"]
    assert [(m["kernel"], m["stage"], m["pass_name"]) for m in found] == [
        ("gemm", "ttgir", "tritongpu-pipeline"),
        ("gemm", "ttgir", None),
    ]
    ttgir = cli("ir", "gemm", "--stage", "ttgir").stdout.split("\n")
    holding = [number for number, line in enumerate(ttgir, 1) if "async_copy" in line]
    assert (found[1]["count"], [number for number, _ in found[1]["lines"]]) == (len(holding), holding[:3])
    assert {m["id"] for m in cli.json("search", "tt.load", "--job", "earlier")["matches"]} == {ids["no_passes"]}
    assert len(cli.json("search", "ST.GLOBAL", "-i", "--stage", "ptx", "--kernel", "add")["matches"]) == 3
    assert not cli.json("search", "tt.store", "--limit", "2")["complete"]
    assert "Not found" in cli("search", ".*").stderr
    assert cli.json("search", "llvm.insertvalue")["matches"]
    assert not cli.json("search", "llvm.insertvalue", "--no-passes")["matches"]


def test_which_pass_introduced_a_text(cli):
    turns = cli.json("search", "async_copy_global", "--in", "gemm")["turns"]
    assert [(turn["pass_name"], turn["count"] > 0) for turn in turns] == [
        ("tritongpu-pipeline", True),
        ("convert-triton-gpu-to-llvm", False),
    ]
    assert "stage ptx introduced it" in cli("search", ".reqntid 128", "--in", "gemm").stdout
    assert "stage source introduced it" in cli("search", "tt.dot", "--in", "gemm").stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("show nope", "nope"),
        ("ir gemm --stage nope", "ttgir"),
        ("ir broken --stage sass", "it made no cubin"),
        ("ir gemm --pass 999", "--passes"),
        ("ir gemm --pass -1", "passes 0 to"),
        ("ir gemm --pass canonicalize", "give an index"),
        ("ir broken --pass 0", "no passes"),
        ("diff gemm", "no earlier good compile"),
        ("diff gemm broken", "no stage's IR in common"),
        ("diff gemm add --stage cubin", "no text for stage cubin"),
        ("search x --in broken", "has no IR"),
        ("report --job=", "No job is named ''"),
        ("bundle add --output /no/such/folder/", "/no/such/folder/add-"),
        ("search x --job nope", "'nope'"),
        ("search x --kernel nope", "no kernel named nope"),
        ("search x --stage amdgcn", "sass"),
        ("search " + "x" * 1001, "limit is 1,000"),
        ("ls --status good", "crashed"),
        ("ls --since soon", "10m"),
        ("ls --dir /no/such/folder", "/no/such/folder"),
        ("ls --endpoint ftp://x", "--endpoint"),
    ],
)
def test_refusals(cli, arguments, says):
    assert says in cli.refusal(*arguments.split(), "--json")


def test_usage_errors_and_bad_settings(cli):
    assert "triton-trace ls --help" in cli.refusal("ls", "--nope", code=2)
    assert "triton-trace --help" in cli.refusal("nope", code=2)
    assert "no filter" in cli.refusal("ls", "--jobs", "--rank", "0", code=2)
    assert "name one job" in cli.refusal("export", "--perfetto", "a", "--job", "b", "--json", code=2)
    assert "TRITON_TRACE_MAX_DISK" in cli.refusal("ls", TRITON_TRACE_MAX_DISK="plenty")
    assert re.fullmatch(r"triton-trace \d[\w.]+\n", cli("--version").stdout)


def test_a_collector_gives_the_same_answers(cli, ids):
    asked = ["ls", "show gemm", "ir gemm --pass 8", "diff gemm --pass 8", "search tt.dot", "search tt.dot --in gemm"]
    asked = [*map(str.split, asked), ["diff", ids["add"], ids["two_warps"]], ["compare", "main", "main"]]
    expected = [repr(cli.json(*arguments)) for arguments in asked]
    with Collector(cli.job.home / "collector", "--dir", cli.job.dir, token="secret") as collector:
        remote = {"TRITON_TRACE_ENDPOINT": collector.url, "TRITON_TRACE_DIR": cli.job.home / "elsewhere"}
        assert [repr(cli.json(*arguments, "--token", "secret", **remote)) for arguments in asked] == expected
        assert "TRITON_TRACE_TOKEN" in cli.refusal("ls", **remote)


def test_a_query_names_an_argument_of_the_wrong_type(cli):
    with cli.job.traces() as traces, pytest.raises(TraceError, match=r"id is Compile\(.*Expected `str`"):
        traces.show(traces.compiles()[0])


def test_a_query_takes_numpys_numbers_and_a_time_with_a_fraction(cli):
    with cli.job.traces() as traces:
        assert traces.compiles(limit=numpy.int64(2), since_us=1e15 + 0.5) == traces.compiles()[-2:]


def test_a_size_without_a_unit_prunes_nothing(cli, ids):
    assert "with its unit" in cli.refusal("prune", "--max-size", "20")
    assert len(cli.json("ls")) == len(ids)


def test_an_empty_folder_says_what_to_do(cli, tmp_path):
    assert cli.json("ls", TRITON_TRACE_DIR=tmp_path / "new") == []
    (empty := tmp_path / "empty").mkdir()
    assert "triton-trace demo" in cli("ls", "--dir", empty, TRITON_TRACE_ENDPOINT="127.0.0.1:1").stderr
    assert "as --endpoint" in cli.refusal("ls", "--dir", "http://127.0.0.1:1")
