"""The alerts with their real waits, in promtool's simulated time."""

import subprocess

from tests.support import services
from tests.support.programs import program


def test_one_burst_after_warm_up_fires():
    command = [program("promtool"), "test", "rules", services.DEPLOY / "prometheus" / "alerts.test.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
