"""The dashboards of deploy/grafana."""

import json

from tests.support.services import DEPLOY

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))}
PANELS = [panel for dashboard in DASHBOARDS.values() for panel in dashboard["panels"]]


def targets(datasource_type):
    """Each query for this kind of data source, with its panel's title."""
    pairs = [(panel["title"], target) for panel in PANELS for target in panel["targets"]]
    return [(title, target) for title, target in pairs if target["datasource"]["type"] == datasource_type]


def links():
    """The address of each link in a panel, with Grafana's variables still in it."""
    properties = [each for panel in PANELS for rule in panel["fieldConfig"]["overrides"] for each in rule["properties"]]
    return sorted({link["url"] for each in properties if each["id"] == "links" for link in each["value"]})
