"""Refs as a notebook shows them. Nothing is fetched for that."""

import base64
import html
from typing import Any

from ..core.errors import NodetoolError
from ..core.refs import MediaRef
from ..core.values import Json
from .content import Content
from .refs import content_of

LARGEST_SIDE = 1200
MOST_INLINE_MB = 16


def shown(ref: Any) -> Content:
    """An image is made small and upright, and an SVG becomes pixels, which cannot hold a script."""
    if str(dict.get(ref, "uri")).lower().startswith(("http:", "https:")):
        raise NodetoolError("An address is not fetched to be shown.")
    content = content_of(ref)
    if ref["type"] != "image" or content.mime == "image/gif":
        return content
    from PIL import ImageOps

    from .pictures import Pixels, picture_of

    image = picture_of(content)
    if max(image.size) <= LARGEST_SIDE:
        return Pixels(image, "jpeg" if content.mime == "image/jpeg" and image.mode == "RGB" else "png")
    box = (max(1, round(side * LARGEST_SIDE / max(image.size))) for side in image.size)
    return Pixels(ImageOps.fit(image, (next(box), next(box))), "jpeg" if image.mode == "RGB" else "png")


def bundle(ref: MediaRef) -> Json:
    if ref.type_name == "document" or not ref.is_set:
        return {"text/plain": repr(ref)}
    try:
        content = shown(ref)
        if content.size() > MOST_INLINE_MB << 20:
            raise NodetoolError(f"It has more than {MOST_INLINE_MB} MB, too much for a notebook. Use .save(path).")
        data = base64.b64encode(content.read()).decode()
    except NodetoolError as error:
        return {"text/plain": f"{ref!r}\n{error}"}
    if (tag := ref.type_name) == "image":
        return {"text/plain": repr(ref), content.mime: data}
    player = f'<{tag} controls style="max-width: 100%" src="data:{html.escape(content.mime)};base64,{data}"></{tag}>'
    return {"text/plain": repr(ref), "text/html": player}
