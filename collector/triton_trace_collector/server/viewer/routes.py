"""Serves the viewer: one page for all of its addresses, its built assets, and the sign-in form."""

import functools
import gzip
import html
import secrets
from dataclasses import dataclass
from importlib import resources

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from triton_trace_proto import ids

ASSETS_PREFIX = "/assets/"  # holds no trace data, and the sign-in form needs it before there is a token
SIGN_IN_PATH = "/sign-in"

_PAGES = ("/", "/job", "/compiles/{id}", "/compiles/{id}/{tab}", "/compare", "/compare/jobs")
_MEDIA_TYPES = {"viewer.js": "text/javascript", "viewer.css": "text/css", "icon.svg": "image/svg+xml"}
# The nonce is for the style sheet that CodeMirror makes. With no Trusted Types policy, no string can become markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self'; connect-src 'self'; "
    "base-uri 'self'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'"
)
_DOCUMENT = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<base href="{root}">
<title>triton-trace</title>
<link rel="icon" href="{icon}">
<link rel="stylesheet" href="{styles}" nonce="{nonce}">
<script type="module" src="{script}"></script>
</head>
<body>{body}</body>
</html>
"""
_APP = """<div id="app"{signed_in}></div>
<noscript>The viewer needs JavaScript. Without it, use the triton-trace command.</noscript>"""
_SIGN_IN = """<form class="sign-in" method="post" action="{action}">
<h1><img src="{icon}" alt="" width="28" height="28">triton-trace</h1>
<label for="token">Access token</label>
<input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
<input name="next" type="hidden" value="{next}">
{problem}<button class="primary">Sign in</button>
<p class="muted">This is the collector's <code>TRITON_TRACE_TOKEN</code>. With <code>triton-trace ui</code>, open the
address that it printed.</p>
</form>"""


@dataclass(frozen=True)
class _Asset:
    content: bytes
    compressed: bytes
    version: str


def routes() -> list[Route]:
    return [*(Route(path, app_page) for path in _PAGES), Route(ASSETS_PREFIX + "{name}", _serve_asset)]


def wants_page(request: Request) -> bool:
    """True for a browser's navigation; false for curl, for scripts and for the viewer's own requests."""
    return "text/html" in request.headers.get("accept", "") and "raw" not in request.query_params


def app_page(request: Request, status: int = 200) -> Response:
    """Return the viewer's one HTML page, whose script reads from the address what to show."""
    return _document(request, _APP.format(signed_in=" data-signed-in" * request.state.signed_in), status)


def sign_in_page(request: Request, next_url: str, problem: str | None = None) -> Response:
    """Return a 401 with a form that posts `token` and `next` to SIGN_IN_PATH."""
    body = _SIGN_IN.format(
        action=SIGN_IN_PATH.lstrip("/"),
        icon=_asset_url("icon.svg"),
        next=html.escape(next_url),
        problem=f'<p class="problem" role="alert">{html.escape(problem)}</p>' if problem else "",
    )
    return _document(request, body, 401)


def _document(request: Request, body: str, status: int) -> Response:
    nonce = secrets.token_urlsafe(16)
    # Relative, so that the viewer also works behind a proxy that serves it under a prefix.
    root = "../" * (request.scope["raw_path"].partition(b"?")[0].count(b"/") - 1) or "./"
    page = _DOCUMENT.format(
        root=root,
        script=_asset_url("viewer.js"),
        icon=_asset_url("icon.svg"),
        styles=_asset_url("viewer.css"),
        nonce=nonce,
        body=body,
    )
    headers = {
        "Content-Security-Policy": _POLICY.format(nonce=nonce),
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
        "Vary": "Accept",
    }
    return HTMLResponse(page, status, headers)


def _serve_asset(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _MEDIA_TYPES:
        return PlainTextResponse("The viewer has no such file.\n", 404)
    asset = _asset(name)
    current = request.query_params.get("v") == asset.version
    headers = {"Cache-Control": "max-age=31536000, immutable" if current else "no-cache", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(asset.compressed, 200, headers | {"Content-Encoding": "gzip"}, _MEDIA_TYPES[name])
    return Response(asset.content, 200, headers, _MEDIA_TYPES[name])


def _asset_url(name: str) -> str:
    return f"{ASSETS_PREFIX.lstrip('/')}{name}?v={_asset(name).version}"


@functools.cache
def _asset(name: str) -> _Asset:
    content = (resources.files(__package__) / "assets" / name).read_bytes()
    return _Asset(content, gzip.compress(content, 5), ids.digest(content)[:12])
