"""Records the modules that Triton builds with the C compiler and keeps in its cache, so that `warm` can put them back.

They are the driver's helper and, up to Triton 3.6, a launcher for each signature. driver.py imports this at the first.
"""

import base64
import os
import re

from triton_trace.base import clock
from triton_trace.journal import Attributes, Span
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names


def record(tracer: Tracer, name: str, path: str) -> None:
    """Writes a `host_module` span, with the file as its attachment, unless a cache manager keeps it in its own way."""
    folder, file_name = os.path.split(path)
    if not re.fullmatch(r"[A-Z2-7]{52}", key := os.path.basename(folder)):
        return
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError:  # the cache was cleared meanwhile
        return
    attributes: Attributes = {
        common.KIND: common.KIND_HOST_MODULE,
        names.MODULE_CACHE_KEY: base64.b32decode(key + "====").hex(),
        names.MODULE_FILE: file_name,
        names.MODULE_DIGEST: ids.digest(content),
    }
    id, now = ids.new_trace_id(), clock.now_ns()
    span = Span(f"host module {name}", id, ids.span_id(id), None, now, now, attributes)
    tracer.record_spans([span], attachments=[content])
