"""--json and --fields, as a script uses them."""

import json
import shlex

import pytest

from tests.support import examples
from tests.support.jobs import Job

SWEEP = """
    import triton
    from tests.support import kernels

    kernels.launch("add")
    kernels.launch("add", BLOCK=512, num_warps=8)
    for too_much in ({"BLOCK": 3}, None):
        try:
            kernels.launch("softmax", **too_much) if too_much else kernels.launch("gemm", num_stages=40)
        except (triton.CompilationError, triton.OutOfResources):
            pass
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    with Job(tmp_path_factory.mktemp("sweep"), TRITON_TRACE_TARGET="cuda:86") as job:
        job.run(SWEEP)
        yield job


def test_the_manuals_commands(sweep):
    lines = "".join(examples.blocks("scripts.md", "bash")).splitlines()
    printed = [sweep.cli(*shlex.split(line)[1:], check=False).stdout for line in lines]

    examples.assert_shows("".join(printed), "scripts.md")
    assert [row["options"] for row in json.loads(printed[0])] == [{"num_warps": 4}, {"num_warps": 8}]


def test_show_has_the_tables_and_the_source_of_its_text(sweep):
    buffers = sweep.json("show", "gemm", "--fields", "shared_memory")["shared_memory"]["buffers"]
    text = sweep.cli("show", "gemm").stdout
    source = sweep.json("show", "softmax", "--fields", "error_source, error.line")

    assert buffers and all(each["source"]["text"].strip() in text for each in buffers)
    assert "tl.arange" in dict(source["error_source"])[source["error"]["line"]]


def test_a_whole_field_wins_over_a_part_of_it_and_a_map_may_lack_a_name(sweep):
    row = sweep.json("ls", "--fields", "options.num_warps,options,constexprs.OTHER")[0]

    assert (len(row["options"]) > 1, row["constexprs"]) == (True, {"OTHER": None})


def test_fields_can_be_repeated_and_can_hold_a_dot(sweep):
    shown = sweep.json("show", "add", "--fields", "kernel,", "--fields", "inputs.arguments.attributes.tt.divisibility")

    assert (shown["kernel"], shown["inputs"]["arguments"][0]) == ("add", {"attributes": {"tt.divisibility": 16}})


@pytest.mark.parametrize(
    ("command", "code", "kind", "words"),
    [
        ("ls --fields kernal", 2, "usage", "no field 'kernal'. Use id,"),
        ("show add --fields stages.nam", 2, "usage", "no field 'nam'"),
        ("show add --fields kernel.name", 2, "usage", "has no field 'name'"),
        ("ls --fields ,", 2, "usage", "names no field"),
        ("ls --fields=id --what", 2, "usage", "--what"),
        ("bisect --fields pass,history.resul -- no-such-program", 2, "usage", "no field 'resul'"),
        ("recompile nothing --job new --fields kernels.error.line.x", 2, "usage", "has no field 'x'"),
        ("ls --json --what", 2, "usage", "--what"),
        ("report nothing --json --fail-on error", 2, "not_found", "nothing"),
        ("compare a b --json", 2, "not_found", "'a'"),
        ("recompile nothing --job new --json", 2, "not_found", "nothing"),
        ("import missing.zip --json", 1, None, "missing.zip"),
    ],
)
def test_errors_are_json(sweep, command, code, kind, words):
    done = sweep.cli(*command.split(), check=False)
    error = json.loads(done.stdout)["error"]

    assert (done.returncode, error["type"]) == (code, kind or error["type"])
    assert words in error["message"] and error["message"] in done.stderr
