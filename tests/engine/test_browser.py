"""The HTML report in Chromium, opened from a file."""

import subprocess

import pytest

from fixtures.synthetic import Fault, Scenario, simulate, write_nsight
from tests.conftest import ROOT
from tests.pages import hostile_trace, page_of, trace_with_shapes

pytestmark = pytest.mark.engine

# The size of what is drawn in each picture, which is nothing if its paths are broken.
DRAWN = """pictures => pictures.map(picture => {
    const boxes = [...picture.querySelectorAll("path, line")].map(shape => shape.getBoundingClientRect());
    const most = side => Math.max(...boxes.map(box => box[side]));
    return [picture.dataset.picture, [most("width"), most("height")]];
})"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = subprocess.check_output([ROOT / "tools/browser"], text=True).strip()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


def synthetic(folder):
    run = simulate(Scenario(fault=Fault.LATE_RANK, ranks=2, decode_steps=8, layers=2))
    return write_nsight(run, folder / "trace.sqlite")


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (synthetic, {"ledger", "timeline", "step"}),
        (hostile_trace, {"ledger", "timeline", "step"}),
        (trace_with_shapes, {"roofline"}),
        (lambda folder: ROOT / "fixtures/captures/vllm", {"timeline", "load"}),
    ],
    ids=["synthetic", "hostile", "shapes", "capture"],
)
def test_the_page_stands_alone_and_fits(browser, tmp_path, make, expected):
    file = tmp_path / "report.html"
    file.write_text(page_of(make(tmp_path)))
    backgrounds = set()
    for width, scheme in ((1280, "light"), (360, "dark")):
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        requests, complaints = [], []
        page.on("request", lambda request, requests=requests: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what, complaints=complaints: complaints.append(str(what)))
        page.goto(file.as_uri())
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        sizes = dict(page.eval_on_selector_all("[data-picture]", DRAWN))
        assert (requests, complaints) == ([file.as_uri()], [])
        assert expected <= set(sizes) and all(wide > 20 and tall > 10 for wide, tall in sizes.values()), sizes
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
