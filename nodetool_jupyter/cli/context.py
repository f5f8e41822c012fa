"""The project and the profile mappings under which a command runs."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ..core.project import Project, find_workflow_project, get_project, has_data, use_project
from ..core.workflow_records import read_record


@contextlib.contextmanager
def use_command_context(options: Namespace) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if hasattr(options, "nodes"):  # Its `file` is a workflow.
            from ..graph.base_tracking import open_as_tool

            stack.enter_context(open_as_tool())
            stack.enter_context(use_project(_find_project(options.file.expanduser().resolve())))
            stack.enter_context(contextlib.chdir(Path.cwd()))  # A notebook in `nodes` changes it.
        if mappings := dict(getattr(options, "profile_mappings", ())):
            from ..providers.profiles import profiles

            stack.enter_context(profiles.map_names(mappings))
        yield
        for name in profiles.list_unmatched_names() if mappings else ():
            reason = f"{name!r} is not a saved profile, and nothing that this command ran or checked names it"
            print(f"warning: --profile {name}={mappings[name]} matched nothing: {reason}.", file=sys.stderr)


def _find_project(workflow_path: Path) -> Project:
    """Unlike a notebook's directory, a shell's may have nothing to do with the workflow."""
    root = get_project().root
    is_related = has_data(root) or (workflow_path.is_relative_to(root) and not read_record(workflow_path))
    is_too_wide = root in (Path.home().resolve(), root.parent)
    with use_project(Project(root if is_related and not is_too_wide else workflow_path.parent)):
        return find_workflow_project(workflow_path)
