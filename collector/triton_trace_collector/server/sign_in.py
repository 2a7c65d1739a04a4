"""A browser gives the token once, and gets a cookie that can read."""

import re
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from triton_trace_collector.server.access import Access
from triton_trace_collector.server.bodies import read_body
from triton_trace_collector.server.viewer import routes as viewer

_FORM_BYTES = 32 << 10
_COOKIE_SECONDS = 30 * 86400
_is_local_path = re.compile(r"/(?![/\\])[!-~]*").fullmatch


def route(access: Access, public_url: str | None) -> Route:
    async def sign_in(request: Request) -> Response:
        form = dict(request.query_params)
        if request.method == "POST":
            form = dict(parse_qsl((await read_body(request, _FORM_BYTES, lambda _: None)).decode(errors="replace")))
        token, next_url = form.get("token", "").strip(), form.get("next", "")
        if not _is_local_path(next_url):
            next_url = "/"
        user = request.state.user
        if access.token is not None and not (access.is_full(token) or access.redeem(form.get("ticket", ""), user)):
            return viewer.sign_in_page(request, next_url, "That is not this collector's token." if token else None)
        # Relative, so that it holds behind a proxy that serves the collector under a prefix.
        response = RedirectResponse(
            f".{next_url}", 303, {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
        )
        if access.token is not None:
            secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto")) or (
                public_url or ""
            ).startswith("https:")
            response.set_cookie(access.cookie_name, access.session(user), _COOKIE_SECONDS, secure=secure, httponly=True)
        return response

    return Route(viewer.SIGN_IN_PATH, sign_in, methods=["GET", "POST"])
