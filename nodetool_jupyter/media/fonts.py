"""The fonts of this machine, by name. A name is never taken as a path. Pillow's own font is the last resort."""

import contextlib
import io
import os
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import ImageFont

from ..core.errors import NodetoolError
from ..core.wording import brief
from .checks import within
from .content import Scratch

LARGEST_SIZE = 4000

_FOLDERS = (
    *("~/.fonts", "~/.local/share/fonts", "/usr/share/fonts", "/usr/local/share/fonts"),
    *("~/Library/Fonts", "/Library/Fonts", "/System/Library/Fonts", "$WINDIR/Fonts"),
)
GENERIC = {
    "sans-serif": ("DejaVu Sans", "Helvetica", "Arial", "Liberation Sans", "Noto Sans"),
    "serif": ("DejaVu Serif", "Times New Roman", "Liberation Serif", "Noto Serif"),
    "monospace": ("DejaVu Sans Mono", "Menlo", "Consolas", "Liberation Mono", "Courier New"),
}
_WEIGHTS = {"thin": 100, "extralight": 200, "light": 300, "medium": 500, "semibold": 600, "extrabold": 800}
_WEIGHTS |= {"bold": 700, "black": 900}
_IN_NO_FONT = "\U0010ffff"
_CSS = re.compile(r"(?P<style>(?:[\w-]+\s+)*?)(?P<size>\d*\.?\d+)(?P<unit>px|pt)(?:/\S+)?\s+(?P<families>.+)")


class Face(NamedTuple):
    family: str
    weight: int
    italic: bool
    narrow: bool
    path: Path


class Font(NamedTuple):
    face: Face
    size: float

    @property
    def loaded(self) -> ImageFont.FreeTypeFont:
        return _loaded(self.face.path, self.size)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def weight_of(words: str) -> int:
    number = re.search(r"\b[1-9]00\b", words)
    return int(number[0]) if number else next((n for word, n in _WEIGHTS.items() if word in _key(words)), 400)


def _face(path: Path) -> Face:
    family, style = (name or "" for name in ImageFont.truetype(path).getname())
    slanted, narrow = (bool(re.search(words, style, re.IGNORECASE)) for words in ("italic|oblique", "condensed|narrow"))
    return Face(family, weight_of(style), slanted, narrow, path)


@cache
def _installed() -> dict[str, list[Face]]:
    """By family, and by the file's name, as in DejaVuSans-Bold."""
    found: dict[str, list[Face]] = {}
    for folder in _FOLDERS:
        for path in sorted(Path(os.path.expandvars(folder)).expanduser().rglob("*.[ot]t[fc]")):
            with contextlib.suppress(OSError):
                face = _face(path)
                for name in {_key(face.family), _key(path.stem)}:
                    found.setdefault(name, []).append(face)
    return found


@cache
def _built_in() -> tuple[Face, Scratch]:
    file = Scratch(".ttf")
    font = ImageFont.load_default(10)
    assert isinstance(font, ImageFont.FreeTypeFont)
    assert isinstance(font.path, io.BytesIO)
    file.path().write_bytes(font.path.getvalue())
    return _face(file.path()), file


def is_installed(family: str) -> bool:
    return family in GENERIC or _key(family) in _installed()


def face_for(families: str, weight: int = 400, italic: bool = False) -> Face:
    """The first of these families that is installed, or else a sans-serif one."""
    wishes = [name.strip(" '\"") for name in families.split(",")] + ["sans-serif"]
    for name in (one for wish in wishes for one in GENERIC.get(wish, [wish])):
        if faces := _installed().get(_key(name)):
            return min(faces, key=lambda face: (face.narrow, face.italic != italic, abs(face.weight - weight)))
    return _built_in()[0]


def lacking(face: Face, text: str) -> str:
    """A sentence on the characters that it would draw as boxes, or "" if there are none."""
    font = ImageFont.truetype(face.path, 32, layout_engine=ImageFont.Layout.BASIC)
    box = bytes(font.getmask(_IN_NO_FONT))
    visible = (one for one in dict.fromkeys(text) if one.isprintable() and not one.isspace())
    missing = "".join(one for one in visible if bytes(font.getmask(one)) == box)
    return missing and f"{face.family} has no {brief(missing)}. Choose a font that has these characters."


def font_for(families: str, size: float, weight: int = 400, italic: bool = False) -> Font:
    return Font(face_for(families, weight, italic), within("The font's size", size, 1, LARGEST_SIZE))


def css_font(text: str) -> Font:
    if len(text) > 500 or not (found := _CSS.fullmatch(text.strip())):
        raise NodetoolError(f'A font is written like "bold 24px sans-serif", not {brief(text)}.')
    size = float(found["size"]) * (4 / 3 if found["unit"] == "pt" else 1)
    return font_for(
        found["families"], size, weight_of(found["style"]), bool(re.search("italic|oblique", found["style"]))
    )


@lru_cache(maxsize=64)
def _loaded(path: Path, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)
