"""Moving about in the page: a phone, Back and Next, its address, and copying."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from report import examples
from report.browsing import CUT_OFF, drawn
from results.scripted import scripted
from rig import COMMAND, by_id, comparisons, saved_result, torchrig, wait_until

pytestmark = pytest.mark.browser

PHONE = {"width": 390, "height": 844, "is_mobile": True, "has_touch": True}


def scrolled(page):
    return page.evaluate("scrollY")


@pytest.mark.parametrize("name", ["releases", "paired", "check", "costs", "merged", "hostile"])
def test_nothing_is_cut_off_on_a_phone(visit, name):
    page = visit(getattr(examples, name)(), **PHONE)
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.evaluate(CUT_OFF) == []
    page.locator("#table .case").first.click()
    assert page.locator("dialog").evaluate(CUT_OFF) == []


def test_a_stacked_row_names_its_figures_and_can_be_sorted(visit):
    page = visit(examples.releases(), **PHONE)
    label = "cell => getComputedStyle(cell, '::before').content"
    cells = page.locator("#differences tr", has_text="cudnn").locator("td").all()
    assert [each.evaluate(label) for each in cells] == ['"2.12.1"', '"2.13.0"', '"2.14.1"']
    page.locator("#table").get_by_role("button", name="Ratio").tap()
    assert page.locator("#table td", has_text="0.500×").first.evaluate(label) == '"Ratio"'
    expect(page.locator("#table .case").first).to_have_text("mul")


def test_a_table_is_stacked_only_where_it_does_not_fit(visit):
    labels = [f"a-long-label-{n}" for n in range(12)]
    page = visit(scripted({"a": [100] * 12}, labels), width=800)
    assert page.evaluate(CUT_OFF) == []
    expect(page.locator("#heatmap thead")).to_be_hidden()
    expect(visit(examples.releases(), width=800).locator("#heatmap thead")).to_be_visible()


def test_turning_the_phone_and_back_leaves_the_page_its_size(visit):
    page = visit(examples.releases(), **PHONE)
    page.set_viewport_size({"width": 844, "height": 390})
    assert drawn(page, "#trend")["layout"]["width"] > 700
    assert page.evaluate(CUT_OFF) == []
    page.evaluate("scrollTo(0, 0)")  # a plot that is out of view is not drawn again
    page.set_viewport_size({"width": 390, "height": 844})
    size = "[document.documentElement.scrollWidth, visualViewport.width]"
    wait_until(lambda: page.evaluate(size) == [390, 390], 15)
    page.locator("#trend .plot").scroll_into_view_if_needed()
    expect(page.locator("#trend .main-svg").first).to_have_attribute("width", "364")
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.parametrize("way", ["Back", "Close", "Escape"])
def test_leaving_a_case_returns_to_the_list_where_it_was(visit, way):
    page = visit(examples.many(120))
    table, dialog = page.locator("#table"), page.locator("dialog")
    table.get_by_role("button", name="Next").click()
    expect(table.locator(".case").first).to_be_in_viewport()
    (button := table.locator(".case").nth(30)).scroll_into_view_if_needed()
    place, address = scrolled(page), page.url
    button.click()
    expect(dialog).to_be_visible()
    page.mouse.wheel(0, 5000)  # which does not wait for its effect
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    {
        "Back": page.go_back,
        "Close": lambda: dialog.get_by_text("Close").evaluate("b => (b.click(), b.click())"),
        "Escape": lambda: page.keyboard.press("Escape"),
    }[way]()
    expect(dialog).to_be_hidden()
    expect(button).to_be_focused()
    wait_until(lambda: (scrolled(page), page.url) == (place, address), 15)
    expect(table.get_by_role("status")).to_have_text("51 to 100 of 120")
    page.go_forward()
    expect(dialog.locator("h2")).to_have_text(button.inner_text())


def test_next_follows_the_list_and_closing_returns_to_that_case(visit):
    page = visit(examples.many(120))
    table, dialog = page.locator("#table"), page.locator("dialog")
    table.get_by_role("button", name="Case").click()
    table.locator(".case").nth(48).click()
    for _ in range(3):
        dialog.get_by_role("button", name="Next").click()
    dialog.get_by_role("button", name="Previous").click()
    expect(dialog.locator("h2")).to_have_text("op[size=51]")
    expect(dialog.get_by_role("status")).to_have_text("51 of 120")
    dialog.get_by_role("button", name="Close").click()
    button = table.get_by_role("button", name="op[size=51]")
    expect(button).to_be_focused()
    expect(button).to_be_in_viewport()


def test_the_address_gives_another_reader_the_same_view(visit):
    page = visit(examples.many(600))
    table = page.locator("#table")
    page.locator("#scaling").get_by_label("Show").select_option(index=0)
    page.locator("#ratios").get_by_role("button", name="Next").click()
    table.get_by_label("Outcome").select_option("same")
    table.get_by_label("Search").fill("size=1 op[")
    for _ in range(2):
        table.get_by_role("button", name="Case").click()
    table.get_by_role("button", name="Next").click()
    page.locator("nav").get_by_text("Cases").click()
    views = [page.locator(part).inner_text() for part in ("#table", "#ratios")]
    assert "51 to 99 of 99" in views[0]
    table.locator(".case").first.click()
    expect(page).to_have_url(re.compile("case="))
    other = page.context.browser.new_page()
    other.goto(page.url)
    expect(other.locator("dialog h2")).to_have_text(page.locator("dialog h2").inner_text())
    other.get_by_role("button", name="Close").click()
    assert [other.locator(part).inner_text() for part in ("#table", "#ratios")] == views
    expect(other.locator("#table").get_by_label("Search")).to_have_value("size=1 op[")
    expect(other.locator("#table h2")).to_be_in_viewport()


def test_back_undoes_a_tile_and_a_mangled_address_gives_the_default_view(visit):
    page = visit(examples.many(120))
    count = page.locator("#table .count")
    page.locator(".tile.slower").click()
    expect(count).to_have_text("12 rows")
    page.go_back()
    expect(count).to_have_text("120 rows")
    expect(page.locator("h1")).to_be_in_viewport()
    base = page.url.partition("#")[0]
    page.goto(f"{base}#table.outcome=x&table.sort=95%+interval&table.page=-9&case=%&at=nowhere")
    expect(page.locator("#table").get_by_role("status")).to_have_text("1 to 50 of 120")
    page.goto(f"{base}#heatmap")
    expect(page.locator("#heatmap h2")).to_be_in_viewport()


@pytest.mark.parametrize("width", [390, 1280])
def test_the_scale_of_ratios_stays_in_view(visit, width):
    page = visit(examples.many(120), width=width, height=500)
    for row in (0, 20, 39):
        page.locator("#ratios .row").nth(row).evaluate("e => e.scrollIntoView({block: 'center'})")
        expect(page.locator("#ratios .tick", has_text="1×").first).to_be_in_viewport(ratio=1)


@pytest.mark.torch
@pytest.mark.parametrize(
    "words",
    [
        ["-s", "x = torch.ones(2)\nname = 'it\\'s $HOME'", 'x * len(name), "`a`"', "x + 1"],
        ["--series", r"loss=loss: (\S+)", "--", "python", "-c", "print('loss:', 1)"],
    ],
    ids=["statement", "program"],
)
def test_a_copied_command_runs_that_case_again(visit, cpu_python, here, words):
    arms = ["-e", "cpu,label=a", "-e", "cpu,label=b", "--runtime", "venv"]
    torchrig("check", *arms, "--out", "first", *words)
    first = saved_result(here / "first")
    page = visit(first, permissions=["clipboard-read", "clipboard-write"])
    case = (button := page.locator("#table .case").first).inner_text()
    button.click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    path = f"{Path(COMMAND[0]).parent}{os.pathsep}{os.environ['PATH']}"
    copied = page.evaluate("navigator.clipboard.readText()")
    subprocess.run(["bash", "-c", copied], env={**os.environ, "PATH": path}, check=True)
    [again] = map(saved_result, (here / "results").iterdir())
    assert list(by_id(again)) == [case]
    assert comparisons(again, "outputs")[case]["verdict"] == "identical"
    assert again["definitions"].items() <= first["definitions"].items()
