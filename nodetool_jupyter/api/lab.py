"""The functions that the JupyterLab extension calls in a kernel. See js/src/lab.

Each returns a string. Paths are relative to the root directory of the Jupyter server.
"""

import os
from pathlib import Path, PurePosixPath

from ..core.errors import WorkflowFileError
from ..graph.base_tracking import open_as_tool
from ..widgets.chat import Chat
from .workflow import Workflow


class _Tab:
    """The workflow of an editor tab. A kernel serves at most one."""

    def __init__(self, session_path: str) -> None:
        # JPY_SESSION_NAME is in the session's directory too, but unlike the working directory, its symlinks are
        # not resolved.
        session_name = Path(os.environ.get("JPY_SESSION_NAME", ""))
        session_file = session_name if session_name.is_absolute() else Path.cwd() / "session"
        depth = len(PurePosixPath(session_path).parts) - 1
        self.server_root = session_file.parents[depth]
        self.workflow: Workflow | None = None

    def resolve_path(self, path: str) -> Path:
        return (self.server_root / path).resolve()


_tab: _Tab | None = None
_chat: tuple[Workflow, Chat] | None = None


def _get_open_tab() -> tuple[_Tab, Workflow]:
    if _tab is None or _tab.workflow is None:
        raise WorkflowFileError("This kernel has no workflow open in a tab.")
    return _tab, _tab.workflow


def open_tab(session_path: str, path: str) -> str:
    """Open the workflow at `path`, and return the model id of its editor.

    In the first call, `session_path` must be the path with which the kernel process started.
    """
    global _tab
    _tab = _tab or _Tab(session_path)
    with open_as_tool():
        previous, _tab.workflow = _tab.workflow, Workflow.open(_tab.resolve_path(path))
    if previous and previous is not _tab.workflow:
        previous.close()
    return str(_tab.workflow.editor.model_id)


def move_tab(path: str) -> str:
    """Continue at `path`, to which JupyterLab moved the file."""
    tab, workflow = _get_open_tab()
    workflow._follow_move(tab.resolve_path(path))
    return ""


def find_moved_tab(path: str) -> str:
    """Return the workflow's path if it is no longer `path` and is under the server's root, or else ""."""
    tab, workflow = _get_open_tab()
    root, current_path = tab.server_root.resolve(), workflow.path
    if current_path is None or current_path == tab.resolve_path(path) or not current_path.is_relative_to(root):
        return ""
    return current_path.relative_to(root).as_posix()


def save_tab_copy(path: str) -> str:
    tab, workflow = _get_open_tab()
    workflow.save(tab.resolve_path(path))
    return ""


def get_chat() -> str:
    """Return the model id of the chat and the file name for the workflow last displayed or opened, or else ""."""
    global _chat
    if (workflow := Workflow._latest()) is None:
        return ""
    if _chat is None or _chat[0] is not workflow:
        if _chat:
            _chat[1].close()
        _chat = workflow, Chat(workflow._desk)
    return f"{_chat[1].model_id} {workflow.path.name if workflow.path else 'Untitled workflow'}"
