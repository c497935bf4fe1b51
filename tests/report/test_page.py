"""What the page shows."""

import pytest
from playwright.sync_api import expect

from report import examples
from report.browsing import Visit, drawn
from results.scripted import FOREIGN, checked, reported, row_of, saved, scripted
from torchrig.report.text import visible
from torchrig.results.merging import merge

pytestmark = pytest.mark.browser


def ratios(page):
    """Each row's ratio and interval, and the band, as read off the scale that is drawn."""

    def span(locator):
        box = locator.bounding_box()
        return box["x"], box["x"] + box["width"] / 2, box["x"] + box["width"]

    first, *_, last = page.locator("#ratios .tick").all()
    (x0, r0), (x1, r1) = ((span(t)[1], float(t.inner_text()[:-1])) for t in (first, last))

    def read(locator):
        return [r0 * (r1 / r0) ** ((x - x0) / (x1 - x0)) for x in span(locator)]

    rows = {
        row.locator(".case").inner_text(): (
            read(row.locator(".ratio"))[1],
            *read(row.locator(".interval"))[::2],
        )
        for row in page.locator("#ratios .row").all()
    }
    return rows, tuple(read(page.locator("#ratios .margin").first)[::2])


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
    for part in ("#largest", "#ratios", "#heatmap", "#table"):
        expect(page.locator(f"{part} .case").first).to_have_text("loss")
    expect(page.locator("h1")).to_contain_text("FAIL. loss is 10% slower")


def test_the_sustained_run_is_plotted_for_each_arm(visit: Visit) -> None:
    page = visit(examples.costs(), width=390)
    choice = page.locator("#sustained").get_by_label("Show")
    expect(choice.locator("option")).to_contain_text(["collects", "stalls", "leaks", "quiet"])
    choice.select_option("stalls")
    expect(page.locator("#sustained")).to_contain_text("sustained time 1.00 ms → 3.50 ms")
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
    rows, band = ratios(page)
    assert rows == {
        each["case"]: pytest.approx((each["ratio"], each["low"], each["high"]), rel=2e-3)
        for each in result["comparisons"]
        if each["ratio"]
    }
    assert band == pytest.approx((1 / 1.05, 1.05), rel=2e-3)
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
    expect(page.locator("#ratios .margin")).to_have_count(0)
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
    for section in ("#scaling", "#throughput"):
        drawn(page, section)
    assert set(examples.HOSTILE[:8]) <= set(page.locator("#ratios .case").all_text_contents())
    assert examples.HOSTILE[2] in page.locator("#scaling .legendtext").all_text_contents()
    page.locator("#table .case", has_text="broken").first.click()
    drawn(page, "dialog")
    expect(page.locator("img, main a, dialog a, header a[href='#x']")).to_have_count(0)


def test_plots_follow_the_dark_mode(visit: Visit) -> None:
    page = visit(examples.paired(), color_scheme="dark")
    assert drawn(page, "#scaling")["layout"]["font"]["color"] == "#e6eaef"
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 26)")
    page.emulate_media(color_scheme="light")
    expect(page.locator("#scaling .ytick text").first).to_have_css("fill", "rgb(27, 31, 36)")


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
    warned = page.locator("#new-warnings .cases > span")
    expect(warned).to_have_text(["warns (in setup)", "warns_too (in step)"])
    cells = ["output[3, 7]", "1", "0.4", "0.9", "1 of 1,000"]
    cells += ["output.text", "2", "'<b>cat'", "'dog'", ""]
    wrong = page.locator("#outputs li").first
    expect(wrong.locator("tbody tr > *")).to_have_text(cells)
    expect(wrong.locator("thead th")).to_contain_text(["old", "new"])
    expect(wrong.locator(".differences b")).to_have_text("old")
    wrong.locator(".case").click()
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


def test_a_divergence_too_small_to_see_is_drawn_as_a_difference(visit):
    result = checked({"train": (1, 1)}, outputs={"train": "differs"})
    for side, last in zip(result["cases"][0]["measurements"], (0.01, 0.0101), strict=True):
        curves = {"rate": [0.1] * 3, "loss": [10, 1, last]}
        side["curves"] = {k: {"steps": [1, 2, 3], "values": v} for k, v in curves.items()}
    difference = {"call": 1, "path": "loss", "index": [3], "baseline": "a", "candidate": "b"}
    row_of(result, "train")["differences"] = [difference]
    page = visit(result)
    expect(page.locator("#curves h3")).to_have_text(["loss", "rate"])
    assert drawn(page, "#curves")["layout"]["yaxis"]["type"] == "log"
    assert [each["y"] for each in drawn(page, "#curves", 1)["traces"]] == [[0] * 3, [0, 0, 1e-4]]
    loss, rate = page.locator("#curves .curve").all()
    expect(rate).to_contain_text("coincide")
    expect(loss).not_to_contain_text("coincide")


def test_one_warning_in_many_tests_is_one_entry_that_leads_to_each(visit):
    result = checked({f"test_{n}": (1, 1) for n in range(12)})
    for n in range(12):
        warning = {"category": "FutureWarning", "text": f"it goes in {n} days", "during": "step"}
        row_of(result, f"test_{n}", "warnings").update(verdict="new", warnings=[warning])
        row_of(result, f"test_{n}")["details"] = {"compared": "test"}
    page = visit(result, height=400)
    tiles = ["0 ✗ failed", "12 ! warned", "0 ? unchecked", "12 ✓ passed"]
    expect(page.locator(".tile")).to_have_text(tiles)
    page.get_by_role("link", name="12 cases give a new warning").click()
    expect(page.locator("#new-warnings li")).to_be_in_viewport()
    page.locator("#new-warnings summary", has_text="12 cases").click()
    page.locator("#new-warnings .case", has_text="test_7").click()
    expect(page.locator("dialog")).to_contain_text("it goes in 7 days")
    expect(page.locator("dialog")).to_contain_text("outputs not compared")


def test_a_tile_counts_a_case_once_however_many_figures_it_lacks(visit):
    figure = {"unit": "ns", "better": "lower", "value": 1}
    side = {"metrics": {"mean": figure, "median": figure}}
    result = examples.result({f"op{n}": (side, {"status": "missing"}) for n in range(60)})
    rows = result["comparisons"]
    result["comparisons"] = [
        e | {"metric": m, "paired": False} for e in rows for m in side["metrics"]
    ]
    page = visit(result)
    expect(page.locator("#table .count")).to_have_text("120 rows")
    page.get_by_role("button", name="60 missing").click()
    expect(page.locator("#table .count")).to_have_text("60 rows")
    expect(page.locator("#table .count")).to_be_in_viewport()


def test_a_doubt_about_memory_alone_is_counted_as_in_the_answer(visit):
    result = scripted({"a": (100, 100)}, peak=2**25)
    row_of(result, "a", "peak_host_memory").update(verdict="undecided", high=1.2)
    page = visit(result)
    expect(page.locator("h1")).to_contain_text("INCONCLUSIVE")
    page.get_by_role("button", name="1 undecided").click()
    expect(page.locator("#table tbody tr")).to_contain_text(["peak host memory"])


def test_each_release_is_compared_with_the_one_before(visit):
    page = visit(examples.releases())
    section = page.locator("#releases .heatmap")
    steps = ["2.13.0 against 2.12.1", "2.14.1 against 2.13.0"]
    expect(section.locator("thead th")).to_have_text(["Case", *steps])
    for case, cells in (("add", ["1.400× ▲", "1.000× ="]), ("mul", ["0.500× ▼", "1.500× ▲"])):
        expect(section.locator("tr", has_text=case).locator("td")).to_have_text(cells)
    expect(page.locator(".tile.slower b")).to_have_text("2")  # the answer's own
    expect(page.locator("#table .count")).to_have_text("8 rows")
    page.locator("#table").get_by_label("Arms").select_option(steps[1])
    expect(page.locator("#table .case")).to_contain_text(["rfft", "mul", "add"])
    expect(visit(examples.paired()).locator("#releases")).to_have_count(0)


@pytest.mark.parametrize(("last", "least", "most"), [(1010, 0, 0.05), (2000, 0.7, 1)])
def test_a_trend_takes_the_height_that_its_change_deserves(visit, last, least, most):
    labels = ("2.12.0", "2.13.0", "2.14.0")
    page = visit(scripted({"a": (1000, 1005, last)}, labels, torch=labels))
    [band] = drawn(page, "#trend")["layout"]["shapes"]
    assert (band["y0"], band["y1"]) == pytest.approx((1 / 1.05, 1.05))
    heights = [each.bounding_box()["y"] for each in page.locator("#trend .trace .point").all()]
    room = page.locator("#trend .nsewdrag").bounding_box()["height"]
    assert least < (max(heights) - min(heights)) / room < most


def test_each_arm_of_a_merge_has_its_own_hardware(visit):
    runs = [scripted({"a": (1, 1)}, run=host, host=host) for host in ("desk", "rack")]
    cells = visit(merge(runs)).locator("#environments td[data-label=Hardware]")
    expect(cells).to_have_text([*["cpu: desk's CPU"] * 2, *["cpu: rack's CPU"] * 2])


def test_a_merge_is_compared_where_it_overlaps(visit):
    runs = [scripted(dict.fromkeys(cases, (1, 1)), run=cases) for cases in ("abc", "cd")]
    page = visit(merge(runs))
    assert page.title().startswith("new against old; new (2) against old (2)")
    expect(page.locator(".tile.missing, #table .missing")).to_have_count(0)
    page.locator(".tile.unpaired").click()
    expect(page.locator("#table .case")).to_have_text(["c"])


def test_another_tools_file_is_compared_only_with_its_like(visit, tmp_path):
    ours = saved(scripted({"a": (1, 1)}), tmp_path / "ours.json")
    (after := tmp_path / "after.json").write_bytes((FOREIGN / "hyperfine.json").read_bytes())
    page = visit(reported(ours, FOREIGN / "hyperfine.json", after))
    pairs = page.locator("#table").get_by_label("Arms").locator("option")
    expect(pairs).to_have_text(["all", "new against old", "after against hyperfine"])
