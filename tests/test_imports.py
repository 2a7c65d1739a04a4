"""No files import each other in a circle. .importlinter has the directions between the Python folders."""

import graphlib
import re

import grimp

from tests.support.programs import ROOT

VIEWER = ROOT / "viewer" / "src"
# A folder or file of the viewer imports only those after it.
VIEWER_LAYERS = (
    "main",
    "early",
    "pages",
    "charts",
    "diff",
    "search",
    "ui",
    "code",
    "api",
    "router",
    "scrolling",
    "memory",
    "keys",
    "format",
    "stages",
    "queries",
)


def viewer_imports():
    def name(path):
        return str(path.resolve().relative_to(VIEWER)).partition(".")[0]

    return {
        name(file): {name(file.parent / target) for target in re.findall(r'from "(\.[^"]+)"', file.read_text())}
        for file in VIEWER.rglob("*.ts*")
    }


def circle_in(imports):
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_python_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("triton_trace", "triton_trace_collector", "triton_trace_proto", cache_dir=None)
    assert len(graph.modules) > 300
    assert circle_in({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}) is None


def test_no_viewer_files_import_each_other_in_a_circle():
    imports = viewer_imports()
    assert "router" in imports["main"]
    assert circle_in(imports) is None


def test_the_viewers_folders_import_only_downwards():
    def layer(file):
        return VIEWER_LAYERS.index(file.partition("/")[0])

    edges = [(file, target) for file, targets in viewer_imports().items() for target in targets]
    assert [(file, target) for file, target in edges if layer(file) > layer(target)] == []
