"""The pages in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import ld50

PAGES = ("assess", "many", "scan", "inspect", "notebook")
EMPTY_CHARTS = """[...document.querySelectorAll('svg[role=img]')]
    .filter(svg => svg.checkVisibility())
    .filter(svg => svg.getBoundingClientRect().width < 100 || ![...svg.querySelectorAll(
        'polyline, circle, path, rect, use')].some(shape => shape.getBBox().width > 0))
    .map(svg => svg.ariaLabel)"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None and not os.environ.get("CI"):
        pytest.skip("no chromium on PATH: .ci/run installs it")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder, flows = tmp_path_factory.mktemp("pages"), ld50.synthetic_traffic(800)
    flows["service"] = flows["service"].replace("ssh", "<img src=//x.invalid/a onerror=alert(1)>")
    study = {"models": "logistic", "attacks": "targeted,backdoor", "doses": "2%,20%", "repeats": 1}
    result = ld50.assess(
        flows,
        benign="benign",
        defenses="outlier,partition:members=9",
        cost_miss=9,
        require_ld50="1%",
        out=folder / "assess",
        **study,
    )
    ld50.assess(flows, out=folder / "many", **study)
    ld50.scan(flows, benign="benign", source="party", out=folder / "scan")
    ld50.inspect(flows, out=folder / "inspect")
    (folder / "notebook").mkdir()
    (folder / "notebook/report.html").write_text("<meta charset=utf-8>" + result._repr_html_())
    return folder


def opened(browser, path, width=1100, **settings):
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, **settings), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda asked: asked.url != path.as_uri() and faults.append(asked.url))
    page.goto(path.as_uri())
    return page, faults


def check(browser, path, width):
    page, faults = opened(browser, path, width)
    frame = page.frames[-1]
    assert frame.locator("svg[role=img]").count() and not frame.locator("img, script").count()
    for tab in [None, *frame.locator(".tab").all()]:
        if tab and tab.is_visible():
            tab.dispatch_event("click")
            assert tab.locator("+ .pane").is_visible()
            assert tab.locator("..").locator("> .pane:visible").count() == 1
        assert frame.evaluate(EMPTY_CHARTS) == []
        assert frame.evaluate("document.documentElement.scrollWidth") <= width
    assert not [fault for fault in faults if "is sandboxed" not in fault]  # the test's own script


@pytest.mark.parametrize(("name", "width"), [(name, 360) for name in PAGES] + [("assess", 1100)])
def test_every_chart_draws_and_every_tab_opens(browser, pages, name, width):
    check(browser, pages / name / "report.html", width)


def test_a_reproduction_draws(browser, shared, tmp_path, monkeypatch):
    monkeypatch.setattr("ld50.papers.pima.MODELS", ("logistic", "tree"))
    ld50.reproduce("pima", shared, repeats=1, jobs=1, out=tmp_path)
    check(browser, tmp_path / "report.html", 360)


def test_the_first_screen_the_legend_the_dark_and_the_print(browser, pages):
    page, _ = opened(browser, pages / "assess/report.html")
    assert page.locator(".steps code").first.bounding_box()["y"] < 760
    assert all(len(each.screenshot()) > 4000 for each in page.locator(".map:visible").all())
    chart = page.locator(".chart").first
    chart.locator("label").first.click()
    assert [line.is_visible() for line in chart.locator("polyline").all()] == [False, True]
    page.get_by_text("recall", exact=True).first.click()
    assert not chart.is_visible() and page.locator("svg[aria-label^=recall]").is_visible()
    paper = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(paper)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) != light
    page.emulate_media(media="print")
    assert page.evaluate(paper) == light and page.pdf().startswith(b"%PDF")
