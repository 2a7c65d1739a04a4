"""Opens the ports, or says in one line why it cannot."""

import errno
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from triton_trace_collector.errors import TraceError

_BACKLOG = 2048


@dataclass(frozen=True)
class Tls:
    """The paths of the server's PEM certificate and key."""

    certificate: str
    key: str

    def check(self) -> None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise TraceError(
                f"{self.certificate} and {self.key} are not a PEM certificate and its unencrypted key: {error}"
            ) from None


def resolve(host: str) -> str:
    """Return the IP address of a host name, preferring IPv4."""
    try:
        found = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise TraceError(f"--host {host!r} is not an address of this machine: {error}") from None
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def host_and_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def listen(address: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server(
            (address, port), family=family, backlog=_BACKLOG, dualstack_ipv6=address == "::"
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise TraceError(
                f"port {port} is in use on {address}: stop what listens there, or choose another with {flag}"
            ) from None
        raise TraceError(f"cannot listen on {host_and_port(address, port)}: {error.strerror}") from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and replies would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def listen_grpc(server: grpc.Server, address: str, port: int, tls: Tls | None) -> int:
    try:
        if tls is None:
            return server.add_insecure_port(host_and_port(address, port))
        pair = (Path(tls.key).read_bytes(), Path(tls.certificate).read_bytes())
        return server.add_secure_port(host_and_port(address, port), grpc.ssl_server_credentials([pair]))
    except RuntimeError:
        raise TraceError(f"cannot listen on {host_and_port(address, port)}: choose another --grpc-port") from None
