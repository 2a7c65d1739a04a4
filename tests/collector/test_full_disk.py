"""On a disk that is really full, reading works, `prune` frees space, and nothing is lost."""

import os
import subprocess
import sys

import pytest

from tests.support.programs import ROOT, program


@pytest.mark.parametrize("scenario", ["prune", "first_release", "serving"])
def test_a_full_disk(tmp_path, scenario):
    unshare = [program("unshare"), "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let the user make a mount namespace")
    command = [*unshare, sys.executable, "-m", "tests.support.full_disk", scenario]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
