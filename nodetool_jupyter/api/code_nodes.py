"""The side of `nt.Workflow` that gives nodes their grants, and links Code nodes to scripts."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any

from ..core import grants
from ..core.errors import EditError
from ..core.grants import Grant, Paths
from ..core.project import Project, in_own_project
from ..core.values import Json, digest
from ..engine.result import RunError
from ..engine.runner import Runner
from ..graph import declared
from ..graph.document import Graph, Node
from ..graph.edit import Edit
from ..graph.link_state import LINK_STATE
from ..graph.persistence.saver import Saver
from ..graph.store import Store
from ..nodes import links
from ..nodes.code_backups import CodeBackups
from ..nodes.link_updates import LinkUpdater
from ..nodes.permissions import CODE, attach_script, revoke_node_grants, runs_script, subject_of, takes_grants
from ..nodes.subworkflow import all_within
from ..scripts.store import ScriptStore, Version
from .handles import NodeHandle
from .script import Script


def _is_repeated_call(graph: Graph, id: str, source: str, stored: Version) -> bool:
    """Return whether the Code node `id` exists, and its last `wf.add` call named the script `source`."""
    declaration, node = graph.entry(declared.SECTION, id), graph.nodes.get(id)
    if not (declaration and node and node.type == CODE == declaration["type"]):
        return False
    if "source" in declaration:
        return bool(declaration["source"] == source)
    # An earlier release recorded only a fingerprint of the link.
    fingerprint = declaration["arguments"].get("script")
    fingerprints = (digest({"id": source, "version": number}) for number in range(1, stored.version + 1))
    return fingerprint is not None and (links.linked_id(node) == source or fingerprint in fingerprints)


class CodeNodes:
    _id: Callable[[str | NodeHandle], str]
    _snapshot: Callable[[], Graph]
    _edit: Callable[[str], AbstractContextManager[Edit]]
    _store: Store
    _runner: Runner
    _transaction: Any

    def _install_script_hooks(self, saver: Saver) -> None:
        """The hooks do not refer to `self`, which its editor must not keep alive."""

        def notify(note: str) -> None:
            saver.notices.add(note)
            saver.notices.print_pending(saver.path)
            saver.on_state()

        self._link_updater = LinkUpdater(self._store, notify)
        self._store.before_commit.append(CodeBackups(self._store, lambda: saver.path))
        self._runner.before_run.append(self._link_updater.update_before_run)

    @in_own_project
    def grant(
        self,
        id: str | NodeHandle | None = None,
        /,
        *,
        secrets: str | Iterable[str] = (),
        folders: Paths = (),
        local_network: bool = False,
    ) -> None:
        """Allow a Code, file or HTTP node, or with no id each one that is here now, what it may not reach by default.

        The grant holds for the code or the URL as it is now, in this workflow, and is kept outside its file.
        """
        self._update_linked_nodes()
        grant, nodes = Grant.of(secrets, folders, local_network), self._grantees(id)
        declared_secrets = [frozenset(node.properties.get("secrets") or ()) for node in nodes]
        if missing := sorted(grant.secrets.difference(*declared_secrets)):
            advice = f'Declare it first: wf.set("{nodes[0].id}", secrets={missing}).'
            raise EditError(f"The secret {missing[0]} is not in the node's `secrets`. {advice}")
        for node, own in zip(nodes, declared_secrets, strict=True):
            grants.remember(subject_of(node), Grant(grant.secrets & own, grant.folders, grant.local_network))

    @in_own_project
    def revoke(self, id: str | NodeHandle | None = None, /) -> None:
        """Take back every grant to a node, or with no id, to each."""
        for node in self._grantees(id):
            revoke_node_grants(node)

    def _grantees(self, id: str | NodeHandle | None) -> list[Node]:
        graph = self._snapshot()
        named = graph.ordered_nodes() if id is None else [Edit(graph).node(self._id(id))]
        if nodes := [inner for node in named for inner in all_within(node) if takes_grants(inner)]:
            return nodes
        subject = "This workflow has no" if id is None else f"{self._id(id)!r} is not a"
        raise EditError(f"{subject} Code node, media node, file node or HTTP node.")

    def _update_linked_nodes(self) -> None:
        """A grant is for exact code, so it must be given after the update that the next run would make."""
        if not self._transaction.draft:
            with suppress(RunError):  # The run reports it.
                self._link_updater.update_before_run()

    def _declare_script(self, edit: Edit, id: str, script: Script, arguments: Json) -> None:
        """Apply `wf.add(script, id, **arguments)`. For the same script as before, follow as a run does."""
        own_values, fields = script._describe_node(edit.graph.nodes.get(id))
        stored = script._read_latest()[2]
        if stored is None:
            return declared.declare(edit, CODE, id, own_values | arguments, fields)
        source = f"{stored.id}@{digest(links.compute_link_state(stored))}" if script._is_pinned else stored.id
        if _is_repeated_call(edit.graph, id, source, stored):
            if script._is_pinned:
                is_current = links.is_up_to_date(edit.node(id), stored, is_pinned=True)
            else:
                is_current = self._link_updater.update_declared_node(edit, id, stored)
            if not is_current:
                return declared.declare(edit, CODE, id, arguments, {}, source, own_values.keys() - arguments.keys())
            own_values, fields = script._describe_node(edit.node(id))
        # A node from a release without link states is not rewritten until its script changes.
        return declared.declare(
            edit, CODE, id, own_values | arguments, fields, source if LINK_STATE in fields else None
        )

    def _code_node(self, id: str | NodeHandle) -> Node:
        return links.code_node(Edit(self._snapshot()), self._id(id))

    @in_own_project
    def update_script(self, id: str | NodeHandle, version: int | None = None) -> None:
        """Give a linked Code node another version of its script, by default the latest. An older one pins it."""
        node = self._code_node(id)
        if (script := links.linked_id(node)) is None:
            raise EditError(f"{node.id!r} is not linked to a script.")
        if version is not None and links.runs_version_number(node, version):
            return  # In a clone, that number may name another version, or none.
        stored = (scripts := ScriptStore()).get(script, version)
        is_pinned = links.differs_from_latest(scripts, stored)
        with self._edit(f"Update {node.id}") as edit:
            links.link(edit, node.id, stored, is_pinned=is_pinned, keeps_number=version is None)

    @in_own_project
    def detach_script(self, id: str | NodeHandle) -> None:
        """End a Code node's link. It keeps its code."""
        with self._edit(f"Detach {self._id(id)}") as edit:
            if runs_script(node := links.code_node(edit, self._id(id))):
                attach_script(node)
            links.detach(edit, node.id)

    @in_own_project
    def extract_script(self, id: str | NodeHandle, name: str | None = None) -> Script:
        """Store a Code node's code and ports as a new script, and link the node to it."""
        node = self._code_node(id)
        script = Script(links.document_of(self._snapshot(), node), name or node.id).save()
        with self._edit(f"Extract {script.name}") as edit:
            links.link(edit, node.id, script._require_stored())
        return script

    def _follow(self, project: Project, old: Version, new: Version) -> None:
        if project != self._store.project:
            return
        try:
            if self._transaction.draft:
                with self._edit(f"Update {new.name}") as edit:
                    links.follow(edit, old, new)
            else:
                for note in self._link_updater.update_nodes(new, old):
                    print(note)
        except EditError as error:
            print(f"The nodes linked to {new.name} in {self!r} were not updated. {error}")
