"""ClickHouse versions differ in the statements that they accept, so the tests must run on the one that we deploy."""

import re

import chdb

from tests.support.programs import ROOT


def test_the_tests_run_on_the_clickhouse_that_compose_pins():
    [pinned] = re.findall(r"clickhouse-server:(\S+)", (ROOT / "deploy/compose.fleet.yaml").read_text())
    assert chdb.engine_version.startswith(f"{pinned}."), "change chdb in requirements-dev.txt, and run `make setup`"
