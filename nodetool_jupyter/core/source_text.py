"""Comparison of source text that editors, git and JSON tools may have rewritten."""

import json
from typing import Any


def normalize_text(text: str) -> str:
    """Remove what editors and git change when they save a file."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip()


def is_equivalent_json(left: Any, right: Any) -> bool:
    """Compare JSON values, ignoring the order of keys and the difference between 1 and 1.0."""
    return _normalize_json(left) == _normalize_json(right)


def _normalize_json(value: Any) -> str:
    return json.dumps(json.loads(json.dumps(value), parse_float=_parse_number), sort_keys=True)


def _parse_number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
