"""An OTLP/HTTP server on loopback whose answers a test scripts."""

import gzip
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.jobs import spans_of

HANG = "hang"


@dataclass
class Request:
    path: str
    headers: dict
    spans: list  # of (resource, span)
    time: float = field(default_factory=time.monotonic)


class ScriptedBackend:
    """`answer(request)` returns a status, or (status, headers, body), or HANG. Spans answered 200 are `accepted`."""

    def __init__(self, answer=lambda request: 200, tls=None):
        self.answer = answer
        self.requests = []
        self.accepted = []
        self._closing = threading.Event()
        backend = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                backend._serve(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:  # an SSLContext
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self._thread.start()

    def names(self):
        return [span.name for _, span in self.accepted]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def _serve(self, handler):
        body = handler.rfile.read(int(handler.headers["content-length"]))
        if handler.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        spans = spans_of(ExportTraceServiceRequest.FromString(body)) if handler.path.endswith("/traces") else []
        request = Request(handler.path, {name.lower(): value for name, value in handler.headers.items()}, spans)
        self.requests.append(request)
        answer = self.answer(request)
        if answer == HANG:
            self._closing.wait()
            return
        status, headers, reply = answer if isinstance(answer, tuple) else (answer, {}, b"")
        if status == 200:
            self.accepted += spans
        handler.send_response(status)
        for name, value in {"content-length": len(reply), "content-type": "application/x-protobuf", **headers}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(reply)
