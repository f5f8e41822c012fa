"""The JavaScript that the build puts beside the package."""

from pathlib import Path

from .errors import NodetoolError

_FOLDER = Path(__file__).parent.parent / "static"


def static_path(name: str) -> Path:
    path = _FOLDER / name
    if not path.exists():
        raise NodetoolError(f"{path} has not been built. In a checkout, run `pip install -e .` to build it.")
    return path


def static_text(name: str) -> str:
    return static_path(name).read_text(encoding="utf-8")
