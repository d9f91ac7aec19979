"""The HTML report, as a real browser shows it."""

import shutil

import pytest

import gridproof
from answers import MARKUP, SPECS, command, reduce_outermost, spec_with_markup
from helpers import f32

webdriver = pytest.importorskip("selenium.webdriver")

CSS = "css selector"


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1280,1600"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    def load(*specs):
        command("check", *specs, "--html", tmp_path / "report.html")
        browser.get((tmp_path / "report.html").as_uri())
        return browser

    return load


def words(page, selector):
    """The visible words in each match."""
    return [" ".join(element.text.split()) for element in page.find_elements(CSS, selector)]


def lit(page):
    return [ring.rect for ring in page.find_elements(CSS, ".lit") if ring.is_displayed()]


def surrounds(ring, box):
    sides = (("x", "width"), ("y", "height"))
    return all(ring[at] <= box[at] and box[at] + box[size] <= ring[at] + ring[size] for at, size in sides)


def test_pointing_at_a_step_shows_its_blocks(show):
    page = show(SPECS / "examples/two_outputs.toml")
    assert lit(page) == []
    step = page.find_element(CSS, ".step:has(.collision)")
    webdriver.ActionChains(page).move_to_element(step.find_element(CSS, "rect")).perform()
    assert "step (2, 0) [revisit with step (0, 0)]: second (0, 0), first (2, 0)" in step.text
    blocks = [block.rect for block in page.find_elements(CSS, ".block rect")]
    assert [any(surrounds(ring, block) for ring in lit(page)) for block in blocks] == [True, False, False, False]


def test_the_keyboard_reaches_the_steps(show):
    page = show(SPECS / "examples/two_outputs.toml")
    webdriver.ActionChains(page).move_to_element(page.find_element(CSS, "h1")).send_keys("\t\t").perform()
    assert "step (0, 1): second (0, 0)" in page.switch_to.active_element.text


def test_each_kind_of_fault_is_marked_by_more_than_colour(show):
    page = show(SPECS / "examples/offset_for_block_index.toml", SPECS / "examples/split_k_race.toml")
    assert words(page, ".block:has(.overrun)") == ["! B #1", "! C #2"]
    assert words(page, ".block:has(.hole):has(.hatch)") == ["hole", "hole"]
    assert words(page, ".step:has(.collision)")[:3] == ["#1 ✕ A", "#2 ✕ A", "#3 ✕ A"]
    assert words(page, ".step:has(.partner)")[0] == "#0 ● A"


def test_a_huge_grid_is_drawn_around_its_fault(show):
    page = show(SPECS / "examples/last_step_of_a_trillion.toml")
    assert len(page.find_elements(CSS, ".step")) <= 64
    assert page.find_element(CSS, ".step:has(.collision)").accessible_name.startswith("step (1048575, 1048575)")
    assert len(page.find_elements(CSS, ".block:has(.hole)")) == 1


def test_the_page_needs_nothing_else_and_no_picture_is_cut_off(show):
    page = show(SPECS)
    assert len(page.find_elements(CSS, "section")) == len(list(SPECS.glob("*/*.toml")))
    assert page.find_elements(CSS, "script, link, [src], [href]") == []
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    cut_off = """return [...document.querySelectorAll('svg')].filter(svg => {
        const drawn = svg.getBBox(), room = svg.viewBox.baseVal;
        return drawn.x < -1 || drawn.x + drawn.width > room.width + 1 || drawn.y + drawn.height > room.height + 1;
    }).map(svg => svg.closest('section').firstElementChild.textContent)"""
    assert page.execute_script(cut_off) == []


def test_users_text_stays_text(show, tmp_path):
    (tmp_path / "bad.toml").write_text(f"grid = {MARKUP}")
    page = show(spec_with_markup(tmp_path), tmp_path / "bad.toml")
    assert page.title == "gridproof: 1 refuted, 1 not checked"
    assert page.find_elements(CSS, "script") == []
    assert "</pre></svg><script>" in page.find_element(CSS, "h2").text


def test_a_notebook_can_embed_a_report_and_keep_its_own_looks(browser):
    browser.get("data:text/html,<title>notebook</title><pre id=cell>x</pre><div id=output></div>")
    cell = browser.find_element(CSS, "#cell")
    before = cell.value_of_css_property("background-color")
    report = gridproof.check(reduce_outermost, f32(32, 384))
    browser.execute_script("output.innerHTML = arguments[0]", report._repr_html_())
    assert len(words(browser, "#output .step:has(.collision)")) == 8
    assert "move grid axis 0 innermost" in words(browser, "#output .advice")[0]
    assert (browser.title, cell.value_of_css_property("background-color")) == ("notebook", before)
