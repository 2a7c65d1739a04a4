"""The store that --blobs names is the one that is used, whatever AWS's variables say. A bad address is refused."""

import contextlib

import pytest

from tests.support.stores import *  # noqa: F403
from triton_trace_collector.errors import TraceError

s3 = pytest.importorskip("triton_trace_collector.store.s3")


def test_no_variable_beats_the_url(s3_url, s3_endpoint, monkeypatch):
    elsewhere = f"{s3_endpoint}/elsewhere"
    variables = {
        **dict.fromkeys(("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"), elsewhere),
        **dict.fromkeys(("AWS_BUCKET", "AWS_BUCKET_NAME"), "elsewhere"),
        "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true",
        "AWS_ALLOW_HTTP": "false",
    }
    with contextlib.closing(s3.open_blobs(s3_url)) as named:
        for name, value in variables.items():
            named.put({"old": b"1"})
            with monkeypatch.context() as patched:
                patched.setenv(name, value)
                with contextlib.closing(s3.open_blobs(s3_url)) as blobs:
                    blobs.put({"new": name.encode()})
                    blobs.delete(["old"])
            assert (list(named.keys()), named.get("new")) == (["new"], name.encode())


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("gs://bucket", "must have the form"),
        ("s3://bucket?endpiont=x", "must have the form"),
        ("s3://key:hunter2@bucket", "takes no credentials"),
        ("s3://bucket?endpoint=minio:9000", "must start with https://"),
        ("s3://bucket?endpoint=http://key:hunter2@minio", "HOST[:PORT]"),
        ("s3://bucket?endpoint=http://", "HOST[:PORT]"),
        ("s3://my bucket", "must have the form"),
        ("s3://bucket/a//b", "has an empty part"),
        ("s3://bucket?region=us east", "the region"),
        ("s3://bucket?endpoint=", "endpoint= in --blobs is empty"),  # or it would fall back to another store
    ],
)
def test_a_bad_address_is_one_line_without_its_password(url, said):
    with pytest.raises(TraceError) as refusal:
        s3.parse_address(url)
    assert said in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_a_key_with_the_line_break_of_its_file_is_one_line(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key\n")
    with pytest.raises(TraceError, match="AWS_ACCESS_KEY_ID has a space, a line break"):
        s3.open_blobs("not even an address")
