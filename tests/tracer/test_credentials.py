"""A password, key or header that is meant for the destination shows nowhere else."""

import pytest

from tests.support.scripted_backend import ScriptedBackend
from triton_trace_collector import open as open_traces
from triton_trace_collector.errors import TraceError

SECRET = "s3cret"
MARK = "import triton_trace; triton_trace.mark('a'); triton_trace.flush()"


def assert_is_nowhere(job, variables):
    variables = {**variables, "TRITON_TRACE_DEBUG": 1}
    results = [job.run(MARK, f"--url=http://host/?key={SECRET}", **variables)]
    command_lines = [" ".join(each.cmdline()) for each in job.sidecars() if each.is_running()]
    for command in ("flush", "ls"):  # each in a process of its own, so that its debug lines are captured too
        results.append(job.run(["-m", "triton_trace_collector", command], traced=False, check=False, **variables))
    results.append(job.cli("doctor", "--target=cuda:90", check=False, **variables))
    job.stop_sidecars()
    said = "".join(result.stdout + result.stderr for result in results)
    assert SECRET not in said + str(command_lines) + str(job.outbox_spans())
    assert not [path for path, content in job.files().items() if SECRET.encode() in content]
    return said


def test_a_backend_that_repeats_the_credentials_in_its_refusal(job):
    def answer(request):
        return 400, {"content-type": "text/plain"}, f"{request.path} {request.headers['api-key']}".encode()

    with ScriptedBackend(answer) as backend:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": backend.url.replace("://", f"://me:{SECRET}-1@") + f"?key={SECRET}-2",
            "OTEL_EXPORTER_OTLP_HEADERS": f"api-key={SECRET}-3",
        }
        assert f"{backend.url}/v1/traces answered 400" in assert_is_nowhere(job, variables)
    assert backend.requests[0].path == f"/v1/traces?key={SECRET}-2"


@pytest.mark.long
@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("TRITON_TRACE_ENDPOINT", f"http://127.0.0.1:1/?key={SECRET}"),
        ("TRITON_TRACE_ENDPOINT", f"htp://127.0.0.1:1/#{SECRET}"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", f"htp://me:{SECRET}@127.0.0.1:1"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://127.0.0.1:1/v1/traces?key={SECRET} x#{SECRET}"),
    ],
)
def test_an_address_that_is_mistyped(job, variable, value):
    assert_is_nowhere(job, {variable: value})


@pytest.mark.parametrize("address", [f"http://127.0.0.1:1?key={SECRET}", f"htp://me:{SECRET}@127.0.0.1:1"])
def test_an_address_that_a_reader_cannot_open(address):
    with pytest.raises(TraceError) as error:
        open_traces(address)
    assert SECRET not in str(error.value)
