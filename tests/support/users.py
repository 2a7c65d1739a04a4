"""Runs code as a second user of this machine, which only root can do."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

OTHER_UID = 54321


def as_another_user(imports, code, *arguments):
    """Returns the JSON that `code` prints. `imports` come first: the other user may be unable to read our Python."""
    if os.geteuid() != 0:
        pytest.skip("becoming another user needs root")
    switch = f"os.setgroups([]); os.setgid({OTHER_UID}); os.setuid({OTHER_UID})"
    program = f"import encodings.idna, json, os, sys, {imports}\n{switch}\n{textwrap.dedent(code)}"
    result = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def statuses_for_another_user(*requests):
    """Each request is a URL and headers. One with a content type is a POST."""
    code = """
        def status(url, headers):
            method = "POST" if "content-type" in headers else "GET"
            return urllib3.PoolManager().request(method, url, headers=headers, retries=False).status

        print(json.dumps([status(*request) for request in json.loads(sys.argv[1])]))
    """
    return as_another_user("urllib3", code, json.dumps(requests))
