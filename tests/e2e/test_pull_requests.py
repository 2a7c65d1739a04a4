"""The manual's commands and the GitHub Actions workflow, in a small Git repository."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from tests.support import examples
from tests.support.collector import Collector
from tests.support.programs import ROOT, program
from tests.support.terminal import Cli

WORKFLOW = ROOT / "deploy/examples/github-actions.yaml"
KERNEL = """\
import triton
import triton.language as tl


@triton.jit(debug=True)
def scale(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.device_assert(n > 0, "nothing to scale")
    x = tl.load(x_ptr + offsets, mask=offsets < n)
    tl.store(out_ptr + offsets, x * 2, mask=offsets < n)
"""
COMMENTED = "# A comment.\n" + KERNEL.replace("    offsets =", "    # Another one.\n    offsets =")
NARROW = COMMENTED.replace("x_ptr + offsets,", "x_ptr + offsets + 1,")
LAUNCH = """\
from kernels.scale import scale
from tests.support.kernels import Tensor

scale[(8,)](Tensor(), Tensor(), 4096, BLOCK=512)
"""


class Checkout:
    def __init__(self, job, name):
        self.job, self.path, self.temp = job, job.home / name / "repo", job.home / name
        self.path.mkdir(parents=True)

    def shell(self, script, **variables):
        identity = {f"GIT_{who}_{what}": "a@b.c" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        path = os.pathsep.join([str(self.job.home / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]])
        environment = self.job.environment(traced=False, PATH=path, RUNNER_TEMP=self.temp, **identity, **variables)
        return subprocess.run(["bash", "-ec", script], cwd=self.path, env=environment, capture_output=True, text=True)

    def commit(self, kernel):
        (self.path / "kernels").mkdir(exist_ok=True)
        (self.path / "kernels/scale.py").write_text(kernel)
        (self.path / "launch_kernels.py").write_text(LAUNCH)
        assert self.shell("git init -q; git add kernels/*.py *.py; git commit -qm Change").returncode == 0

    def run_workflow(self):
        """Runs the steps after the installation. Returns their exit codes, the comment if any, and the summary."""
        steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["kernels"]["steps"][-2:]
        comment, summary = self.temp / "posted.md", self.temp / "summary.md"
        variables = {"PULL_REQUEST": 7, "GITHUB_STEP_SUMMARY": summary, "POSTED": comment}
        codes = [self.shell(step["run"], **variables).returncode for step in steps]
        return codes, comment.read_text() if comment.exists() else None, summary.read_text()


@pytest.fixture(scope="module")
def repo(make_job):
    job = make_job(replay=True)
    gh = job.script('#!/bin/sh\n[ "$1 $2 $3 $4" = "pr comment 7 --body-file" ] && cp "$5" "$POSTED"\n', "bin/gh")
    gh.chmod(0o755)
    main = Checkout(job, "main")
    main.commit(KERNEL)
    made = main.shell(examples.blocks("pull-requests.md", "bash")[0])
    assert made.returncode == 0, made.stderr

    def branch(name, kernel):
        checkout = Checkout(job, name)
        assert checkout.shell(f"git clone -q {main.path} .").returncode == 0
        if kernel:
            checkout.commit(kernel)
        return checkout

    narrow = branch("narrow", NARROW)
    return SimpleNamespace(
        cli=Cli(job),
        branch=branch,
        baseline=main.path / "kernels.baseline.json",
        main_trace=main.temp / "main-trace",
        narrow_trace=narrow.temp / "trace",
        narrow_result=narrow.run_workflow(),
    )


def test_actionlint_accepts_the_workflow():
    checked = subprocess.run(
        [program("actionlint"), "-shellcheck", program("shellcheck"), WORKFLOW], capture_output=True
    )
    assert (checked.returncode, checked.stdout) == (0, b"")


def test_a_lost_vector_load_gets_a_comment_with_its_line_and_fails_the_gate(repo):
    codes, comment, summary = repo.narrow_result
    assert (codes, summary) == ([0, 1], comment)
    assert "`kernels/scale.py:11`" in comment and "tl.load" in NARROW.splitlines()[10]
    examples.assert_shows(comment, "pull-requests.md")


def test_an_added_comment_gets_neither(repo):
    checkout = repo.branch("commented", COMMENTED)
    codes, comment, summary = checkout.run_workflow()
    assert (codes, comment) == ([0, 0], None)
    assert "No Triton kernel got worse" in summary
    for before in (repo.baseline, repo.main_trace):
        shown = repo.cli("compare", before, checkout.temp / "trace", "--fail-on", "code,added,removed").stdout
        assert "identical" in shown and "moved" not in shown and "edited" not in shown


@pytest.mark.long
def test_the_manuals_comparison_and_a_kernel_that_fails(repo):
    shown = repo.branch("manual", NARROW).shell(examples.blocks("pull-requests.md", "bash")[1])
    assert shown.returncode == 1
    examples.assert_shows(shown.stdout, "pull-requests.md")
    codes, comment, _ = repo.branch("broken", KERNEL.replace("x * 2", "y * 2")).run_workflow()
    assert codes == [1, 1] and "`kernels/scale.py:10`" in comment and "y is not defined" in comment


def test_code_quality_alone_does_not_pass_a_kernel_that_no_longer_compiles(repo, tmp_path):
    document = json.loads(repo.baseline.read_text())
    document["variants"][0] |= {"status": "failed", "code": None}
    (failed := tmp_path / "failed.json").write_text(json.dumps(document))
    alone = repo.cli("compare", repo.baseline, failed, "--fail-on", "code-quality", code=2)
    assert "1 variant no longer compiled" in alone.stderr
    assert not repo.cli("compare", repo.baseline, failed, "--fail-on", "code-quality,failures", code=1).stderr
    repo.cli("compare", failed, repo.baseline, "--fail-on", "code-quality")


@pytest.mark.long
def test_another_checkout_writes_the_same_baseline(repo):
    checkout = repo.branch("a/deeper/folder", None)
    script = examples.blocks("pull-requests.md", "bash")[0].rpartition("git add")[0] + "git diff --exit-code"
    again = checkout.shell(script, TRITON_CACHE_DIR=checkout.temp / "cache")
    assert again.returncode == 0, again.stdout


def test_a_baseline_has_nothing_of_the_machine(repo):
    text = repo.baseline.read_text()
    assert '"kernels/scale.py"' in text and '"/' not in text and os.uname().nodename not in text
    assert repo.cli("baseline", repo.baseline).stdout == text


def test_every_form_of_operand_gives_the_same_changes(repo, tmp_path):
    after = tmp_path / "after.json"
    repo.cli("baseline", repo.narrow_trace, "--output", after)
    saved = tmp_path / "as saved on Windows.json"
    saved.write_bytes(b"\xef\xbb\xbf" + repo.baseline.read_bytes().replace(b"\n", b"\r\n"))
    job = repo.cli.json("ls", "--dir", repo.narrow_trace)[0]["job"]
    with Collector(tmp_path / "collector", "--dir", repo.narrow_trace) as collector:
        for operands in [
            (repo.main_trace, repo.narrow_trace),
            (repo.main_trace, job, "--dir", repo.narrow_trace),
            (repo.main_trace, after),
            (saved, after),
            (repo.baseline, job, "--endpoint", collector.url),
        ]:
            (kernel,) = repo.cli.json("compare", *operands)["kernels"]
            (change,) = kernel["code_changes"]
            assert [change[name] for name in ("kind", "line_before", "line", "before", "after")] == [
                "access_width",
                9,
                11,
                16,
                4,
            ]
            assert bool(kernel["parting"]) == (operands[0] == repo.main_trace and operands[1] != after)


def test_a_server_reads_no_path(repo, tmp_path):
    import triton_trace_collector
    from triton_trace_collector.queries.registry import Queries

    with (
        Collector(tmp_path / "collector", "--dir", repo.main_trace) as collector,
        triton_trace_collector.open(collector.url) as traces,
    ):
        for path in (str(repo.baseline), str(repo.narrow_trace)):
            with pytest.raises(triton_trace_collector.TraceError, match="No job is named"):
                Queries.compare(traces, path, path)


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: text.replace('"width_bytes": 16', '"width_bytes": "wide"'), "width_bytes"),
        (lambda text: text.replace('"kernel": "scale"', '"kernel": "\\ud800"'), "is damaged"),
        (lambda text: text.replace("\n  ", "\n<<<<<<< HEAD\n  ", 2), "merge conflict"),
        (lambda text: text.replace('baseline": 1', 'baseline": 2'), "format 2"),
        (lambda text: text.replace('"shared_bytes": ', '"shared_bytes": ' + "9" * 400), "digits"),
        (lambda text: json.dumps({"kernels": []}), "no baseline"),
        (lambda text: "[" * 100_000, "no baseline"),
        (lambda text: "PK\3\4", "no baseline"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(repo, tmp_path, damage, says):
    path = tmp_path / "baseline.json"
    path.write_text(damage(repo.baseline.read_text()))
    message = repo.cli.refusal("compare", path, repo.main_trace, code=2)
    assert says in message and str(path) in message


def test_what_cannot_be_checked_does_not_pass(repo, tmp_path):
    assert "no file or folder" in repo.cli.refusal("compare", "absent.json", repo.main_trace, code=2)
    assert "holds no traces" in repo.cli.refusal("compare", tmp_path, repo.main_trace, code=2)
    timed = repo.cli("compare", repo.baseline, repo.main_trace, "--fail-on", "compile-time", code=2)
    assert "a baseline has no times" in timed.stderr
    older = json.loads(repo.baseline.read_text())
    older["variants"][0]["code"]["figures"]["format"] = 0
    (tmp_path / "older.json").write_text(json.dumps(older))
    unread = repo.cli("compare", tmp_path / "older.json", repo.narrow_trace, "--fail-on", "code-quality", code=2)
    assert "Write the baseline again" in unread.stderr
