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
