"""The findings of the suite conformance, in the page."""

import pytest
from playwright.sync_api import expect

from report import examples
from report.browsing import CUT_OFF
from results.scripted import checked, row_of, scripted
from torchrig.conformance.kinds import ORDINARY
from torchrig.report.formats import render
from torchrig.results.baseline import rebased
from torchrig.results.files import as_result
from torchrig.results.merging import merge

SCRIPT = "import torch\n\nif True:\n    print('<b>', 1 < 2)\n"
TORCH = ("2.13.0", "2.14.1")


def change(reading, aspect="values", **more):
    found = {"aspect": aspect, "reading": reading, "kind": "at a bound", "dtypes": ["float32"]}
    return found | {"text": f"A {reading}.", "script": SCRIPT, "samples": 1} | more


def conformance():
    changes = {
        "sinh": [change("fix", reference="float64", closer="new")],
        "erf": [change("regression", text=examples.HOSTILE[0]), change("harmless", "error")],
        "clamp": [change("change", "gradient")],
        "softmax": [],
    }
    verdicts = {f"conformance/{name}": "differs" for name, found in changes.items() if found}
    cases = {f"conformance/{name}": (1, 1) for name in changes}
    result = checked(cases, outputs=verdicts, torch=TORCH)
    for case, (name, found) in zip(result["cases"], changes.items(), strict=True):
        aliases = ["clip"] * (name == "clamp")
        case["entry"] = {"operator": name, "timed_as": [name], "aliases": aliases}
        row_of(result, case["id"]).update({"findings": found} if found else {})
    row_of(result, "conformance/clamp")["called"] = ["float32"]
    for each in result["environments"]:
        each["variables"] = {"OMP_WAIT_POLICY": "PASSIVE"}
    return as_result([result])


def found_in(changes):
    cases = {f"conformance/{name}": (1, 1) for name in changes}
    result = checked(cases, outputs=dict.fromkeys(cases, "differs"))
    for case, (name, found) in zip(result["cases"], changes.items(), strict=True):
        case["entry"] = {"operator": name}
        row_of(result, case["id"])["findings"] = found
    return as_result([result])


def with_times(torch=TORCH):
    timed = scripted({"sinh": (100, 800), "erf": (100, 100)}, run="timed", torch=torch)
    return as_result([merge([conformance(), timed])])


@pytest.mark.browser
def test_operators_are_listed_by_use_and_gravity_and_can_be_searched(visit):
    page = visit(conformance(), bypass_csp=True)
    section = page.locator("#conformance")
    names = section.locator("h3 .case")
    expect(names).to_have_text(["clamp", "erf", "sinh"])
    expect(page.locator("#broken .case")).to_contain_text(["clamp", "erf", "sinh"])
    expect(section.locator(".called")).to_have_text(["your cases call it with float32"])
    expect(section.locator("li.fix")).to_contain_text("float64 agrees with new")
    expect(section.locator("li.regression")).to_contain_text(examples.HOSTILE[0])
    expect(page.locator("#outputs, .speed")).to_have_count(0)
    searches = {"clip": "clamp", "gradient bound": "clamp", "torch.sinh": "sinh"}
    for words, found in (searches | {"torch.clip": "clamp", "softmax": "softmax"}).items():
        section.get_by_label("Search").fill(words)
        expect(names).to_have_text([found])
    expect(section.locator(".listing")).to_contain_text("identical")
    section.get_by_label("Search").fill("")
    section.get_by_label("Reading").select_option("harmless")
    page.reload()
    expect(section.locator(".finding .badge")).to_have_text(["• harmless"])


@pytest.mark.browser
def test_a_script_is_copied_as_it_is(visit):
    page = visit(conformance(), width=390, permissions=["clipboard-read", "clipboard-write"])
    finding = page.locator("#conformance .finding").first
    finding.get_by_text("Script for a bug report").click()
    finding.get_by_role("button", name="Copy").click()
    expect(finding.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == SCRIPT
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.browser
def test_an_operators_speed_stands_beside_its_values(visit):
    page = visit(with_times())
    sinh = page.locator("#conformance li.fix")
    expect(sinh.locator(".speed")).to_contain_text("slower8.000× sinh")
    values, speed = (sinh.locator(part).bounding_box() for part in (".finding", ".speed"))
    assert values["x"] + values["width"] <= speed["x"]
    expect(page.locator("#conformance li.regression .speed")).to_contain_text("1 same")
    sinh.locator(".speed .case").click()
    expect(page.locator("dialog h2")).to_have_text("sinh")
    expect(page.locator("dialog .finding")).to_contain_text("A fix.")
    expect(visit(with_times(("2.13.0", "2.15.0"))).locator(".speed")).to_have_count(0)


@pytest.mark.browser
def test_a_name_is_found_as_code_spells_it(visit):
    gone = change("change", "api", text="torch.jit.fork, load and 1 more are gone.")
    gone["script"] = "for name in ['fork', 'load', 'wait']: ..."
    changes = {"api/torch.jit": [gone], "nn.functional.linear": [change("change")] * 2}
    section = visit(found_in(changes)).locator("#conformance")
    expect(section.locator(".key")).to_contain_text("change, 3 findings in 2 operators")
    for words, found in {
        "torch.jit.load": "api/torch.jit",
        "F.linear": "nn.functional.linear",
        "torch.jit.wait": "api/torch.jit",
        "torch.nn.functional.linear": "nn.functional.linear",
    }.items():
        section.get_by_label("Search").fill(words)
        expect(section.locator("h3 .case")).to_have_text([found])


def test_a_new_error_on_ordinary_values_leads_and_a_fix_is_not_called_worse():
    changes = {name: [change("regression")] for name in "abc"}
    assert "1 more case is worse." in render(found_in(changes), "markdown")
    changes |= {"d": [change("fix")], "z": [change("change", "error", kind=ORDINARY)]}
    sentence = render(found_in(changes), "markdown").splitlines()[0]
    assert sentence.endswith(
        "`conformance/z` has changed, `conformance/a` has a regression, "
        "and 3 more cases are different or worse."
    )


def test_the_text_reports_find_the_same_speed():
    assert "speed: sinh is 8.0 times slower." in render(with_times(), "terminal")
    assert "speed:" not in render(with_times(("2.13.0", "2.15.0")), "terminal")


def test_a_fix_is_no_fix_against_the_other_baseline():
    assert "1 fix" in render(conformance(), "terminal")
    report = render(rebased(conformance(), "new"), "terminal")
    assert "fix" not in report
    assert "from old to new" in report
