"""HTTP to one server, with the proxy and the certificates that the environment names."""

import io
import os
import ssl
import urllib.parse
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

import urllib3
from urllib3.connection import HTTPConnection
from urllib3.util.ssl_ import create_urllib3_context

from triton_trace_proto import endpoints
from triton_trace_proto.otlp import credentials, peers
from triton_trace_proto.otlp.failures import Failure, SendError

_CONNECT_SECONDS = 5.0
_KEPT_CONNECTIONS = 8
_CHUNK_BYTES = 1 << 20


class ReadTimeoutError(SendError):
    """The server took the request, and did not answer in time."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def retry_after(self) -> float:
        try:
            return urllib3.Retry().parse_retry_after(self.headers.get("retry-after", "0"))
        except (urllib3.exceptions.InvalidHeader, OverflowError, ValueError):
            return 0


class _OwnerCheckingConnection(HTTPConnection):
    """Refuses a loopback port of another user, who may have taken it while the user's own collector was not running."""

    def connect(self) -> None:
        super().connect()
        assert self.sock is not None
        server, client = self.sock.getpeername()[:2], self.sock.getsockname()[:2]
        # Root can read all our files anyway, and Docker's published ports are root's.
        owner = peers.uid_of_server(server, client) if endpoints.is_loopback(server[0]) else None
        if owner not in (None, 0, os.geteuid()):
            self.close()
            raise SendError(
                f"port {self.port} of {self.host} belongs to another user (uid {owner}), so nothing is sent there: "
                "start your collector on another port, or set TRITON_TRACE_TOKEN to use a shared one",
                Failure.DENIED,
            )


class _OwnerCheckingPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _OwnerCheckingConnection


class Connection:
    """Sends HTTP requests to one server, each with the secret `headers`. Every call may raise SendError.

    A collector without a token is private to its user. So with `is_collector` and no credential, plain HTTP on loopback
    goes only to a port of this user or of root.
    """

    def __init__(
        self, url: str, headers: Mapping[str, str], tls: endpoints.TlsFiles, *, is_collector: bool = False
    ) -> None:
        credentials.check_headers(headers)
        self.name = endpoints.without_secrets(url)
        self.redactor = credentials.Redactor(url, headers)
        self._headers = dict(headers)
        self._pool = _make_pool(url, tls)
        if is_collector and "authorization" not in headers and not isinstance(self._pool, urllib3.ProxyManager):
            self._pool.pool_classes_by_scheme = {"http": _OwnerCheckingPool, "https": urllib3.HTTPSConnectionPool}

    def request(
        self, url: str, body: bytes | None, headers: Mapping[str, str], timeout: float, max_bytes: int | None = None
    ) -> Response:
        """Send a GET, or a POST if there is a body. `timeout` is how many seconds the server may be silent."""
        length = {} if body is None else {"content-length": str(len(body))}
        try:
            response = self._pool.request(
                "GET" if body is None else "POST",
                url,
                # As a file, so that the timeout holds for each piece, and a slow link gets all of it through.
                body=None if body is None else io.BytesIO(body),
                headers={**headers, **self._headers, **length},
                # urllib3 also applies the first while it writes the request.
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS if body is None else timeout, read=timeout),
                retries=False,
                redirect=False,  # it could lead the credentials to another host
                preload_content=False,
                enforce_content_length=True,
            )
            received = io.BytesIO()
            for chunk in response.stream(_CHUNK_BYTES):
                received.write(chunk)
                if max_bytes is not None and received.tell() > max_bytes:
                    response.close()
                    raise SendError(f"{self.name} answered with more than {max_bytes >> 20} MiB")
            response.release_conn()
        except urllib3.exceptions.ReadTimeoutError:
            raise ReadTimeoutError(
                f"{self.name} does not answer: it took the connection, and then said nothing for {timeout:g} s"
            ) from None
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise SendError(f"{self.name} does not answer: {self.redactor.quote(_root_cause(error))}") from None
        return Response(response.status, response.headers, received.getvalue())

    def close(self) -> None:
        self._pool.clear()


def _make_pool(url: str, tls: endpoints.TlsFiles) -> urllib3.PoolManager:
    address = urllib.parse.urlsplit(url)
    options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS}
    if address.scheme == "https":
        options["ssl_context"] = _ssl_context(tls)
    proxy = urllib.request.getproxies().get(address.scheme)
    # A proxy would reach its own loopback.
    if not proxy or endpoints.is_loopback(address.hostname or "") or urllib.request.proxy_bypass(address.netloc):
        return urllib3.PoolManager(**options)
    try:
        via = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=via.auth and urllib.parse.unquote(via.auth))
        return urllib3.ProxyManager(via._replace(auth=None).url, proxy_headers=headers, **options)
    except ValueError:  # its text may hold the proxy's password
        raise SendError(f"{address.scheme.upper()}_PROXY must look like http://host:3128") from None


def _ssl_context(tls: endpoints.TlsFiles) -> ssl.SSLContext:
    context = create_urllib3_context()  # urllib3 1.26 cannot reach an IP address with the ssl module's default
    try:
        context.load_verify_locations(tls.certificate) if tls.certificate else context.load_default_certs()
    except OSError as error:
        raise SendError(f"cannot read {tls.certificate}, which OTEL_EXPORTER_OTLP_CERTIFICATE names: {error}") from None
    if tls.client_certificate:
        try:
            context.load_cert_chain(tls.client_certificate, tls.client_key, password="")  # or OpenSSL asks for one
        except OSError as error:
            raise SendError(
                "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY must name a PEM certificate and its "
                f"unencrypted key, and {tls.client_certificate} with {tls.client_key or 'no key'} is not: {error}"
            ) from None
    return context


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return str(getattr(error, "strerror", None) or error)
