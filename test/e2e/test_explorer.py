"""Opens `explain --format html` in headless Chromium, and uses it as a person would."""

import os
import shutil

import pytest
import torch
from harness import Pumice
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait
from torch import nn

HOSTILE_NAME = "</script><b>x"


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

    def __getitem__(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def names(self, selector="#nodes .row"):
        return [text.split(" = ")[0] for text in self.texts(f"{selector} .text")]

    def click_row(self, pane, text):
        self[f"#{pane} .row[title*='{text}'] .text"].click()

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    # The sandbox cannot start as root, which CI is.
    for flag in "--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1500,950":
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.get_log("browser") == []


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    pumice = Pumice(tmp_path_factory.mktemp("explorer"))
    model = nn.Sequential()
    model.add_module("stem", nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8)))
    model.add_module(HOSTILE_NAME, nn.Softmax(-1))
    model.add_module("head", nn.Linear(8, 4))
    archive = pumice.export(model, (torch.randn(3, 8),))
    flags = "--cpu-op", "aten.softmax"
    profile = pumice.folder / "profile.json"
    program = pumice.lower(archive, *flags).program
    profile.write_text(pumice("bench", program, "--profile", "--json", "--iterations", 1).stdout)
    pumice("explain", archive, *flags, "--format", "html", "--profile", profile, "-o", "page.html")
    assert (
        "another program"
        in pumice("explain", archive, "--cpu-only", "--profile", profile, status=1).stderr
    )
    return pumice.folder / "page.html"


@pytest.fixture
def page(browser, page_path):
    return Page(browser, page_path)


def test_a_node_leads_to_its_kernel_and_code(page):
    page.click_row("nodes", "relu = ")
    assert "stem.1" in page["#details"].text
    assert "void main" in page["#code"].text
    assert page["#code"].get_property("scrollTop") > 0, "it should open at main"
    page["#show-spirv"].click()
    assert "OpEntryPoint" in page["#code"].text

    page["#kernels .row.related"].click()
    assert page.names("#nodes .row.related") == ["linear", "relu"]
    assert "Time" in page.texts("#details dt")
    assert page.texts("#partitions .related") == ["GPU: 3 nodes"]


def test_search_and_the_cpu_filter_narrow_the_graph(page):
    page["#search"].send_keys("LINEAR stem")
    assert page.names() == ["linear", "linear_1"]
    page["#search"].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE)
    page["#cpu-only"].click()
    assert page.names() == ["softmax"]


def test_a_hostile_module_name_is_text(page):
    assert HOSTILE_NAME in page.texts("#modules .row .text")
    page.click_row("nodes", "softmax = ")
    assert HOSTILE_NAME in page["#details"].text
    assert "--cpu-op aten.softmax asks for it" in page["#details"].text
    assert page.texts("b") == []


def test_the_keyboard_reaches_kernels_and_tensors(page):
    page.press("/", "stem", Keys.ENTER, Keys.DOWN)
    assert page["#details-title"].text.startswith("Node relu")
    page.press(Keys.ENTER)
    assert page["#details-title"].text.startswith("Kernel")
    page.press(Keys.ESCAPE)
    assert page["#details-title"].text == "Summary"
    page["#memory"].send_keys(Keys.RIGHT)
    assert page["#details-title"].text.startswith("Tensor")


def test_the_theme_switches(page):
    before = page["body"].value_of_css_property("background-color")
    page["#theme"].click()
    assert page["body"].value_of_css_property("background-color") != before


def test_5000_nodes_need_only_the_rows_in_view(pumice, browser):
    count = 5000
    lines = [f'node n{i + 1} aten.neg.default in "block{i // 50}.layer{i}"' for i in range(count)]
    lines.append("input %n0: f32[4]")
    lines += [
        f"%n{i + 1}: f32[4] = aten.neg.default(self=%n{i}) from n{i + 1}" for i in range(count)
    ]
    (pumice.folder / "long.model").write_text(
        "\n".join(["model {", *lines, f"output %n{count} }}"])
    )
    pumice("explain", "long.model", "--format", "html", "-o", "long.html")

    page = Page(browser, pumice.folder / "long.html")
    page["#nodes"].send_keys(Keys.END)
    assert page.names()[-1] == "n5000"
    assert page.texts("#modules .row.related .text") == ["layer4999"]
    assert len(page.texts(".row")) < 150
    page["#search"].send_keys("layer4321")
    assert page.names() == ["n4322"]


def test_each_entry_point_has_a_tab(browser, pumice):
    x = (torch.ones(3),)
    parts = {"wave": torch.sin, "grow": torch.exp}
    models = [f"{name}={pumice.export(part, x, name=name)}" for name, part in parts.items()]
    pumice("explain", *models, "--format", "html", "-o", "page.html")
    page = Page(browser, pumice.folder / "page.html")
    assert page.texts("#entry-points button") == ["wave", "grow"]
    assert page.names() == ["sin"]
    page["#entry-points button:last-child"].click()
    WebDriverWait(browser, 30).until(lambda _: page.names() == ["exp"])
    assert page.texts("#entry-points [aria-pressed=true]") == ["grow"]


def test_a_branch_lists_its_blocks_and_their_nodes_lead_back(browser, pumice):
    def choose(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.exp(), (x,))

    pumice(
        "explain", pumice.export(choose, (torch.ones(3),)), "--format", "html", "-o", "page.html"
    )
    page = Page(browser, pumice.folder / "page.html")
    page.click_row("nodes", "higher_order.cond")
    details = page["#details"].text
    assert (
        details.index("if true")
        < details.index("sin")
        < details.index("if false")
        < details.index("exp")
    )
    page.click_row("nodes", "false_graph_0.exp")
    assert "cond, if false" in page["#details"].text


def test_the_summary_totals_a_profile(page):
    summary = page["#details"].text
    assert "stem.0" in summary[summary.index("Time by module") :]
    assert "aten.linear.default" in summary[summary.index("Time by operator") :]


def test_the_summary_shows_a_guard_with_a_refused_size(browser, pumice):
    def function(x):
        return x + 1 if x.shape[0] == 518 else x * 2

    archive = pumice.export(function, (torch.ones(8),), ({0: torch.export.Dim.AUTO},))
    pumice("explain", archive, "--format", "html", "-o", "page.html")
    assert "refuses inputs_0:0 = 518" in Page(browser, pumice.folder / "page.html")["#details"].text
