import json
import sys

import pytest

from tests.gpu.conftest import PROGRAMS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("fault", "kernel", "pass_name"),
    [(["tritongpu-coalesce"], "scale", "tritongpu-coalesce"), ([], "square", "tritongpu-accelerate-matmul")],
)
def test_a_numerical_check_leads_to_the_pass(job, fault, kernel, pass_name):
    command = [sys.executable, PROGRAMS / "wrong_result.py", *fault]
    found = json.loads(job.cli("bisect", "--json", "--repeat", "1", "--", *command).stdout)

    assert (found["kernel"], found["pass"]) == (kernel, pass_name)
