"""The product as users get it: installed with its dependencies, away from the checkout."""

import json
import os
import socket
import subprocess
import sys

import pytest

from tests.support.environments import bare_python, lend_triton
from tests.support.programs import ROOT


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def command(job, program, *arguments, **variables):
    environment = job.environment(**{"traced": False, "PYTHONPATH": None, "TRITON_DEFAULT_FP_FUSION": None} | variables)
    return subprocess.run(
        [program, *map(str, arguments)], env=environment, cwd=job.home, capture_output=True, text=True
    )


def refusal(*arguments, **variables):
    result = command(*arguments, **variables)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    return line


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)  # through the source archive
    return next(folder.glob("*.whl"))


def test_from_a_wheel(job, wheel):
    python = bare_python(job.home / "venv")
    program = python.with_name("triton-trace")
    uv("pip", "install", "--python", python, wheel)
    assert "pip install triton" in refusal(job, program, "demo")
    lend_triton(python)

    demo = command(job, program, "demo")
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "n is not divisible by 16" in demo.stdout
    rows = json.loads(command(job, program, "ls", "--json").stdout)
    assert [row["kernel"] for row in rows] == ["add", "add", "softmax", "matmul", "matmul"]
    assert {(row["status"], row["passes_state"]) for row in rows} == {("ok", "verified")}
    assert sum(row["launches"] for row in rows) == 4000
    examples = [line for line in demo.stdout.splitlines() if "  triton-trace " in line and "your PATH" not in line]
    suggested = [line.partition("#")[0].split()[1:] for line in examples]
    assert [arguments[0] for arguments in suggested] == ["show", "diff", "why", "ui", "run"]
    for arguments in suggested[:3]:
        assert command(job, program, *arguments).stdout

    switched_on = "import sys; print('triton_trace._activate' in sys.modules)"
    assert command(job, python, "-c", switched_on, traced=True).stdout == "True\n"
    assert "TRITON_TRACE_PASSES" in refusal(job, program, "demo", TRITON_TRACE_PASSES="some")
    assert "abcdef" in refusal(job, program, "show", "abcdef")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(job, program, "serve", "--port", taken.getsockname()[1], "--grpc-port", 0)


def test_from_a_git_url_into_a_folder_where_no_pth_runs(job):
    # A repository of the working tree, which may be ahead of its own history or have none.
    git = ["git", "--git-dir", job.home / "repository", "--work-tree", ROOT]
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "all"]):
        subprocess.run([*git, *step], check=True, env={"PATH": os.environ["PATH"]})
    python, packages = bare_python(job.home / "venv"), job.home / "packages"
    lend_triton(python)
    uv("pip", "install", "--python", python, "--target", packages, f"git+file://{job.home / 'repository'}")
    demo = command(
        job, packages / "bin" / "triton-trace", "demo", "--json", "--target", "hip:gfx942", PYTHONPATH=packages
    )
    assert (demo.returncode, demo.stderr) == (0, "")
    assert [(row["target"], row["passes_state"]) for row in json.loads(demo.stdout)] == [("hip:gfx942", "verified")] * 5
