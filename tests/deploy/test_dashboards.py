"""The dashboards' shape, against Grafana's own schema. tests/e2e/test_grafana.py runs their queries."""

import copy
import itertools
import json
import subprocess

import pytest
import yaml

from tests.support.dashboards import DASHBOARDS, PANELS
from tests.support.programs import TOOLS, program
from tests.support.services import DEPLOY

pytestmark = pytest.mark.integration

MODULES = TOOLS / "grafana" / "node_modules"
# JSON holds an enum's value, not its member, and may leave out what has a default. Unknown keys remain errors.
TYPES = """
import type { Dashboard, Panel, TableFieldOptions } from "@grafana/schema";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as series
  from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";
type Json<T> = unknown extends T ? unknown : T extends string ? `${T}` : T extends (infer E)[] ? Json<E>[]
  : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
type Panels = {
  stat: Panel<Partial<stat.Options>, never>;
  table: Panel<Partial<table.Options>, Partial<TableFieldOptions>>;
  timeseries: Panel<Partial<series.Options>, series.FieldConfig>;
};
type Options = { stat: Partial<stat.Options>; table: Partial<table.Options>; timeseries: series.Options };
"""


def declarations(name, dashboard):
    yield f"const {name}: Json<Dashboard> = {json.dumps({**dashboard, 'panels': []})};"
    for panel in dashboard["panels"]:
        yield f"const {name}{panel['id']}: Json<Panels['{panel['type']}']> = {json.dumps(panel)};"
        yield f"const {name}{panel['id']}Options: Json<Options['{panel['type']}']> = {json.dumps(panel['options'])};"


def test_the_dashboards_fit_grafanas_schema_and_spoiled_ones_do_not(tmp_path):
    if not (MODULES / "@grafana" / "schema").is_dir():
        pytest.skip("@grafana/schema is not installed; .ci/setup.d/fleet.sh installs it")
    (tmp_path / "node_modules").symlink_to(MODULES)
    files = {"real": DASHBOARDS, **{name: copy.deepcopy(DASHBOARDS) for name in ("key", "option", "style")}}
    files["key"]["kernels"]["panels"][0]["titel"] = ""
    files["option"]["kernels"]["panels"][0]["options"]["tooltip"]["mode"] = "several"
    files["style"]["kernels"]["panels"][0]["fieldConfig"]["defaults"]["custom"]["drawStyle"] = "curve"
    for name, dashboards in files.items():
        lines = [line for pair in dashboards.items() for line in declarations(*pair)]
        (tmp_path / f"{name}.ts").write_text(TYPES + "\n".join(lines))
    options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "--lib", "es2020"]
    command = [program("node"), MODULES / "typescript" / "bin" / "tsc", *options, *(f"{name}.ts" for name in files)]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    faulted = {line.partition(".ts(")[0] for line in output.splitlines() if not line.startswith(" ")}
    assert faulted == {"key", "option", "style"}, output


def test_panels_use_provisioned_data_sources_and_do_not_overlap():
    provisioned = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/triton-trace.yaml").read_text())
    known = [{"type": source["type"], "uid": source["uid"]} for source in provisioned["datasources"]]
    for panel in PANELS:
        assert panel["description"] and all(each["datasource"] in known for each in [panel, *panel["targets"]])
    for dashboard in DASHBOARDS.values():
        boxes = [panel["gridPos"] for panel in dashboard["panels"]]
        cells = [
            cell
            for box in boxes
            for cell in itertools.product(range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"]))
        ]
        assert len(cells) == len(set(cells)) and max(cells)[0] < 24
