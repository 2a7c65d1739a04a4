"""Releases keep what earlier ones offered, and the manual describes what is there."""

import re

from tests.support import surface
from tests.support.programs import ROOT

MANUAL = ROOT / "docs" / "cli.md"
FLAG = r"(?<![\w-])(--?[a-zA-Z][\w-]*)"


def test_nothing_public_was_removed():
    kept = set(surface.SNAPSHOT.read_text().splitlines())
    kinds = {"python", "setting", "query", "json", "cli", "route", "span", "proto", "metric", "alert", "extra"}
    assert {line.split()[0] for line in kept} == kinds
    assert sorted(kept - surface.current()) == []


def test_the_snapshot_has_the_metrics_alerts_and_calls_that_the_manual_shows():
    current = "\n".join(surface.current())
    grafana, queries = ((ROOT / "docs" / name).read_text() for name in ("grafana.md", "queries.md"))
    first_cells = " ".join(re.findall(r"^\| `.*?\|", grafana.partition("\n## Metrics")[2], re.M))
    shown = [
        *(f"alert {name}" for name in re.findall(r"`(Triton\w+)`", first_cells)),
        *(f"metric triton_trace_{name} is" for name in re.findall(r"`([a-z_]+)`", first_cells)),
        *(f"python Traces.{name}" for name in re.findall(r"^(?:\| )?`(\w+)\(", queries, re.M)),
    ]
    assert len(shown) > 55
    assert [line for line in shown if line not in current] == []


def test_the_manual_has_every_command_with_exactly_its_flags():
    text = MANUAL.read_text()
    sections = dict(re.findall(r"^### (\S+)\n(.*?)(?=^##|\Z)", text, re.M | re.S))
    shared = {"--dir", "--endpoint", "--token", "--json", "--fields"}
    assert set(re.findall(FLAG, " ".join(re.findall(r"^\| `.*?\|", text.partition("\n### ")[0], re.M)))) == shared
    documented = {
        name: set(re.findall(FLAG, " ".join(re.findall(r"^\| `.*?\|", section, re.M)))) - shared
        for name, section in sections.items()
    }
    assert documented == {name: flags - shared for name, flags in surface.flags_by_command().items()}


def test_commands_in_all_docs_use_real_flags():
    flags = surface.flags_by_command()
    used = [
        (page.name, command, flag)
        for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        for command, rest in re.findall(r"(?:^|[`$] ?)triton-trace ([a-z]+)([^`#|\n]*)", page.read_text(), re.M)
        for flag in ["--help", *re.findall(FLAG, rest.partition(" -- ")[0])]
    ]
    assert len(used) > 50
    assert [use for use in used if use[1] not in flags or use[2] not in {"--help", *flags[use[1]]}] == []
