"""The page, in headless Chromium."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from report import examples
from torchrig.report.formats import render
from torchrig.report.text import visible
from torchrig.results.document import Result
from torchrig.results.merging import merge

pytestmark = pytest.mark.browser

Visit = Callable[..., Page]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    if not (chromium := shutil.which("chromium")):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("chromium is not on PATH (Debian: apt-get install chromium)")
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


def drawn(page: Page, where: str, place: int = 0) -> Any:
    """The traces and layout of a plot, once it is in view and has points."""
    area = page.locator(f"{where} .plot").nth(place)
    area.scroll_into_view_if_needed()
    area.locator(".scatterlayer .point").first.wait_for(state="attached")
    return area.evaluate("area => ({ traces: area.data, layout: area.layout })")


def test_the_first_screen_answers_without_a_script(visit: Visit) -> None:
    page = visit(examples.paired(), java_script_enabled=False)
    expect(page.locator("body > :first-child > h1:first-child")).to_contain_text(
        "newer against old: FAIL. matmul[dtype=bfloat16,n=256,pass=backward] gives other outputs"
    )
    counts = ["1 ≠ mismatched", "2 ✗ failed", "2 ▲ slower", "2 ? undecided", "1 ▼ faster"]
    expect(page.locator(".tile")).to_have_text([*counts, "2 ∅ unsupported", "3 = same"])
    expect(page.locator(".mean")).to_have_text("Geometric mean of time: 0.965× over 8 cases")
    expect(page.locator("#largest b")).to_have_text(["1.250×", "1.113×", "0.500×"])
    box = page.locator(".tiles").bounding_box()
    assert box is not None
    assert box["y"] + box["height"] <= 720


def test_gains_never_push_a_slowdown_out_of_view(visit: Visit) -> None:
    cases = {f"gain{n}": (1000, 100 + n) for n in range(45)} | {"loss": (1000, 1100)}
    page = visit(examples.result(cases))
    for part in ("#largest", "#heatmap", "#table"):
        expect(page.locator(f"{part} .case").first).to_have_text("loss")
    assert "slower" in {trace["name"] for trace in drawn(page, "#ratios")["traces"]}


def test_the_sustained_run_is_plotted_for_each_arm(visit: Visit) -> None:
    page = visit(examples.costs(), width=390)
    choice = page.locator("#sustained").get_by_label("Show")
    expect(choice.locator("option")).to_contain_text(["collects", "stalls", "leaks", "quiet"])
    choice.select_option("stalls")
    times = drawn(page, "#sustained", 0)["traces"]
    assert {trace["name"]: (trace["x"], trace["y"]) for trace in times} == {
        "old, mean": ([500, 1000], [1, 1]),
        "old, worst": ([500, 1000], [1, 2]),
        "new, mean": ([500, 1000], [3.5, 3.5]),
        "new, worst": ([500, 1000], [3.5, 7]),
    }
    expect(page.locator("#costs tr", has_text="compiles").locator("td")).to_have_text(
        ["2.00 s → 6.00 s", "1.90 s → 5.90 s", "1 → 3", "0 → 2"]
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator(".answer .point", has_text="leaks leaks 100 KB a step").click()
    memory = drawn(page, "dialog .sustained", 1)
    assert [trace["y"] for trace in memory["traces"]] == [[0, 0, 0], [0, 47.68, 95.37]]
    assert memory["layout"]["yaxis"]["title"]["text"].endswith("MiB")
    expect(page.locator("dialog .sustained tbody tr").last).to_contain_text("100 KB60.0 KB")


def test_the_plots_hold_the_results_figures(visit: Visit) -> None:
    page = visit(result := examples.paired())
    plot = drawn(page, "#ratios")
    points = {
        result["cases"][case]["id"]: (x, x - below, x + above)
        for trace in plot["traces"]
        for case, x, below, above in zip(
            trace["customdata"],
            trace["x"],
            trace["error_x"]["arrayminus"],
            trace["error_x"]["array"],
            strict=True,
        )
    }
    assert points == {
        each["case"]: pytest.approx((each["ratio"], each["low"], each["high"]))
        for each in result["comparisons"]
        if each["ratio"]
    }
    (band,) = (shape for shape in plot["layout"]["shapes"] if shape["type"] == "rect")
    assert (band["x0"], band["x1"]) == pytest.approx((1 / 1.05, 1.05))
    assert drawn(page, "#scaling")["traces"][-1]["x"] == [1024, 65536, 1048576]
    assert drawn(page, "#throughput")["traces"][0]["y"] == pytest.approx([32.26, 42.1], rel=1e-3)
    expect(page.locator("#heatmap tbody tr").first).to_contain_text("2.40 ms0.500× ▼ ≠")
    expect(page.locator("#heatmap tr", has_text="sort").locator("td")).to_have_text(
        ["✗ failed", "80.0 µsno ratio"]
    )
    expect(page.locator("#differences")).to_contain_text("OMP_PROC_BIND")


def test_the_table_sorts_searches_filters_and_pages(visit: Visit) -> None:
    page = visit(examples.many(120))
    table = page.locator("#table")
    cases, status = table.locator(".case"), table.get_by_role("status")
    expect(cases.first).to_have_text("op[size=111]")
    table.get_by_role("button", name="Case").click()
    expect(cases.nth(9)).to_have_text("op[size=10]")
    for _ in range(3):
        table.get_by_role("button", name="Next").press("Enter")
    expect(status).to_have_text("101 to 120 of 120")
    table.get_by_label("Search").fill("SIZE=11")
    expect(cases).to_have_count(11)
    table.get_by_label("Outcome").select_option("slower")
    expect(cases).to_have_text(["op[size=11]", "op[size=111]"])
    table.get_by_label("Search").fill("absent")
    expect(status).to_have_text("Nothing matches.")
    page.locator(".tile.same").click()
    expect(status).to_have_text("1 to 50 of 108")


def test_a_case_opens_and_closes_by_keyboard(visit: Visit) -> None:
    page = visit(examples.paired())
    button, dialog = page.locator("#broken .case", has_text="rfft"), page.locator("dialog")
    for _ in range(40):
        page.keyboard.press("Tab")
        if button.evaluate("button => button === document.activeElement"):
            break
    page.keyboard.press("Enter")
    assert examples.TRACEBACK.strip() in dialog.locator("pre").all_text_contents()
    command = "torchrig run quick --case 'rfft[size=4096]' -e 2.13.0 -e 2.14.0 --seed 7"
    expect(dialog.locator(".command")).to_have_text(command)
    assert drawn(page, "dialog")["traces"][0]["y"] == pytest.approx([15] * 8, rel=0.01)
    address = page.url
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(button).to_be_focused()
    page.goto("about:blank")
    page.goto(address)
    expect(dialog.locator("h2")).to_have_text("rfft[size=4096]")


def test_a_merged_result(visit: Visit) -> None:
    page = visit(examples.merged())
    expect(page.locator("#summary .alert")).to_contain_text("leave out the drift")
    expect(page.locator("#table")).to_contain_text("not compared: the definition changed")
    expect(page.locator("#table")).to_contain_text("1.096–1.104, drift left out")
    rate = page.locator("#heatmap tr", has_text="net")
    expect(rate.locator(".better")).to_contain_text("2.000×")
    expect(rate.locator(".worse")).to_contain_text("0.500×")
    assert [shape["type"] for shape in drawn(page, "#ratios")["layout"]["shapes"]] == ["line"]
    solid, dotted, points = drawn(page, "#trend")["traces"]
    assert (solid["x"], dotted["line"]["dash"]) == ([], "dot")
    assert points["y"] == pytest.approx([1, 1.1, 1.4], rel=1e-3)
    rate.locator(".case").click()
    expect(page.locator("dialog")).to_contain_text("No rounds were recorded")


def test_one_arm_has_times_and_no_verdict(visit: Visit) -> None:
    page = visit(examples.single())
    expect(page.locator(".tile")).to_have_text(["1 ✗ failed", "3 • measured"])
    expect(page.locator("#ratios")).to_have_count(0)
    expect(page.locator("#table")).to_contain_text("31.0 ms30.7 to 31.3 ms")
    page.locator("#table .case", has_text="resnet18").first.click()
    expect(page.locator("dialog")).to_contain_text("peak_memory 3.00 MiB")


def test_text_stays_text(visit: Visit) -> None:
    # Without the page's own policy, which would hide a lapse in the escaping.
    page = visit(examples.hostile(), bypass_csp=True)
    names = {visible(name) for name in examples.HOSTILE}
    assert names <= set(page.locator("#table .case").all_text_contents())
    for section in ("#ratios", "#scaling", "#throughput"):
        drawn(page, section)
    assert set(examples.HOSTILE[:8]) <= set(page.locator("#ratios .ytick").all_text_contents())
    assert examples.HOSTILE[2] in page.locator("#scaling .legendtext").all_text_contents()
    page.locator("#table .case", has_text="broken").first.click()
    drawn(page, "dialog")
    expect(page.locator("img, main a, dialog a")).to_have_count(0)


def test_a_dark_narrow_screen(visit: Visit) -> None:
    page = visit(examples.paired(), width=360, color_scheme="dark")
    assert drawn(page, "#ratios")["layout"]["font"]["color"] == "#e6eaef"
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 26)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    box = page.locator("#ratios .nsewdrag").bounding_box()
    assert box is not None
    assert box["width"] > 120
    page.emulate_media(color_scheme="light")
    expect(page.locator("#ratios .ytick text").first).to_have_css("fill", "rgb(27, 31, 36)")


@pytest.mark.parametrize("name", ["check", "paired", "merged", "mixed", "costs"])
def test_each_tile_shows_as_many_rows_as_it_counts(visit: Visit, name: str) -> None:
    mixed = name == "mixed"
    page = visit(
        merge([examples.check(), examples.paired()]) if mixed else getattr(examples, name)()
    )
    tiles = page.locator(".tile:enabled").all()
    assert tiles
    for tile in tiles:
        tile.click()
        expect(page.locator("#table tbody tr")).to_have_count(int(tile.locator("b").inner_text()))


def test_a_check_has_its_differences_and_nothing_of_time(visit: Visit) -> None:
    page = visit(examples.check())
    expect(page.locator("#ratios, #heatmap, .plot, .tile.slower")).to_have_count(0)
    expect(page.locator("#table thead th")).to_have_text(["Case", "Outcome"])
    expect(page.locator("#outputs")).to_contain_text("warns (in setup), warns_too (in step)")
    cells = ["output[3, 7]", "1", "0.4", "0.9", "1 of 1,000"]
    cells += ["output.text", "2", "'<b>cat'", "'dog'", ""]
    expect(page.locator("#differing td")).to_have_text(cells)
    page.locator("#differing .case").click()
    expect(page.locator("dialog .checks tbody tr > *")).to_have_text(cells)
    expect(page.locator("dialog")).not_to_contain_text("ounds")
    expect(page.locator("dialog .command")).to_have_text(
        "torchrig check quick --case wrong -e old -e new"
    )


def test_both_curves_are_drawn_with_the_first_step_at_fault(visit: Visit) -> None:
    result = examples.check()
    case = next(each for each in result["cases"] if each["id"] == "wrong")
    for side, last in zip(case["measurements"], (0.25, None), strict=True):
        curve = {"steps": [1, 2, 3], "values": [1, 0.5, last]}
        side["curves"] = {"<b>loss": {**curve, "low": curve["values"], "high": [1, 0.6, 0.3]}}
    row = next(each for each in result["comparisons"] if each.get("differences"))
    row["differences"][0] |= {"path": "<b>loss", "index": [3]}
    page = visit(result, width=390)
    plot = drawn(page, "#curves")
    assert [each["y"] for each in plot["traces"] if "name" in each] == [
        [1, 0.5, 0.25],
        [1, 0.5, None],
    ]
    assert [each["x0"] for each in plot["layout"]["shapes"]] == [3]
    expect(page.locator("#curves h3")).to_have_text("<b>loss")
    expect(page.locator("#curves")).to_contain_text("new diverges at step 3.")
