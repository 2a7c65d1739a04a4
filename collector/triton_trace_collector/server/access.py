"""Who may do what."""

import hmac
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from triton_trace_collector.errors import ForbiddenError, TraceError
from triton_trace_collector.server import paths
from triton_trace_proto import endpoints

# All that a job needs. The write token allows nothing else, so a job's credential reads no source or IR.
WRITES = frozenset(
    {
        paths.SPANS,
        f"/{paths.TRACE_SERVICE}/Export",
        *(f"/{paths.ATTACHMENT_SERVICE}/{method}" for method in ("FindMissing", "Put", "ClaimRecipe")),
    }
)


class UnauthenticatedError(TraceError):
    status = 401


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    write_token: str | None = field(default=None, repr=False)
    host_names: frozenset[str] | None = None  # beside those of loopback; None allows any

    def check(self, path: str, presented: str | None, session: str | None = None) -> None:
        if self.token is None or self.is_full(presented):
            return
        if _same(presented, self.write_token):
            if path not in WRITES:
                raise ForbiddenError("this token may only write: reading needs the collector's TRITON_TRACE_TOKEN")
        elif path in WRITES or not _same(session, self.session):
            problem = "does not accept this token" if presented else "needs a bearer token"
            raise UnauthenticatedError(f"the collector {problem}: set TRITON_TRACE_TOKEN")

    def check_host(self, header: str) -> None:
        """A web page can point a name of its own at 127.0.0.1, and would then read the collector as its own site."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            name = ""
        if self.host_names is not None and name not in self.host_names and not endpoints.is_loopback(name):
            raise ForbiddenError(f"the host {header[:100]!r} is not this collector's: give it as --public-url")

    def is_full(self, presented: str | None) -> bool:
        return _same(presented, self.token)

    @property
    def session(self) -> str:
        """A browser's cookie. It goes to every port of a host, so it is not the token, and it can only read."""
        return self._derived("session")

    @property
    def cookie_name(self) -> str:
        """Its own for each token, so that signing in to one collector on a host signs out of no other."""
        return f"triton-trace-{self._derived('cookie')[:8]}"

    def _derived(self, purpose: str) -> str:
        return hmac.new((self.token or "").encode(), purpose.encode(), "sha256").hexdigest()


def bearer(header: str | None) -> str | None:
    scheme, _, token = (header or "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _same(presented: str | None, expected: str | None) -> bool:
    return bool(presented and expected and hmac.compare_digest(presented.encode(errors="replace"), expected.encode()))
