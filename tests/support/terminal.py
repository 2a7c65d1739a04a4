"""Runs the command line inside the test's process, which saves its start-up, or on a pseudo-terminal."""

import contextlib
import fcntl
import io
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from unittest import mock

import pytest

from triton_trace_collector.base.plain_text import clean
from triton_trace_collector.cli.main import main


class Cli:
    """`Cli(job)("ls")` has the job's variables and folder, and returns a CompletedProcess.

    The exit code must be `code`, unless that is None.
    """

    def __init__(self, job):
        self.job = job

    def __call__(self, *arguments, code=0, text=True, **variables):
        streams = [io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2)]
        with (
            pytest.MonkeyPatch.context() as patch,
            mock.patch.dict(os.environ, self.job.environment(traced=False, **variables), clear=True),
            mock.patch.multiple(sys, argv=["triton-trace", *map(str, arguments)], stdout=streams[0], stderr=streams[1]),
        ):
            patch.chdir(self.job.home)
            try:
                main()
            except SystemExit as exit:
                returned = exit.code
        out, err = (stream.buffer.getvalue() for stream in streams)
        assert code in (None, returned), (returned, out, err)
        return subprocess.CompletedProcess(arguments, returned, out.decode() if text else out, err.decode())

    def json(self, *arguments, **variables):
        return json.loads(self(*arguments, "--json", **variables).stdout)

    def refusal(self, *arguments, code=1, **variables):
        """The one line with which the command fails."""
        result = self(*arguments, code=code, **variables)
        [line] = result.stderr.splitlines()
        if "--json" in arguments:
            assert line == "triton-trace: " + clean(json.loads(result.stdout)["error"]["message"])
        else:
            assert result.stdout == ""
        return line


@contextlib.contextmanager
def on_terminal(job, *arguments, columns=80, rows=24, **variables):
    """Yields the process, and the terminal's other end as a file."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    plain = {"TERM": "xterm-256color", "PAGER": "cat", "NO_COLOR": None, "COLUMNS": None, "LINES": None}
    process = subprocess.Popen(
        [sys.executable, "-m", "triton_trace_collector", *map(str, arguments)],
        env=job.environment(traced=False, **plain | variables),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    with process, open(ours, "r+b", buffering=0) as terminal:
        try:
            yield process, terminal
        finally:
            process.kill()


def read_until(terminal, wanted=None):
    """What the terminal shows until `wanted` has appeared, or nothing holds it open any more."""
    shown = b""
    with contextlib.suppress(OSError):
        while not (wanted and wanted.encode() in shown) and (chunk := terminal.read(65536)):
            shown += chunk
    return shown.decode().replace("\r\n", "\n")


def screen(job, *arguments, **options):
    with on_terminal(job, *arguments, **options) as (process, terminal):
        shown = read_until(terminal)
        process.wait()
    return shown
