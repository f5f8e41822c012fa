"""What IPython's magics do to a notebook's variables and process."""

import ast
import re
from collections.abc import Callable

_INERT_MAGICS = {
    *("load_ext", "reload_ext", "autoreload", "matplotlib", "config", "pip", "conda", "uv", "pinfo", "pinfo2"),
    *("who", "whos", "pwd", "ls", "cat", "history", "lsmagic", "bash", "sh", "script", "sx", "system", "writefile"),
    *("html", "markdown", "latex", "svg", "javascript", "js", "jsscript", "jstest"),
}
_REPEATING_MAGICS = {"timeit"}
"""They run their code in a scope of its own, an unknown number of times."""
_ENVIRONMENT_ASSIGNMENT = re.compile(r"(\w+)(?:\s*=\s*|\s+)([^${}]*)")
_PLAIN_PATH = re.compile(r"""(?:-q\s+)?(["']?)([^-\s${}"'\\][^${}"'\\]*)\1""")


def _parse_magic(node: ast.AST) -> tuple[str, str]:
    """Return the name of the magic that the node calls and the text that follows it, or empty strings."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), "run_line_magic" | "run_cell_magic"), arguments):
            name, *parts = (str(getattr(argument, "value", argument)) for argument in arguments or [ast.Constant("")])
            return name, "\n".join(parts).strip()
    return "", ""


def get_magic_code(node: ast.AST) -> str:
    name, text = _parse_magic(node)
    return text if name in _REPEATING_MAGICS else ""


def is_unknown_magic(node: ast.AST) -> bool:
    name, text = _parse_magic(node)
    is_query = name == "env" and re.fullmatch(r"\w*", text)
    return bool(name) and not is_query and name not in _INERT_MAGICS | _REPEATING_MAGICS


class MagicTranslator(ast.NodeTransformer):
    """Replaces `%time`, `%env` and `%cd` with Python. A form that expands variables stays a magic."""

    def __init__(self, transform_cell: Callable[[str], str]) -> None:
        self._transform_cell = transform_cell

    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt]:
        name, text = _parse_magic(node.value)
        if name == "time":
            source = self._transform_cell(text)
        elif name in ("env", "set_env") and (match := _ENVIRONMENT_ASSIGNMENT.fullmatch(text)):
            source = f"import os as _os; _os.environ[{match[1]!r}] = {match[2]!r}"
        elif name == "cd" and (match := _PLAIN_PATH.fullmatch(text)):
            source = f"import os as _os; _os.chdir(_os.path.expanduser({match[2]!r}))"
        else:
            return node
        return _parse_at(source, node) or node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        name, text = _parse_magic(node.value)
        match _parse_at(text, node) if name == "time" else []:
            case [ast.Expr(value)]:
                node.value = value
        return node


def _parse_at(source: str, original: ast.stmt) -> list[ast.stmt]:
    """Return the statements of `source` at the position of `original`, or none if it is not Python."""
    try:
        module = ast.parse(source)
    except SyntaxError:
        return []
    for node in ast.walk(module):
        ast.copy_location(node, original)
    return module.body
