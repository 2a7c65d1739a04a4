"""The product as users get it: installed with its dependencies, away from the checkout."""

import importlib.metadata
import json
import os
import re
import socket
import subprocess
import sys
import zipfile

import grpc
import pytest

from tests.support.collector import Collector
from tests.support.environments import bare_python, lend_triton
from tests.support.programs import ROOT
from triton_trace_proto.jaeger import storage_v2_pb2

pytestmark = pytest.mark.replay

PINNED_IMAGE = [
    "fastapi==0.115.0",
    "opentelemetry-api==1.26.0",
    "opentelemetry-sdk==1.26.0",
    "opentelemetry-exporter-otlp==1.26.0",
    "protobuf==4.25.*",
    "wandb==0.16.6",
]
JOB = """
    import triton, triton.language as tl

    @triton.jit
    def count(n):
        tl.device_print("n", n)

    count[(1,)](3)
"""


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
    assert "is 4 bytes wide, not 16" in demo.stdout and "this load is 16 bytes wide" in demo.stdout
    rows = json.loads(command(job, program, "ls", "--json").stdout)
    assert [row["kernel"] for row in rows] == ["add", "add", "softmax", "matmul", "matmul"]
    assert {(row["status"], row["passes_state"]) for row in rows} == {("ok", "verified")}
    assert sum(row["launches"] for row in rows) == 4000
    examples = [line for line in demo.stdout.splitlines() if "  triton-trace " in line and "your PATH" not in line]
    suggested = [line.partition("#")[0].split()[1:] for line in examples]
    assert [arguments[0] for arguments in suggested] == ["show", "explain", "diff", "why", "ui", "run"]
    for arguments in suggested[:4]:
        assert command(job, program, *arguments).stdout

    switched_on = "import sys; print('triton_trace._activate' in sys.modules)"
    assert command(job, python, "-c", switched_on, traced=True).stdout == "True\n"
    assert "TRITON_TRACE_PASSES" in refusal(job, program, "demo", TRITON_TRACE_PASSES="some")
    assert "abcdef" in refusal(job, program, "show", "abcdef")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(job, program, "serve", "--port", taken.getsockname()[1], "--grpc-port", 0)


def installed(python):
    [site] = python.parents[1].glob("lib/*/site-packages")
    return {path.name for path in site.glob("*.dist-info")}


def install_into_image(job, wheel, *image):
    """Makes an environment from these arguments of `uv pip install`, and adds the wheel, which must change nothing."""
    python = bare_python(job.home / "venv")
    uv("pip", "install", "--python", python, "--only-binary", ":all:", *image)
    before = installed(python)
    uv("pip", "install", "--python", python, wheel)
    assert before < installed(python)
    uv("pip", "check", "--python", python)
    lend_triton(python)
    return python, python.with_name("triton-trace")


def trace_a_job_to_a_collector(job, python, program):
    collector = Collector(job.home / "collector")
    collector.python = python
    job.variables["TRITON_TRACE_EXIT_WAIT"] = "2m"  # with no bytecode yet, the sidecar is slow to import its libraries
    run = [program, "run", "--target", "cuda:90", "--job"]
    with collector, grpc.insecure_channel(collector.grpc_address) as channel:
        over_http = {"TRITON_TRACE_ENDPOINT": collector.url}
        over_grpc = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{collector.grpc_address}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "TRITON_TRACE_PASSES": "off",
        }
        for name, variables in (("http", over_http), ("grpc", over_grpc)):
            ran = command(job, *run, name, "--", python, job.script(JOB), TRITON_DEFAULT_FP_FUSION="1", **variables)
            assert (ran.returncode, ran.stderr) == (0, "")
        rows = json.loads(command(job, program, "ls", "--json", **over_http).stdout)
        assert [(row["job"], row["kernel"], row["launches"]) for row in rows] == [
            ("http", "count", 1),
            ("grpc", "count", 1),
        ]
        assert rows[0]["passes_state"] == "verified"
        assert "tt.func" in command(job, program, "ir", rows[0]["id"], "--pass", 3, **over_http).stdout

        page = collector.http.get(f"/compiles/{rows[0]['id']}").raise_for_status().text
        script = re.search(r"assets/viewer[^\"]*js[^\"]*", page)[0]
        assert collector.http.get(f"/{script}").raise_for_status().content
        assert "triton_trace_" in collector.http.get("/metrics").raise_for_status().text
        request = storage_v2_pb2.GetTracesRequest(query=[{"trace_id": bytes.fromhex(rows[0]["id"])}])
        stream = channel.unary_stream("/jaeger.storage.v2.TraceReader/GetTraces")(request.SerializeToString())
        assert b"compile count" in b"".join(stream)


@pytest.mark.long
def test_in_an_image_with_common_pins(job, wheel):
    trace_a_job_to_a_collector(job, *install_into_image(job, wheel, *PINNED_IMAGE))


def install_with_oldest_dependencies(job, wheel):
    [metadata] = [path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info")]
    declared = importlib.metadata.PathDistribution(metadata).requires
    floors = [requirement for requirement in declared if "extra ==" not in requirement]
    return install_into_image(job, wheel, "--resolution", "lowest-direct", *floors, "click>=8.1,<8.2")


@pytest.mark.long
def test_the_demo_with_the_oldest_dependencies(job, wheel):
    _, program = install_with_oldest_dependencies(job, wheel)
    demo = command(job, program, "demo", "--json")
    assert (demo.returncode, demo.stderr) == (0, "")
    assert [row["passes_state"] for row in json.loads(demo.stdout)] == ["verified"] * 5
    for arguments in (["--help"], ["run", "--help"], ["show", "matmul"], ["report"]):
        result = command(job, program, *arguments)
        assert (result.returncode, bool(result.stdout)) == (0, True), result.stderr


@pytest.mark.long
def test_with_the_oldest_dependencies_that_it_allows(job, wheel):
    python, program = install_with_oldest_dependencies(job, wheel)
    trace_a_job_to_a_collector(job, python, program)

    uv("pip", "install", "--python", python, "click>=8.2")
    assert "typer>=0.16" in refusal(job, program, "ls")


@pytest.mark.long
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
