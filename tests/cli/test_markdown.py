"""Recorded text stays text in a Markdown comment, as a CommonMark parser with GitHub's tables reads it."""

import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from triton_trace_collector.cli.markdown import compare, findings
from triton_trace_collector.cli.markdown.page import Page
from triton_trace_collector.client.checkouts import RepositoryPaths
from triton_trace_collector.model.compare import CodeChange, Comparison, KernelChange, Violation
from triton_trace_collector.model.compiles import Error
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.report import Report

PIECES = [
    *"`|*_~\\[]()<>!#$&:=+-. \n\r\t\x1b",
    "``",
    "@octocat",
    "<b>",
    "#12",
    "GH-1",
    "1.",
    ":x:",
    "&lt;",
    "a",
    "http://a.b",
    "www.a.b",
]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


def comments(text, count=1):
    names = [f"{text}{index}" for index in range(count)]
    change = CodeChange(
        kind="access_width", effect="worse", summary=text, file=text, line=1, text=text, before=2, after=1
    )
    same = {"before": "", "after": "", "status_before": "ok", "status_after": "failed", "code_changes": [change]}
    comparison = Comparison(
        before=text,
        after=text,
        kernels=[
            KernelChange(kernel=name, variant=text, error=Error(type="E", message=text), **same) for name in names
        ],
        violations=[Violation(rule="code", kernel=name, message=text, compile_id="") for name in names],
        unchecked=[text],
        notes=[text],
    )
    found = [
        Finding(kind="spill", severity="warning", title=text, details=[text], advice=text, file=name, line=1)
        for name in names
    ]
    totals = dict.fromkeys(("compiles", "cache_hits", "kernels", "ranks", "compile_seconds"), 1)
    report = Report(job=text, findings=found, examined=[text], notes=[text], **totals)
    return compare.render(comparison), findings.render_report(report, found)


def parsed(markdown):
    """The page's structure, and its text outside code."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inline = [child for block in blocks for child in block.children or ()]
    structure = [each.type for each in (*blocks, *inline) if each.type not in ("text", "code_inline")]
    return structure, " ".join(each.content for each in inline if each.type == "text")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(HOSTILE)
@example("- - -")
@example("1. a")
def test_no_text_changes_the_page_or_mentions_anyone(text):
    for plain, hostile in zip(comments("word"), comments(text), strict=True):
        structure, prose = parsed(hostile)
        assert structure == parsed(plain)[0]
        assert not re.search(r"[@#<&$|\x1b]|://|www\.|GH-\d|:x:", prose)


def test_a_comment_is_bounded_and_counts_what_it_leaves_out():
    assert [re.findall(r"and (\d+) more", each) for each in comments("word", count=200)] == [["390", "195"], ["190"]]
    assert all(len(each.encode()) < 30_100 for each in comments("`é<` " * 2000, count=200))


def test_variants_share_an_item_and_one_is_named_if_they_changed_differently():
    def item(*summaries):
        same = {"kernel": "k", "before": "", "after": "", "status_before": "ok", "status_after": "ok"}
        narrower = {"kind": "access_width", "effect": "worse", "file": "k.py", "line": 3, "before": 2, "after": 1}
        kernels = [
            KernelChange(variant=f"N={index}", code_changes=[CodeChange(summary=summary, **narrower)], **same)
            for index, summary in enumerate(summaries)
        ]
        return compare.render(Comparison(before="", after="", kernels=kernels)).splitlines()[2]

    assert item("narrower", "narrower") == "- **`k.py:3`** in `k` (2 variants): narrower"
    assert item("to 4", "to 2") == "- **`k.py:3`** in `k` (2 variants, such as `N=0`): to 4"


def test_a_findings_source_and_its_caller_are_code():
    details = ["/a/lib.py:7: return tl.load(p)", "called from /a/k.py:10: x = get(X, i <= n)"]
    page = Page()
    finding = Finding(kind="spill", severity="warning", title="t", file="/a/lib.py", line=7, details=details)
    findings.add_findings(page, [finding])
    assert "\n  - `return tl.load(p)`\n  - called from `k.py:10`: `x = get(X, i <= n)`" in page.render()


def test_no_sentence_shows_a_folder():
    assert Page().text("at /my home/a/k.py:3, from /b/m.py and 1 / 2") == "at `k.py:3`, from m.py and 1 / 2"


def test_a_word_in_a_code_span_keeps_its_own_brackets_and_quotes():
    assert Page().text('(a_b), f(x_y="z") or p_q="r".') == '(`a_b`), `f(x_y="z")` or `p_q="r"`.'


def test_a_product_stays_plain_text():
    assert parsed(Page().text("* H * D *"))[1] == "* H * D *"


def test_paths_start_at_the_checkout(tmp_path, monkeypatch):
    (tmp_path / "repo/ops").mkdir(parents=True)
    for name in (".git", "ops/k.py"):
        (tmp_path / "repo" / name).touch()
    monkeypatch.chdir(tmp_path / "repo/ops")
    files = [
        f"{tmp_path}/repo/ops/k.py",
        "/container/src/ops/k.py",
        f"{tmp_path}/repo/.venv/site-packages/lib/k.py",
        "/a/b.py",
    ]
    assert list(map(RepositoryPaths().relative, files)) == ["ops/k.py", "ops/k.py", "lib/k.py", "b.py"]
