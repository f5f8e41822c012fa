"""The command line's grammar. Each command names its handler as "module.function"."""

import argparse
import json
from pathlib import Path
from typing import Any

Parser = argparse.ArgumentParser


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"it is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError('it takes an object, such as \'{"name": "ada"}\'')
    return value


def _parse_profile_mapping(text: str) -> tuple[str, str]:
    name, _, other = text.partition("=")
    if not (name and other):
        raise argparse.ArgumentTypeError(f"it takes NAME=OTHER, not {text!r}")
    return name, other


def _parse_hours(text: str) -> float:
    if not (hours := float(text)) >= 0:
        raise argparse.ArgumentTypeError(f"it takes a number of hours from 0, not {text!r}")
    return hours


class _ProfileAction(argparse.Action):
    """For a command with a model of its own: NAME chooses that model, and NAME=OTHER maps a profile."""

    def __call__(self, parser: Parser, options: argparse.Namespace, value: Any, option: str | None = None) -> None:
        if "=" not in value:
            options.profile = value
            return
        try:
            options.profile_mappings = [*options.profile_mappings, _parse_profile_mapping(value)]
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, str(error)) from None


def _add_profile_mappings(command: Parser) -> None:
    command.add_argument(
        "--profile",
        dest="profile_mappings",
        type=_parse_profile_mapping,
        action="append",
        default=[],
        metavar="NAME=OTHER",
        help="use the profile OTHER wherever NAME is named; may be repeated",
    )


def _group(commands: Any, name: str, help: str) -> Any:
    return commands.add_parser(name, help=help, description=help).add_subparsers(dest=name, required=True)


def _command(commands: Any, name: str, handler: str, help: str) -> Parser:
    command: Parser = commands.add_parser(name, help=help, description=help)
    command.set_defaults(handler=handler)
    command.add_argument("--json", action="store_true", help="print only JSON on standard output")
    return command


def _add_inputs(command: Parser) -> None:
    command.add_argument("--inputs", type=_json_object, default={}, metavar="JSON", help="values by input name")


def _add_grants(command: Parser) -> None:
    help = "allow secret:NAME, folder:PATH or local-network, for this run; may be repeated"
    command.add_argument("--grant", action="append", default=[], metavar="WHAT", help=help)


def _add_workflow_commands(commands: Any) -> None:
    run = _command(commands, "run", "workflows.run", "run a workflow file")
    validate = _command(commands, "validate", "workflows.validate", "list a workflow file's problems")
    export = _command(commands, "export", "workflows.export", "write a Python program that builds the workflow")
    export.add_argument("--output", "-o", type=Path, metavar="FILE.py", help="in place of standard output")
    agent = _command(commands, "agent", "agents.agent", "have the agent edit a workflow file, or answer about it")
    for command in (run, validate, export, agent):
        command.add_argument("file", type=Path)
        help = "a Python file to run first, or a notebook from which to load the node functions; may be repeated"
        command.add_argument("--nodes", type=Path, action="append", default=[], metavar="FILE", help=help)
    _add_profile_mappings(run)
    _add_profile_mappings(validate)
    _add_inputs(run)
    _add_grants(run)
    _add_grants(agent)
    agent.add_argument("request")
    agent.add_argument("--mode", choices=("agent", "ask"), default="agent")
    agent.add_argument("--again", action="store_true", help="send a request that is already committed to the file")
    help = "approve python, model, network, secrets or files; may be repeated"
    agent.add_argument("--allow", action="append", default=[], metavar="KIND", help=help)
    evaluate = _command(commands, "evaluate", "agents.evaluate", "score a model on 30 editing tasks")
    evaluate.add_argument("--only", action="append", default=[], metavar="TASK|KIND", help="may be repeated")
    for command in (agent, evaluate):
        help = "the model: a saved profile, or provider/model; NAME=OTHER uses the profile OTHER in place of NAME"
        command.add_argument("--profile", action=_ProfileAction, metavar="NAME[=OTHER]", help=help)
        command.set_defaults(profile_mappings=[])
    run.add_argument("--map", type=Path, metavar="ROWS", help="run once for each row of a .csv or .jsonl file")
    run.add_argument("--output", "-o", type=Path, metavar="FILE", help="with --map, a .csv or .jsonl file to write")
    run.add_argument("--trial", type=int, metavar="N", help="with --map, run N rows and project the cost of all")
    run.add_argument("--separator", default="", metavar="CHARACTER", help="of the --map file; may be the word tab")
    run.add_argument("--header-line", type=int, default=0, metavar="N", help="of the --map file, counted from 1")
    run.add_argument("--decimal", default="", metavar="MARK", help="of the --map file: a point or a comma")
    run.add_argument("--encoding", default="", metavar="CODEC", help="of the --map file, such as cp1250")
    run.add_argument("--until", action="append", metavar="NODE", help="run only what this node needs")
    run.add_argument("--concurrency", type=int, metavar="N", help="items or rows at once")
    run.add_argument("--retries", type=int, default=0, metavar="N", help="for each call of a node")
    run.add_argument("--timeout", type=float, metavar="SECONDS", help="for each call of a node")
    run.add_argument("--max-cost", type=float, metavar="DOLLARS", help="stop before spending more")
    run.add_argument("--keep-going", action="store_true", help="an item that fails does not stop its stream")
    run.add_argument("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")
    run.add_argument("--refresh", action="append", metavar="NODE", help="recompute this node's cached results")
    run.add_argument("--only-failed", action="store_true", help="with --map, keep the last run's good rows")
    run.add_argument("--no-resume", dest="resume", action="store_false", help="start an unfinished batch afresh")


def _add_script_commands(commands: Any) -> None:
    validate = _command(commands, "validate", "scripts.validate", "check a script without running it")
    run = _command(commands, "run", "scripts.run", "run a script once")
    test = _command(commands, "test", "scripts.test", "run a script's saved tests")
    for command in (validate, run, test):
        command.add_argument("script", metavar="FILE|ID|NAME", help="a path that exists wins over a stored script")
    validate.add_argument("--warnings-as-errors", action="store_true")
    _add_inputs(run)
    run.add_argument("--input-streams", type=_json_object, default={}, metavar="JSON", help="lists by input name")
    run.add_argument("--limits", type=_json_object, default={}, metavar="JSON", help='such as {"timeout": 60}')
    _add_grants(run)
    _add_grants(test)
    _add_profile_mappings(run)
    _add_profile_mappings(test)
    _command(commands, "list", "scripts.list_scripts", "list the stored scripts").add_argument(
        "query", nargs="?", default=""
    )
    save = _command(commands, "save", "scripts.save", "store a file as a script, or as its next version")
    save.add_argument("file", type=Path)
    save.add_argument("--name")

    versions = _group(commands, "versions", "work with a stored script's versions")
    helps = {
        "list": "list them, newest first",
        "show": "print one",
        "create": "mark the current state with a label",
        "restore": "make one current again, as a new version",
        "delete": "delete one for good",
        "diff": "compare one with another, or with the current one",
    }
    verbs = {verb: _command(versions, verb, "scripts.versions", help) for verb, help in helps.items()}
    for verb, command in verbs.items():
        command.add_argument("script", metavar="ID|NAME")
        if verb not in ("list", "create"):
            command.add_argument("version", type=int, nargs="?" if verb == "show" else None)
    verbs["create"].add_argument("--label", "--name", default="")
    verbs["diff"].add_argument("to_version", type=int, nargs="?")


def _add_project_commands(commands: Any) -> None:
    clean = _command(commands, "clean", "projects.clean", "remove a project's unused assets and uploads")
    clean.add_argument("directory", type=Path, nargs="?", default=Path(), help="any directory of the project")
    clean.add_argument("--dry-run", action="store_true", help="list the files, and remove nothing")
    help = "keep files that are newer than this, which a running kernel may use; by default 24"
    clean.add_argument("--min-age", type=_parse_hours, default=24, metavar="HOURS", help=help)


def _add_pack_commands(commands: Any) -> None:
    _command(commands, "list", "packs.list_packs", "list what a body can import")
    _command(commands, "docs", "packs.docs", "print a pack's documentation").add_argument("specifier")
    _command(commands, "compile", "packs.compile_library", "add an npm library").add_argument(
        "library", metavar="NAME[@VERSION]"
    )


def _add_model_commands(commands: Any) -> None:
    _command(commands, "providers", "models.providers", "list the providers, with your profiles and their variables")
    _command(commands, "recommended", "models.recommended", "list good first choices")
    fetching = _command(commands, "download", "models.download", "fetch a model that runs on this machine")
    fetching.add_argument("profile")
    fetching.add_argument("model", nargs="?", help="by default, the profile's own")
    listing = _command(commands, "by-provider", "models.by_provider", "ask a provider's server for its models")
    listing.add_argument("provider", metavar="PROVIDER|PROFILE")


def _add_secret_commands(commands: Any) -> None:
    store = _command(commands, "store", "models.store_secret", "put a value, typed or piped, in the keyring")
    _command(commands, "list", "models.list_secrets", "list the names that have a value")
    for command in (store, _command(commands, "delete", "models.delete_secret", "take one out of the keyring")):
        command.add_argument("name")


def build_parser() -> Parser:
    parser = Parser(prog="nodetool-jupyter", description="Edit and run NodeTool workflows.")
    commands = parser.add_subparsers(dest="command", required=True)
    lab = commands.add_parser("lab", help="open JupyterLab; further arguments go to it", add_help=False)
    lab.set_defaults(handler="lab.lab")
    _add_workflow_commands(commands)
    _add_project_commands(commands)
    _add_script_commands(_group(commands, "jsscript", "validate, run and test JavaScript scripts"))
    _add_pack_commands(_group(commands, "packs", "libraries for the sandbox"))
    _add_model_commands(_group(commands, "models", "providers and their models"))
    _add_secret_commands(_group(commands, "secrets", "keys and other secrets"))
    return parser
