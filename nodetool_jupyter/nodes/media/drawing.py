"""Nodes that draw text, patterns and SVG."""

from typing import Annotated, Any, Literal

from ...core.refs import Color, DocumentRef, ImageRef
from ...graph.nodetypes import PURE, NodeContext
from ...media.checks import rgba, within
from ...media.content import Bytes
from ...media.refs import holding
from ..signatures import Family, Flags, Setting
from ..templates import as_text
from .lazy import drawing, fonts, pictures, svg

TYPES = Family("Drawing", habits=PURE)

Colour = Setting[Color]

_BLACK, _WHITE = Color(value="#000000"), Color(value="#ffffff")


@TYPES("lib.image.draw.RenderText", summary="text")
def _render_text(
    context: NodeContext,
    /,
    image: ImageRef,
    text: str = "",
    font: Annotated[Any, Flags(setting=True, help="The name of an installed font, or {name, weight}.")] = "DejaVuSans",
    x: Setting[int] = 0,
    y: Setting[int] = 0,
    size: Setting[int] = 12,
    color: Colour = _BLACK,
    align: Setting[Literal["left", "center", "right"]] = "left",
) -> ImageRef:
    """Draws text. y is the top of its first line, and x is its left edge, middle or right edge, as `align` says."""
    wish = font if isinstance(font, dict) else {"name": font}
    name = str(wish.get("name") or "sans-serif").removesuffix(".ttf")
    found = fonts.font_for(name, size, fonts.weight_of(f"{name} {wish.get('weight')}"))
    if not fonts.is_installed(name):
        context.note(f"the font {name!r} is not installed, so {found.face.family} was used.")
    drawn = drawing.with_text(pictures.picture_of(image), as_text(text), x, y, found, rgba(color), align)
    if lack := fonts.lacking(found.face, as_text(text)):
        context.note(lack)
    return pictures.image_ref(drawn)


@TYPES("lib.image.draw.Checkerboard")
def _checkerboard(
    width: Setting[int] = 512,
    height: Setting[int] = 512,
    color_a: Colour = _WHITE,
    color_b: Colour = _BLACK,
    cell_size: Setting[int] = 32,
) -> ImageRef:
    """A pattern of squares in two colours."""
    return pictures.image_ref(drawing.checkerboard(width, height, rgba(color_a), rgba(color_b), cell_size))


@TYPES("lib.image.draw.LinearGradient")
def _gradient(
    width: Setting[int] = 512,
    height: Setting[int] = 512,
    color_a: Colour = _BLACK,
    color_b: Colour = _WHITE,
    angle: Setting[float] = 0,
    midpoint: Setting[float] = 0.5,
) -> ImageRef:
    """A ramp between two colours: left to right at 0 degrees, and downwards at 90."""
    return pictures.image_ref(drawing.gradient(width, height, rgba(color_a), rgba(color_b), angle, midpoint))


@TYPES("lib.svg.Document", title="SVG document")
def _svg_document(
    elements: list[Any] = [],
    width: Setting[int] = 800,
    height: Setting[int] = 600,
    viewBox: Setting[str] = "0 0 800 600",  # noqa: N803 - NodeTool's name
) -> DocumentRef:
    """An SVG file, from elements of the form {name, attributes, children, content}."""
    ref: DocumentRef = holding("document", Bytes(svg.document(elements, width, height, viewBox)))
    return ref


@TYPES("lib.svg.SVGToImage", title="SVG to image")
def _svg_to_image(
    elements: list[Any] = [],
    width: Setting[int] = 800,
    height: Setting[int] = 600,
    viewBox: Setting[str] = "0 0 800 600",  # noqa: N803
    scale: Setting[int] = 1,
) -> ImageRef:
    """Draws elements of the form {name, attributes, children, content}, at the size times the scale."""
    return pictures.image_ref(svg.rasterised(svg.document(elements, width, height, viewBox), within("scale", scale, 1)))
