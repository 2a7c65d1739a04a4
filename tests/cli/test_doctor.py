"""`doctor` names the link that is broken."""

import json
import socket

import pytest

from tests.support.collector import Collector
from tests.support.jobs import free_port
from tests.support.scripted_backend import ScriptedBackend
from tests.support.terminal import Cli
from triton_trace_collector.actions.doctor import checks as doctor_checks


def diagnose(job, *flags, code=0, **variables):
    result = Cli(job)("doctor", "--json", *flags, code=code, **variables)
    found = json.loads(result.stdout)
    assert found["ok"] == (code == 0)
    assert result.stderr.splitlines() == [
        f"triton-trace: the broken link is {check['link']}: {check['detail']}"
        for check in found["checks"]
        if check["status"] == "broken"
    ]
    return found["broken"], {check["link"]: (check["status"], check["detail"]) for check in reversed(found["checks"])}


@pytest.mark.replay
def test_a_sound_folder_and_what_earlier_jobs_left(job):
    job.expects_faults = True
    job.run(
        """
        import triton_trace
        from triton_trace.base import guard
        triton_trace.enable(max_disk=1)
        guard.guarded(lambda: 1 / 0)()
        triton_trace.mark("dropped")
        """,
        traced=False,
    )
    broken, checks = diagnose(job, TRITON_TRACE_KERNELS="other", TRITON_TRACE_ENDPIONT="x")
    assert broken is None
    assert {checks[link][0] for link in ("activation", "job", "delivery", "read back", "launches", "replay")} == {"ok"}
    assert checks["settings"] == (
        "warning",
        "TRITON_TRACE_ENDPIONT is not a setting (did you mean TRITON_TRACE_ENDPOINT?)",
    )
    assert "ZeroDivisionError" in checks["faults"][1]
    assert "MAX_DISK" in checks["drops"][1]
    assert checks["drops"][1] in Cli(job)("ls").stderr


def test_links_that_break_before_the_probe(job):
    assert diagnose(job, code=1, TRITON_TRACE_TIMING="fast")[0] == "settings"
    assert diagnose(job, code=1, OTEL_SDK_DISABLED="true")[0] == "settings"
    assert diagnose(job, "--dir", job.script("a file"), code=1)[0] == "folder"
    address = f"127.0.0.1:{free_port()}"
    broken, checks = diagnose(job, "--endpoint", address, code=1)
    assert broken == "collector"
    assert address in checks["collector"][1]


def test_a_collector_that_hangs(job, monkeypatch):
    monkeypatch.setattr(doctor_checks, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        job.variables["TRITON_TRACE_ENDPOINT"] = f"127.0.0.1:{silent.getsockname()[1]}"
        broken, checks = diagnose(job, code=1)
        assert broken == "collector" and "said nothing for 0.1 s" in checks["collector"][1]
        broken, checks = diagnose(job, code=1, TRITON_TRACE_TIMING="fast")
        assert (broken, checks["drops"][0]) == ("settings", "skipped")


@pytest.mark.replay
def test_through_a_collector_and_its_tokens(job, monkeypatch):
    monkeypatch.setattr(doctor_checks, "TIMEOUT_SECONDS", 120)
    with Collector(job.home / "collector", token="full", write_token="writer") as collector:
        job.variables["TRITON_TRACE_ENDPOINT"] = collector.url
        broken, checks = diagnose(job, "--token", "wrong", code=1)
        assert broken == "collector"
        assert "token" in checks["collector"][1].lower()
        another_name = f"127.1:{collector.port}"
        broken, checks = diagnose(job, "--token", "full", "--endpoint", another_name, code=1, no_proxy="*")
        assert broken == "collector" and "--public-url" in checks["collector"][1]
        broken, checks = diagnose(job, "--token", "writer", TRITON_TRACE_PASSES="off")
        assert (checks["delivery"][0], checks["read back"][0]) == ("ok", "skipped")
        broken, checks = diagnose(job, "--token", "full")
        assert checks["replay"][1].endswith("passes, verified")


def test_a_backend_that_refuses_the_probe(job):
    with ScriptedBackend(lambda request: 401) as backend:
        broken, checks = diagnose(job, code=1, OTEL_EXPORTER_OTLP_ENDPOINT=backend.url, TRITON_TRACE_PASSES="off")
    assert broken == "delivery"
    assert "401" in checks["delivery"][1]
    assert backend.url in checks["outbox"][1]


def test_a_compiler_that_cannot_work(job):
    ptxas = job.script('#!/bin/sh\n[ "$1" = --version ] && echo "release 12.8, V12.8" || exit 1\n', "ptxas")
    ptxas.chmod(0o755)
    broken, checks = diagnose(job, "--target", "cuda:80", code=1, TRITON_PTXAS_PATH=ptxas, TRITON_TRACE_PASSES="off")
    assert broken == "job"
    assert "PTXAS" in checks["job"][1]


def test_the_tracers_warning_is_reported_despite_a_misspelled_variable_and_debug_lines(job):
    variables = {"TRITON_TRACE_ENDPIONT": "x", "TRITON_TRACE_DEBUG": "1", "TRITON_TRACE_GPU_FAULTS": "dump"}
    _, checks = diagnose(job, "--dir", job.home / "100%", **variables)
    assert checks["job"][0] == "warning" and "GPU_FAULTS=dump writes no dump" in checks["job"][1]
