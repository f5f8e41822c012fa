"""Errors from the guest in the user's terms: named limits, and places in their own code."""

import re

from .analysis import Analysis
from .limits import Limits

_FRAME = re.compile(r"<body>:(\d+):(\d+)")
_LINE_BREAK = re.compile(r"\r\n|[\n\r\u2028\u2029]")
_MOST_MESSAGE_CHARACTERS = 10_000


def explain(message: str, stack: str, code: str, analysis: Analysis, limits: Limits) -> str:
    if message.endswith(("out of memory", "string too long")):
        message = f"Memory limit: the body needed more than {limits.memory_mb:g} MB (memory_mb)"
    elif "call stack size" in message or message.endswith("stack overflow"):
        message = "Recursion limit: the body's calls are nested too deeply"
    elif len(message) > _MOST_MESSAGE_CHARACTERS:
        message = f"{message[:_MOST_MESSAGE_CHARACTERS]}… ({len(message):,} characters in all)"
    frame = _FRAME.search(stack)
    if frame is None:
        return message
    line, column = _in_users_code(int(frame[1]), int(frame[2]), analysis)
    if message.endswith("not a function") and ".json(" in "".join(lines_of(code)[line - 1 : line]):
        message += ". A response's json is the value itself: write response.json, with no parentheses"
    return located(message, code, line, column)


def lines_of(code: str) -> list[str]:
    return _LINE_BREAK.split(code)


def _in_users_code(line: int, byte: int, analysis: Analysis) -> tuple[int, int]:
    """QuickJS counts bytes in the rewritten source, which has one line before the user's."""
    rewritten = "".join(lines_of(analysis.source)[line - 1 : line]).encode(errors="replace")
    column = len(rewritten[: byte - 1].decode(errors="ignore")) + 1
    for at_line, at_column, length in analysis.insertions:
        if at_line == line - 1 and at_column < column:
            column = max(at_column, column - length)
    return line - 1, column


def located(message: str, code: str, line: int, column: int) -> str:
    """The message with its place, and the line of code with a mark under that place."""
    lines = lines_of(code)
    if not 1 <= line <= len(lines):
        return message
    start = max(0, column - 60)
    shown = lines[line - 1][start : start + 120].replace("\t", " ")
    return f"{message} (line {line}, column {column})\n    {shown}\n    {' ' * (column - 1 - start)}^"
