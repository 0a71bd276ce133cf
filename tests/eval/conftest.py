"""A real browser for the pages that we write."""

import re
import shutil

import pytest

# The texts of charts that reach out of their chart, or that run into each other along an axis.
CLIPPED = """() => [...document.querySelectorAll(".chart, .matrix")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect();
  const texts = [...chart.querySelectorAll("text")].map((t) => [t, t.getBoundingClientRect()]);
  const outside = (box) => box.left < frame.left || box.right > frame.right ||
      box.top < frame.top || box.bottom > frame.bottom;
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 3 &&
      Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  return texts.filter(([text, box]) => outside(box) ||
      texts.some(([other, its]) => other !== text && overlap(box, its)))
    .map(([text]) => text.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def browse(browser):
    """Opens a page, after the checks that every page must pass on a phone and on a desk."""
    context = browser.new_context(offline=True)
    complaints = []

    def look(file):
        assert not re.search(r"\b(nan|inf)\b", re.sub('src="[^"]*"', "", file.read_text()))
        page = context.new_page()
        own = ("data:", file.as_uri())
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda sent: sent.url.startswith(own) or complaints.append(sent.url))
        page.goto(file.as_uri())
        assert page.locator("script, h1 b, [href], [onerror]").count() == 0
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        for width in (360, 1400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(CLIPPED) == []
        return page

    yield look
    context.close()
    assert complaints == []
