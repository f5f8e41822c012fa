"""The modules of `media/`, each imported on first use. A workflow without media need not wait for numpy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "drawing",
    "editing",
    "effects",
    "fonts",
    "geometry",
    "mixing",
    "movies",
    "pictures",
    "sounds",
    "svg",
    "tones",
]

if TYPE_CHECKING:
    from ...media import drawing, editing, effects, fonts, geometry, mixing, movies, pictures, sounds, svg, tones
else:

    class _OnFirstUse:
        def __init__(self, name: str) -> None:
            self._module = f"...media.{name}"

        def __getattr__(self, name: str) -> Any:
            return getattr(import_module(self._module, __package__), name)

    globals().update({name: _OnFirstUse(name) for name in __all__})
