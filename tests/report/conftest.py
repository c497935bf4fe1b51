"""The page, in headless Chromium."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from report.browsing import Visit
from rig import lacking
from torchrig.report.formats import render
from torchrig.results.document import Result

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    if not (chromium := shutil.which("chromium")):
        lacking("chromium is not on PATH (Debian: apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser: Browser, tmp_path: Path) -> Iterator[Visit]:
    """Open a result's page. Any request, error or alert that it makes fails the test."""
    path, incidents = tmp_path / "report.html", []

    def open_page(result: Result, width: int = 1280, height: int = 720, **options: Any) -> Page:
        path.write_text(render(result, "html"), encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(15_000)
        own = (path.as_uri(), "blob:", "data:")
        page.on("request", lambda r: None if r.url.startswith(own) else incidents.append(r.url))
        page.on("console", lambda m: incidents.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: incidents.append(error.message))
        page.on("dialog", lambda dialog: incidents.append(dialog.message))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not incidents
