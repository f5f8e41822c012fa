"""A notebook as a list of top-level Python statements."""

import ast
import json
import linecache
import re
import warnings
from pathlib import Path
from typing import NamedTuple

from ...core.errors import NodetoolError
from .magics import MagicTranslator

_TRANSPARENT_MAGIC = re.compile(r"\A\s*%%(time|capture)\b.*")
"""A cell magic whose body is Python that runs in the notebook's namespace."""


class Statement(NamedTuple):
    node: ast.stmt
    cell: str
    """Such as "a.ipynb, cell 3", counting all cells from 1. It is also the file name of the statement's code."""
    first_line: str
    """As the user wrote it."""

    def describe(self) -> str:
        return f"{self.cell}, line {self.node.lineno} (`{self.first_line}`)"


class InvalidCell(NamedTuple):
    cell: str
    source: str
    error: SyntaxError


def read_statements(path: Path) -> tuple[list[Statement], list[InvalidCell]]:
    """Magics and shell lines become calls of `get_ipython()`, as in a kernel."""
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_bytes())["cells"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NodetoolError(f"{path} is not a readable notebook: {error!r}.") from None
    transformer = TransformerManager()  # type: ignore[no-untyped-call]
    statements, invalid_cells = [], []
    for number, (cell_type, source) in enumerate(cells, 1):
        if cell_type != "code":
            continue
        cell = f"{path.name}, cell {number}"
        try:
            text = transformer.transform_cell(_TRANSPARENT_MAGIC.sub("#", source))
            with warnings.catch_warnings(action="ignore"):
                nodes = MagicTranslator(transformer.transform_cell).visit(ast.parse(text, cell)).body
        except SyntaxError as error:
            invalid_cells.append(InvalidCell(cell, source, error))
        else:
            lines = source.strip("\n").split("\n")
            if len(lines) != text.rstrip("\n").count("\n") + 1:  # IPython has joined or removed lines.
                lines = text.split("\n")
            statements += [Statement(node, cell, lines[node.lineno - 1].strip()) for node in nodes]
            linecache.cache[cell] = len(text), None, text.splitlines(keepends=True), cell  # For tracebacks and export.
    return statements, invalid_cells
