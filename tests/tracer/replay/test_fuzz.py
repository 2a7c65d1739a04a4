import subprocess
import sys

import pytest

from tests.support.programs import ROOT


@pytest.mark.parametrize(("seed", "rounds"), [(1, 300), pytest.param(2, 10_000, marks=pytest.mark.long)])
def test_damaged_locations_logs_and_profiles_never_crash_or_hang_a_parser(seed, rounds):
    command = [sys.executable, "-m", "tests.support.fuzz_parsers", str(seed), str(rounds)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
