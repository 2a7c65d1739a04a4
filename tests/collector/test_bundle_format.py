"""The bundle's parser on whole, altered, foreign and random files. Each refusal is one line."""

import contextlib
import io
import json
import random
import resource
import stat
import subprocess
import sys
import tarfile
import warnings
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import triton_trace_collector
from tests.support.bundles import files_of, zipped
from tests.support.programs import ROOT
from tests.support.spans import pairs
from triton_trace_collector.bundle import archive
from triton_trace_collector.bundle.archive import Member
from triton_trace_collector.errors import TraceError
from triton_trace_proto import attachments, ids
from triton_trace_proto.attachments.pack import PackWriter
from triton_trace_proto.names import common

COMPILE_ID = "ab" * 16
FOLDER = f"k-{COMPILE_ID[:12]}/"
SAMPLE = ROOT / "tests/data/format-1.bundle.zip"
MEMORY_CAP = 512 << 20


def members(text=b"module {}", compiles=(COMPILE_ID,), kind="compile"):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for compile_id in compiles:
        spans.add(trace_id=bytes.fromhex(compile_id), span_id=b"8 bytes!", attributes=pairs({common.KIND: kind}))
    pack = PackWriter()
    pack.add(text)
    return [
        Member("ir/k.ttir", "attachment", "", text),
        Member("passes", "pack", "", pack.finish()),
        Member("spans", "spans", "", request.SerializeToString()),
    ]


def written(parts, kernel="k"):
    return archive.write(COMPILE_ID, kernel, parts, stripped=False, left_out=[])


WHOLE = written(members())
FILES = files_of(WHOLE)


def refusal(data):
    """None for a bundle that is accepted."""
    try:
        archive.parse(data, "it")
    except TraceError as error:
        assert str(error).isprintable() and str(error).startswith("it ")
        return str(error)
    return None


def with_manifest(**changes):
    manifest = json.loads(FILES[f"{FOLDER}manifest.json"]) | changes
    return zipped(FILES | {f"{FOLDER}manifest.json": json.dumps(manifest)})


def with_entry(entry):
    buffer = io.BytesIO(WHOLE)
    with zipfile.ZipFile(buffer, "a") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about a name that is there already
        file.writestr(entry, b"target")
    return buffer.getvalue()


def link():
    entry = zipfile.ZipInfo("link")
    entry.external_attr = stat.S_IFLNK << 16
    return entry


def tarred():
    buffer = io.BytesIO()
    tarfile.open(fileobj=buffer, mode="w:gz").close()
    return buffer.getvalue()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(text=st.binary(max_size=200), kernel=st.text(max_size=200))
def test_what_is_written_is_read_back(text, kernel):
    data = written(members(text), kernel)
    contents = archive.parse(data)
    assert contents.manifest.kernel == kernel
    assert attachments.decode(contents.attachments[0].attachments[0]) == text
    assert len({name.partition("/")[0] for name in files_of(data)}) == 1


REFUSED = {
    "empty": (b"", "not a triton-trace bundle"),
    "tar": (tarred(), "not a triton-trace bundle"),
    "other zip": (zipped({"a.txt": "a"}), "it has no manifest"),
    "other manifest": (zipped({"manifest.json": '{"name": "an extension"}'}), "its manifest is not ours"),
    "newer": (with_manifest(triton_trace_bundle=2, files="anything"), "has format 2, and this release reads up to 1"),
    "bad manifest": (with_manifest(files=3), "damaged manifest"),
    "other compile": (with_manifest(compile_id="cd" * 16), "does not hold the compile"),
    "no compile": (written(members(kind="stage")), "does not hold the compile"),
    "a second compile": (written(members(compiles=(COMPILE_ID, "cd" * 16))), "its manifest does not name"),
    "edited": (zipped(FILES | {f"{FOLDER}ir/k.ttir": b"module []"}), "'ir/k.ttir' does not match its digest"),
    "missing": (zipped({name: FILES[name] for name in list(FILES)[:-1]}), "lacks 'spans'"),
    "parent": (with_entry("a/../../b\n"), "leaves the archive"),
    "absolute": (with_entry("/b"), "leaves the archive"),
    "windows": (with_entry("..\\b"), "leaves the archive"),
    "link": (with_entry(link()), "holds a link"),
    "twice": (with_entry(f"{FOLDER}spans"), "two files of one name"),
    "many": (zipped(FILES | dict.fromkeys(map(str, range(4100)), b"")), "more files than the 2,000"),
    "bad pack": (written([Member("passes", "pack", "", b"TTPACK1\n....")]), "damaged"),
    "bad spans": (written([Member("spans", "spans", "", b"\xff\xff")]), "damaged"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(name):
    data, words = REFUSED[name]
    assert words in refusal(data)


def test_a_stated_size_past_the_limit_is_refused_unread():
    data = bytearray(WHOLE)
    size_field = data.rindex(b"PK\x01\x02") + 24
    data[size_field : size_field + 4] = (1 << 31).to_bytes(4, "little")
    assert "unpacks to 2.0 GiB" in refusal(bytes(data))


def test_a_bundle_that_was_unpacked_and_packed_again_still_opens():
    flat = {name.removeprefix(FOLDER): content for name, content in FILES.items()}
    assert refusal(zipped(flat)) is None
    assert refusal(zipped({f"a/{name}": content for name, content in FILES.items()} | {"__MACOSX/._a": b""})) is None


def test_a_file_that_cannot_be_read(tmp_path):
    for path, words in ((tmp_path / "absent", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(TraceError, match=words):
            archive.read_bundle(path)


def test_a_cut_at_any_byte_is_refused():
    assert all(refusal(WHOLE[:length]) for length in range(len(WHOLE)))


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(data))
        filler = chance.choice([b"\xff" * 4, b"\0" * 4, b"9" * 12, b"[" * 2000, b'"', chance.randbytes(1)])
        data[start : start + chance.choice([0, 1, len(filler), len(filler)])] = filler
    return bytes(data)


def fuzz(runs):
    """Damages the zip, or the manifest, or a part whose digest is then made right, so that every layer is reached."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    chance, parts = random.Random(7), members()
    for _ in range(runs):
        if refusal(data := mutated(WHOLE, chance)) is None:
            assert archive.parse(data).attachments[0].attachments[0].digest == ids.digest(parts[0].content)
        refusal(zipped(FILES | {f"{FOLDER}manifest.json": mutated(FILES[f"{FOLDER}manifest.json"], chance)}))
        victim = chance.choice(parts[1:])
        damaged = Member(victim.path, victim.role, "", mutated(victim.content, chance))
        refusal(written([damaged if part is victim else part for part in parts]))


@pytest.mark.parametrize("runs", [1000, pytest.param(20_000, marks=pytest.mark.long)])
def test_random_damage_under_a_memory_cap(runs):
    program = f"from tests.collector.test_bundle_format import fuzz; fuzz({runs})"
    finished = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_spans_with_damaged_text_give_answers_or_a_refusal(tmp_path):
    files, chance, answered = files_of(SAMPLE.read_bytes()), random.Random(3), 0
    (manifest_name, manifest), *_, (spans_name, spans) = files.items()
    manifest = json.loads(manifest)
    for _ in range(8):
        damaged = bytearray(spans)
        for place in chance.sample([place for place, byte in enumerate(spans) if byte in b'",:[]{}'], 3):
            damaged[place] = ord("x")
        manifest["files"][-1]["sha256"] = ids.digest(damaged)
        (tmp_path / "b.zip").write_bytes(
            zipped(files | {spans_name: bytes(damaged), manifest_name: json.dumps(manifest)})
        )
        with contextlib.suppress(TraceError), triton_trace_collector.open(tmp_path / "b.zip") as traces:
            answered += bool(traces.why("add") and traces.report() and traces.bundle("add", strip=True))
    assert answered


def test_a_bundle_of_the_first_format_still_opens():
    with triton_trace_collector.open(SAMPLE) as traces:
        detail = traces.show("add")
        assert (detail.status, detail.passes_state, detail.launches) == ("ok", "verified", 1)
        assert b".entry add" in traces.ir("add", stage="ptx")
        assert b"tt.func public @add" in traces.ir("add", pass_index=0)
