import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, ui

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def address(browser, traced):
    """The address of `triton-trace ui` on the module's own `traced` job."""
    with ui(traced) as url:
        yield url


@pytest.fixture
def page(browser):
    """A new user's first tab. A complaint of its console that the test leaves in `page.errors` fails the test."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.errors = []
    page.on("console", lambda message: message.type in ("error", "warning") and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(error.stack))
    page.on("dialog", lambda dialog: (page.errors.append(f"a script ran: {dialog.message}"), dialog.dismiss()))
    yield page
    errors = list(page.errors)
    context.close()
    assert not errors
