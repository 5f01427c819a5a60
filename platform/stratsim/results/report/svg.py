"""A figure as a small SVG image, which can run no script and load nothing, whatever names it holds."""

import base64
import io
import re
import warnings
from typing import Any
from xml.etree import ElementTree

import matplotlib
from matplotlib.figure import Figure

NAMESPACE = "http://www.w3.org/2000/svg"
SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser supplies letters that matplotlib's font lacks
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.hashsalt": "stratsim",
    "svg.image_inline": True,
    "savefig.bbox": None,
}
SURPLUS_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


def svg_address(figure: Figure) -> str:
    drawn = io.BytesIO()
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(drawn, format="svg", dpi=160, facecolor="white", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(_compact(drawn.getvalue())).decode()}"


def _compact(svg: bytes) -> bytes:
    """Half the size: each style is said once, and groups that only name their content go."""
    root = ElementTree.fromstring(svg)
    classes: dict[str, str] = {}
    for element in root.iter():
        element[:] = [item for child in element for item in _ungrouped(child)]
        element.tag, element.tail = element.tag.removeprefix(f"{{{NAMESPACE}}}"), None
        if style := element.attrib.pop("style", None):
            element.set("class", classes.setdefault(style, f"s{len(classes)}"))
        if element.get("transform", "").startswith("rotate(-0 "):
            del element.attrib["transform"]
        for name in element.attrib.keys() & {"d", "x", "y"}:
            element.set(name, SURPLUS_DIGITS.sub("", " ".join(element.attrib[name].split())))
    root.set("xmlns", NAMESPACE)
    ElementTree.SubElement(root, "style").text = "".join(
        f".{name}{{{style}}}" for style, name in classes.items()
    )
    compact: bytes = ElementTree.tostring(root, encoding="utf-8")
    return compact


def _ungrouped(element: ElementTree.Element) -> list[ElementTree.Element]:
    if element.tag == f"{{{NAMESPACE}}}g" and element.attrib.keys() <= {"id"}:
        return [item for child in element for item in _ungrouped(child)]
    return [element]
