"""Tracebacks that show the user's code and leave ours out."""

import concurrent.futures
import traceback
from pathlib import Path
from types import TracebackType

from .ipython import get_shell
from .masking import mask_secrets

_PACKAGE = str(Path(__file__).parent.parent)
_FUTURES = Path(concurrent.futures.__file__).parent


def user_frames(start: TracebackType | None) -> list[str]:
    """One entry for each frame outside this package and IPython, outermost first."""
    return [mask_secrets(_describe(frame)) for frame in _outside(traceback.extract_tb(start))]


def user_traceback(error: BaseException) -> str:
    """The error as Python prints it, causes included, with notebook cells named as cells."""
    summary = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = summary
    while link is not None:
        link.stack = _Stack(_outside(link.stack))
        link = link.__cause__ or link.__context__
    return mask_secrets("".join(summary.format()).rstrip())


class _Stack(traceback.StackSummary):
    def format_frame_summary(self, frame_summary: traceback.FrameSummary, **_: object) -> str:
        return _describe(frame_summary) + "\n"


def _outside(frames: traceback.StackSummary) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if not _is_plumbing(frame)]


def _is_plumbing(frame: traceback.FrameSummary) -> bool:
    # A magic's frame would repeat its whole cell, as one line of Python.
    is_magic = (frame.line or "").startswith("get_ipython().run_")
    path = Path(frame.filename)
    return is_magic or frame.filename.startswith(_PACKAGE) or "IPython" in path.parts or path.parent == _FUTURES


def _describe(frame: traceback.FrameSummary) -> str:
    shell = get_shell()
    cell = shell and shell.compile.format_code_name(frame.filename)
    place = " ".join(cell) if cell else f'File "{frame.filename}"'
    function = "" if frame.name == "<module>" else f", in {frame.name}"
    source = f"\n    {frame.line}" if frame.line else ""
    return f"  {place}, line {frame.lineno}{function}{source}"
