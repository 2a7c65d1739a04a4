"""Blobs in an S3 bucket, or in any store that speaks its protocol."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import obstore
from obstore.exceptions import BaseError, NotFoundError
from obstore.store import S3Store

from triton_trace_collector.errors import TraceError, UnavailableError

_FORM = "s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]"
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
# obstore panics on what it cannot put into a URL or a header.
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[\w./~%-]*)?", re.ASCII)
_HEADER_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
_PARALLEL_PUTS = 16
# Under a folder of their own, since retention deletes every key that the index does not know.
_FOLDER = "triton-trace-blobs"


def open_blobs(url: str) -> "S3Blobs":
    """Connect to a bucket. Credentials come from AWS's variables, a web identity or the instance's role."""
    for name in _HEADER_VARIABLES:
        if not re.fullmatch(r"[!-~]*", os.environ.get(name, "")):
            raise TraceError(f"{name} has a space, a line break or a character beyond ASCII")
    return S3Blobs(*parse_address(url))


def parse_address(url: str) -> tuple[str, str, str | None, str | None]:
    """Return the bucket, prefix, endpoint and region that `--blobs` names."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if "@" in parts.netloc:
        raise TraceError("--blobs takes no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
    if parts.scheme != "s3" or not _NAME.fullmatch(parts.netloc) or options.keys() - {"endpoint", "region"}:
        raise TraceError(f"--blobs must have the form {_FORM}")
    if empty := [name for name, value in options.items() if not value]:  # as from a variable that was not set
        raise TraceError(f"{empty[0]}= in --blobs is empty: give it a value, or leave it out")
    prefix, region = parts.path.strip("/"), options.get("region")
    if not prefix.isprintable() or (prefix and {"", ".", ".."} & set(prefix.split("/"))):
        raise TraceError(f"the prefix {prefix!r} in --blobs has an empty part, . or .., or a control character")
    if region and not _NAME.fullmatch(region):
        raise TraceError(f"the region {region!r} in --blobs must be a name such as us-east-1")
    endpoint = options.get("endpoint") or next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES)), None)
    if endpoint and not _ENDPOINT.fullmatch(endpoint):
        raise TraceError("the S3 endpoint must start with https:// or http://, and go on with HOST[:PORT][/PATH] alone")
    return parts.netloc, prefix, endpoint and endpoint.rstrip("/"), region


class S3Blobs:
    def __init__(self, bucket: str, prefix: str, endpoint: str | None, region: str | None) -> None:
        self._name = f"the bucket {bucket}" + (f" at {endpoint}" if endpoint else "")
        config: obstore.store.S3Config = {}
        if endpoint:
            # obstore reads each key that is not given here from the environment, and some of those choose the store:
            # AWS_ENDPOINT_URL_S3 comes before `endpoint`, and a virtual-hosted request leaves out the bucket's name.
            config |= {"endpoint": endpoint, "aws_endpoint_url_s3": endpoint, "s3_express": False}
            if not urlsplit(endpoint).netloc.startswith(f"{bucket}."):
                config["virtual_hosted_style_request"] = False
        if region:
            config["region"] = region
        with self._as_unavailable_errors():
            self._store = S3Store(
                bucket,
                prefix=f"{prefix}/{_FOLDER}" if prefix else _FOLDER,
                config=config,
                client_options={"allow_http": bool(endpoint and endpoint.startswith("http://"))},
                # Senders keep their data and retry, so a prompt 503 serves them better than a long wait here.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )
            # Fail now if the bucket, endpoint or key is wrong. A missing bucket would otherwise read as missing blobs.
            next(iter(obstore.list(self._store, chunk_size=1)), None)
        self._workers = ThreadPoolExecutor(_PARALLEL_PUTS, thread_name_prefix="s3")

    def put(self, blobs: Mapping[str, bytes]) -> None:
        with self._as_unavailable_errors():
            list(self._workers.map(lambda key: obstore.put(self._store, key, blobs[key], use_multipart=False), blobs))

    def get(self, key: str) -> bytes | None:
        with self._as_unavailable_errors():
            try:
                return bytes(obstore.get(self._store, key).bytes())
            except (FileNotFoundError, NotFoundError):
                return None

    def keys(self) -> Iterator[str]:
        with self._as_unavailable_errors():
            for page in obstore.list(self._store, chunk_size=1000):
                yield from (entry["path"] for entry in page)

    def delete(self, keys: Collection[str]) -> None:
        with self._as_unavailable_errors():
            obstore.delete(self._store, list(keys))  # in requests of 1,000 keys

    def close(self) -> None:
        self._workers.shutdown()

    @contextlib.contextmanager
    def _as_unavailable_errors(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            text = " ".join(str(error).partition("\n\nDebug source")[0].split())
            answer = re.search(r"<Code>([^<]*)</Code>(?:.*?<Message>([^<]*)</Message>)?", text)
            cause = (": ".join(filter(None, answer.groups())) if answer else text.rpartition(" - ")[2])[:300]
            raise UnavailableError(f"cannot use {self._name}: {cause}") from None
