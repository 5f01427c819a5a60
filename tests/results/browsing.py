"""A report, as a browser with no network shows it."""

from dataclasses import dataclass
from pathlib import Path

DESKTOP, PHONE = 1280, 360

_IMAGES = """images => images.map(image => ({
    loaded: image.complete && image.naturalWidth > 0, scale: image.clientWidth / image.naturalWidth
}))"""


@dataclass
class Visit:
    text: str
    headings: list
    tags: set
    plots: int
    faults: list


def visit(browser, path, width):
    """Opens every folded part, and lists whatever a reader would find broken."""
    faults, address = [], Path(path).resolve().as_uri()
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: request.url == address or faults.append(f"asks for {request.url}"))
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append("ran a script"), dialog.dismiss()))
        page.goto(address)
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        images = page.eval_on_selector_all("img", _IMAGES)
        if not all(image["loaded"] and image["scale"] > 0.9 for image in images):
            faults.append(f"a plot is broken or shrunk: {images}")
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append("the page scrolls sideways")
        tags = set(page.eval_on_selector_all("*", "all => all.map(each => each.localName)"))
        headings = page.locator("h2, h3, summary").all_inner_texts()
        return Visit(page.inner_text("body"), headings, tags, len(images), faults)
