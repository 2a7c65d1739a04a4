"""The routes where a browser exchanges the token for a read-only cookie, and gives the cookie up."""

import re
from urllib.parse import parse_qsl, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from triton_trace_collector.server.access import Access
from triton_trace_collector.server.http.bodies import read_body
from triton_trace_collector.server.viewer import routes as viewer

SIGN_OUT_PATH = "/sign-out"

_FORM_BYTES = 32 << 10
_COOKIE_SECONDS = 30 * 86400
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_is_local_path = re.compile(r"/(?![/\\])[!-~]*").fullmatch


def routes(access: Access, public_url: str | None) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        form = dict(request.query_params)
        if request.method == "POST":
            form = dict(parse_qsl((await read_body(request, _FORM_BYTES, lambda _: None)).decode(errors="replace")))
        token, next_url = form.get("token", "").strip(), form.get("next", "")
        if not _is_local_path(next_url):
            next_url = "/"
        user, ticket = request.state.user, form.get("ticket", "")
        if not (access.token is None or access.is_full_access_token(token) or access.redeem(ticket, user)):
            return viewer.sign_in_page(request, next_url, "That is not this collector's token." if token else None)
        # Relative, so that it holds behind a proxy that serves the collector under a prefix.
        response = RedirectResponse(f".{next_url}", 303, _HEADERS)
        if access.token is not None:
            schemes = (request.url.scheme, request.headers.get("x-forwarded-proto"), urlsplit(public_url or "").scheme)
            cookie = access.session_cookie(user)
            response.set_cookie(access.cookie_name, cookie, _COOKIE_SECONDS, secure="https" in schemes, httponly=True)
        return response

    async def sign_out(request: Request) -> Response:
        response = RedirectResponse("./", 303, _HEADERS)
        if access.cookie_name in request.cookies:  # another site's form comes without it
            response.delete_cookie(access.cookie_name, httponly=True)
        return response

    return [
        Route(viewer.SIGN_IN_PATH, sign_in, methods=["GET", "POST"]),
        Route(SIGN_OUT_PATH, sign_out, methods=["POST"]),
    ]
