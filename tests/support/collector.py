"""A real collector process on free loopback ports."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx

import triton_trace_collector
from tests.support.jobs import free_port, wait_until

PROTOBUF = {"content-type": "application/x-protobuf"}
ATTACHMENTS = "/triton_trace.v1.AttachmentService/"


class Collector:
    """`with Collector(tmp_path / "collector", "--max-age", "1h", token="secret") as collector: ...`

    Keywords in capitals are variables. After `stop()` or `kill()`, `start()` comes back on the same ports and folder.
    An unexpected error in its log fails the test.
    """

    python = sys.executable

    def __init__(self, home, *flags, token=None, write_token=None, verify=False, **variables):
        self.home = Path(home)
        self.folder = self.home / "traces"
        # With port 0, another test could be given the port while this collector is down.
        self.token, self.port, self.grpc_port = token, free_port(), free_port()
        self.process = self.http = None
        self._flags = [str(flag) for flag in flags]
        self._verify = verify
        chosen = {"TRITON_TRACE_DIR": self.folder, "TRITON_TRACE_TOKEN": token, "TRITON_TRACE_WRITE_TOKEN": write_token}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRITON_TRACE_")}
        self._environment = inherited | {name: str(value) for name, value in (chosen | variables).items() if value}

    def start(self):
        self.home.mkdir(parents=True, exist_ok=True)
        ports = ["--port", str(self.port), "--grpc-port", str(self.grpc_port)]
        command = [self.python, "-m", "triton_trace_collector", "serve", *ports, *self._flags]
        with open(self.home / "serve.log", "w") as log:
            self.process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)

        def addresses():
            assert self.process.poll() is None, f"the collector ended:\n{self.log()}"
            return re.search(r"Listening on (\S+) and, for gRPC, on (\S+)\n", self.log())

        try:
            wait_until(addresses, "the collector to listen")
        except BaseException:
            self.kill()
            raise
        self.url, self.grpc_address = addresses().groups()
        headers = {"authorization": f"Bearer {self.token}"} if self.token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=self._verify)
        return self

    def stop(self):
        if self.process is not None and self.process.poll() is None:
            self.process.terminate()
            try:
                assert self.process.wait(60) == 0, self.log()
            finally:
                self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        if self.http is not None:
            self.http.close()

    def log(self):
        return (self.home / "serve.log").read_text()

    def traces(self):
        return triton_trace_collector.open(self.url, token=self.token)

    def send(self, *, spans=(), attachments=()):
        """Takes ExportTraceServiceRequests and PutRequests."""
        for path, messages in ((ATTACHMENTS + "Put", attachments), ("/v1/traces", spans)):
            for message in messages:
                self.http.post(path, content=message.SerializeToString(), headers=PROTOBUF).raise_for_status()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log(), self.log()
