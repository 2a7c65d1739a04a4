import socket
import sys

import httpx
import pytest

from tests.support.browser import ui
from tests.support.jobs import wait_until
from tests.support.users import statuses_for_another_user

OPENER = f"#!{sys.executable}\nimport sys\nopen(sys.argv[0] + '.opened', 'w').write(sys.argv[1])\n"


def opener(job, name):
    path = job.script(OPENER, f"bin/{name}")
    path.chmod(0o700)
    return path, path.with_suffix(".opened")


@pytest.mark.parametrize("chosen_by", ["DISPLAY", "BROWSER"])
def test_the_browsers_command_line_lets_no_one_else_in(job, chosen_by):
    program, opened = opener(job, "xdg-open")
    variables = {"DISPLAY": ":99", "PATH": program.parent} if chosen_by == "DISPLAY" else {"BROWSER": program}
    with ui(job, **variables) as printed, httpx.Client(trust_env=False) as browser:
        jobs = str(httpx.URL(printed).copy_with(path="/api/v1/jobs", query=None))
        given = wait_until(lambda: opened.exists() and opened.read_text(), "the browser to start")
        assert httpx.URL(printed).params["token"] not in given
        assert statuses_for_another_user((given, {}), (jobs, {})) == [401, 401]
        assert browser.get(jobs).status_code == 401
        assert browser.get(given, follow_redirects=True).status_code == 200
        assert browser.get(jobs).json() == []
        assert httpx.get(given, trust_env=False).status_code == 401, "it works once"
        # The browser also sends its cookie to the ports on which other users listen.
        [cookie] = [f"{name}={value}" for name, value in browser.cookies.items()]
        assert statuses_for_another_user((jobs, {"cookie": cookie}), (printed, {})) == [401, 303]


def test_with_an_endpoint_it_opens_that_collector(job):
    program, opened = opener(job, "browser")
    result = job.cli("ui", TRITON_TRACE_ENDPOINT="127.0.0.1:4318", BROWSER=program)
    assert result.stdout.strip() == opened.read_text() == "http://127.0.0.1:4318/"


def test_bad_input_gets_one_line(job):
    job.script("not a bundle", "notes.txt")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for arguments, cause in ((["absent"], "absent"), (["notes.txt"], "bundle"), (["--port", port], port)):
            result = job.cli("ui", "--no-browser", *arguments, check=False)
            assert (result.returncode, result.stdout) == (1, "")
            assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not (job.home / "absent").exists()
