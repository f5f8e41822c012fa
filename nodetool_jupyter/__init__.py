"""Build AI and data workflows in Jupyter: in Python, on a canvas, and by asking an agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.agent import Agent
    from .api.cache import cache
    from .api.library import jsscripts
    from .api.models import complete, complete_async, embed, profiles, secrets
    from .api.script import Script
    from .api.timelines import timelines
    from .api.workflow import Workflow
    from .core.errors import (
        ConflictError,
        EditError,
        FileChangedError,
        NodetoolError,
        ProviderError,
        ScriptConflictError,
        ScriptError,
        WorkflowFileError,
    )
    from .core.project import Project
    from .core.refs import Color, DataframeRef, ImageSize, Message, ModelRef
    from .core.tools import Tool
    from .engine.result import RunError, RunResult
    from .engine.tasks import Failed
    from .media import AudioRef, DocumentRef, ImageRef, VideoRef
    from .nodes.python import node
    from .providers.catalog import Provider, register_provider
    from .providers.messages import ToolCall, Turn, Usage
    from .providers.profile import Profile

# Each name is imported on first use, which keeps `import nodetool_jupyter` and the command line quick.
_EXPORTS = {
    "api.agent": "Agent",
    "api.cache": "cache",
    "api.library": "jsscripts",
    "api.models": "complete complete_async embed profiles secrets",
    "api.script": "Script",
    "api.timelines": "timelines",
    "api.workflow": "Workflow",
    "core.errors": "ConflictError EditError FileChangedError NodetoolError ProviderError ScriptConflictError "
    "ScriptError WorkflowFileError",
    "core.project": "Project",
    "core.refs": "Color DataframeRef ImageSize Message ModelRef",
    "media": "AudioRef DocumentRef ImageRef VideoRef",
    "core.tools": "Tool",
    "engine.result": "RunError RunResult",
    "engine.tasks": "Failed",
    "nodes.python": "node",
    "providers.profile": "Profile",
    "providers.catalog": "Provider register_provider",
    "providers.messages": "ToolCall Turn Usage",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = [
    "Agent",
    "AudioRef",
    "Color",
    "ConflictError",
    "DataframeRef",
    "DocumentRef",
    "EditError",
    "Failed",
    "FileChangedError",
    "ImageRef",
    "ImageSize",
    "Message",
    "ModelRef",
    "NodetoolError",
    "Profile",
    "Project",
    "Provider",
    "ProviderError",
    "RunError",
    "RunResult",
    "Script",
    "ScriptConflictError",
    "ScriptError",
    "Tool",
    "ToolCall",
    "Turn",
    "Usage",
    "VideoRef",
    "Workflow",
    "WorkflowFileError",
    "cache",
    "complete",
    "complete_async",
    "embed",
    "jsscripts",
    "node",
    "profiles",
    "register_provider",
    "secrets",
    "timelines",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext nodetool_jupyter` adds `%%jsscript` and `%%jstest`."""
    from .magics import register

    register(shell)
