"""The docs name all that the code has, and nothing that is not there."""

import importlib
import pkgutil
import re

import pytest

from tests.support.programs import ROOT
from triton_trace.base.settings import Settings
from triton_trace_proto import names

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("deploy/**/*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def constants():
    modules = [
        importlib.import_module(f"{names.__name__}.{each.name}") for each in pkgutil.iter_modules(names.__path__)
    ]
    return [(name, value) for module in modules for name, value in vars(module).items() if name.isupper()]


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `TRITON_TRACE_(\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted([*map(str.upper, Settings._fields), "ENABLE", "TARGET"])


def test_every_attribute_and_kind_of_span_is_documented():
    page = (ROOT / "docs/spans.md").read_text()
    documented = set(re.findall(r"`((?:triton|code|process|error|host|service)\.[\w.]+)[`<]", page)) - {
        "triton.compile"
    }
    assert documented == {value for _, value in constants() if isinstance(value, str) and "." in value}
    assert set(re.findall(r"^.{30}(\w+)", page.split("```")[1], re.MULTILINE)) == {
        value for name, value in constants() if name.startswith("KIND_")
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^) ]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        destination = page.parent / path if path else page
        assert destination.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(destination), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_every_page_is_linked_from_the_readme_or_an_index():
    indexes = [ROOT / "README.md", ROOT / "docs/benchmarks/README.md"]
    linked = {
        (index.parent / path).resolve() for index in indexes for path in re.findall(r"\]\(([^)#]+)", prose(index))
    }
    assert [page for page in ROOT.glob("docs/**/*.md") if page not in linked] == []


def test_the_tests_that_the_promises_name_exist():
    cited = re.findall(r"`(tests/[\w/]+\.py)(?:::(\w+))?`", (ROOT / "docs/promises.md").read_text())
    assert len(cited) > 20
    for path, test in cited:
        assert f"def {test or 'test_'}" in (ROOT / path).read_text(), (path, test)


def test_the_source_paths_that_the_docs_name_exist():
    folders = "tracer|collector|proto|viewer|tests|benchmarks|deploy|docs|\\.ci"
    named = {
        (page.name, path)
        for page in PAGES
        for path in re.findall(rf"(?:`|python |-f |-k )((?:{folders})/[\w./-]*)", page.read_text())
    }
    assert len(named) > 80
    assert sorted((page, path) for page, path in named if not (ROOT / path).exists()) == []


@pytest.mark.parametrize("package", ["tracer/triton_trace", "collector/triton_trace_collector"])
def test_the_architecture_lists_every_folder(package):
    table = (ROOT / "docs/architecture.md").read_text().partition(f"| in `{package}/` |")[2].partition("\n\n")[0]
    folders = {init.parent.name for init in (ROOT / package).glob("*/__init__.py")}
    assert set(re.findall(r"^\| `(\w+)/` \|", table, re.MULTILINE)) == folders
