"""SVG, drawn by resvg. A drawing can refer only to its own parts and to pictures that it holds."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from PIL import Image

from ..core.errors import NodetoolError
from ..core.extras import require
from ..core.wording import brief
from .fonts import GENERIC, face_for
from .pictures import checked_size, header_of

MAX_SVG_MB = 32

NAMESPACE = "http://www.w3.org/2000/svg"
_NAME = re.compile(r"[A-Za-z_][\w.-]*(:[A-Za-z_][\w.-]*)?", re.ASCII)
_LENGTH = re.compile(r"\s*(\d*\.?\d+(?:[eE][+-]?\d+)?)\s*(px|pt|pc|mm|cm|in)?\s*")
_PIXELS_IN = {None: 1, "px": 1, "pt": 96 / 72, "pc": 16, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96}
_MOST_DEPTH = 100


def document(elements: Sequence[Any], width: int, height: int, view_box: str) -> bytes:
    """From `{name, attributes, children, content}` objects."""
    size = {"width": str(width), "height": str(height)} | ({"viewBox": view_box} if view_box.strip() else {})
    root = ElementTree.Element("svg", {"xmlns": NAMESPACE, "xmlns:xlink": "http://www.w3.org/1999/xlink"} | size)
    root.extend([_element(one) for one in elements])
    content: bytes = ElementTree.tostring(root, "utf-8")
    _checked(content)
    return content


def _element(record: Any) -> ElementTree.Element:
    attributes = (record.get("attributes") or {}) if isinstance(record, Mapping) else None
    if not isinstance(attributes, Mapping):
        raise NodetoolError(f"An SVG element is {{name, attributes, children}}, not {brief(record)}.")
    for name in (record.get("name"), *attributes):
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise NodetoolError(f"{brief(name)} is not the name of an SVG element or attribute.")
    element = ElementTree.Element(record["name"], {k: str(v) for k, v in attributes.items() if v is not None})
    element.text = None if record.get("content") is None else str(record["content"])
    element.extend([_element(child) for child in record.get("children") or ()])
    return element


def _checked(content: bytes) -> tuple[str, Mapping[str, str]]:
    """The text, and the attributes of its root. resvg would open any file that an `href` names."""
    if len(content) > MAX_SVG_MB << 20:
        raise NodetoolError(f"Size limit: an SVG may have at most {MAX_SVG_MB} MB.")
    around: list[Mapping[str, str]] = []
    roots: list[Mapping[str, str]] = []

    def start(tag: str, attributes: Mapping[str, str]) -> None:
        roots.extend([] if around else [attributes])
        around.append(attributes)
        if len(around) > _MOST_DEPTH:
            raise NodetoolError(f"An SVG may be nested at most {_MOST_DEPTH} deep.")
        for name, target in attributes.items():
            if name.rpartition(":")[2] == "href":
                _check_link(tag.rpartition(":")[2], target)

    def doctype(name: str, system: str | None, public: str | None, has_definitions: bool) -> None:
        if has_definitions:
            raise NodetoolError("An SVG may not define entities.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, doctype
    parser.EndElementHandler = lambda tag: around.pop()
    try:
        parser.Parse(text := content.decode("utf-8-sig"), True)
    except (expat.ExpatError, UnicodeError) as error:
        raise NodetoolError(f"The SVG is not well formed: {error}.") from None
    return text, roots[0]


def _check_link(tag: str, target: str) -> None:
    # For a picture, resvg takes even "#name" as a path when no element has that id.
    if tag == "a" or (tag not in ("image", "feImage") and target.startswith("#")):
        return
    if not re.match(r"data:image/(png|jpe?g|gif|webp);base64,", target):
        raise NodetoolError(f"An SVG cannot load {brief(target)}. Put a PNG, JPEG, GIF or WebP in it as a data: URL.")
    header_of(target)


def _size_of(root: Mapping[str, str]) -> tuple[float, float]:
    lengths = [_LENGTH.fullmatch(root.get(side, "")) for side in ("width", "height")]
    width, height = (found and float(found[1]) * _PIXELS_IN[found[2]] for found in lengths)
    try:
        box_width, box_height = map(float, root.get("viewBox", "0 0 300 150").replace(",", " ").split()[2:])
        ratio = box_width / box_height
        return width or (height * ratio if height else box_width), height or (width / ratio if width else box_height)
    except ValueError, ZeroDivisionError:
        raise NodetoolError(f"viewBox is x, y, width and height, not {brief(root.get('viewBox'))}.") from None


def rasterised(content: bytes, scale: float = 1) -> Image.Image:
    text, root = _checked(content)
    width, height = checked_size(*(side * scale for side in _size_of(root)))
    return drawn(text, width, height)


def drawn(text: str, width: int, height: int, font_files: Iterable[Path] = ()) -> Image.Image:
    """For SVG that was checked, or that we wrote ourselves."""
    # resvg leaves text out unless its font, or the one that stands in, is installed.
    faces = {generic: face_for(generic) for generic in GENERIC} if "text" in text else {}
    fonts = {f"{generic.replace('-', '_')}_family": face.family for generic, face in faces.items()}
    try:
        png = require("resvg_py", "media").svg_to_bytes(
            svg_string=text,
            width=width,
            height=height,
            dpi=96,
            skip_system_fonts=not faces,
            font_family=fonts.get("sans_serif_family"),
            font_files=[*map(str, {*font_files, *(face.path for face in faces.values())})],
            **fonts,
        )
    except ValueError as error:
        raise NodetoolError(f"The SVG cannot be drawn: {error}.") from None
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which is no Exception and cannot be imported.
            raise
        raise NodetoolError("It cannot be drawn. A size or a place in it may be far too large.") from None
    return Image.open(io.BytesIO(bytes(png))).convert("RGBA")
