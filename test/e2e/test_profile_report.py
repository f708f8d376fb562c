"""Tests the HTML report of `kiln profile --html` in headless Chromium."""

import json
import re
import shutil

import pytest

from harness.browser import Browser

QUESTIONS = [
    "Where does the time go?",
    "Where does the memory go?",
    "What limits it?",
    "Would a larger batch help?",
    "Which GPU is cheapest?",
    "How well does it scale?",
    "What is worth changing?",
]
HEADINGS = "[...document.querySelectorAll('h2')].map((heading) => heading.textContent)"
MARKUP = "<img src=x onerror=alert(1)>\"'&amp; @SCRIPT@<!--<script>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def report(kiln, tiny_training_artifact, repository, tmp_path_factory):
    """A report whose artifact name and one device name contain HTML markup."""
    directory = tmp_path_factory.mktemp("report")
    table = (repository / "tools/profile/devices.json").read_text()
    (directory / "table.json").write_text(table.replace('"T4"', json.dumps(f"</script>{MARKUP}")))
    artifact = shutil.copy(tiny_training_artifact, directory / f"{MARKUP}.pef")
    flags = ("--device_table", directory / "table.json", "--baseline", artifact, "--steps", 2)
    kiln("profile", artifact, *flags, "--html", directory / "report.html")
    return directory / "report.html"


def data_of(page):
    return json.loads(re.search('type="application/json">(.*?)</script>', page.read_text())[1])


def test_names_reach_the_page_only_as_data(report):
    assert data_of(report)["choices"]["devices"][1]["name"] == f"</script>{MARKUP}"
    assert "<img" not in report.read_text()
    assert report.read_text().count("</script>") == 2


@pytest.mark.full
@pytest.mark.parametrize(("scheme", "width"), [("light", 1240), ("dark", 390)])
def test_it_answers_every_question_offline(browser, report, scheme, width):
    browser.open(report, scheme, width)
    assert browser.faults() == []
    assert [r["request"]["url"] for r in browser.seen("Network.requestWillBeSent")] == [
        report.as_uri()
    ]
    assert browser.evaluate(HEADINGS) == ["Did the change help?", *QUESTIONS]
    assert browser.evaluate("document.querySelectorAll('section > .title > .badge').length") == 8
    assert not re.search(
        "NaN|undefined|Infinity|null", browser.evaluate("document.querySelector('main').innerHTML")
    )
    assert MARKUP in browser.text("#cost") and MARKUP in browser.text("#baseline")
    assert browser.evaluate("document.images.length") == 0
    assert browser.evaluate("document.documentElement.scrollWidth") == width
    red = int(
        re.findall(r"\d+", browser.evaluate("getComputedStyle(document.body).backgroundColor"))[0]
    )
    assert (red < 128) == (scheme == "dark")


@pytest.mark.full
def test_it_works_by_keyboard(browser, report):
    browser.open(report)
    rows = "document.querySelectorAll('#time tbody tr').length"
    before = browser.evaluate(rows)
    browser.tab_to("#time [aria-expanded=false]")
    browser.press("Enter")
    assert browser.evaluate(rows) > before
    assert browser.evaluate("document.activeElement.ariaExpanded") == "true"

    browser.tab_to("#roofline svg")
    browser.press("ArrowRight")
    assert "GFLOP/s" in browser.text("#tip")

    browser.tab_to("#device")
    browser.press("ArrowDown")
    browser.press("ArrowDown")
    browser.tab_to("#batch-size")
    browser.press("ArrowRight")
    wanted = {"device": "V100", "devices": 1, "batch_size": 8}
    (row,) = [row for row in data_of(report)["choices"]["grid"] if wanted.items() <= row.items()]
    answer = f"On V100, a batch of 8 gives {row['samples_per_second']:,.0f} samples/s"
    assert browser.text("#batch .answer").startswith(answer)
    assert browser.faults() == []


@pytest.mark.full
def test_without_steps_it_only_predicts(kiln, browser, tiny_artifact, tmp_path):
    kiln("profile", tiny_artifact, "--steps", 0, "--html", tmp_path / "a.html")
    browser.open(tmp_path / "a.html")
    assert browser.faults() == []
    assert browser.evaluate(HEADINGS) == QUESTIONS[3:6]
