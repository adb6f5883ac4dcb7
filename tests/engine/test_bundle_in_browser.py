"""A bundle's report in Chromium, opened from a folder that the bundle was moved to."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.deliver.conftest import moved, played  # noqa: F401
from tests.engine.test_browser import browser  # noqa: F401

pytestmark = pytest.mark.engine

# The least contrast of any text with what is behind it, as WCAG counts it.
CONTRAST = """texts => {
    const light = colour => {
        const [r, g, b] = colour.match(/[\\d.]+/g).map(part => ((part / 255 + .055) / 1.055) ** 2.4);
        return .2126 * r + .7152 * g + .0722 * b + .05;
    };
    const behind = node => {
        const colour = getComputedStyle(node).backgroundColor;
        return colour.startsWith("rgb(") ? colour : behind(node.parentElement);
    };
    const ratios = texts.map(text => light(getComputedStyle(text).color) / light(behind(text)));
    return Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_it_stands_alone_fits_and_can_be_read(browser, moved, width, scheme):  # noqa: F811
    address, requests, complaints = (moved / "report.html").as_uri(), [], []
    page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme)
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(str(what)))
    page.goto(address)

    answers = page.locator(".answer .short").all_inner_texts()
    assert len(answers) == 5 and answers[0] == "3,000 whole-run, 3,000 steady"
    assert "<script>alert(1)</script>" in answers[1]
    assert page.locator(".short").first.bounding_box()["y"] < 900
    baseline, final = (bar.bounding_box()["width"] for bar in page.locator(".bar").all()[:2])
    assert final / baseline == pytest.approx(3, rel=0.02)

    assert not page.locator(".diff").is_visible()
    page.get_by_text("Attempt 4: a patch").click()
    assert page.locator(".diff .added").last.inner_text().strip() == "+REPLY_S = 0.0"
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.eval_on_selector_all("h1, h2, p, td, a, .tag, .diff span", CONTRAST) >= 4.5
    links = page.eval_on_selector_all("a", "all => all.map(each => each.href)")
    assert len(links) > 20 and all(Path(unquote(urlsplit(link).path)).exists() for link in links)
    assert (requests, complaints) == ([address], [])
