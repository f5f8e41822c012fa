"""`nodetool-jupyter run` and `validate`."""

import argparse
import dataclasses
import json
from pathlib import Path

from ..api.workflow import Workflow
from ..core import grants
from ..core.errors import NodetoolError
from ..core.grants import Grant
from ..core.storage import write_atomically
from ..core.values import Json, to_display_json
from ..engine.options import Options
from ..engine.result import RunError, RunResult
from ..graph.problems import Problem, Problems
from ..nodes.permissions import subject_of, takes_grants
from ..nodes.profile_check import check_mapped_names
from ..nodes.subworkflow import all_within
from .batches import map_file
from .node_files import load_node_files
from .output import answer, as_line, print_json, prints_to_stderr
from .working_directory import change_directory

_EXIT_STATUS = {"completed": 0, "cancelled": 130}


def open_workflow(options: argparse.Namespace) -> Workflow:
    working_directory = load_node_files(options.nodes, options.file, loads_unused=options.command == "agent")
    workflow, grant = Workflow.open(options.file), Grant.from_flags(getattr(options, "grant", ()))
    if working_directory and working_directory != Path.cwd():
        change_directory(options, workflow._snapshot(), working_directory)
    if options.command != "agent":  # The agent may add a node that names any profile.
        inputs = options.inputs or {} if options.command == "run" and not options.map else None
        check_mapped_names(workflow._snapshot(), inputs)
    if grant:
        workflow._update_linked_nodes()
    for node in (inner for outer in workflow._snapshot().nodes.values() for inner in all_within(outer)):
        if takes_grants(node):
            grants.allow_for_now(subject_of(node), grant)
    return workflow


def _settings(options: argparse.Namespace) -> Json:
    names = ["until", *(field.name for field in dataclasses.fields(Options) if field.name != "executor")]
    return {name: getattr(options, name) for name in names}


def _map(options: argparse.Namespace) -> int:
    report: Json
    with prints_to_stderr():
        try:
            report = map_file(open_workflow(options), options, _settings(options))
        except NodetoolError as error:
            print(error)
            report = {"status": "failed", "error": str(error), "rows": []}
        except KeyboardInterrupt:
            report = {"status": "cancelled", "error": "The run was interrupted.", "rows": []}
    if options.json:
        print_json(report)
    elif not options.output:
        for row in report["rows"]:
            print(json.dumps(to_display_json(row)))
    return _EXIT_STATUS.get(report["status"], 1)


def run(options: argparse.Namespace) -> int:
    if options.map:
        return _map(options)
    with prints_to_stderr():
        try:
            for name in ("output", "trial", "separator", "header_line", "decimal", "encoding"):
                if getattr(options, name):
                    raise NodetoolError(f"--{name.replace('_', '-')} requires --map.")
            result = open_workflow(options).run(options.inputs, **_settings(options))
        except RunError as error:
            result = error.result
        except NodetoolError as error:
            result = RunResult("failed", str(error))
        except KeyboardInterrupt:
            result = RunResult("cancelled", "The run was interrupted.")
        _report_trouble(result)
    if options.json:
        print_json({"status": result.status, "error": result.error, "outputs": result.outputs})
    else:
        for name, values in result.outputs.items():
            for value in values:
                print(as_line(name, value))
    return 1 if result.failures else _EXIT_STATUS.get(result.status, 1)


def _report_trouble(result: RunResult) -> None:
    for id, node in result.nodes.items():
        for line in node.logs:
            print(f"{id}: {line}")
        if node.error and not isinstance(node.error, NodetoolError):
            print(f"In node {id!r}:\n{node.traceback}")
    for note in result.notes:
        print(f"note: {note}")
    if result.error:
        print(result.error)


def validate(options: argparse.Namespace) -> int:
    with prints_to_stderr():
        try:
            problems = open_workflow(options).validate()
        except NodetoolError as error:
            problems = Problems([Problem("error", "unreadable", None, None, str(error), "")])
    if options.json:
        print_json({"ok": problems.ok, "errors": problems.errors, "warnings": problems.warnings})
    else:
        print(repr(problems))
    return 0 if problems.ok else 1


def export(options: argparse.Namespace) -> int:
    with prints_to_stderr():
        source = open_workflow(options).to_python()
    if options.output:
        if options.output.resolve() in [path.resolve() for path in (options.file, *options.nodes)]:
            raise NodetoolError(f"--output would overwrite {options.output}, which is being read.")
        write_atomically(options.output, source.encode())
    return answer(options, {"source": source}, "" if options.output else source.rstrip("\n"))
