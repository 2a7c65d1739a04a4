import socket
import sys

import httpx

from tests.support.browser import ui
from tests.support.jobs import wait_until

OPENER = f"#!{sys.executable}\nimport sys\nopen(sys.argv[0] + '.opened', 'w').write(sys.argv[1])\n"


def opener(job, name):
    path = job.script(OPENER, f"bin/{name}")
    path.chmod(0o700)
    return path, path.with_suffix(".opened")


def test_only_the_printed_address_gets_in_and_no_command_line_holds_its_token(job):
    program, opened = opener(job, "xdg-open")
    with ui(job, DISPLAY=":99", PATH=program.parent) as url, httpx.Client(trust_env=False) as client:
        address = httpx.URL(url)
        jobs = address.copy_with(path="/api/v1/jobs", query=None)
        assert client.get(jobs).status_code == 401
        assert client.get(url, follow_redirects=True).status_code == 200
        assert client.get(jobs).json() == []
        given = wait_until(lambda: opened.exists() and opened.read_text(), "the browser to start")
        assert address.params["token"] not in given
        with open(given.removeprefix("file://")) as page:
            assert url in page.read()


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
