"""The store that --blobs names is the one that is used, whatever AWS's variables say."""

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


def test_an_empty_endpoint_does_not_fall_back_to_another_store():
    with pytest.raises(TraceError, match="endpoint= in --blobs is empty"):
        s3.parse_address("s3://bucket?endpoint=")
