"""`run` stands in for its command, and `flush` finishes what it could not."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.environments import bare_python, lend_triton
from tests.support.jobs import wait_until
from tests.support.programs import ROOT
from tests.support.scripted_backend import HANG, ScriptedBackend
from tests.support.terminal import Cli, on_terminal, read_until

RUN = ["-m", "triton_trace_collector", "run"]
LAUNCH = "from tests.support import kernels; kernels.launch('add')"
MARK = "import triton_trace; triton_trace.enable(); triton_trace.mark('here')"


def test_the_command_has_the_streams_and_the_exit_code(job):
    process = job.start([*RUN, "sh", "-c", 'cat; echo "$1" >&2; yes | head -0; exit 7', "sh", "--help"], traced=False)
    assert process.communicate("typed") == ("typed", "--help\n")
    assert process.returncode == 7
    assert job.cli("run", "--", "sh", "-c", "kill -9 $$", check=False).returncode == 137


@pytest.mark.parametrize("redirection", [">&- 2>&- <&-", "2>/dev/full"])
def test_streams_that_cannot_be_used_leave_the_exit_code(job, redirection):
    script = f'"$@" sh -c "exit 7" {redirection}'
    environment = job.environment(TRITON_TRACE_PASSES="something to warn of")
    assert subprocess.run(["sh", "-c", script, "sh", sys.executable, *RUN], env=environment).returncode == 7


def test_what_cannot_start(job):
    cli = Cli(job)
    assert "'no-such-program': No such file" in cli.refusal("run", "--", "no-such-program", code=127)
    assert "Permission denied" in cli.refusal("run", "--", job.script("x"), code=126)
    assert "cuda:90" in cli.refusal("run", "--target", "h100?", "--", "true")
    assert "no folder" in cli.refusal("flush", "--dir", job.home / "misspelled")
    assert "COMMAND" in cli.refusal("run", code=2)


def test_a_script_that_names_no_interpreter(job):
    (script := job.script('echo "$1"', "plain")).chmod(0o700)
    assert job.cli("run", "--", script, "$HOME;").stdout == "$HOME;\n"


def test_a_bad_variable_or_folder_does_not_stop_the_job(job):
    result = job.cli("run", "--", "echo", "ran", TRITON_TRACE_PASSES="all", TRITON_TRACE_DIR="/dev/null/traces")
    assert result.stdout == "ran\n"
    [line] = result.stderr.splitlines()
    assert "TRITON_TRACE_PASSES" in line


def test_signals_reach_the_command(job):
    script = 'trap "echo usr1" USR1; trap "echo term; exit 5" TERM; echo ready; while :; do sleep 0.05; done'
    process = job.start([*RUN, "--", "sh", "-c", script], traced=False)
    for sent, expected in ((None, "ready"), (signal.SIGUSR1, "usr1"), (signal.SIGTERM, "term")):
        if sent:
            process.send_signal(sent)
        assert process.stdout.readline() == f"{expected}\n"
    assert process.communicate() == ("", "")
    assert process.returncode == 5


def test_ctrl_c_arrives_once(job):
    """The terminal signals the whole group, so a command that has left the group hears only what `run` forwards."""
    program = """
        import os, signal
        wanted = {signal.SIGINT, signal.SIGTERM}
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        print("ready", flush=True)
        print("sender", signal.sigwaitinfo(wanted).si_pid, flush=True)
        os.setpgid(0, 0)
        print("left", flush=True)
        raise SystemExit(signal.sigwaitinfo(wanted).si_signo)
    """
    with on_terminal(job, "run", sys.executable, job.script(program)) as (process, terminal):
        read_until(terminal, "ready")
        terminal.write(b"\x03")
        assert "sender 0" in read_until(terminal, "left")
        terminal.write(b"\x03")
        read_until(terminal, "^C")
        process.terminate()
        assert "Traceback" not in read_until(terminal)
        assert process.wait() == signal.SIGTERM


COUNTS_SIGNALS = """
    import os, signal
    wanted = {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGRTMIN, signal.SIGXCPU}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print("ready", flush=True)
    while (number := signal.sigwaitinfo(wanted).si_signo) != signal.SIGXCPU:
        print(number, flush=True)
"""


@pytest.mark.parametrize("addressed", ["group", "each process", "run by its name"])
def test_signals_that_are_sent_together_arrive_once_each(job, addressed):
    numbers = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGRTMIN]
    command = [sys.executable, *RUN, os.path.realpath(sys.executable), job.script(COUNTS_SIGNALS)]
    with subprocess.Popen(command, env=job.environment(), stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        run = psutil.Process(process.pid)
        family = [run, *run.children(recursive=True)]
        named = [each for each in family if "triton_trace_collector" in " ".join(each.cmdline())]
        run.suspend()  # or a signal and its double would often merge into one
        for number in numbers:
            if addressed == "group":
                os.killpg(process.pid, number)
            else:
                for each in family if addressed == "each process" else named:
                    each.send_signal(number)
        if addressed == "run by its name":
            run.resume()
        assert sorted(int(process.stdout.readline()) for _ in numbers) == numbers
        run.resume()
        wait_until(lambda: run.status() == psutil.STATUS_SLEEPING, "run to have read its signals")
        process.send_signal(signal.SIGXCPU)
        assert (process.stdout.read(), process.wait()) == (b"", 0)


def test_a_killed_run_leaves_no_process_of_the_job_but_its_records(job):
    program = f"""
        import subprocess, time
        {MARK}
        subprocess.Popen(["sleep", "300"], start_new_session=True)  # as torchrun starts its ranks
        subprocess.run(["sh", "-c", "sleep 300 &"])  # an orphan
        print("ready", flush=True)
        time.sleep(300)
    """
    with ScriptedBackend() as backend:
        command = [*RUN, "sh", "-c", '"$@"; echo survived', "sh", sys.executable, job.script(program)]
        backend.answer = lambda request: (503, {"retry-after": 0}, b"")
        process = job.start(command, traced=False, OTEL_EXPORTER_OTLP_ENDPOINT=backend.url)
        assert process.stdout.readline() == "ready\n"
        wait_until(job.sidecars, "the sidecar")
        process.kill()
        assert process.communicate(timeout=120) == ("", "")  # every process of the job held these pipes
        backend.answer = lambda request: 200
        wait_until(lambda: backend.accepted, "the sidecar to deliver")


def test_ctrl_z_stops_all_and_fg_goes_on(job):
    command = [sys.executable, *RUN, "sh", "-c", "echo ready; read line; echo $line; exit 4"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, env=job.environment(), preexec_fn=os.setpgrp, **pipes) as process:
        process.stdout.readline()
        family = [run := psutil.Process(process.pid), *run.children(recursive=True)]
        os.killpg(process.pid, signal.SIGTSTP)
        wait_until(lambda: {each.status() for each in family} == {psutil.STATUS_STOPPED}, "all to stop")
        os.killpg(process.pid, signal.SIGCONT)
        assert (process.communicate(b"typed\n")[0], process.returncode) == (b"typed\n", 4)


def test_the_command_inherits_nothing_of_ours(job):
    script = "ls /proc/self/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    untraced = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert job.cli("run", "sh", "-c", script).stdout == untraced.stdout


def test_ctrl_c_ends_run_as_it_ends_the_command(job):
    with on_terminal(job, "run", "sh", "-c", "echo ready; exec sleep 300") as (process, terminal):
        read_until(terminal, "ready")
        terminal.write(b"\x03")
        assert process.wait() == -signal.SIGINT


@pytest.mark.replay
def test_children_share_a_job_and_replay_is_waited_for(job):
    both = f'"$0" -c "{LAUNCH}"; cd /; "$0" -c "{LAUNCH}"'
    result = job.cli("run", "--target", "cuda:80", "--dir", "trace", "--", "sh", "-c", both, sys.executable)
    assert (result.stdout, result.stderr) == ("", "")
    rows = job.compiles()
    assert [(row.target, row.cache, row.passes_state, row.launches) for row in rows] == [
        ("cuda:80", "miss", "verified", 1),
        ("cuda:80", "hit", "verified", 1),
    ]
    assert rows[0].job == rows[1].job


@pytest.fixture(scope="module")
def other_python(tmp_path_factory):
    """An interpreter that has Triton, and nothing of ours or of what we depend on."""
    python = bare_python(tmp_path_factory.mktemp("other"))
    return python, lend_triton(python)


@pytest.mark.replay
def test_another_interpreter_keeps_its_sitecustomize_and_its_path(job, other_python):
    job.script("import builtins; builtins.customized = __name__", "mine/sitecustomize.py")
    report = "import sys, sitecustomize; print(customized, sitecustomize.__file__, sys.path)"
    path = {"PYTHONPATH": os.pathsep.join([str(job.home / "mine"), str(ROOT)])}
    untraced = subprocess.run([other_python[0], "-c", report], env=job.environment(**path), capture_output=True)
    result = job.cli("run", "--target", "cuda:90", "--", other_python[0], "-c", f"{LAUNCH}; {report}", **path)
    assert (result.stdout, result.stderr) == (untraced.stdout.decode(), "")
    assert [(row.kernel, row.passes_state) for row in job.compiles()] == [("add", "verified")]


@pytest.mark.replay
def test_python_without_site(job, other_python):
    python, site = other_python
    path = os.pathsep.join([str(site), str(ROOT)])
    result = job.cli("run", "--target", "cuda:90", "--job", "bare", python, "-S", "-c", LAUNCH, PYTHONPATH=path)
    assert result.stderr == ""
    assert [(row.kernel, row.job, row.passes_state) for row in job.compiles()] == [("add", "bare", "verified")]


def test_a_longer_exit_wait_outlasts_an_outage(job):
    with ScriptedBackend() as backend:
        backend.answer = lambda request: (503, {"retry-after": 0}, b"") if len(backend.requests) <= 5 else 200
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "TRITON_TRACE_EXIT_WAIT": "2m"}
        assert job.cli("run", "--", sys.executable, "-c", MARK, **variables).stderr == ""
        assert len(backend.accepted) == 1


@pytest.mark.parametrize("answer", [503, HANG])
def test_a_dead_backend_holds_neither_run_nor_the_records(job, answer):
    with ScriptedBackend(lambda request: answer) as backend:
        job.variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = backend.url
        result = job.cli("run", "--", sys.executable, "-c", f"{MARK}; exit(3)", check=False)
        assert (result.returncode, result.stdout) == (3, "")
        [line] = result.stderr.splitlines()
        assert "triton-trace flush" in line
        assert "not all is delivered" in Cli(job).refusal("flush", "--timeout", "0.5")
        job.stop_sidecars(kill=True)  # it may still be waiting for the answer that never comes
        backend.answer = lambda request: 200
        assert Cli(job)("flush").stdout == ""
        assert len(backend.accepted) == 1
