"""ClickHouse's engine (chdb) behind just enough of its HTTP interface for the official driver.

chdb serves one process and opens no port. This lets several collectors share it. The SQL runs on the real engine; the
transport is ours, so it proves nothing about a real server's.

    python -m tests.support.clickhouse_http FOLDER[?config-file=FILE] PORT PASSWORD
"""

import base64
import queue
import re
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb
import lz4.frame

_INSERT = re.compile(rb"(INSERT INTO [^\n]*?) FORMAT Native\n?")
_FORMAT = re.compile(r"\s+FORMAT (\w+)\s*$")
_SETTINGS = ("max_query_size", "async_insert")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        parameters, body = dict(parse_qsl(urlsplit(self.path).query)), self._body()
        credentials = base64.b64decode(self.headers.get("authorization", " ").partition(" ")[2]).decode()
        if credentials.partition(":")[2] != self.server.password:
            return self._answer(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        if "query" in parameters:
            body = parameters["query"].encode() + b"\n" + body
        try:
            connection = self.server.idle.get_nowait()
        except queue.Empty:
            connection = chdb.connect(self.server.folder)
        try:
            result = self._execute(connection, parameters, body)
        except RuntimeError as error:
            return self._answer(500, str(error).encode())
        finally:
            self.server.idle.put(connection)
        return self._answer(200, result)

    def do_GET(self):
        return self._answer(200, b"Ok.\n") if self.path == "/ping" else self.do_POST()

    def log_message(self, *_):
        pass

    def _execute(self, connection, parameters, body):
        connection.query(f"USE `{parameters.get('database', 'default')}`")
        if settings := [f"{name} = {int(parameters[name])}" for name in _SETTINGS if name in parameters]:
            connection.query(f"SET {', '.join(settings)}")
        if insert := _INSERT.match(body):
            with tempfile.NamedTemporaryFile() as file:
                file.write(body[insert.end() :])
                file.flush()
                connection.query(f"{insert[1].decode()} FROM INFILE '{file.name}' FORMAT Native")
            return b""
        sql = body.decode()
        output = _FORMAT.search(sql)
        return connection.query(_FORMAT.sub("", sql), output[1] if output else "TabSeparated").bytes()

    def _body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
        else:
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        if self.headers.get("content-encoding") != "lz4":
            return body
        plain = b""
        while body:
            frame, length = lz4.frame.decompress(body, return_bytes_read=True)
            plain, body = plain + frame, body[length:]
        return plain

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if code := re.match(rb"Code: (\d+)", body) if status != 200 else None:
            self.send_header("X-ClickHouse-Exception-Code", code[1].decode())
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
    server.folder, server.password, server.idle = sys.argv[1], sys.argv[3], queue.LifoQueue()
    server.idle.put(chdb.connect(server.folder))
    server.serve_forever()
