"""The page of the atlas, made from the stored figures."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from report import examples
from rig import ROOT

pytestmark = pytest.mark.browser

STORED = ROOT / "results/reference/atlas.json"


@pytest.fixture
def page_of(open_file, tmp_path):
    def open_page(compact):
        script = ROOT / "benchmarks/atlas.py"
        subprocess.run(
            [sys.executable, script, "--compact", compact, "--out", tmp_path], check=True
        )
        return open_file(tmp_path / "atlas.html")

    return open_page


def test_a_search_shows_an_operators_speed_beside_its_values(page_of):
    page = page_of(STORED)
    expect(page.locator("h2")).to_have_count(5)
    page.get_by_label("Operator").fill("torch.Sinh")
    release = page.locator("section", has_text="2.14.1 against 2.13.0")
    sinh = release.locator("article", has=page.get_by_role("heading", name="sinh", exact=True))
    assert {*sinh.locator("li:visible b").all_inner_texts()} == {"slower", "fix"}
    assert all("sinh" in each for each in page.locator("article:visible").all_inner_texts())
    page.get_by_label("slower").uncheck()
    assert sinh.locator("li:visible b").all_inner_texts() == ["fix"]
    page.get_by_label("Operator").fill("no such operator")
    expect(page.locator(".none:visible")).to_have_count(5)


def test_what_torch_prints_stays_text(page_of, tmp_path):
    atlas = json.loads(STORED.read_text())
    entry = {"operator": "add", "what": "different", "text": examples.HOSTILE[0], "script": "<b>"}
    atlas["pairs"] = [atlas["pairs"][0] | {"entries": [entry]}]
    (path := tmp_path / "atlas.json").write_text(json.dumps(atlas))
    page = page_of(path)
    assert page.locator("li span").text_content() == entry["text"]
    assert page.locator("pre").text_content() == "<b>"
