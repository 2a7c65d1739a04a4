"""Signs the spans that `recompile`, `warm` and `preload` act on, with a key that only this user on this host has.

The key is not in the trace folder, which gets copied and shared, nor in the home folder, which a cluster may lack.
"""

import contextlib
import hmac
import os
import tempfile
from collections.abc import Mapping

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_proto.names import common

SIGNED_KINDS = (
    *(common.KIND_COMPILE, common.KIND_PROGRESS, common.KIND_HOST_MODULE),
    *(common.KIND_AUTOTUNE, common.KIND_AUTOTUNE_CONFIG),
)
_SIGNED_RESOURCE = (common.HOST_NAME, common.JOB, common.TRITON_VERSION, common.TRITON_BUILD)
_KEY_BYTES = 32


def key_path() -> str:
    parent = next((each for each in ("/var/tmp", "/tmp") if os.access(each, os.W_OK)), None) or tempfile.gettempdir()
    return os.path.join(parent, f"triton-trace-{os.getuid()}.key")


def read_key() -> bytes | None:
    """Return this user's key, or None if there is none that only this user can read and write."""
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW  # anyone can put a pipe or a link in its folder
    with contextlib.suppress(OSError), open(os.open(key_path(), flags), "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid == os.getuid() and not status.st_mode & 0o077 and status.st_size == _KEY_BYTES:
            return file.read()
    return None


def read_or_create_key() -> bytes | None:
    if key := read_key():
        return key
    with contextlib.suppress(OSError), tempfile.NamedTemporaryFile(dir=os.path.dirname(key_path())) as file:
        file.write(os.urandom(_KEY_BYTES))
        file.flush()
        os.fsync(file.fileno())
        os.link(file.name, key_path())  # fails if another sidecar was first
    return read_key()


def signature(key: bytes, resource: Mapping[str, object], span: Span) -> str:
    """Return the HMAC of a span's ids and `triton.*` attributes, its host, its job and its Triton.

    Other attributes are left out, since an OpenTelemetry pipeline may add some.
    """
    own = [each for each in span.attributes if each.key.startswith("triton.") and each.key != common.HMAC]
    parts = [span.trace_id, span.span_id, *(_as_sent(resource.get(name)) for name in _SIGNED_RESOURCE)]
    parts += sorted(each.SerializeToString(deterministic=True) for each in own)
    return hmac.digest(key, b"".join(len(part).to_bytes(8, "big") + part for part in parts), "sha256").hex()[:32]


def _as_sent(value: object) -> bytes:
    return str(value).encode(errors="backslashreplace")
