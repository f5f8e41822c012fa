"""`nodetool-jupyter clean`."""

from argparse import Namespace

from ..api.cleaning import clean_project
from ..core.errors import NodetoolError
from ..core.project import Project
from ..core.wording import plural
from .output import answer


def clean(options: Namespace) -> int:
    if not options.directory.is_dir():
        raise NodetoolError(f"There is no directory {options.directory}.")
    project = Project.find(options.directory)
    sizes = clean_project(project, min_age_seconds=options.min_age * 3600, is_dry_run=options.dry_run)
    names, byte_count = [path.relative_to(project.root).as_posix() for path in sizes], sum(sizes.values())
    verb = "Would remove" if options.dry_run else "Removed"
    summary = f"{verb} {plural(len(names), 'file')} ({byte_count / 2**20:,.1f} MB) in {project.root}."
    report = {"project": str(project.root), "dry_run": options.dry_run, "files": names, "bytes": byte_count}
    return answer(options, report, "\n".join([*names, summary]))
