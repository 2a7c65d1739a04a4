"""What a bundle writes stays text, and what it strips is gone."""

import ast
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.memory import MemoryReader
from triton_trace_collector.bundle import issue
from triton_trace_collector.bundle.masking import Mask
from triton_trace_collector.bundle.record import Record
from triton_trace_collector.bundle.script import write_script
from triton_trace_collector.bundle.script.values import UnrepeatableError, rebuilt
from triton_trace_collector.cli import output
from triton_trace_collector.model.compiles import Argument, Error, Inputs, SourceFunction
from triton_trace_proto.names import compiles as names

PIECES = ["\n", "\r", "'", '"', '"""', "\\", "`", "```", "#", ")", "[0]", "{}", "coding: x", "\0", "é", "INJECTED()"]
ESCAPES = "\x1b[31mred\x1b]0;title\x07\x9b2J\x7f\u202e"
awkward = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def record_with(text, source="def k(x):\n    pass\n", value=None):
    inputs = Inputs(
        arguments=[
            Argument(name=f"x{text}", type=text),
            Argument(name="C", type="constexpr", value=value or repr(text)),
        ],
        options={text: text},
        environment={text: text, "TRITON_DEBUG": text, "LD_PRELOAD": "x", "LLVM_PASS_PLUGIN_PATH": "x"},
        cache_variables=[text, "LD_PRELOAD", "LLVM_PASS_PLUGIN_PATH"],
        functions=[SourceFunction(name=text, file=text, line=1, digest="d")],
    )
    error = Error(type=text, message=text, diagnostics=text, file=text, line=1, pass_name=text, resource=text)
    detail = MemoryReader().add(
        text,
        inputs=inputs,
        error=error,
        status="failed",
        stage=text,
        target=f"cuda:9{text}",
        triton_version=text,
        overridden=[text],
    )
    attributes = {names.SOURCE_BINDINGS: json.dumps([{"names": {text: ["module", text], "x": ["value", "1"]}}])}
    return Record(detail, attributes, None, None, None, {"d": source.encode()}, {}, [])


def names_in(script):
    return {node.id for node in ast.walk(ast.parse(script.encode())) if isinstance(node, ast.Name)}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(text=awkward, as_value=st.booleans(), as_source=st.booleans())
def test_recorded_text_never_becomes_code(text, as_value, as_source):
    source = f"def k(x):\n    pass\n{text}\nINJECTED()" if as_source else "def k(x):\n    pass\n"
    script = write_script(record_with(text, source, value=text if as_value else None), "ir/k.source")
    assert "INJECTED" not in names_in(script)
    assert "LD_PRELOAD" not in script and "PLUGIN" not in script


@settings(max_examples=40, deadline=None, derandomize=True)
@given(text=awkward)
def test_recorded_text_never_becomes_markdown(text):
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse(issue.report(record_with(f"{text}\n# INJECTED <b>{text}"), "print('```')"))
    parts = [*tokens, *(child for token in tokens for child in token.children or ())]
    assert {part.type for part in parts if "INJECTED" in part.content} <= {"fence", "code_inline", "inline"}


def test_terminal_escapes_reach_neither_the_report_nor_the_script():
    record = record_with(ESCAPES, f'def k(x):\n    """{ESCAPES}"""\n    x.f(r"{ESCAPES}")  # {ESCAPES}\n')
    script = write_script(record, None)
    report = issue.report(record, script)
    assert (script + report).replace("\n", "").isprintable()
    assert "red\ufffd]0;title" in report and "[31m" not in report.partition("## Inputs")[0]
    (kernel,) = (node for node in ast.parse(script).body if getattr(node, "name", "") == "k")
    assert [node.value for node in ast.walk(kernel) if isinstance(node, ast.Constant)] == [ESCAPES, ESCAPES]


def test_printed_json_has_no_terminal_escapes_and_the_same_value(capfd):
    output.print_json({ESCAPES: ESCAPES + "é"})
    printed = capfd.readouterr().out
    assert printed.strip().isprintable() and json.loads(printed) == {ESCAPES: ESCAPES + "é"}


@pytest.mark.parametrize(
    ("recorded", "written"),
    [
        ("-inf", "float('-inf')"),
        ("(triton.language.float8e4nv, None)", "(triton.language.float8e4nv, None)"),
        ("(constexpr[3],)", "(triton.language.constexpr(3),)"),
        ("JITFunction(a.b:make.<locals>.act)", "'act'"),
        ("'JITFunction(a:b)'", "'JITFunction(a:b)'"),
    ],
)
def test_values_are_written_out(recorded, written):
    assert rebuilt(recorded, lambda module, name: name) == written


@pytest.mark.parametrize("recorded", ["<Mode.A: 1>", "print(1)", "ALayout(x=print(1))", "[1, 2…", "(" * 500, "..."])
def test_other_values_are_not(recorded):
    with pytest.raises(UnrepeatableError):
        rebuilt(recorded, lambda module, name: name)


def test_a_named_tuple_makes_the_script_start_from_the_ir():
    for body, is_from_ir in (("x.first", True), ("x[0].dtype", False)):
        script = write_script(record_with("[0]", f"def k(x):\n    {body}\n"), "ir/k.source")
        assert ("It starts from the IR" in script) == is_from_ir


@pytest.fixture
def mask():
    return Mask(["/home/ann lee/zoë", "/app"], ["gpu-7.corp.example", "gpu-7", "add"], ["bo.lee"])


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ('File "/home/ann lee/zoë/k.py", line 3', 'File "/dir1/k.py", line 3'),
        ("cannot open /home/ann lee/zoë/deep/er/k.py.", "cannot open /dir3/k.py."),
        ("/opt/cuda/bin/ptxas -o /tmp/a.o", "/dir3/ptxas -o /dir4/a.o"),
        ("HOME=/home/ann and /app/k.py, not /apple", "HOME=/dir3 and /dir2/k.py, not /apple"),
        ("/home/bo de vries/my env/bin/ptxas -v, ~bo/x/k.py", "/dir3/ptxas -v, /dir4/k.py"),
        ("\x1b[1m/opt/a/k.py:3: \x1b[31mgpu-7", "\x1b[1m/dir3/k.py:3: \x1b[31mhost"),
        ("cc -I/opt/a/include -L/opt/b/lib", "cc -I/dir3 -L/dir4"),
        ("ssh://add/home/ann lee/zoë/k.py", "ssh://host/dir1/k.py"),
        ("/home/ann lee/other/k.py", "/dir3/k.py"),
        ("/runs/lr=0.1,who=ann/k.py", "/dir3/k.py"),
        ("/a/b.so:/c/d.so", "/dir3/b.so:/dir4/d.so"),
        ("bo.lee may not write to /scratch/bo.lee", "user may not write to /dir3"),
        ("/opt/a/k.py has 1/2", "/dir3/k.py has 1/2"),
        ("on gpu-7.corp.example, gpu-7 and add; not gpu-70", "on host, host and host; not gpu-70"),
        ("https://example.org/a/b and a/b/c and 1/2", "https://example.org/a/b and a/b/c and 1/2"),
    ],
)
def test_messages(mask, text, masked):
    assert mask.prose(text) == masked


def test_code_keeps_its_meaning(mask):
    source = b'y = add(a /b/c, "/home/x/y.bin")  # from gpu-7\n'
    assert mask.python(source) == b'y = add(a /b/c, "/dir3/y.bin")  # from host\n'
    mlir = b'%add = loc("/home/ann lee/zo\\C3\\AB/k.py":1:2) "/@0/k.py"'
    assert mask.ir(mlir) == b'%add = loc("/dir1/k.py":1:2) "/@0/k.py"'
    assert mask.ir(b'directory: "/srv"') == b'directory: "/dir4"'
    assert mask.ir(b'.file 1 "/home/ann lee/zo\\303\\253"') == b'.file 1 "/dir1"'


def test_a_short_name_stays_only_where_it_could_be_code():
    mask = Mask([], ["dgx01", "f32"], ["ann"])
    assert mask.python(b'f("dgx01 f32 ann")  # dgx01 f32 ann') == b'f("host f32 ann")  # host host user'
    assert mask.ir(b'tt.print "dgx01" : f32') == b'tt.print "host" : f32'


def test_ptx_keeps_the_length_of_strings_that_it_spells_as_numbers(mask):
    path = "/home/ann lee/zoë/k.py\0".encode()
    as_lines = "".join(f".b8 {byte}  // 1\n" for byte in path)
    as_list = f".b8 file[{len(path)}] = {{{', '.join(map(str, path))}}};"
    padded = b"/dir1/k.py\0".rjust(len(path), b"/")
    assert bytes(int(line.split()[1]) for line in mask.ir(as_lines.encode()).splitlines()) == padded
    assert bytes(ast.literal_eval(mask.ir(as_list.encode()).decode().partition("{")[2][:-2])) == padded
