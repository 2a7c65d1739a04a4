"""Starts other people's servers for a test: on loopback only, with no telemetry, and gone when the test ends."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

from tests.support.jobs import free_port, wait_until
from tests.support.programs import ROOT, TOOLS, program

DEPLOY = ROOT / "deploy"
S3_VARIABLES = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}
CLICKHOUSE_PASSWORD = "p@ss/word"
_BUCKET_VOLUMES = 7


def free_addresses(count):
    return [f"127.0.0.1:{free_port()}" for _ in range(count)]


def port_of(address):
    return address.rpartition(":")[2]


@contextlib.contextmanager
def serving(command, home, ready_url, *, any_answer=False, **variables):
    """Runs a server, and enters once `ready_url` answers."""
    home = Path(home)
    home.mkdir(parents=True, exist_ok=True)
    log = home / "server.log"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), **variables}
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), cwd=home, env=environment, stdout=output, stderr=output)

    def is_ready():
        assert process.poll() is None, log.read_text()[-3000:]
        with contextlib.suppress(httpx.TransportError):
            return client.get(ready_url).is_success or any_answer

    try:
        with httpx.Client(verify=False) as client:
            wait_until(is_ready, Path(command[0]).name)
        own = [each for each in psutil.Process(process.pid).net_connections() if not each.raddr]
        assert {each.laddr.ip for each in own} == {"127.0.0.1"}, own
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def jaeger_reading(storage_address, home, viewer_url):
    """Real Jaeger on the collector's gRPC port, with the UI configuration of deploy/. Yields its URL."""
    web, grpc, admin = free_addresses(3)
    ui = Path(home) / "ui.json"
    ui.write_text((DEPLOY / "jaeger" / "ui.json").read_text().replace("http://localhost:4318", viewer_url))
    command = [
        program("jaeger-query"),
        f"--grpc-storage.server={storage_address}",
        f"--query.ui-config={ui}",
        "--query.bearer-token-propagation",
        *_jaeger_ports(web, grpc, admin),
    ]
    with serving(command, home, f"http://{admin}/", SPAN_STORAGE_TYPE="grpc-plugin", JAEGER_DISABLED="true"):
        yield f"http://{web}"


@contextlib.contextmanager
def jaeger_storing(home, **variables):
    """Real Jaeger on a store of its own, by default in memory. Yields its URL and its collector's gRPC address."""
    web, grpc, admin, intake, *others = free_addresses(9)
    flags = ["collector.http-server.host-port", "http-server.host-port"]
    flags += [f"processor.{name}.server-host-port" for name in ("jaeger-binary", "jaeger-compact", "zipkin-compact")]
    command = [
        program("jaeger-all-in-one"),
        f"--collector.grpc-server.host-port={intake}",
        f"--reporter.grpc.host-port={intake}",
        *(f"--{flag}={address}" for flag, address in zip(flags, others, strict=True)),
        *_jaeger_ports(web, grpc, admin),
    ]
    with serving(command, home, f"http://{admin}/", JAEGER_DISABLED="true", **variables):
        yield f"http://{web}", intake


def comparable(reply):
    """A reply of Jaeger's JSON API without what depends on its store: order, and Jaeger's notes on its own work."""

    def tags(holder):
        own = [tag for tag in holder["tags"] if tag["key"] != "internal.span.format"]
        return {**holder, "tags": sorted(own, key=lambda tag: tag["key"])}

    def span(each, processes):
        warnings = [text for text in each["warnings"] or () if not text.startswith("clock skew adjustment")]
        return {**tags(each), "processID": tags(processes[each["processID"]]), "warnings": warnings}

    def item(each):
        if not isinstance(each, dict) or "spans" not in each:
            return each
        spans = sorted((span(one, each["processes"]) for one in each["spans"]), key=lambda one: one["spanID"])
        return {**each, "spans": spans, "processes": len(each["processes"])}

    return {**reply, "data": reply["data"] and sorted(map(item, reply["data"]), key=str)}


def _jaeger_ports(web, grpc, admin):
    return [
        f"--query.http-server.host-port={web}",
        f"--query.grpc-server.host-port={grpc}",
        f"--admin.http.host-port={admin}",
    ]


@contextlib.contextmanager
def s3_bucket(home):
    """SeaweedFS with an empty bucket named `traces`, which S3_VARIABLES open. Yields its endpoint."""
    parts = ("master", "volume", "filer", "s3")
    ports = dict(zip([f"{part}.port{end}" for part in parts for end in ("", ".grpc")], free_addresses(8), strict=True))
    weed, endpoint = program("weed"), f"http://{ports['s3.port']}"
    command = [weed, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=64", "-master.electionTimeout=1s"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{flag}={port_of(address)}" for flag, address in ports.items()]
    growth = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": str(_BUCKET_VOLUMES)}
    with serving(command, home, f"{endpoint}/healthz", **S3_VARIABLES, **growth):
        places = [
            f"-{part}={ports[f'{part}.port']}.{port_of(ports[f'{part}.port.grpc'])}" for part in ("master", "filer")
        ]
        create = b"s3.bucket.create -name traces\n"
        shell = [weed, "shell", *places]
        subprocess.run(shell, input=create, cwd=home, env={"HOME": str(home)}, check=True, capture_output=True)
        wait_until(lambda: _takes_objects(endpoint), "SeaweedFS's volume server")
        wait_until(lambda: _has_its_volumes(ports["master.port"]), "the volumes of SeaweedFS's bucket")
        yield endpoint


def _has_its_volumes(master):
    """A new master stops making volumes for 15 s. One put may succeed before that, and later ones then time out."""
    layouts = httpx.get(f"http://{master}/dir/status").json().get("Topology", {}).get("Layouts") or ()
    return any(each["collection"] == "traces" and len(each["writables"] or ()) >= _BUCKET_VOLUMES for each in layouts)


def _takes_objects(endpoint):
    """The S3 port is healthy before any volume is there to write to."""
    obstore = pytest.importorskip("obstore")
    credentials = {name.lower(): value for name, value in S3_VARIABLES.items() if "KEY" in name}
    bucket = obstore.store.S3Store("traces", endpoint=endpoint, client_options={"allow_http": True}, **credentials)
    try:
        bucket.put("probe", bytes(1 << 16))
    except obstore.exceptions.BaseError:
        return False
    bucket.delete("probe")
    return True


@contextlib.contextmanager
def clickhouse_server(home, address=None):
    """ClickHouse's engine on a port (see clickhouse_http.py), which CLICKHOUSE_PASSWORD opens. Yields its address."""
    pytest.importorskip("chdb")
    address = address or free_addresses(1)[0]
    command = [sys.executable, Path(__file__).with_name("clickhouse_http.py"), "data", port_of(address)]
    with serving([*command, CLICKHOUSE_PASSWORD], home, f"http://{address}/ping"):
        yield address


@contextlib.contextmanager
def prometheus(home, targets, token):
    """Real Prometheus with the configuration of deploy/, but for where the collectors are. Yields its URL."""
    [web], home = free_addresses(1), Path(home)
    configuration = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    configuration["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    configuration["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in configuration["rule_files"]]
    [scrape] = configuration["scrape_configs"]
    del scrape["dns_sd_configs"]
    scrape["static_configs"] = [{"targets": targets}]
    scrape["authorization"]["credentials_file"] = "token"
    (home / "token").write_text(token)
    (home / "prometheus.yml").write_text(json.dumps(configuration))
    command = [program("prometheus"), f"--web.listen-address={web}", "--enable-feature=exemplar-storage"]
    with serving(command, home, f"http://{web}/-/ready"):
        yield f"http://{web}"


@contextlib.contextmanager
def rotel(home, destination_url, protocol="http", headers=None):
    """An OTLP relay that is not ours. Yields the URL at which it takes OTLP/HTTP."""
    agent = TOOLS / "rotel" / "rotel" / "rotel-agent"
    if not agent.exists():
        pytest.skip("rotel is not installed; .ci/setup.d/fleet.sh installs it")
    grpc, http = free_addresses(2)
    command = [agent, "start", f"--otlp-grpc-endpoint={grpc}", f"--otlp-http-endpoint={http}"]
    command += [f"--otlp-exporter-endpoint={destination_url}", f"--otlp-exporter-protocol={protocol}"]
    command += [f"--otlp-exporter-custom-headers={name}={value}" for name, value in (headers or {}).items()]
    with serving(command, home, f"http://{http}/", any_answer=True):
        yield f"http://{http}"
