"""Decides whether a request is allowed, by its token, cookie, Host header and local user."""

import hmac
import os
import sys
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from triton_trace_collector.base import paths
from triton_trace_collector.errors import ForbiddenError, TraceError
from triton_trace_proto import endpoints
from triton_trace_proto.otlp import peers

# All that a job needs. The write token allows nothing else, so a job's credential reads no source or IR.
WRITE_PATHS = frozenset(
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
    host_names: frozenset[str] | None = None  # allowed besides loopback names; None if not bound to loopback
    owner: int | None = None  # without a token, the only user who gets in; None lets everyone in
    tickets: set[str] = field(default_factory=set, repr=False)  # see `redeem`

    def user_of(self, client: peers.Address | None, server: peers.Address | None) -> int | None:
        """Return the uid of a client on loopback, if it is known."""
        return peers.uid_of(client, server) if self.host_names is not None and client and server else None

    def check_owner(self, user: int | None) -> None:
        if self.owner is not None and user != self.owner:
            who = "an unknown user" if user is None else f"uid {user}"
            raise ForbiddenError(
                f"this collector serves only the user who started it (uid {self.owner}), and this request is from "
                f"{who}: to share it, start it with TRITON_TRACE_TOKEN set"
            )

    def check_token(self, path: str, presented: str | None, cookie: str | None = None, user: int | None = None) -> None:
        if self.token is None or self.is_full_access_token(presented):
            return
        if _secrets_match(presented, self.write_token):
            if path not in WRITE_PATHS:
                raise ForbiddenError("this token may only write: reading needs the collector's TRITON_TRACE_TOKEN")
        elif path in WRITE_PATHS or not _secrets_match(cookie, self.session_cookie(user)):
            problem = "does not accept this token" if presented else "needs a bearer token"
            raise UnauthenticatedError(f"the collector {problem}: set TRITON_TRACE_TOKEN")

    def check_host(self, header: str) -> None:
        """Refuse an unknown Host header, since a web page can point its own name at 127.0.0.1 (DNS rebinding)."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            name = ""
        if self.host_names is not None and name not in self.host_names and not endpoints.is_loopback(name):
            raise ForbiddenError(f"the host {header[:100]!r} is not this collector's: give it as --public-url")

    def is_full_access_token(self, presented: str | None) -> bool:
        return _secrets_match(presented, self.token)

    def redeem(self, ticket: str, user: int | None) -> bool:
        """Use up a one-time sign-in ticket, and return whether it was valid.

        Other users can read it on the browser's command line, so on Linux it works only for our own user.
        """
        if ticket not in self.tickets or (user != os.geteuid() and sys.platform == "linux"):
            return False
        self.tickets.remove(ticket)
        return True

    def session_cookie(self, user: int | None) -> str:
        """Return the value of the cookie that lets a signed-in browser read.

        Browsers send it to every port of a host, also to another user's. So it holds only for the user who got it.
        """
        return self._sign("session" if user is None else f"session of {user}")

    @property
    def cookie_name(self) -> str:
        """A name that depends on the token, so that collectors on one host do not overwrite each other's cookie."""
        return f"triton-trace-{self._sign('cookie')[:8]}"

    def _sign(self, purpose: str) -> str:
        return hmac.new((self.token or "").encode(), purpose.encode(), "sha256").hexdigest()


def bearer_token(header: str | None) -> str | None:
    scheme, _, token = (header or "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _secrets_match(presented: str | None, expected: str | None) -> bool:
    return bool(presented and expected and hmac.compare_digest(presented.encode(errors="replace"), expected.encode()))
