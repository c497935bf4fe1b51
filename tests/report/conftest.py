"""The page, in headless Chromium."""

import shutil
from collections.abc import Callable, Iterator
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
def open_file(browser: Browser) -> Iterator[Callable[..., Page]]:
    """Open a page. Any request, error or alert that it makes fails the test."""
    incidents = []

    def open_page(path: Path, width: int = 1280, height: int = 720, **options: Any) -> Page:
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


@pytest.fixture
def visit(open_file: Callable[..., Page], tmp_path: Path) -> Visit:
    def open_report(result: Result, *size: int, **options: Any) -> Page:
        (path := tmp_path / "report.html").write_text(render(result, "html"), encoding="utf-8")
        return open_file(path, *size, **options)

    return open_report
