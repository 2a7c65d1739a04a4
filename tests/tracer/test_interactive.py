"""Tracing inside a real notebook kernel, and under a real debugger."""

import json
import re
import socket
import sys

import pytest

from tests.support import examples
from tests.support.jobs import free_port, wait_until

pytestmark = [pytest.mark.integration, pytest.mark.replay]

KERNEL_CELL = """
@triton.jit
def fill(x_ptr, BLOCK: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, BLOCK), {value})

fill[(1,)](Tensor(), BLOCK=32);
"""


class Notebook:
    def __init__(self, client):
        self.client = client

    def run(self, cell):
        """All that the cell showed."""
        shown = []

        def collect(message):
            content = message["content"]
            shown.append(content.get("text") or "\n".join(content.get("traceback", ())))

        # With stop_on_error, the kernel also aborts a cell that arrives just after one has raised.
        self.client.execute_interactive(cell, output_hook=collect, timeout=300, stop_on_error=False)
        return "".join(shown)

    def display(self, cell):
        """The value that ends the cell, by media type."""
        messages = []
        self.client.execute_interactive(cell, output_hook=messages.append, timeout=300)
        values = [each["content"]["data"] for each in messages if each["msg_type"] == "execute_result"]
        assert values, [each["content"] for each in messages]
        return values[0]


@pytest.fixture
def notebook(job):
    pytest.importorskip("ipykernel", reason="ipykernel is not installed; .ci/setup.d/frontends.sh installs it")
    from jupyter_client import BlockingKernelClient, write_connection_file

    ports = {f"{channel}_port": free_port() for channel in ("shell", "iopub", "stdin", "hb", "control")}
    path, _ = write_connection_file(str(job.home / "kernel.json"), ip="127.0.0.1", key=b"test", **ports)
    kernel = job.start(["-m", "ipykernel_launcher", "-f", path], traced=False, IPYTHONDIR=job.home / "ipython")
    client = BlockingKernelClient(connection_file=path)
    client.load_connection_file()
    client.start_channels(hb=False)  # a kernel that is slow to start would be taken for dead
    try:
        client.wait_for_ready(timeout=120)
        yield Notebook(client)
        client.shutdown()
        kernel.communicate(timeout=60)  # ends only if nothing that it started holds its pipes
    finally:
        client.stop_channels()


def test_a_notebook_traces_its_cells_and_reads_them_back(notebook):
    setup = """
import triton, triton.language as tl, triton_trace, triton_trace_collector
from tests.support.kernels import Tensor
from triton_trace import nogpu
nogpu.install("cuda:90");
"""
    assert notebook.run(setup + KERNEL_CELL.format(value=1.0)) == ""
    assert notebook.run("triton_trace.enable()\nfill[(1,)](Tensor(), BLOCK=32);") == ""
    assert notebook.run("triton_trace.enable()\n" + KERNEL_CELL.format(value=2.0)) == ""
    traceback = notebook.run("fill[(1,)](Tensor(), BLOCK=33)")
    assert "CompilationError" in traceback and "triton_trace" not in traceback
    assert notebook.run("print('.entry fill' in triton_trace.asm(fill, tl.float16, BLOCK=64))") == "True\n"
    read = """
assert triton_trace.flush()
traces = triton_trace_collector.open()
for row in traces.compiles():
    detail = traces.show(row.id)
    source = traces.attachment(detail.inputs.functions[0].digest).decode()
    print(row.status, row.cache, row.launches, row.passes_state, source.split()[-1], detail.error and detail.error.line)
"""
    assert notebook.run(read).splitlines() == [
        "ok hit 1 verified 1.0) None",
        "ok miss 1 verified 2.0) None",
        "failed miss 0 off 2.0) 5",
    ]


def test_a_notebook_shows_results_briefly_and_names_its_cells(notebook, job):
    notebook.run("""
import triton, triton.language as tl, triton_trace
from tests.support.kernels import Tensor
from triton_trace import nogpu
nogpu.install("cuda:90")
triton_trace.enable(job="<script>alert(1)</script>[bold]")""")
    notebook.run(KERNEL_CELL.format(value=1.0))
    notebook.run("fill[(1,)](Tensor(), BLOCK=1024);")

    rows, detail, diff, ir, frame = map(notebook.display, examples.blocks("notebooks.md", "python"))

    assert rows["text/plain"].count("fill") == 2
    assert "Cell In[2]:" in detail["text/plain"] and "Cell In[3]:1" in detail["text/plain"]
    assert "&lt;script&gt;alert(1)&lt;/script&gt;[bold]" in detail["text/html"]
    assert "+#blocked" in diff["text/plain"] and "color:" in diff["text/html"]
    assert "/ipykernel_" in ir["text/plain"] and re.search('color: [^>]*">tt.store<', ir["text/html"])
    assert re.search(r"1 +fill +1024 +4 +\d", frame["text/plain"])
    assert "Cell In[2]:" in job.cli("lines", "fill").stdout
    calls = "why(k) report() jobs() explain(k) lines(k) search('st.') show(k).passes ir(k,'cubin')"
    for shown in (notebook.display(f"k = 'fill'; traces.{call}") for call in calls.split()):
        assert len(shown["text/plain"]) < 4000 and "<script" not in shown["text/html"], shown["text/plain"]
    notebook.run("triton.knobs.runtime.launch_enter_hook.add(lambda _: 1 / 0)")
    assert "ZeroDivisionError" in notebook.run("fill[(1,)](Tensor(), BLOCK=1024)")  # it compiles nothing
    assert "Cell In[18]" in notebook.run("triton_trace.flush(); print(traces.show('fill').launch_errors[0].file)")
    bisected = notebook.display("triton_trace_collector.bisect(['sh', '-c', 'echo \"<b>\"; false'])")
    assert "The first run printed" in bisected["text/plain"] and "&lt;b&gt;" in bisected["text/html"]
    assert notebook.display("[1, 2]") == {"text/plain": "[1, 2]"}


class Debugger:
    """As much of the Debug Adapter Protocol as it takes to stop at a breakpoint."""

    def __init__(self, stream):
        self.stream = stream
        self.events = []
        self._sequence = 0

    def send(self, command, **arguments):
        self._sequence += 1
        body = json.dumps({"seq": self._sequence, "type": "request", "command": command, "arguments": arguments})
        self.stream.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.stream.flush()

    def receive(self, name):
        """The body of the next event of this name, or of the next response to this command."""
        while True:
            length = int(self.stream.readline().partition(b":")[2])
            self.stream.readline()
            message = json.loads(self.stream.read(length))
            self.events.append(message.get("event"))
            assert message.get("success", True), message
            if name in (message.get("event"), message.get("command")):
                return message.get("body")

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.receive(command)


@pytest.mark.long
def test_under_debugpy_breakpoints_work_and_the_sidecar_is_not_debugged(job):
    pytest.importorskip("debugpy", reason="debugpy is not installed; .ci/setup.d/frontends.sh installs it")
    script = job.script(
        """
        import triton_trace
        from tests.support import kernels
        from triton_trace import nogpu
        nogpu.install("cuda:90")
        kernels.launch("add")
        assert triton_trace.flush(timeout=200)
        """
    )
    import triton

    compiler = sys.modules[triton.compile.__module__].__file__
    with open(compiler) as file:
        line = next(number for number, text in enumerate(file, 1) if "backend.add_stages(" in text)
    address = ("127.0.0.1", free_port())
    options = ["-Xfrozen_modules=off", "-m", "debugpy", "--listen", "{}:{}".format(*address), "--wait-for-client"]
    process = job.start([*options, script])
    # The debugger's adapter holds the job's pipes until both are closed.
    with socket.socket() as connection, connection.makefile("rwb") as stream:
        wait_until(lambda: connection.connect_ex(address) == 0, "debugpy to listen")
        connection.settimeout(300)
        debugger = Debugger(stream)
        debugger.ask("initialize", adapterID="test", linesStartAt1=True, pathFormat="path")
        debugger.send("attach", justMyCode=False, subProcess=True)
        debugger.receive("initialized")
        debugger.ask("setBreakpoints", source={"path": compiler}, breakpoints=[{"line": line}])
        debugger.send("configurationDone")
        thread = debugger.receive("stopped")["threadId"]
        frames = debugger.ask("stackTrace", threadId=thread)["stackFrames"]
        assert debugger.ask("evaluate", expression="src.name", frameId=frames[0]["id"])["result"] == "'add'"
        debugger.send("continue", threadId=thread)
        debugger.receive("terminated")
        debugger.send("disconnect")
    output = process.communicate(timeout=120)
    assert process.returncode == 0, output
    assert "debugpyAttach" not in debugger.events, "the debugger was offered a child process"
    (detail,) = job.details()
    assert (detail.passes_state, detail.launches, detail.call_site.function) == ("verified", 1, "launch")
