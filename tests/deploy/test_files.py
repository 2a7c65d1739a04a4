"""deploy/, checked by the real tools wherever they run without a container engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import typer
import yaml

from tests.support import services
from tests.support.collector import Collector
from tests.support.programs import ROOT, program
from tests.support.services import DEPLOY
from triton_trace_collector.cli.main import build_app

pytestmark = pytest.mark.integration

SECRETS = {"TRITON_TRACE_TOKEN": "full", "TRITON_TRACE_WRITE_TOKEN": "write", "STORE_PASSWORD": "store"}
COMPOSE_FILES = ["compose.yaml", "compose.fleet.yaml"]


def run(*command, check=True, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def parsed(arguments):
    """The parameters that the real command line makes of these arguments. Raises on an unknown option."""
    name, *rest = arguments
    return typer.main.get_command(build_app(name)).commands[name].make_context(name, rest).params


def compose(name, home, check=True, **variables):
    command = [program("docker-compose"), "-f", DEPLOY / name, "config", "--format=json"]
    return run(*command, check=check, env={"HOME": str(home), **variables})


def rendered_manifests(home):
    return run(program("kubectl"), "kustomize", DEPLOY / "kubernetes", env={"HOME": str(home)}).stdout


@pytest.mark.parametrize("name", COMPOSE_FILES)
def test_compose_accepts_the_file_and_its_parts_fit(name, tmp_path):
    containers = json.loads(compose(name, tmp_path, **SECRETS).stdout)["services"]
    assert {"collector", "jaeger", "grafana", "prometheus"} <= containers.keys()
    assert parsed(containers["collector"]["command"])["host"] == "0.0.0.0"
    for container in containers.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in container.get("ports", ()))
        assert all(Path(mount["source"]).exists() for mount in container.get("volumes", ()) if mount["type"] == "bind")
        assert "build" in container or re.search(r":v?\d", container["image"]), "an image must be pinned"
    configurations = ["jaeger/config.yaml", "grafana/provisioning/datasources/triton-trace.yaml"]
    hosts = re.findall(
        r"(?:endpoint: |url: http://)([a-z]+):", "".join((DEPLOY / f).read_text() for f in configurations)
    )
    assert len(hosts) == 3 and set(hosts) <= containers.keys()


@pytest.mark.parametrize("name", COMPOSE_FILES)
def test_compose_has_no_default_secret_and_never_exposes_what_has_no_sign_in(name, tmp_path):
    refused = compose(name, tmp_path, check=False)
    assert refused.returncode != 0 and "set it to" in refused.stderr
    containers = json.loads(compose(name, tmp_path, BIND="0.0.0.0", **SECRETS).stdout)["services"]
    exposed = {
        key for key, each in containers.items() for port in each.get("ports", ()) if port["host_ip"] == "0.0.0.0"
    }
    assert exposed == {"grafana", "balancer" if "fleet" in name else "collector"}


def test_the_images_do_not_run_as_root_and_copy_all_that_the_wheel_needs(tmp_path):
    text = (DEPLOY / "Dockerfile").read_text()
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM |\Z)", text, re.MULTILINE | re.DOTALL))
    for name in ("collector", "replay"):
        assert re.findall(r"^USER (\d+)", stages[name], re.MULTILINE) == ["10001"]
        assert parsed(json.loads(re.findall(r"^CMD (.*)", stages[name], re.MULTILINE)[0]))
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for line in re.findall(r"^COPY (.*)", stages["wheel"], re.MULTILINE):
        for source in line.split()[:-1]:
            assert f"!{source}" in allowed
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, tmp_path / source)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=tmp_path)
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        assert "triton_trace_collector/store/clickhouse/index.py" in wheel.namelist()


def test_nginx_accepts_the_balancer(tmp_path):
    nginx = program("nginx")
    text = (DEPLOY / "nginx" / "nginx.conf").read_text()
    for port, address in zip((4317, 4318), services.free_addresses(2), strict=True):
        assert f"listen {port};" in text
        text = text.replace(f"listen {port};", f"listen {address};")
    # The official image has the stream module built in.
    modules = Path(nginx).parents[1].glob("lib/nginx/modules/ngx_stream_module.so")
    (tmp_path / "nginx.conf").write_text("".join(f"load_module {each};\n" for each in modules) + text)
    directives = f"pid {tmp_path}/pid; user {tmp_path.owner()} {tmp_path.group()};"
    run(nginx, "-t", "-e", "stderr", "-g", directives, "-c", tmp_path / "nginx.conf")


def test_the_manifests_run_commands_that_exist(tmp_path):
    documents = [*yaml.safe_load_all(rendered_manifests(tmp_path))]
    pods = [each["spec"]["template"]["spec"] for each in documents if each["kind"] == "Deployment"]
    collector, replay = (parsed(pod["containers"][0]["args"]) for pod in pods)
    [settings] = [each["data"] for each in documents if each["kind"] == "ConfigMap"]
    assert settings.pop("MAX_AGE") == "off", "nothing goes for its age unless the user set that"
    assert collector["max_age"] is None, "a collector's start must not lift the store's limit"
    assert {collector[name] for name in ("index", "blobs", "public_url")} == {f"$({name})" for name in settings}
    [cron] = [each["spec"]["jobTemplate"]["spec"] for each in documents if each["kind"] == "CronJob"]
    assert replay["follow"] and parsed(cron["template"]["spec"]["containers"][0]["args"])["index"] == "$(INDEX)"
    job = yaml.safe_load((DEPLOY / "examples" / "kubernetes-job.yaml").read_text())
    assert parsed(job["spec"]["template"]["spec"]["containers"][0]["command"][1:])


@pytest.mark.long
def test_a_real_api_server_accepts_the_manifests(tmp_path):
    apiserver, etcd, kubectl = map(program, ("kube-apiserver", "etcd", "kubectl"))
    client, peer, api = services.free_addresses(3)
    (tmp_path / "tokens").write_text("secret,admin,1,system:masters\n")
    run(program("openssl"), "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", tmp_path / "key")
    storage = [etcd, f"--listen-client-urls=http://{client}", f"--advertise-client-urls=http://{client}"]
    storage += [f"--listen-peer-urls=http://{peer}", f"--initial-advertise-peer-urls=http://{peer}"]
    storage += [f"--initial-cluster=default=http://{peer}"]
    server = [apiserver, f"--etcd-servers=http://{client}", f"--secure-port={services.port_of(api)}", "--cert-dir=."]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += ["--token-auth-file=../tokens", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24"]
    server += [f"--service-account-{flag}=../key" for flag in ("key-file", "signing-key-file")]
    server += [f"--service-account-issuer=https://{api}", "--watch-cache=false"]
    create = [kubectl, f"--server=https://{api}", "--token=secret", "--insecure-skip-tls-verify"]
    create += ["create", "--validate=strict", "--warnings-as-errors", "-f", "-"]
    manifests, options = rendered_manifests(tmp_path), {"env": {"HOME": str(tmp_path)}}
    with (
        services.serving(storage, tmp_path / "etcd", f"http://{client}/health"),
        services.serving(server, tmp_path / "api", f"https://{api}/readyz"),
    ):
        # The namespace asks for a warning about any pod outside the `restricted` standard.
        assert run(*create, input=manifests, **options).stdout.count(" created") == manifests.count("\nkind: ")
        run(*create, input=(DEPLOY / "examples" / "kubernetes-job.yaml").read_text(), **options)
        lax = (DEPLOY / "kubernetes" / "replay.yaml").read_text().replace("Escalation: false", "Escalation: true")
        refused = run(
            *create, "-n", "triton-trace", input=lax.replace("name: replay", "name: lax"), check=False, **options
        )
        assert refused.returncode != 0 and "PodSecurity" in refused.stderr


@pytest.mark.parametrize(("script", "launcher"), [("torchrun.sh", "torchrun"), ("slurm.sbatch", "srun")])
def test_the_job_scripts_wrap_the_job_in_run(script, launcher, tmp_path):
    path = DEPLOY / "examples" / script
    run(program("shellcheck"), path)
    for name in ("srun", "triton-trace"):
        (tmp_path / name).write_text(f'#!/usr/bin/env bash\nprintf "%q " {name} "$@"\n')
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "TRITON_TRACE_ENDPOINT" in run(path, check=False, env=environment).stderr
    environment |= {"TRITON_TRACE_ENDPOINT": "collector", "TRITON_TRACE_TOKEN": "write"}
    words = shlex.split(run(path, "train.py", "two words", env=environment).stdout)
    assert launcher in words and words[-2:] == ["train.py", "two words"]
    assert parsed(words[words.index("triton-trace") + 1 :])


def test_the_torchrun_script_delivers_every_rank_and_a_crash(job):
    pytest.importorskip("torch")
    train = job.script(
        """
        import os, time
        from tests.support import kernels
        kernels.compile_ahead("add")
        open(f"done{os.environ['RANK']}", "w").close()
        while os.environ["RANK"] == "0" or not os.path.exists("done0"):
            time.sleep(0.05)
        os.abort()
        """
    )
    # torchrun's own store would listen on every interface.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-endpoint=meeting", "--rdzv-id=train"]
    with Collector(job.home / "collector", token="full", write_token="write") as collector:
        environment = job.environment(
            traced=False,
            PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1,
            TRITON_TRACE_ENDPOINT=collector.url,
            TRITON_TRACE_TOKEN="write",
            TRITON_TRACE_PASSES="off",
            TRITON_TRACE_EXIT_WAIT=120,
        )
        command = [DEPLOY / "examples" / "torchrun.sh", *meeting, "--local-addr=127.0.0.1", "--nproc-per-node=2", train]
        ended = run(*command, check=False, env=environment, cwd=job.home)
        assert ended.returncode == 1 and "SIGABRT" in ended.stderr, ended.stderr
        with collector.traces() as traces:
            rows = traces.compiles()
            assert sorted((row.job, row.rank, row.status) for row in rows) == [("train", 0, "ok"), ("train", 1, "ok")]
            assert all(traces.ir(row.id, "ptx") for row in rows)
