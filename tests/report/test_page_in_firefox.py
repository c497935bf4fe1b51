"""The page in Debian's Firefox, which Playwright cannot drive."""

import shutil

import pytest
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.support.wait import WebDriverWait

from report import examples
from report.browsing import CUT_OFF
from rig import lacking
from torchrig.report.formats import render

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def firefox():
    browser, driver = map(shutil.which, ("firefox-esr", "geckodriver"))
    if not (browser and driver):
        lacking("firefox-esr and geckodriver are not both on PATH: see .ci/run")
    options = FirefoxOptions()
    options.binary_location, options.enable_bidi = browser, True
    options.add_argument("--headless")
    with Firefox(options, FirefoxService(driver)) as started:
        started.implicitly_wait(30)
        yield started


@pytest.fixture
def show(firefox, tmp_path):
    def open_page(result, width):
        (path := tmp_path / "report.html").write_text(render(result, "html"), encoding="utf-8")
        size = {"width": width, "height": 800}
        firefox.browsing_context.set_viewport(firefox.current_window_handle, size)
        firefox.get(path.as_uri())
        return lambda selector: firefox.find_element("css selector", selector)

    return open_page


def test_a_phones_width_cuts_nothing_off_and_plots_are_drawn(firefox, show):
    find = show(examples.releases(), 390)
    find("nav a[href='#trend']").click()
    assert find("#trend .trace .point")
    assert firefox.execute_script(f"return [innerWidth, ({CUT_OFF})()]") == [390, []]


def test_back_next_copy_and_the_address(firefox, show):
    find, wait = show(examples.many(120), 1280), WebDriverWait(firefox, 30, 0.05).until
    find(".tile.same").click()
    button = find("#table tbody tr:nth-child(30) .case")
    firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", button)
    place = firefox.execute_script("return scrollY")
    button.click()
    assert find("dialog .trace .point")
    (copy := find("dialog .copyable button")).click()
    wait(lambda _: copy.text == "Copied")
    firefox.back()
    wait(lambda _: not find("dialog").is_displayed())
    wait(lambda _: firefox.execute_script("return scrollY") == pytest.approx(place, abs=1))
    button.click()
    find("dialog .controls button:nth-child(2)").click()
    firefox.switch_to.active_element.send_keys(Keys.ESCAPE)
    following = find("#table tbody tr:nth-child(31) .case")
    wait(lambda _: firefox.switch_to.active_element == following)
    address = firefox.current_url
    firefox.get("about:blank")
    firefox.get(address)
    assert find("#table .count").text == "108 rows"
