import os
from pathlib import Path

import pytest

import triton_trace
from triton_trace.base.settings import Settings, SettingsError, misspelled_variables
from triton_trace.recording import process
from triton_trace.spool.destination import Destination


@pytest.fixture
def variables(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": "/home/someone"})
    return os.environ


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("debug", "TRUE", True),
        ("debug", " yes ", True),
        ("debug", "Off", False),
        ("exit_wait", "5s", 5.0),
        ("exit_wait", "250 ms", 0.25),
        ("exit_wait", "2 minutes", 120.0),
        ("exit_wait", "0", 0.0),
        ("max_disk", "2GB", 2_000_000_000),
        ("max_disk", "1.5 GiB", 3 << 29),
        ("max_disk", "512m", 512 << 20),
        ("inline_ir", "2048", 2048),
        ("passes", "INLINE", "inline"),
        ("passes", "0", "off"),
        ("timing", "yes", "sampled"),
        ("kernels", "attn*, !*_bwd", ("attn*", "!*_bwd")),
        ("dir", "~/my traces/données", "/home/someone/my traces/données"),
        ("endpoint", "collector", "http://collector:4318"),
        ("endpoint", "Collector:9000", "http://collector:9000"),
        ("endpoint", "http://collector:4318/", "http://collector:4318"),
        ("endpoint", "https://example.test/traces/v1/traces/", "https://example.test/traces"),
        ("endpoint", "[::1]", "http://[::1]:4318"),
        ("endpoint", "", None),
        ("token", "abc\n", "abc"),
    ],
)
def test_settings_as_people_type_them(variables, name, text, value):
    variables[f"TRITON_TRACE_{name.upper()}"] = text
    assert getattr(Settings.from_environment(), name) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("debug", "maybe"),
        ("exit_wait", "-1"),
        ("exit_wait", "soon"),
        ("exit_wait", "nan"),
        ("exit_wait", "5GB"),
        ("max_disk", "1e999"),
        ("max_disk", "5s5"),
        ("passes", "all"),
        ("endpoint", "ftp://host"),
        ("endpoint", "host:port"),
        ("endpoint", "http://"),
        ("token", "a\nb"),
    ],
)
def test_a_bad_variable_is_named_and_has_its_default(variables, name, text):
    variables[f"TRITON_TRACE_{name.upper()}"] = text
    settings, problems = Settings.lenient({})
    assert getattr(settings, name) == Settings._field_defaults[name]
    with pytest.raises(SettingsError, match=f"^TRITON_TRACE_{name.upper()} .*must") as raised:
        Settings.from_environment()
    assert problems == [str(raised.value)]
    assert "\n" not in problems[0]


def test_keywords_win_and_take_python_values(variables):
    variables["TRITON_TRACE_PASSES"] = "nonsense"
    settings = Settings.from_environment(passes="off", dir=Path("/x"), kernels=["a", "b"], exit_wait=2, debug=True)
    assert settings == Settings("/x", passes="off", kernels=("a", "b"), exit_wait=2.0, debug=True)
    variables.update(settings.as_environment())
    assert Settings.from_environment() == settings
    with pytest.raises(SettingsError, match="'pases' is not a setting"):
        Settings.from_environment(pases="off")


def test_a_bad_timeout_is_the_callers_error():
    with pytest.raises(ValueError, match="timeout is 'soon', but must be a time"):
        triton_trace.flush("soon")


def test_no_message_shows_a_credential(variables):
    variables |= {"TRITON_TRACE_ENDPOINT": "http://me:hunter2@host", "TRITON_TRACE_TOKEN": "hunter2"}
    settings, problems = Settings.lenient({})
    shown = f"{settings} {problems} {Destination.of(settings._replace(endpoint='http://host'))}"
    assert "TRITON_TRACE_TOKEN" in shown
    assert "hunter2" not in shown


def test_a_misspelled_variable_is_named_but_not_those_of_tritonparse(variables):
    variables |= {"TRITON_TRACE_ENDPONT": "x", "TRITON_TRACE_LAUNCH": "1", "TRITON_TRACE_COMPRESSION": "gzip"}
    assert misspelled_variables() == ["TRITON_TRACE_ENDPONT is not a setting (did you mean TRITON_TRACE_ENDPOINT?)"]


@pytest.mark.parametrize(
    ("globs", "traced"), [((), "abc"), (("a", "b"), "ab"), (("!b",), "ac"), (("[ab]", "-a"), "b"), (("A",), "")]
)
def test_kernel_globs(globs, traced):
    assert "".join(filter(Settings("/x", kernels=globs).traces, "abc")) == traced


def test_each_endpoint_and_credential_has_its_own_spool(variables):
    choices = [(None, None), ("http://a", None), ("http://b", None), ("http://a", "one"), ("http://a", "two")]
    keys = [Destination.of(Settings("/x", endpoint, token)).key for endpoint, token in choices]
    variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://a"
    keys.append(Destination.of(Settings("/x")).key)
    assert keys[0] == "local"
    assert len(set(keys)) == len(keys)


def test_another_backends_headers_do_not_go_to_the_collector(variables):
    variables |= {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://vendor/", "OTEL_EXPORTER_OTLP_HEADERS": "Api-Key=a%20b"}
    backend = Destination.of(Settings("/x", token="ours"))
    assert (backend.url, backend.headers) == ("http://vendor/v1/traces", (("api-key", "a b"),))
    assert Destination.of(Settings("/x", "http://collector", "ours")).headers == (("authorization", "Bearer ours"),)


def test_the_command_keeps_flag_names_and_no_value():
    arguments = ["--lr", "0.1", "--key=s3cret", "-ps3cret", "-v", "-5", "data/s3cret", "--a b", "--", "--s3cret"]
    assert process.without_values(arguments) == ["--lr", "…", "--key=…", "-p…", "-v", "…", "…", "…", "--", "…"]
