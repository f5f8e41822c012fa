"""What a built-in node may reach. A path that the user typed is granted; one from a file or a model is not."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from ..core import grants
from ..core.base_directory import is_anchored, needs_base_directory
from ..core.errors import NodetoolError
from ..core.grants import Grant, NodeSubject
from ..core.project import get_project
from ..core.refs import MediaRef
from ..core.storage import workspace_folder
from ..core.wording import brief
from ..engine.calling import first_caller
from ..engine.intake import takes_media
from ..engine.tasks import Task
from ..graph.document import Node
from ..graph.edit import sockets_in
from ..graph.nodetypes import NodeContext, Port
from ..graph.registry import registry
from ..media.refs import Reach, file_named_by, place_named_by
from ..sandbox.access import Access
from ..sandbox.reach import reach_for
from ..scripts.operations import Operations
from ..scripts.store import ScriptStore
from .paths import get_node_base, list_relative_paths, locate_typed_path
from .typed import get_typed_subject, remember_typed, typed_above

CODE = "nodetool.code.Code"


def code_of(node: Node) -> str:
    return code if isinstance(code := node.properties.get("code"), str) else ""


def subject_of(node: Node) -> NodeSubject:
    """What a grant to this node is bound to. A change to it ends the grant."""
    text = code_of(node) if node.type == CODE else json.dumps([node.type, node.id, node.properties.get("url")])
    return NodeSubject(node.grant_scope, text)


def _get_attachment_subject(node: Node) -> NodeSubject:
    return NodeSubject(node.grant_scope, json.dumps(["attached script", code_of(node)]))


def attach_script(node: Node) -> None:
    """Record that the user made this node from a script, for a node that has no link to prove it."""
    if not grants.is_remembered(subject := _get_attachment_subject(node)):
        grants.remember(subject, Grant())


def runs_script(node: Node) -> bool:
    """Return whether the node runs one of the user's scripts, as opposed to code that merely equals one."""
    if node.type != CODE or node.grant_scope is None:
        return False
    if grants.is_remembered(_get_attachment_subject(node)):
        return True
    histories = ScriptStore().histories().values() if node.properties.get("script") else ()
    return any(version.document.code == code_of(node) for versions in histories for version in versions)


def get_node_grant(node: Node) -> Grant:
    grant = grants.granted(subject_of(node))
    script_grant = grants.granted(code_of(node)) if node.type == CODE else Grant()
    return grant | script_grant if script_grant and runs_script(node) else grant


def revoke_node_grants(node: Node) -> None:
    grants.revoke(subject_of(node))
    grants.revoke(get_typed_subject(node))
    if runs_script(node):
        grants.revoke(code_of(node))


def takes_grants(node: Node) -> bool:
    kind = registry.get(node.type)
    if kind is None:
        return False
    is_reaching = node.type == CODE or kind.open_media or bool(kind.habits.effects & {"files", "network"})
    return is_reaching or any(port.is_path or takes_media(port.type) for port in kind.inputs.values())


def can_use_paths(nodes: Iterable[Node]) -> bool:
    """Return whether the base directory can matter to `nodes`. JavaScript's own paths start in the workspace."""
    return any(
        list_relative_paths(None, node.properties) or (node.type != CODE and takes_grants(node)) for node in nodes
    )


def guest_behind(context: NodeContext) -> Access | None:
    """A node that code in the sandbox calls may reach what that code may, and no more."""
    access: Access | None = getattr(first_caller(context), "access", None)
    return access


def access_of(context: NodeContext, secrets: Any = ()) -> Access:
    node = context.node
    return guest_behind(context) or Operations().access(
        partial(get_node_grant, node), secrets, f"wf.grant({json.dumps(node.id)}, {{}})"
    )


def _text_of(path: Any) -> str:
    """Older files hold a folder as an object."""
    return str(path.get("path") or path.get("uri") or "") if isinstance(path, dict) else str(path or "")


def grant_typed_paths(node: Node, typed: Mapping[str, Any]) -> None:
    typed = {name: value for name, value in typed.items() if not sockets_in(value)}
    remember_typed(node, typed)
    if (paths := get_typed_paths(node, typed)) and not paths <= grants.granted(subject_of(node)).folders:
        grants.remember(subject_of(node), Grant(folders=frozenset(paths)))


def get_typed_paths(node: Node, values: Mapping[str, Any]) -> set[Path]:
    """Return the resolved paths in those values that go to the node's path and media ports."""
    ports = kind.inputs if (kind := registry.get(node.type)) else {}
    paths = (path for name, value in values.items() if name in ports for path in _paths_in(ports[name], value))
    return {located for path in paths if (located := locate_typed_path(node, path))}


def _paths_in(port: Port, value: Any) -> list[Path]:
    if port.is_path:
        return [Path(value)] if isinstance(value, str | PurePath) and value else []
    listed = value if isinstance(value, list | tuple) else [value]
    is_given = (one for one in listed if port.type.media_ref or (isinstance(one, MediaRef) and takes_media(port.type)))
    return [path for one in is_given if (path := file_named_by(one))]


def reach_of(context: NodeContext, value: Any) -> Reach:
    """What a ref that this node was given may lead to."""
    path = file_named_by(value)
    reach = reach_for(access_of(context), select_start_directory(context, value, path) if path else Path())
    is_typed = isinstance(context, Task) and (
        _is_run_input(context, value) or _was_typed_above(context, value, reach.folder)
    )
    return reach._replace(allows=lambda real, text: None) if is_typed else reach


def select_start_directory(
    context: NodeContext, value: Any, path: Path, port: str | None = None, *, is_written: bool = False
) -> Path:
    """Return the directory at which `path` starts, which is in a `value` that the node got at `port`, or as media.

    It is the base directory, except for a run's input and for a function's result, which come from Python.
    """
    if guest_behind(context):
        return workspace_folder()
    if not needs_base_directory(path):
        return get_project().root
    if isinstance(context, Task) and not _is_stored(context, value, port):
        if _is_run_input(context, value) or _text_of(value) in typed_above(context).texts:
            return _get_input_directory(context)
        if isinstance(value, PurePath) or _is_function_result(context, port):
            return Path()
    return get_node_base(context.node).select_directory(path, is_written=is_written)


def _is_stored(task: Task, value: Any, port: str | None) -> bool:
    """Return whether `value` is one of the node's own values, as opposed to one from an edge or a run's input."""
    if task.step.kind.role == "input" and _is_run_input(task, task.values["value"]):
        return False
    if port:
        return port not in task.wired
    stored = (one for name, one in task.node.properties.items() if name not in task.wired)
    return any(value == member for one in stored for member in _members(one))


def _is_run_input(task: Task, value: Any) -> bool:
    return any(value is one for given in task.surroundings.typed for one in _members(given))


def _is_function_result(task: Task, port: str | None) -> bool:
    """Return whether one of the user's functions feeds `port`, or with no `port`, one that takes media."""
    step = task.step
    feeds = (
        feed
        for feed in step.feeds
        if (feed.port.name == port if port else step.kind.open_media or takes_media(feed.port.type))
    )
    return any(task.surroundings.tasks[index].step.kind.own_defaults for feed in feeds for index, _ in feed.sources)


def _get_input_directory(task: Task) -> Path:
    directory: Path = task.surroundings.job.input_directory
    return directory


def _was_typed_above(task: Task, value: Any, start_directory: Path) -> bool:
    if (path := place_named_by(value, start_directory)) is None:
        return False
    files, texts = typed_above(task)
    if _text_of(value) in texts and (named_path := file_named_by(value)):
        return path in files or path == place_named_by(_locate_input(task, named_path))
    return path in files


def _locate_input(task: Task, path: Path) -> Path:
    if needs_base_directory(path):
        return _get_input_directory(task) / path
    return path if is_anchored(path) else get_project().root / path


def _members(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _typed_for(task: Task, port: str, value: Any) -> Iterator[Path]:
    execution = task.surroundings
    # Neither JSON nor JavaScript can make a Path, so it comes from the user's Python or from a granted folder.
    if isinstance(value, PurePath) or _is_function_result(task, port):
        yield Path(_text_of(value))
    if _is_run_input(task, value) or _text_of(value) in typed_above(task).texts:
        yield _locate_input(task, Path(_text_of(value)))
    for other in execution.tasks:
        if other.step.kind.role == "input" and other.step.kind.inputs["value"].is_path:
            yield from grants.granted(subject_of(other.node)).folders
            if _is_run_input(task, other.values["value"]) and other.values["value"]:
                yield _locate_input(task, Path(_text_of(other.values["value"])))


def permitted(context: NodeContext, port: str, value: Any, *, is_written: bool = False) -> Path:
    """The real place of a path that the node was given."""
    text = _text_of(value)
    if not text.strip() or "\0" in text or not isinstance(value, str | PurePath | dict):
        raise NodetoolError(f"{port} must be a path, not {brief(value)}.")
    path = Path(text).expanduser()
    real = (select_start_directory(context, value, path, port, is_written=is_written) / path).resolve()
    if real.is_relative_to(workspace_folder()):
        return real
    if grants.is_beyond_grants(real):
        raise NodetoolError(f"{text!r} is in a folder of this package's own, which no grant covers.")
    typed = _typed_for(context, port, value) if isinstance(context, Task) else ()
    access = access_of(context)
    if any(
        real.is_relative_to(path.expanduser().resolve()) for paths in (typed, access.grant.folders) for path in paths
    ):
        return real
    folder = real if real.is_dir() else real.parent
    reason = f"{text!r} is outside the workspace, and you did not type it here"
    raise access.refusal(reason, f"folders={json.dumps(str(folder))}", f"folder:{folder}")
