"""A headless Chromium for the tests of HTML pages."""

import pytest

from dev.programs import CHROMIUM


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM.require())


@pytest.fixture
def open_page(browser):
    """Opens an HTML file as a Playwright page. The test fails if it fetches, logs or pops up anything."""
    context = browser.new_context(viewport={"width": 1200, "height": 900}, offline=True)
    faults = []

    def open_page(path):
        page, url = context.new_page(), path.resolve().as_uri()
        page.on("request", lambda request: request.url == url or faults.append(f"fetched {request.url}"))
        page.on("console", lambda message: faults.append(f"logged {message.text}"))
        page.on("pageerror", lambda error: faults.append(f"raised {error}"))
        page.on("dialog", lambda dialog: (faults.append("opened a dialog"), dialog.dismiss()))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture
def open_site(browser):
    """Opens a served page in a new tab. The test fails if it raises, pops up, or fetches from elsewhere."""
    contexts, faults = [], []

    def open_site(url, **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1200, "height": 900}} | options))
        page, origin = contexts[-1].new_page(), "/".join(url.split("/")[:3])
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.on("console", lambda message: "Failed to load" in message.text or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(f"raised {error}"))
        page.on("dialog", lambda dialog: (faults.append("opened a dialog"), dialog.dismiss()))
        page.goto(url)
        return page

    yield open_site
    for context in contexts:
        context.close()
    assert faults == []
