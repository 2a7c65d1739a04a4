import os
import secrets
import sys
import threading
from typing import Annotated
from urllib.parse import urlencode

from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.errors import NotFoundError


def ui(
    place: Annotated[str | None, argument("[FOLDER|BUNDLE]", "What to open. Default: as for `--dir`.")] = None,
    port: Annotated[int, option("--port PORT", "The port on loopback; 0 for any.", min=0, max=65535)] = 0,
    browser: Annotated[bool, option("--browser/--no-browser", "Open a browser, if there is one.")] = True,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
) -> None:
    """Open the viewer on a trace folder or a bundle. It prints the address, and runs until Ctrl-C."""
    import webbrowser

    from triton_trace_collector.actions.viewer import open_for_serving
    from triton_trace_collector.server import run
    from triton_trace_collector.server.viewer.routes import SIGN_IN_PATH

    named = place or folder
    settings = Location(named, endpoint).settings()
    if settings.endpoint:
        output.note("That collector serves the viewer itself:")
        output.print_bytes(f"{settings.endpoint}/\n".encode())
        if browser and _has_browser():
            webbrowser.open(f"{settings.endpoint}/")
        return
    if named and not os.path.exists(settings.dir):
        raise NotFoundError(f"there is no folder or bundle {named!r}")
    # The printed address also goes through `ssh -L`, whose port all users of that machine can reach. So it has a token.
    token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    with open_for_serving(settings.dir) as (traces, first_page, catch_up):

        def announce(addresses: run.Addresses) -> None:
            def sign_in_url(**credential: str) -> str:
                query = credential | ({"next": first_page} if first_page else {})
                return f"{addresses.url}{SIGN_IN_PATH}?{urlencode(query)}"

            output.note(f"The viewer for {settings.dir} is at")
            output.print_bytes(f"{sign_in_url(token=token)}\n".encode())
            if "SSH_CONNECTION" in os.environ:
                bound = addresses.url.rpartition(":")[2]
                output.note(f"From your own machine, forward it first: ssh -L {bound}:127.0.0.1:{bound} HOST")
            output.note("Ctrl-C stops it.", "dim")
            if browser and _has_browser():
                threading.Thread(target=webbrowser.open, args=[sign_in_url(ticket=ticket)], daemon=True).start()

        run.serve(traces, run.Options(port=port, grpc_port=None, token=token, ticket=ticket), announce, catch_up)


def _has_browser() -> bool:
    """Return whether a graphical browser can open. Without a display, `webbrowser` would start a text browser."""
    return sys.platform == "darwin" or any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
