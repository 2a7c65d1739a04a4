"""Who may do what."""

import hmac
import os
import sys
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from triton_trace_collector.base import paths
from triton_trace_collector.errors import ForbiddenError, TraceError
from triton_trace_collector.server import peers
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
    host_names: frozenset[str] | None = None  # beside those of loopback; None when it listens on the network
    owner: int | None = None  # without a token, the only user who gets in; None lets everyone in
    tickets: set[str] = field(default_factory=set, repr=False)  # see `redeem`

    @property
    def is_on_loopback(self) -> bool:
        return self.host_names is not None

    def user_of(self, client: peers.Address | None, server: peers.Address | None) -> int | None:
        """The uid of a client on loopback, if it is known."""
        return peers.uid_of(client, server) if self.is_on_loopback and client and server else None

    def check_owner(self, user: int | None) -> None:
        if self.owner is not None and user != self.owner:
            who = "an unknown user" if user is None else f"uid {user}"
            raise ForbiddenError(
                f"this collector serves only the user who started it (uid {self.owner}), and this request is from "
                f"{who}: to share it, start it with TRITON_TRACE_TOKEN set"
            )

    def check_token(self, path: str, presented: str | None, cookie: str | None = None, user: int | None = None) -> None:
        if self.token is None or self.is_full(presented):
            return
        if _same(presented, self.write_token):
            if path not in WRITES:
                raise ForbiddenError("this token may only write: reading needs the collector's TRITON_TRACE_TOKEN")
        elif path in WRITES or not _same(cookie, self.session(user)):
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

    def redeem(self, ticket: str, user: int | None) -> bool:
        """A ticket signs a browser in without the token, which must not stand on the browser's command line.

        Other users can read the ticket there, so it works only once, and on Linux only for our own user.
        """
        if ticket not in self.tickets or (user != os.geteuid() and sys.platform == "linux"):
            return False
        self.tickets.remove(ticket)
        return True

    def session(self, user: int | None) -> str:
        """A browser's cookie, which can only read.

        Browsers send it to every port of a host, also to another user's. So it holds only for the user who got it.
        """
        return self._derived("session" if user is None else f"session of {user}")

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
